//! Tells a credential from the code, placeholders and prose that follow the same labels.

use std::ops::Range;

use crate::reader::{TextReader, is_among, words_backwards};

pub const MAX_TOKEN_BYTES: usize = 16 << 10;
const MAX_PASSWORD_BYTES: usize = 128;

/// Where a value stands, which says what a bare word there is likely to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    /// `NAME=value`, an option or a connection string: always a value.
    Literal,
    /// `name=value`: a value, or a keyword argument.
    Pair,
    /// `name: value`: a value, a type or a variable.
    Field,
    /// `name = value`: mostly a variable.
    Code,
    /// `name value`: mostly the next word of a sentence.
    Prose,
}

/// Words that stand where a password would, in code and in manuals.
const NO_PASSWORDS: &str = "true false null none nil undefined string bytes boolean object required \
    optional secret value text test example hidden redacted masked empty unknown default prompt input";

/// A password, which may be any short text.
pub fn password(reader: &TextReader, start: usize, setting: Setting) -> Option<Range<usize>> {
    reader.may_mask_from(start);
    let (place, is_quoted) = match opening_quote(reader, start) {
        Some((quote, inside)) => (quoted(reader, quote, inside)?, true),
        None => (bare(reader, start)?, false),
    };
    let text = reader.slice(place.clone());
    if text.len() < 4 || is_placeholder(text) || setting == Setting::Prose {
        return None;
    }
    let has = |test: fn(&u8) -> bool| text.as_bytes().iter().any(test);
    let is_name = !has(|it| !it.is_ascii_alphanumeric() && !b"_.-".contains(it));
    let is_words = !has(|it| it.is_ascii_digit() || b"!@#$%^&*+=~".contains(it));
    let mentions_itself = ["pass", "pwd"].iter().any(|it| text.to_ascii_lowercase().contains(it));
    let ends_argument = reader.is(place.end, |it| b",);".contains(&it));
    let is_password = match setting {
        _ if is_words && (mentions_itself && setting != Setting::Literal || !text.is_ascii()) => {
            false
        }
        _ if is_quoted => !text.contains(' ') || setting != Setting::Field && !mentions_itself,
        Setting::Literal => true,
        _ if is_expression(text) || is_name && is_variable(text) => false,
        Setting::Pair => !(is_name && ends_argument),
        Setting::Field if is_words => {
            text.len() >= 6
                && !has(|it| !it.is_ascii_lowercase())
                && reader.byte(place.end).is_none_or(|it| it == b'\n' || it == b'\r')
        }
        _ => {
            text.len() >= 6
                && !is_words
                && !(is_name && mentions_itself && setting == Setting::Code)
        }
    };
    is_password.then_some(place)
}

/// A secret, which is a token or, if it is plainly a value and no mere name, a password.
pub fn secret(reader: &TextReader, start: usize, setting: Setting) -> Option<Range<usize>> {
    let chosen = password(reader, start, setting).filter(|place| {
        let text = reader.slice(place.clone());
        (place.start > start || setting == Setting::Literal)
            && text.len() >= 8
            && !text.contains([' ', '/', ':'])
            && text.contains(|it: char| it.is_ascii_digit())
            && text.contains(|it: char| it.is_ascii_alphabetic())
    });
    chosen.or_else(|| token(reader, start, setting))
}

/// A token, which a machine made up.
pub fn token(reader: &TextReader, start: usize, setting: Setting) -> Option<Range<usize>> {
    reader.may_mask_from(start);
    let inside = opening_quote(reader, start).map(|(_, inside)| inside);
    let place = opaque(reader, inside.unwrap_or(start))?;
    let text = reader.slice(place.clone());
    let is_value = inside.is_some() || matches!(setting, Setting::Literal | Setting::Prose);
    let least = if setting == Setting::Prose { 20 } else { 16 };
    let is_token = text.len() >= least
        && !is_placeholder(text)
        && match is_value {
            true => looks_random(text) || has_long_code(text),
            false => {
                looks_random(text)
                    && !["Key", "Token", "Secret"].iter().any(|it| text.ends_with(it))
            }
        };
    is_token.then_some(place)
}

/// The credential in an `Authorization` header.
pub fn authorization(reader: &TextReader, start: usize) -> Option<Range<usize>> {
    reader.may_mask_from(start);
    let inside = opening_quote(reader, start).map_or(start, |(_, inside)| inside);
    let schemes = ["bearer ", "basic ", "token ", "bot ", "apikey ", "api-key ", "key ", "ssws "];
    let Some(start) = reader.after_any(inside, &schemes) else {
        return token(reader, start, Setting::Field);
    };
    let place = opaque(reader, start)?;
    let text = reader.slice(place.clone());
    let is_code =
        text.bytes().skip(1).any(|it| !it.is_ascii_lowercase() && it != b'-' && it != b'_');
    (text.len() >= 8 && (is_code || text.len() >= 24) && !is_placeholder(text)).then_some(place)
}

/// The quote at `start`, with any backslashes before it, and the place after it.
fn opening_quote<'a>(reader: &TextReader<'a>, start: usize) -> Option<(&'a str, usize)> {
    let at = reader.run(start, 8, |it| it == b'\\');
    reader.is(at, |it| b"\"'`".contains(&it)).then(|| (reader.slice(start..at + 1), at + 1))
}

fn quoted(reader: &TextReader, quote: &str, start: usize) -> Option<Range<usize>> {
    let mut end = start;
    while reader.after(end, quote).is_none() {
        let byte = reader.byte(end).filter(|&it| it >= b' ' && end < start + MAX_PASSWORD_BYTES)?;
        end += if byte == b'\\' && quote.len() == 1 { 2 } else { 1 };
    }
    // In `"password=" + name + "&"` the quote after the label closes a string.
    let text = reader.slice(start..end);
    (!text.starts_with([' ', ',', ')', ';', '+', '.', ']', '}']) && !text.ends_with(' '))
        .then_some(start..end)
}

fn bare(reader: &TextReader, start: usize) -> Option<Range<usize>> {
    let is_part =
        |it: u8| it.is_ascii_graphic() && !b"\"'`\\".contains(&it) || (0x80..0xe0).contains(&it);
    let text = reader.slice(start..reader.whole_run(start, MAX_PASSWORD_BYTES, is_part)?);
    let text = text.split("</").next()?;
    // A separator is part of the password unless another setting follows it.
    let mut separators = text.match_indices([';', '&', ',']).map(|(at, _)| at);
    let next = separators.find(|&at| {
        let name = text[at + 1..]
            .trim_start_matches(|it: char| it.is_ascii_alphanumeric() || "_.".contains(it));
        name.starts_with(['=', ':']) || name.is_empty() && text[at..].starts_with(';')
    });
    let text = text[..next.unwrap_or(text.len())].trim_end_matches(['.', ',', ';', ':', ')', '}']);
    Some(start..start + text.len())
}

/// A run of base64, hex or the like.
fn opaque(reader: &TextReader, start: usize) -> Option<Range<usize>> {
    let is_part = |it: u8| it.is_ascii_alphanumeric() || b"+/_.~%-".contains(&it);
    let end = reader.whole_run(start, MAX_TOKEN_BYTES, is_part)?;
    let padded = reader.run(end, 2, |it| it == b'=');
    let is_code =
        reader.is(padded, |it| b"([!".contains(&it)) || reader.after(padded, "::").is_some();
    (!is_code).then(|| start..start + reader.slice(start..padded).trim_end_matches('.').len())
}

fn is_placeholder(text: &str) -> bool {
    let bytes = text.as_bytes();
    let is_constant = text.contains('_')
        && !looks_random(text)
        && bytes.iter().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    let is_version = text.matches('.').count() == 2 && !text.contains(char::is_alphabetic);
    let is_reference = match bytes {
        [b'$', b'{' | b'(', ..] | [b'%', b'(' | b's', ..] | [b'#', b'{', ..] => true,
        [b'$', name @ ..] => name.iter().all(|it| it.is_ascii_alphabetic() || b"_:.".contains(it)),
        [b'{' | b'<' | b'[' | b'(', ..] | [b'%', .., b'%'] | [b'-', b'-', ..] => true,
        _ => false,
    };
    let is_path =
        ["/", "./", "../", "~/"].iter().any(|it| text.starts_with(it)) && !looks_random(text);
    is_constant
        || is_reference
        || is_path
        || is_version
        || bytes.iter().all(|it| b"*xX.-_#?0:".contains(it))
        || is_among(text.trim_end_matches('?').as_bytes(), NO_PASSWORDS)
        || ["[REDACTED", "...", "${", "{{", "://"].iter().any(|it| text.contains(it))
        || text.len() < 40 && words_backwards(text).any(|word| is_among(word, "your placeholder"))
}

fn is_expression(text: &str) -> bool {
    text.starts_with(['&', '*', '!', '|', '-', ':', '@'])
        || text.contains(['(', '[', '<', '{', '|'])
        || ["::", "->", "?."].iter().any(|it| text.contains(it))
}

/// Whether a name has parts, as `self.word` and `user_word` have and a password seldom has.
fn is_variable(name: &str) -> bool {
    // One digit may number it, as in `form.password2`.
    let stem = name.strip_suffix(|it: char| it.is_ascii_digit()).unwrap_or(name);
    name.contains(['.', '_']) && !stem.contains(|it: char| it.is_ascii_digit())
}

/// Whether digits, capitals and small letters alternate more than they do in names.
fn looks_random(text: &str) -> bool {
    let changes = text.as_bytes().array_windows().filter(|[a, b]| {
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && (a.is_ascii_digit() != b.is_ascii_digit()
                || a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    let has_digit = text.contains(|it: char| it.is_ascii_digit());
    changes.count() * if has_digit { 5 } else { 4 } > text.len()
}

/// Whether the text has an unbroken part that is too long for a word.
fn has_long_code(text: &str) -> bool {
    text.split(['_', '-', '.']).any(|part| {
        let has = |test: fn(&u8) -> bool| part.as_bytes().iter().any(test);
        let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
        part.len() >= if is_mixed { 12 } else { 32 }
    })
}
