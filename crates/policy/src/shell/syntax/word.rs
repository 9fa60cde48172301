//! Words: quotes and expansions.

use super::tree::{Expansion, Parts, Statement, WordPart, is_in_name};
use super::{LineReader, MALFORMED};

/// The others can run code that a variable holds, or set one.
const OPERATORS: &[&str] = &[
    "[0]", "[1]", "[2]", ":-", ":+", ":?", "-", "+", "?", "%%", "%", "##", "#", "/", "^", ",",
    "[@]", "[*]", "",
];

pub(super) fn ends_word(character: char) -> bool {
    " \t\n;&|()<>".contains(character)
}

pub(super) fn starts_pipe(text: &str) -> bool {
    text.starts_with("<(") || text.starts_with(">(")
}

impl LineReader<'_> {
    pub(super) fn word(&mut self) -> Option<Parts> {
        self.skip_blanks();
        Some(self.parts()).filter(|parts| !parts.is_empty())
    }

    pub(super) fn parts(&mut self) -> Parts {
        let mut parts = Vec::new();
        while let Some(next) = self.rest.chars().next() {
            if let Some(expanded) = self.expansion(false) {
                parts.push(expanded);
            } else if ends_word(next) {
                break;
            } else if self.take("\\\n") {
                if !self.rest.starts_with([' ', '\t', '\n']) {
                    self.fail("it continues a line in the middle of a word");
                }
            } else if self.take("\\") {
                add(&mut parts, self.advance().unwrap_or('\\'), true);
            } else if self.take("'") {
                let text = self.until('\'');
                parts.push(WordPart::Quoted(text));
            } else if self.take("$'") {
                parts.push(WordPart::Quoted(self.escaped()));
            } else if self.take("\"") || self.take("$\"") {
                parts.extend(self.quoted(Some('"')));
            } else {
                self.advance();
                add(&mut parts, next, false);
            }
        }
        parts
    }

    /// What stands between double quotes or, without an `end`, in a here-document.
    pub(super) fn quoted(&mut self, end: Option<char>) -> Parts {
        let mut parts = vec![WordPart::Quoted(String::new())];
        loop {
            if let Some(expanded) = self.expansion(true) {
                parts.push(expanded);
                continue;
            }
            match self.advance() {
                next if next == end => return parts,
                None => {
                    self.fail("a quote is not closed");
                    return parts;
                }
                Some('\\') if self.take("\n") => {
                    if !matches!(parts.last(), Some(WordPart::Quoted(it)) if !it.ends_with('$')) {
                        self.fail("it continues a line in the middle of a word");
                    }
                }
                Some('\\')
                    if self.rest.starts_with(|it| "$`\\".contains(it) || Some(it) == end) =>
                {
                    add(&mut parts, self.advance().unwrap_or('\\'), true);
                }
                Some(other) => add(&mut parts, other, true),
            }
        }
    }

    fn expansion(&mut self, quoted: bool) -> Option<WordPart> {
        let start = self.rest;
        if !start.starts_with(['$', '`']) && (quoted || !starts_pipe(start)) {
            return None;
        }
        let expansion = self.nested(|this| {
            Some(if this.take("$((") {
                Expansion::Arithmetic(this.arithmetic())
            } else if this.take("$(") {
                Expansion::Output(this.substitution())
            } else if this.take("<(") || this.take(">(") {
                Expansion::Pipe(this.substitution())
            } else if this.take("`") {
                Expansion::Output(this.backquoted())
            } else if this.take("${") {
                this.braced()
            } else {
                if start.starts_with("$[") {
                    this.fail(MALFORMED);
                }
                let name = variable(&start[1..])?;
                let name = if name.starts_with(char::is_numeric) { &name[..1] } else { name };
                this.rest = &start[1 + name.len()..];
                Expansion::Variable { name: name.into(), operator: "", operand: Vec::new() }
            })
        })??;
        Some(WordPart::Expanded {
            written: self.before(start, self.rest).into(),
            quoted,
            expansion,
        })
    }

    fn substitution(&mut self) -> Statement {
        let outer = std::mem::take(&mut self.documents);
        let list = self.list();
        if !std::mem::replace(&mut self.documents, outer).is_empty() {
            self.fail(MALFORMED);
        }
        self.expect(")");
        list
    }

    fn backquoted(&mut self) -> Statement {
        let text = self.until('`');
        if text.contains('\\') {
            self.fail("it has a backslash between backquotes");
        }
        self.within(&text, |inner| inner.whole())
    }

    fn braced(&mut self) -> Expansion {
        let is_length = !self.rest.starts_with("#}") && self.take("#");
        let name = variable(self.rest).unwrap_or_default();
        self.take(name);
        let operator = OPERATORS.iter().copied().find(|it| self.take(it)).unwrap_or_default();
        let operand = self.plain_until(|it| it == '}');
        self.expect("}");
        let takes_operand = !operator.is_empty() && !operator.starts_with('[');
        if name.is_empty() || name == "!" || !operand.is_empty() && !takes_operand {
            self.fail("it has a kind of `${…}` that can run code");
        }
        let operator = if is_length { "length" } else { operator };
        Expansion::Variable { name: name.into(), operator, operand }
    }

    /// What follows `((`.
    pub(super) fn arithmetic(&mut self) -> Parts {
        let mut open = 0_usize;
        let parts = self.plain_until(|it| {
            open += usize::from(it == '(');
            it == ')' && open.checked_sub(1).map(|fewer| open = fewer).is_none()
        });
        self.expect("))");
        parts
    }

    /// Text and expansions, in places where quotes follow rules of their own.
    fn plain_until(&mut self, mut ends: impl FnMut(char) -> bool) -> Parts {
        let mut parts = Vec::new();
        while let Some(next) = self.rest.chars().next().filter(|&next| !ends(next)) {
            if let Some(expanded) = self.expansion(true) {
                parts.push(expanded);
                continue;
            }
            if "'\"\\{\n".contains(next) || starts_pipe(self.rest) {
                self.fail("it has quotes within `${…}` or arithmetic");
            }
            self.advance();
            add(&mut parts, next, true);
        }
        parts
    }

    /// What follows `$'`.
    fn escaped(&mut self) -> String {
        let mut text = String::new();
        loop {
            text.push(match self.advance() {
                Some('\'') => return text,
                Some('\\') => match self.advance() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some('r') => '\r',
                    Some(same @ ('\\' | '\'' | '"')) => same,
                    _ => {
                        self.fail("it spells characters by their codes");
                        continue;
                    }
                },
                Some(other) => other,
                None => {
                    self.fail("a quote is not closed");
                    return text;
                }
            });
        }
    }

    fn until(&mut self, end: char) -> String {
        let (text, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        if text.len() == self.rest.len() {
            self.fail("a quote is not closed");
        }
        self.rest = rest;
        text.to_owned()
    }

    /// Reads a text that the shell cuts out first.
    pub(super) fn within<T>(&mut self, text: &str, read: impl FnOnce(&mut LineReader) -> T) -> T {
        let mut inner = LineReader::new(text, self.depth);
        let value = read(&mut inner);
        self.fault = self.fault.or(inner.fault);
        value
    }
}

/// The name of the variable with which `text` starts.
fn variable(text: &str) -> Option<&str> {
    let length = text.len() - text.trim_start_matches(is_in_name).len();
    let length = length.max(usize::from(text.starts_with(['?', '$', '!', '#', '@', '*', '-'])));
    Some(&text[..length]).filter(|name| !name.is_empty())
}

fn add(parts: &mut Parts, character: char, quoted: bool) {
    match (parts.last_mut(), quoted) {
        (Some(WordPart::Quoted(text)), true) | (Some(WordPart::Bare(text)), false) => {
            text.push(character)
        }
        (_, true) => parts.push(WordPart::Quoted(character.into())),
        (_, false) => parts.push(WordPart::Bare(character.into())),
    }
}
