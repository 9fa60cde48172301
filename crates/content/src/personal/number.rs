//! Digits in groups, as people type them, and what stands around them.

use std::ops::Range;

use crate::reader::{TextReader, ends_in_escape, is_among, words_backwards};

/// Word processors put in no-break spaces, thin spaces and dashes.
const SPACINGS: [&str; 12] = [
    " - ", "  ", " ", "-", ".", "\u{a0}", "\u{202f}", "\u{2009}", "\u{2010}", "\u{2011}",
    "\u{2012}", "\u{2013}",
];
const MAX_GROUPS: usize = 7;
const MAX_GROUP_DIGITS: usize = 20;

pub fn is_spacing(letter: char) -> bool {
    SPACINGS.iter().any(|it| it.starts_with(letter))
}

/// The end of the spacing at `at`.
pub fn after_spacing(reader: &TextReader, at: usize) -> Option<usize> {
    let may_space = matches!(reader.byte(at)?, b' ' | b'-' | b'.' | 0xc2 | 0xe2);
    may_space.then(|| reader.after_any(at, &SPACINGS))?
}

/// Groups of digits with a spacing between each two.
pub struct DigitGroups {
    places: [Range<usize>; MAX_GROUPS],
    count: usize,
}

impl DigitGroups {
    /// With `alike`, the groups end where the spacing changes.
    pub fn read(reader: &TextReader, mut at: usize, alike: bool) -> Self {
        let mut groups = Self { places: Default::default(), count: 0 };
        let mut spacing = None;
        while groups.count < MAX_GROUPS {
            let end = reader.run(at, MAX_GROUP_DIGITS, |it| it.is_ascii_digit());
            if end == at {
                break;
            }
            groups.places[groups.count] = at..end;
            groups.count += 1;
            let Some(next) = after_spacing(reader, end) else { break };
            let between = reader.slice(end..next).trim();
            if alike && *spacing.get_or_insert(between) != between {
                break;
            }
            at = next;
        }
        groups
    }

    pub fn places(&self) -> &[Range<usize>] {
        &self.places[..self.count]
    }
}

pub fn digit_count(groups: &[Range<usize>]) -> usize {
    groups.iter().map(Range::len).sum()
}

pub fn has_lengths(groups: &[Range<usize>], lengths: &[usize]) -> bool {
    groups.iter().map(Range::len).eq(lengths.iter().copied())
}

pub fn digits(reader: &TextReader, groups: &[Range<usize>]) -> String {
    groups.iter().map(|group| reader.slice(group.clone())).collect()
}

/// How a number is attached to what comes before or after it.
#[derive(PartialEq, PartialOrd, Eq, Ord)]
pub enum Attached {
    No,
    /// To a word, by a dash or the like, as in an id or a file's name.
    ToWord,
    /// It is part of a longer word or number, such as a hash or a fraction.
    Wholly,
}

pub fn attached_before(reader: &TextReader, start: usize) -> Attached {
    let before = reader.before(start, 40).as_bytes();
    match before {
        [.., last] if last.is_ascii_alphanumeric() && !ends_in_escape(before) => Attached::Wholly,
        [.., digit, b'.' | b'-' | b'_'] if digit.is_ascii_digit() => Attached::Wholly,
        [.., letter, b'-' | b'_'] if letter.is_ascii_alphabetic() => Attached::ToWord,
        _ => Attached::No,
    }
}

pub fn attached_after(reader: &TextReader, end: usize) -> Attached {
    match reader.byte(end) {
        Some(next) if next.is_ascii_alphanumeric() => Attached::Wholly,
        Some(b'.' | b'-' | b'_') if reader.is(end + 1, |it| it.is_ascii_digit()) => {
            Attached::Wholly
        }
        Some(b'-' | b'_') if reader.is(end + 1, |it| it.is_ascii_alphabetic()) => Attached::ToWord,
        _ => Attached::No,
    }
}

/// Whether one of the last `count` words before `at` is among `words`.
pub fn follows(reader: &TextReader, at: usize, count: usize, words: &str) -> bool {
    words_backwards(reader.before(at, 64)).take(count).any(|word| is_among(word, words))
}
