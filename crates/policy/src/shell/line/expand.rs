//! From a word as it is written to the words that a program gets.

use super::LineWalk;
use super::braces::{self, WordAtom};
use super::state::ShellState;
use crate::shell::shape::{ANY, FOUND, LOOSE, NAME, Word, is_known, is_listed, is_number};
use crate::shell::syntax::tree::{Expansion, Parts, WordPart, is_in_name, is_name, written};

/// Their arguments are read as assignments.
pub(super) const DECLARERS: &str = "export declare typeset local readonly";

/// The shapes of the words that one written word makes.
#[derive(Default)]
struct WordSplitter {
    done: Vec<String>,
    open: Option<String>,
    /// Where a `[` that is not quoted stands in `open`.
    bracket: Option<usize>,
}

impl WordSplitter {
    fn quoted(&mut self, text: &str) {
        self.open.get_or_insert_default().push_str(text);
    }

    fn bare(&mut self, character: char) {
        if " \t\n".contains(character) {
            self.done.extend(self.open.take());
            self.bracket = None;
            return;
        }
        let open = self.open.get_or_insert_default();
        match (character, self.bracket) {
            ('*' | '?', _) => open.push(FOUND),
            (ANY, _) => open.push(LOOSE),
            (']', Some(start)) if !open[start..].contains(['/', LOOSE, ANY]) => {
                open.truncate(start);
                open.push(FOUND);
            }
            _ => {
                self.bracket = self.bracket.or((character == '[').then_some(open.len()));
                self.bracket.take_if(|_| character == '/' || character == ']');
                open.push(character);
            }
        }
    }
}

impl LineWalk {
    pub(super) fn arguments(&mut self, parts: &[Parts], state: &ShellState) -> Vec<Word> {
        let declares = parts.first().is_some_and(|first| {
            matches!(&first[..], [WordPart::Bare(program)] if is_listed(DECLARERS, program))
        });
        let mut words = Vec::new();
        for word in parts {
            let name = match word.first() {
                Some(WordPart::Bare(start)) if declares => start.split_once('='),
                _ => None,
            };
            if name.is_some_and(|(name, _)| is_name(name)) && !written(word).contains(',') {
                words.push(known_or_written(self.value(word, state), word));
            } else {
                words.extend(self.words(word, state));
            }
        }
        words
    }

    pub(super) fn words(&mut self, parts: &[WordPart], state: &ShellState) -> Vec<Word> {
        let mut splitter = WordSplitter::default();
        let size = written(parts).len();
        for atoms in braces::expand(braces::atoms(parts)) {
            if !self.spend(size) {
                return vec![Word::shaped(&LOOSE.to_string())];
            }
            for (at, atom) in atoms.iter().enumerate() {
                let next = atoms.get(at + 1);
                match atom {
                    WordAtom::Bare('~') if at == 0 && is_moved_home(next, state) => {
                        splitter.quoted(&ANY.to_string())
                    }
                    WordAtom::Bare(character) => splitter.bare(*character),
                    WordAtom::Part(WordPart::Bare(text) | WordPart::Quoted(text)) => {
                        splitter.quoted(text)
                    }
                    WordAtom::Part(WordPart::Expanded { written, quoted, expansion }) => {
                        let shape = self.expansion(expansion, state);
                        // Braces can make a variable's name longer.
                        let is_longer = written.ends_with(is_in_name)
                            && matches!(next, Some(WordAtom::Bare(it)) if is_in_name(*it));
                        if *quoted {
                            splitter.quoted(&shape);
                        } else if is_longer || state.is_set("IFS") || shape.contains('\\') {
                            splitter.bare(LOOSE);
                        } else {
                            shape.chars().for_each(|it| splitter.bare(it));
                        }
                    }
                }
            }
            splitter.bare(' ');
        }
        match <[String; 1]>::try_from(splitter.done) {
            Ok([shape]) => vec![known_or_written(shape, parts)],
            Err(shapes) => shapes.iter().map(|shape| Word::shaped(shape)).collect(),
        }
    }

    /// The shape of a word that is neither split nor taken as a pattern.
    pub(super) fn value(&mut self, parts: &[WordPart], state: &ShellState) -> String {
        let shapes = parts.iter().map(|part| match part {
            WordPart::Bare(text) if text.contains('~') && state.is_set("HOME") => ANY.into(),
            WordPart::Bare(text) | WordPart::Quoted(text) => text.clone(),
            WordPart::Expanded { expansion, .. } => self.expansion(expansion, state),
        });
        shapes.collect()
    }

    fn expansion(&mut self, expansion: &Expansion, state: &ShellState) -> String {
        let shape = match expansion {
            Expansion::Variable { name, operator, operand } => {
                let operand = self.value(operand, state);
                variable(name, operator, &operand, state)
            }
            Expansion::Output(statement) => {
                self.follow(statement, state.clone(), Some(&ANY.to_string()));
                self.printed.take().map_or(ANY.into(), |it| it.trim_end_matches('\n').to_owned())
            }
            Expansion::Pipe(statement) => {
                self.follow(statement, state.clone(), Some(&ANY.to_string()));
                format!("/dev/fd/{NAME}")
            }
            Expansion::Arithmetic(parts) => {
                let text = self.value(parts, state);
                let is_sign = |it: char| " +-*/%()<>".contains(it);
                let is_plain = |term: &str| is_number(term) || is_number(&state.get(term));
                // The shell takes a variable's value as more arithmetic, which can run code.
                if !text.split(is_sign).all(|term| term.is_empty() || is_plain(term))
                    || text.contains("++")
                    || text.contains("--")
                {
                    self.doubt("it computes with a value that is not known");
                }
                NAME.into()
            }
            Expansion::Array(members) => {
                members.iter().for_each(|member| drop(self.words(member, state)));
                ANY.into()
            }
        };
        if self.spend(shape.len()) { shape } else { LOOSE.into() }
    }
}

fn known_or_written(shape: String, parts: &[WordPart]) -> Word {
    Word { text: if is_known(&shape) { shape.clone() } else { written(parts) }, shape }
}

fn is_moved_home(after_tilde: Option<&WordAtom>, state: &ShellState) -> bool {
    state.is_set("HOME") || matches!(after_tilde, Some(WordAtom::Bare('+' | '-' | '0'..='9')))
}

fn variable(name: &str, operator: &str, operand: &str, state: &ShellState) -> String {
    let value = state.get(name);
    let is_plain = is_known(operand) && !operand.contains(['*', '?', '[']);
    let has_value = !value.is_empty() && !value.contains([ANY, LOOSE]);
    let cut = match operator {
        "length" => return NAME.into(),
        _ if name == "PIPESTATUS" => return value,
        "[@]" | "[*]" => return LOOSE.into(),
        _ if name == "@" && !state.is_set(name) => return LOOSE.into(),
        "" | "?" | ":?" => Some(value.as_str()),
        "-" | ":-" if has_value => Some(value.as_str()),
        "%" | "%%" if is_plain => value.strip_suffix(operand),
        "#" | "##" if is_plain => value.strip_prefix(operand),
        "%" if operand == ".*" && has_value => value.rsplit_once('.').map(|(stem, _)| stem),
        "##" if operand == "*/" && has_value => value.rsplit('/').next(),
        _ => None,
    };
    cut.map_or(ANY.into(), str::to_owned)
}
