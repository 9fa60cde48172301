//! Redirections and here-documents.

use std::cell::OnceCell;
use std::rc::Rc;

use super::tree::{Parts, Redirection, WordPart, is_in_name, written};
use super::word::starts_pipe;
use super::{LineReader, MALFORMED};

const SIGNS: [&str; 12] = ["<<<", "<<-", "<<", "<>", "<&", "<", "&>>", "&>", ">>", ">|", ">&", ">"];

/// A here-document whose text starts on the next line.
pub(super) struct OpenDocument {
    end: String,
    expands: bool,
    drops_tabs: bool,
    text: Rc<OnceCell<Parts>>,
}

impl LineReader<'_> {
    pub(super) fn redirect(&mut self) -> Option<Redirection> {
        self.skip_blanks();
        let named = self.rest.strip_prefix('{').map(|it| it.trim_start_matches(is_in_name));
        if named.is_some_and(|it| ["}<", "}>", "["].iter().any(|sign| it.starts_with(sign))) {
            self.fail("it names a file descriptor");
        }
        let after = self.rest.trim_start_matches(|it: char| it.is_ascii_digit());
        let descriptor = self.before(self.rest, after);
        let sign = SIGNS.into_iter().find(|sign| after.starts_with(sign))?;
        if starts_pipe(after) || sign.starts_with('&') && !descriptor.is_empty() {
            return None;
        }
        self.rest = &after[sign.len()..];
        if descriptor.len() > 4 || self.rest.starts_with("\\\n") {
            self.fail(MALFORMED);
        }
        self.skip_blanks();
        if sign.ends_with('&') && self.take("-") {
            return Some(Redirection::Descriptor);
        }
        let target = self.word().unwrap_or_else(|| {
            self.fail(MALFORMED);
            Vec::new()
        });
        let is_input = descriptor.bytes().all(|digit| digit == b'0');
        Some(match sign {
            "<<<" => Redirection::Text { text: Rc::new(target.into()), is_input },
            "<<" | "<<-" => {
                if target.iter().any(|part| matches!(part, WordPart::Expanded { .. })) {
                    self.fail(MALFORMED);
                }
                let text = Rc::default();
                self.documents.push(OpenDocument {
                    end: written(&target),
                    expands: target.iter().all(|part| matches!(part, WordPart::Bare(_))),
                    drops_tabs: sign == "<<-",
                    text: Rc::clone(&text),
                });
                Redirection::Text { text, is_input }
            }
            "<&" | ">&" if sign == ">&" && written(&target).parse::<u8>().is_ok() => {
                Redirection::Descriptor
            }
            // The shell expands such a file's name a second time.
            "<&" | ">&" | "<>" => {
                if sign != ">&" || written(&target) != "/dev/null" {
                    self.fail("it has a rare kind of redirection");
                }
                Redirection::Write(target)
            }
            "<" => Redirection::Read { file: target, is_input },
            _ => Redirection::Write(target),
        })
    }

    pub(super) fn read_documents(&mut self) {
        for document in std::mem::take(&mut self.documents) {
            let mut body = String::new();
            while !self.rest.is_empty() {
                let line = self.document_line(document.expands);
                let line = if document.drops_tabs { line.trim_start_matches('\t') } else { &line };
                match line.strip_prefix(&document.end) {
                    Some("") => break,
                    // Within `$( … )`, this ends the document too.
                    Some(more) if self.depth > 0 && more.contains(')') => self.fail(MALFORMED),
                    _ => {}
                }
                body.extend([line, "\n"]);
            }
            let parts = match document.expands {
                true => self.within(&body, |inner| inner.quoted(None)),
                false => vec![WordPart::Quoted(body)],
            };
            document.text.get_or_init(|| parts);
        }
    }

    fn document_line(&mut self, continues: bool) -> String {
        let mut whole = String::new();
        loop {
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            let backslashes = line.len() - line.trim_end_matches('\\').len();
            if !continues || backslashes.is_multiple_of(2) {
                return whole + line;
            }
            whole += &line[..line.len() - 1];
        }
    }
}
