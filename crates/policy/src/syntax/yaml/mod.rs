//! YAML and JSON files as a tree that remembers where each part was written, and how.
//!
//! The tree is our own so that a mistake found after parsing can point to its line. It keeps unquoted
//! values as text, because Doorward's files and AGT's disagree about what they mean.

mod deserialize;
mod parse;

use std::rc::Rc;

use indexmap::IndexMap;

use super::mistake::Mistake;

/// A parsed file.
pub(crate) struct YamlTree {
    file: String,
    root: Rc<YamlNode>,
}

impl YamlTree {
    pub fn parse(file: &str, text: &str) -> Result<Self, Mistake> {
        Ok(Self { file: file.to_owned(), root: parse::parse(file, text)? })
    }

    pub fn root(&self) -> Spot<'_> {
        Spot { file: &self.file, node: &self.root }
    }
}

struct YamlNode {
    line: usize,
    column: usize,
    shape: Shape,
    /// Size and height with every alias written out, which is what later readers pay for.
    weight: usize,
    height: usize,
}

enum Shape {
    Scalar(YamlScalar),
    List(Vec<Rc<YamlNode>>),
    Map(IndexMap<String, YamlMember>),
}

#[derive(Clone)]
struct YamlMember {
    key: Rc<YamlNode>,
    value: Rc<YamlNode>,
}

/// Left as text, because the formats disagree about what unquoted text means.
pub(crate) struct YamlScalar {
    pub text: String,
    pub quoted: bool,
    /// How far from the node's column the text starts, if it stands in the file letter for letter.
    inset: Option<usize>,
}

impl YamlScalar {
    pub fn is_null(&self) -> bool {
        !self.quoted && matches!(&*self.text, "" | "~" | "null" | "Null" | "NULL")
    }

    pub fn boolean(&self) -> Option<bool> {
        match &*self.text {
            "true" | "True" | "TRUE" if !self.quoted => Some(true),
            "false" | "False" | "FALSE" if !self.quoted => Some(false),
            _ => None,
        }
    }

    /// A number in JSON's syntax, with all its digits.
    pub fn number(&self) -> Option<doorward_value::Number> {
        self.text.parse().ok().filter(|_| !self.quoted)
    }
}

/// A place in a file.
#[derive(Clone, Copy)]
pub(crate) struct Spot<'a> {
    pub file: &'a str,
    node: &'a YamlNode,
}

impl<'a> Spot<'a> {
    fn to(self, node: &'a YamlNode) -> Self {
        Self { node, ..self }
    }

    fn member(self, key: &str) -> Option<&'a YamlMember> {
        match &self.node.shape {
            Shape::Map(members) => members.get(key),
            _ => None,
        }
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.member(key).map(|member| self.to(&member.value))
    }

    /// The value under `key`, or this place if there is none.
    pub fn at(self, key: &str) -> Self {
        self.get(key).unwrap_or(self)
    }

    /// Where `key` itself is written, or this place if it is not.
    pub fn key(self, key: &str) -> Self {
        self.member(key).map_or(self, |member| self.to(&member.key))
    }

    pub fn is_list(self) -> bool {
        matches!(self.node.shape, Shape::List(_))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = match &self.node.shape {
            Shape::List(items) => items.as_slice(),
            _ => &[],
        };
        items.iter().map(move |item| self.to(item))
    }

    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        let members = match &self.node.shape {
            Shape::Map(members) => Some(members),
            _ => None,
        };
        members.into_iter().flat_map(IndexMap::keys).map(String::as_str)
    }

    pub fn scalar(self) -> Option<&'a YamlScalar> {
        match &self.node.shape {
            Shape::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn is_null(self) -> bool {
        self.scalar().is_some_and(YamlScalar::is_null)
    }

    pub fn line(self) -> usize {
        self.node.line
    }

    pub fn column(self) -> usize {
        self.node.column
    }

    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.file, self.node.line, self.node.column, message)
    }

    /// A mistake `offset` characters into this text.
    pub fn mistake_within(self, offset: usize, message: impl Into<String>) -> Mistake {
        let shift = self.scalar().and_then(|scalar| scalar.inset).map_or(0, |inset| inset + offset);
        Mistake::new(self.file, self.node.line, self.node.column + shift, message)
    }
}
