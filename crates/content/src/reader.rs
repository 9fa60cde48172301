//! Reads a text for values that take more judgement than a regex has, such as a checksum.
//!
//! A reading is a plain function of the text and a place in it. The reader notes whether the
//! function looked past the end of the text. If it did, a stream runs it again on more text.

use std::cell::Cell;
use std::ops::Range;

/// How far before its place a reading may look.
pub const LOOK_BEHIND_BYTES: usize = 160;

pub struct TextReader<'a> {
    text: &'a str,
    ran_out: Cell<bool>,
    stake: Cell<usize>,
}

impl<'a> TextReader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, ran_out: Cell::new(false), stake: Cell::new(text.len()) }
    }

    /// If more text could change the outcome: where the text that may yet be masked begins.
    pub fn undecided_from(&self) -> Option<usize> {
        self.ran_out.get().then(|| self.stake.get())
    }

    /// A reading calls this before it looks at anything that it might mask from `at` on.
    pub fn may_mask_from(&self, at: usize) {
        self.stake.set(self.stake.get().min(at));
    }

    pub fn byte(&self, at: usize) -> Option<u8> {
        let byte = self.text.as_bytes().get(at).copied();
        self.ran_out.set(self.ran_out.get() || byte.is_none());
        byte
    }

    pub fn is(&self, at: usize, test: impl Fn(u8) -> bool) -> bool {
        self.byte(at).is_some_and(test)
    }

    /// The end of the run of at most `most` bytes that pass the test.
    pub fn run(&self, from: usize, most: usize, test: impl Fn(u8) -> bool) -> usize {
        (from..from + most).find(|&at| !self.is(at, &test)).unwrap_or(from + most)
    }

    /// As `run`, but `None` if the run is `most` bytes or longer.
    pub fn whole_run(&self, from: usize, most: usize, test: impl Fn(u8) -> bool) -> Option<usize> {
        Some(self.run(from, most, test)).filter(|&end| end < from + most)
    }

    /// The end of `word`, if it stands at `at` in any ASCII case.
    pub fn after(&self, at: usize, word: &str) -> Option<usize> {
        let fits = |(i, byte): (usize, u8)| self.is(at + i, |it| it.eq_ignore_ascii_case(&byte));
        word.bytes().enumerate().all(fits).then_some(at + word.len())
    }

    pub fn after_any(&self, at: usize, words: &[&str]) -> Option<usize> {
        words.iter().find_map(|word| self.after(at, word))
    }

    /// Up to `most` bytes of whole characters before `at`.
    pub fn before(&self, at: usize, most: usize) -> &'a str {
        &self.text[self.text.ceil_char_boundary(at.saturating_sub(most))..at]
    }

    /// Text that has been read already.
    pub fn slice(&self, place: Range<usize>) -> &'a str {
        &self.text[place]
    }
}

/// Whether a word can begin after this text. Unlike `\b`, it sees the break after an escape such as
/// `\n`, `%20` or a colour code, and sees none in `a-b`, so that no token is found inside base64.
pub fn begins_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n', b'-'] => true,
        [.., last, b'-' | b'_'] => !last.is_ascii_alphanumeric(),
        [.., last] => !last.is_ascii_alphanumeric() || ends_in_escape(before),
        [] => true,
    }
}

/// The escape character itself may be spelt in many ways, as in `\u001b[0m`, so it is not looked for.
pub fn ends_in_escape(text: &[u8]) -> bool {
    match text {
        [.., b'\\', b'n' | b'r' | b't'] | [.., 0x1b, b'(', b'B'] => true,
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
        [rest @ .., last] if last.is_ascii_alphabetic() => {
            let is_parameter = |byte: &&u8| matches!(byte, b'0'..=b';' | b'?');
            let parameters = rest.iter().rev().take(32).take_while(is_parameter).count();
            match rest[..rest.len() - parameters] {
                [.., 0x1b, b'['] => true,
                [.., b'['] => parameters > 0 && matches!(last, b'm' | b'K'),
                _ => false,
            }
        }
        _ => false,
    }
}

/// The words of a text or a name, last first. `cardNumber` and `card_number` both have two.
pub fn words_backwards(text: &str) -> impl Iterator<Item = &[u8]> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    text.as_bytes().chunk_by(same_word).rev().filter(|word| word[0].is_ascii_alphabetic())
}

/// Whether `word` is, in any ASCII case, one of a list with spaces between its entries.
pub fn is_among(word: &[u8], list: &str) -> bool {
    list.as_bytes().split(|&byte| byte == b' ').any(|it| it.eq_ignore_ascii_case(word))
}
