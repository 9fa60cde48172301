//! Translates a pattern of Python's `re`. Flags are worked into each piece, so that nothing rests
//! on two dialects happening to agree.

mod class;
mod group;

use self::class::{Class, Escape};

const MAX_BYTES: usize = 16 << 10;
const MAX_DEPTH: usize = 40;
/// Holds everywhere, after one backtrack.
const ALWAYS: &str = r"(?!\z.)";

/// Which of the costlier, exact forms a text calls for.
#[derive(Clone, Copy, Default)]
pub(super) struct TranslationOptions {
    pub python_boundaries: bool,
    /// Whether `$` also matches before a final line break, as in Python.
    pub end_before_newline: bool,
    /// Whether each turn of a repeat counts as a backtrack. Otherwise the backtracking engine
    /// hands repeats to the linear one, whose work at each place in the text is not counted.
    pub counted: bool,
}

#[derive(Debug)]
pub(super) struct Translation {
    pieces: Vec<RegexPiece>,
    backtracks: bool,
}

#[derive(Debug, PartialEq)]
enum RegexPiece {
    Text(String),
    Open(String),
    Or,
    Close,
    End,
    /// The end of one turn of a repeat.
    Turn,
    Boundary {
        negated: bool,
    },
}

impl Translation {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_BYTES {
            return Err(format!("it is longer than {} KiB", MAX_BYTES >> 10));
        }
        let mut parser = Parser { rest: pattern, ..Parser::default() };
        parser.alternatives(0)?;
        if !parser.rest.is_empty() {
            return Err("a `)` closes nothing".to_owned());
        }
        parser.tested.iter().try_for_each(|&number| parser.require_group(number))?;
        Ok(Self { pieces: parser.pieces, backtracks: parser.backtracks })
    }

    pub fn has_end(&self) -> bool {
        self.pieces.contains(&RegexPiece::End)
    }

    pub fn has_boundary(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, RegexPiece::Boundary { .. }))
    }

    /// Whether this spelling needs the engine that backtracks.
    pub fn backtracks(&self, spelling: TranslationOptions) -> bool {
        let looks_ahead = |(at, piece)| piece == &RegexPiece::End && !self.is_last(at);
        self.backtracks
            || spelling.python_boundaries
            || spelling.end_before_newline && self.pieces.iter().enumerate().any(looks_ahead)
    }

    /// The pattern for Rust's engines.
    pub fn spell(&self, spelling: TranslationOptions) -> String {
        let mut text = String::new();
        for (position, piece) in self.pieces.iter().enumerate() {
            match piece {
                RegexPiece::Text(part) | RegexPiece::Open(part) => text += part,
                RegexPiece::Or => text += "|",
                RegexPiece::Close => text += ")",
                RegexPiece::End if !spelling.end_before_newline => text += r"\z",
                RegexPiece::End if !self.backtracks && self.is_last(position) => text += r"\n?\z",
                RegexPiece::End => text += r"(?=\n?\z)",
                RegexPiece::Turn if spelling.counted => text += ALWAYS,
                RegexPiece::Turn => {}
                RegexPiece::Boundary { negated } if spelling.python_boundaries => {
                    text += &boundary(class::WORD, *negated);
                }
                RegexPiece::Boundary { negated } => text += if *negated { r"\B" } else { r"\b" },
            }
        }
        text
    }

    /// Whether a match ends once it is past this piece.
    fn is_last(&self, position: usize) -> bool {
        // Above zero while passing over other alternatives, by the depth of their groups.
        let mut skipping = 0_usize;
        self.pieces[position + 1..].iter().all(|piece| {
            match piece {
                RegexPiece::Close => skipping = skipping.saturating_sub(1),
                RegexPiece::Or => skipping = skipping.max(1),
                _ if skipping == 0 => return false,
                RegexPiece::Open(_) => skipping += 1,
                _ => {}
            }
            true
        })
    }
}

fn boundary(word: &str, negated: bool) -> String {
    let (after_word, after_other) = if negated { ('=', '!') } else { ('!', '=') };
    format!("(?:(?<=[{word}])(?{after_word}[{word}])|(?<![{word}])(?{after_other}[{word}]))")
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ascii: bool,
    ignore_case: bool,
    multiline: bool,
    dot_all: bool,
    verbose: bool,
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    pieces: Vec<RegexPiece>,
    /// The name of each capturing group so far.
    groups: Vec<Option<&'a str>>,
    /// The groups that conditions ask about, which may come later.
    tested: Vec<usize>,
    backtracks: bool,
}

impl Parser<'_> {
    /// Reads up to the `)` that ends the current group, or to the end.
    fn alternatives(&mut self, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("groups nest more than {MAX_DEPTH} deep"));
        }
        // Where the piece that a repeat would apply to starts.
        let mut repeatable = None;
        while !self.rest.starts_with(')') {
            let start = self.pieces.len();
            if let Some(repeat) = self.repeat()? {
                self.apply(
                    repeatable.take().ok_or("a repeat follows nothing that can repeat")?,
                    repeat,
                );
                continue;
            }
            let Some(c) = self.next() else { break };
            let Flags { multiline, dot_all, verbose, .. } = self.flags;
            match c {
                ' ' | '\t'..='\r' if verbose => continue,
                '#' if verbose => {
                    self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
                    continue;
                }
                '|' => self.pieces.push(RegexPiece::Or),
                '^' => self.push(if multiline { "(?m:^)" } else { r"\A" }),
                '$' if multiline => self.push("(?m:$)"),
                '$' => self.pieces.push(RegexPiece::End),
                '.' => self.push(if dot_all { "(?s:.)" } else { "." }),
                '(' => self.group(depth)?,
                '[' => self.class().map(|class| self.push_class(class))?,
                '\\' if self.assertion() => {
                    repeatable = None;
                    continue;
                }
                '\\' => match self.escape(false)? {
                    Escape::Group(number) => self.backreference(number)?,
                    escape => self.push_class(Class::of(escape)),
                },
                _ => self.push_class(Class::of(Escape::Code(c.into()))),
            }
            if self.pieces.len() > start {
                repeatable = (!"|^$".contains(c)).then_some(start);
            }
        }
        Ok(())
    }

    /// A `{` that starts no well-formed count is an ordinary character.
    fn repeat(&mut self) -> Result<Option<String>, String> {
        if let Some(sign) = ["*", "+", "?"].into_iter().find(|sign| self.eat(sign)) {
            return Ok(Some(sign.to_owned()));
        }
        let braces = self.rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let Some((counts, rest)) = braces.filter(|(counts, _)| !counts.is_empty()) else {
            return Ok(None);
        };
        let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
        if !least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit()) {
            return Ok(None);
        }
        self.rest = rest;
        let count = |digits: &str| {
            let count = (!digits.is_empty()).then(|| digits.parse::<u32>());
            count.transpose().map_err(|_| "a repeat's count is too large")
        };
        match (count(least)?.unwrap_or(0), count(most)?) {
            (least, None) => Ok(Some(format!("{{{least},}}"))),
            (least, Some(most)) if least <= most => Ok(Some(format!("{{{least},{most}}}"))),
            _ => Err("a repeat's minimum is above its maximum".to_owned()),
        }
    }

    fn apply(&mut self, start: usize, repeat: String) {
        if repeat == "*" || repeat == "+" || repeat.ends_with(",}") {
            self.pieces.insert(start, RegexPiece::Open("(?:".to_owned()));
            self.pieces.extend([RegexPiece::Turn, RegexPiece::Close]);
        }
        self.push(repeat);
        if self.eat("?") {
            self.push("?");
        } else if self.eat("+") {
            self.backtracks = true;
            self.pieces.insert(start, RegexPiece::Open("(?>".to_owned()));
            self.pieces.push(RegexPiece::Close);
        }
    }

    /// Takes the letter after a backslash, if it names a position rather than a character.
    fn assertion(&mut self) -> bool {
        match self.rest.chars().next() {
            Some('A') => self.push(r"\A"),
            Some('Z') => self.push(r"\z"),
            Some(letter @ ('b' | 'B')) if self.flags.ascii => {
                self.backtracks = true;
                self.push(boundary(class::ASCII_WORD, letter == 'B'));
            }
            Some(letter @ ('b' | 'B')) => {
                self.pieces.push(RegexPiece::Boundary { negated: letter == 'B' })
            }
            _ => return false,
        }
        self.next();
        true
    }

    fn push(&mut self, text: impl Into<String>) {
        self.pieces.push(RegexPiece::Text(text.into()));
    }

    fn push_class(&mut self, class: Class) {
        self.push(class.spell(self.flags));
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }
}
