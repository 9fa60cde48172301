//! Detectors for personal data. Each reads the text around a number's first digit or an `@`.

mod card;
mod email;
mod iban;
mod number;
mod phone;
mod ssn;

use std::ops::Range;

use crate::Detector;
use crate::reader::TextReader;
use crate::redaction::Detectors;

impl Detector {
    pub(crate) fn read(self, reader: &TextReader, at: usize) -> Option<Range<usize>> {
        match self {
            Self::Card => card::read(reader, at),
            Self::Iban => iban::read(reader, at),
            Self::Email => email::read(reader, at),
            Self::Phone => phone::read(reader, at),
            Self::Ssn => ssn::read(reader, at),
        }
    }
}

/// Reports each place from `from` on where one of `detectors` should read.
pub fn each_lead(
    detectors: Detectors,
    text: &[u8],
    from: usize,
    mut found: impl FnMut(usize, Detector),
) {
    if detectors.contains(Detector::Email) {
        memchr::memchr_iter(b'@', &text[from..]).for_each(|at| found(from + at, Detector::Email));
    }
    let mut end = from;
    while let Some(start) = next_digit(text, end) {
        let digits = text[start..].iter().take_while(|it| it.is_ascii_digit()).count();
        let before = text[..start].last().copied().unwrap_or(b' ');
        end = start + digits;
        // Most numbers are ruled out by their first group, unless that may still grow.
        let (is_open, is_joined) = (end == text.len(), before.is_ascii_alphabetic());
        let goes_on = text.get(end + 1).is_none_or(|it| !it.is_ascii_alphabetic());
        let leads = [
            (Detector::Card, is_open || digits >= 12 || digits >= 4 && goes_on),
            (Detector::Iban, is_joined && (is_open || digits >= 2)),
            (Detector::Phone, true),
            (Detector::Ssn, is_open || digits == 9 || digits == 3 && goes_on),
        ];
        for (detector, is_lead) in leads {
            if is_lead && detectors.contains(detector) && !before.is_ascii_digit() {
                found(start, detector);
            }
        }
    }
}

fn next_digit(text: &[u8], mut at: usize) -> Option<usize> {
    // With no early exit, the test of a block compiles to vector instructions.
    while let Some(block) = text[at..].first_chunk::<16>()
        && !block.iter().fold(false, |any, byte| any | byte.is_ascii_digit())
    {
        at += block.len();
    }
    Some(at + text[at..].iter().position(u8::is_ascii_digit)?)
}

/// Whether any detector finds anything in a short text.
pub fn finds_alone(text: &str) -> bool {
    let mut found = false;
    each_lead(Detectors::ALL, text.as_bytes(), 0, |at, detector| {
        found |= detector.read(&TextReader::new(text), at).is_some();
    });
    found
}

/// Where the last word starts. An address, an IBAN and `+(1)` all begin before their lead.
pub fn last_word(text: &str) -> usize {
    let tail = TextReader::new(text).before(text.len(), email::MAX_NAME_BYTES);
    text.len() - tail.len() + tail.trim_end_matches(|it| email::is_in_name(it) || it == '(').len()
}

/// Whether a JSON member's key may make its value personal data, as `ssn` does nine digits.
pub fn may_label(key: &str, value: &str) -> bool {
    (7..48).contains(&value.len())
        && !key.is_empty()
        && value.bytes().filter(u8::is_ascii_digit).count() >= 7
        && !value.bytes().any(|it| it.is_ascii_alphabetic() && it != b'x')
}

/// One spelling for all the ways of writing a value: without spacing, and in small letters.
/// What does not look like personal data stays as it is.
pub fn plain_spelling(value: &str) -> String {
    let value = value.trim();
    let compact: String =
        value.chars().filter(|&it| !number::is_spacing(it) && !"+()/".contains(it)).collect();
    let is_number = compact.len() >= 7 && compact.bytes().all(|it| it.is_ascii_digit());
    if is_number || iban::is_valid(compact.as_bytes()) {
        compact.to_ascii_lowercase()
    } else if value.contains('@') {
        value.to_lowercase()
    } else {
        value.to_owned()
    }
}
