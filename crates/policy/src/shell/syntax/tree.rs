//! A shell line as it is written.

use std::cell::OnceCell;
use std::rc::Rc;

pub(in crate::shell) enum Statement {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Parts>,
        redirects: Vec<Redirection>,
    },
    List(Vec<Statement>),
    /// Each further statement follows `&&` if it is marked, and otherwise `||`.
    Chain(Box<Statement>, Vec<(bool, Statement)>),
    Pipeline(Vec<Statement>),
    Not(Box<Statement>),
    Subshell(Box<Statement>),
    /// Each test with what it leads to, and then the `else`.
    If(Vec<(Statement, Statement)>, Box<Statement>),
    While(Box<[Statement; 2]>),
    For {
        name: String,
        values: Vec<Parts>,
        body: Box<Statement>,
    },
    Case {
        words: Vec<Parts>,
        arms: Vec<Statement>,
    },
    /// `[[ … ]]`
    Test(Vec<Parts>),
    Redirected(Box<Statement>, Vec<Redirection>),
}

pub(in crate::shell) struct Assignment {
    pub name: String,
    /// `+=`
    pub appends: bool,
    pub value: Parts,
}

pub(in crate::shell) enum Redirection {
    /// `is_input` is false where it goes to another descriptor than 0.
    Read {
        file: Parts,
        is_input: bool,
    },
    Write(Parts),
    /// A here-document or a here-string. A document is filled in when its line ends.
    Text {
        text: Rc<OnceCell<Parts>>,
        is_input: bool,
    },
    /// `2>&1` and the like.
    Descriptor,
}

/// One word.
pub(in crate::shell) type Parts = Vec<WordPart>;

pub(in crate::shell) enum WordPart {
    Bare(String),
    Quoted(String),
    Expanded { written: String, quoted: bool, expansion: Expansion },
}

pub(in crate::shell) enum Expansion {
    /// `${name operator operand}`. The operator may be empty.
    Variable {
        name: String,
        operator: &'static str,
        operand: Parts,
    },
    /// `$( … )`
    Output(Statement),
    /// `<( … )` and `>( … )`
    Pipe(Statement),
    Arithmetic(Parts),
    /// `( … )` in an assignment.
    Array(Vec<Parts>),
}

/// The word with its quotes removed, and its expansions as they are written.
pub(in crate::shell) fn written(parts: &[WordPart]) -> String {
    let texts = parts.iter().map(|part| match part {
        WordPart::Bare(text) | WordPart::Quoted(text) => text.as_str(),
        WordPart::Expanded { written, .. } => written,
    });
    texts.collect()
}

pub(in crate::shell) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_in_name)
}

pub(in crate::shell) fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
