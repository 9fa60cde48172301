//! Builds the tree from the parser's events, within bounds on size and depth.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput};
use indexmap::IndexMap;

use super::{Shape, YamlMember, YamlNode, YamlScalar};
use crate::syntax::mistake::{Mistake, quoted};
use crate::syntax::source::MAX_FILE_BYTES;

const MAX_DEPTH: usize = 64;
const NODE_WEIGHT: usize = 16;
const MAX_WEIGHT: usize = 4 * MAX_FILE_BYTES;
/// Text copied from a web page has these where it shows spaces, and YAML takes them for letters.
const NO_BREAK_SPACE: char = '\u{a0}';

pub(super) fn parse(file: &str, text: &str) -> Result<Rc<YamlNode>, Mistake> {
    // As PyYAML has it, so that the pattern at the very end of an AGT document stays the same.
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    let events = Parser::new_from_str_with_options(text, options);
    let mut reader = TreeBuilder { file, text, events, anchors: HashMap::new(), weight: 0 };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::DocumentStart { .. }, span) if root.is_some() => {
                let mistake = reader.mistake(span, "a second YAML document starts here");
                return Err(mistake.help("put each document in a file of its own"));
            }
            (Event::DocumentStart { .. }, _) => root = reader.node(0)?,
            _ => {}
        }
    }
    Ok(root.unwrap_or_else(|| {
        let nothing = YamlScalar { text: String::new(), quoted: false, inset: None };
        Rc::new(YamlNode {
            line: 1,
            column: 1,
            shape: Shape::Scalar(nothing),
            weight: 0,
            height: 0,
        })
    }))
}

struct TreeBuilder<'a> {
    file: &'a str,
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<YamlNode>>,
    weight: usize,
}

impl<'a> TreeBuilder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Mistake> {
        let invalid = |line, column, why| Mistake::new(self.file, line, column, why);
        match self.events.next() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => {
                let why = format!("invalid YAML: {}", error.info());
                let line = error.marker().line();
                let mistake = invalid(line, error.marker().col() + 1, why);
                let mut near = self.text.lines().zip(1..=line).skip(line.saturating_sub(2));
                Err(match near.find(|(text, _)| text.contains(NO_BREAK_SPACE)) {
                    Some((_, line)) => mistake.help(format!("line {line} has a no-break space")),
                    None => mistake,
                })
            }
            None => Err(invalid(1, 1, "invalid YAML: the file ends too soon".to_owned())),
        }
    }

    /// The next node, or `None` where the enclosing list or mapping ends.
    fn node(&mut self, depth: usize) -> Result<Option<Rc<YamlNode>>, Mistake> {
        let (event, span) = self.next()?;
        let weight_before = self.weight;
        self.grow(span, NODE_WEIGHT, depth)?;
        let (shape, anchor) = match event {
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                let node =
                    node.ok_or_else(|| self.mistake(span, "this alias is inside its anchor"))?;
                self.grow(span, node.weight, depth + node.height)?;
                return Ok(Some(node));
            }
            Event::Scalar { value, style, anchor_id, tag, .. }
                if tag.as_ref().is_none_or(|tag| tag.core_suffix() == Some("str")) =>
            {
                self.grow(span, value.len(), depth)?;
                let plain = matches!(style, ScalarStyle::Plain { .. });
                if plain && value.trim_matches(NO_BREAK_SPACE) != value {
                    let mistake = self.mistake(span, "a no-break space would be part of this text");
                    return Err(mistake.help("type an ordinary space, or put the text in quotes"));
                }
                let inset = usize::from(!plain);
                let verbatim = span.start.line() == span.end.line()
                    && span.start.col() + value.chars().count() + 2 * inset == span.end.col();
                let quoted = !plain || tag.is_some();
                let inset = verbatim.then_some(inset);
                (Shape::Scalar(YamlScalar { text: value.into_owned(), quoted, inset }), anchor_id)
            }
            Event::SequenceStart { anchor_id, tag: None, .. } => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Shape::List(items.collect::<Result<_, _>>()?), anchor_id)
            }
            Event::MappingStart { anchor_id, tag: None, .. } => {
                (Shape::Map(self.members(depth + 1)?), anchor_id)
            }
            _ => {
                let mistake = self.mistake(span, "YAML tags are not supported");
                return Err(mistake.help("put text that starts with `!` in quotes"));
            }
        };
        let height = match &shape {
            Shape::Scalar(_) => None,
            Shape::List(items) => items.iter().map(|item| item.height + 1).max(),
            Shape::Map(members) => members.values().map(|member| member.value.height + 1).max(),
        };
        let node = Rc::new(YamlNode {
            line: span.start.line(),
            column: span.start.col() + 1,
            shape,
            weight: self.weight - weight_before,
            height: height.unwrap_or(0),
        });
        if anchor != 0 {
            self.anchors.insert(anchor, Rc::clone(&node));
        }
        Ok(Some(node))
    }

    fn members(&mut self, depth: usize) -> Result<IndexMap<String, YamlMember>, Mistake> {
        let file = self.file;
        let mistake = |at: &YamlNode, why: String| Mistake::new(file, at.line, at.column, why);
        let mut members = IndexMap::<String, YamlMember>::new();
        let mut merged = Vec::new();
        while let Some(key) = self.node(depth)? {
            let (Shape::Scalar(name), Some(value)) = (&key.shape, self.node(depth)?) else {
                return Err(mistake(&key, "a key must be text".to_owned()));
            };
            if name.text == "<<" && !name.quoted {
                match &value.shape {
                    Shape::List(items) => merged.extend(items.iter().cloned()),
                    _ => merged.push(value),
                }
            } else if let Some(first) = members.get(&name.text) {
                let twice = mistake(&key, format!("duplicate key {}", quoted(&name.text)));
                return Err(twice.help(format!("it is first given on line {}", first.key.line)));
            } else {
                members.insert(name.text.clone(), YamlMember { key, value });
            }
        }
        for node in merged {
            let Shape::Map(inherited) = &node.shape else {
                return Err(mistake(&node, "`<<` merges only mappings".to_owned()));
            };
            for (name, member) in inherited {
                members.entry(name.clone()).or_insert_with(|| member.clone());
            }
        }
        Ok(members)
    }

    fn grow(&mut self, span: Span, weight: usize, depth: usize) -> Result<(), Mistake> {
        self.weight += weight;
        if depth > MAX_DEPTH {
            return Err(self.mistake(span, format!("nested more than {MAX_DEPTH} levels deep")));
        }
        if self.weight > MAX_WEIGHT {
            return Err(
                self.mistake(span, "the file is too large once its aliases are written out")
            );
        }
        Ok(())
    }

    fn mistake(&self, span: Span, message: impl Into<String>) -> Mistake {
        Mistake::new(self.file, span.start.line(), span.start.col() + 1, message)
    }
}
