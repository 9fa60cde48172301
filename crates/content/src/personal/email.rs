//! E-mail addresses.

use std::ops::Range;

use crate::reader::{TextReader, ends_in_escape, is_among};

pub const MAX_NAME_BYTES: usize = 64;
const MAX_DOMAIN_BYTES: usize = 255;

/// As in `icon@2x.png`.
const FILE_ENDINGS: &str = "png jpg jpeg gif svg webp js mjs css json html txt service";

/// Scripts that put no spaces between words are left out, or an address would swallow its sentence.
pub fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() && letter < '\u{530}' || "._%+-'".contains(letter)
}

pub fn read(reader: &TextReader, sign: usize) -> Option<Range<usize>> {
    let before = reader.before(sign, MAX_NAME_BYTES);
    let mut start = sign - (before.len() - before.trim_end_matches(is_in_name).len());
    // The `n` of `\n` and the `0m` of a colour code are no part of the name.
    let after_escape = |&at: &usize| ends_in_escape(reader.before(at, 40).as_bytes());
    let ends = reader.slice(start..sign).char_indices().skip(1).take(4);
    start = ends.map(|(at, _)| start + at).find(after_escape).unwrap_or(start);
    let name =
        reader.slice(start..sign).trim_start_matches(|it: char| !it.is_alphanumeric() && it != '_');
    let start = sign - name.len();
    if name.is_empty() || name == "git" || is_in_link(reader.before(start, 64)) {
        return None;
    }

    reader.may_mask_from(start);
    // Two-byte letters, from À to the end of Cyrillic.
    let is_part = |it: u8| {
        it.is_ascii_alphanumeric() || matches!(it, b'.' | b'-' | 0x80..=0xbf | 0xc3..=0xd3)
    };
    let run = reader.slice(sign + 1..reader.whole_run(sign + 1, MAX_DOMAIN_BYTES, is_part)?);
    let run = run.split("..").next()?.trim_end_matches(['.', '-']);
    let (host, last) = run.rsplit_once('.')?;
    let ending = if last.starts_with("xn--") { last } else { last.split('-').next()? };
    let end = sign + 1 + host.len() + 1 + ending.len();
    let is_domain = host.starts_with(char::is_alphanumeric)
        && ending.len() >= 2
        && (ending.chars().all(char::is_alphabetic) || ending.starts_with("xn--"))
        && !is_among(ending.as_bytes(), FILE_ENDINGS);
    is_domain.then_some(start..end)
}

/// Whether what follows this text is a link's user or password.
fn is_in_link(before: &str) -> bool {
    let is_user = |it: char| it.is_ascii_alphanumeric() || ":._-".contains(it);
    before.trim_end_matches(is_user).ends_with("://")
}
