//! Takes terminal escape codes out of a text, so that a secret which they split is seen whole.

use std::mem;

use super::spans::Span;

pub const ESCAPE: char = '\x1b';
const MAX_CODE_BYTES: usize = 48;

#[derive(Default)]
pub struct Stripper {
    /// A code that has begun.
    unfinished: String,
    /// How much stripped text there has been.
    length: usize,
    /// Places in the stripped text, each with all the bytes taken out up to there.
    cuts: Vec<(usize, usize)>,
}

impl Stripper {
    /// For a text whose first `length` bytes had no code.
    pub fn after(length: usize) -> Self {
        Self { length, ..Self::default() }
    }

    /// The next piece without its codes.
    pub fn push(&mut self, piece: &str) -> String {
        let text = mem::take(&mut self.unfinished) + piece;
        let (mut stripped, mut rest) = (String::new(), text.as_str());
        while let Some(at) = rest.find(ESCAPE) {
            stripped += &rest[..at];
            rest = &rest[at..];
            match code_bytes(rest.as_bytes()) {
                None => self.unfinished = mem::take(&mut rest).to_owned(),
                Some(bytes) => {
                    self.cut(self.length + stripped.len(), bytes);
                    rest = &rest[bytes..];
                }
            }
        }
        stripped += rest;
        self.length += stripped.len();
        stripped
    }

    fn cut(&mut self, at: usize, bytes: usize) {
        let before = self.cuts.last().map_or(0, |(_, taken)| *taken);
        self.cuts.pop_if(|(last, _)| *last == at);
        self.cuts.push((at, before + bytes));
    }

    /// Where the stripped text's byte at `at` was.
    pub fn place_of(&self, at: usize) -> usize {
        let cuts = &self.cuts[..self.cuts.partition_point(|(cut, _)| *cut <= at)];
        at + cuts.last().map_or(0, |(_, taken)| *taken)
    }

    /// The span in the original text, with the codes inside it and none around it.
    pub fn carry_back(&self, Span { place, reach }: Span) -> Span {
        Span { place: self.place_of(place.start)..self.place_of(place.end - 1) + 1, reach }
    }

    /// No place before `at` will be asked for again.
    pub fn forget_before(&mut self, at: usize) {
        self.cuts.drain(..self.cuts.partition_point(|(cut, _)| *cut < at).saturating_sub(1));
    }
}

/// The length of the code that opens `text`, or `None` if it is unfinished. Of a code that carries
/// text, such as a link, only the escape character is taken.
fn code_bytes(text: &[u8]) -> Option<usize> {
    match text.get(1)? {
        b'(' => Some(if *text.get(2)? == b'B' { 3 } else { 1 }),
        b'[' => {
            let is_parameter = |byte: &&u8| matches!(byte, b'0'..=b'?');
            let end = 2 + text[2..].iter().take(MAX_CODE_BYTES).take_while(is_parameter).count();
            Some(if text.get(end)?.is_ascii_alphabetic() { end + 1 } else { 1 })
        }
        _ => Some(1),
    }
}
