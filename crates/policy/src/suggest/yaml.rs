//! Writing YAML in which no text can be more than text.

use std::fmt::Write;

use crate::syntax::yaml::Spot;

/// In double quotes and plain ASCII, which YAML and CEL read alike and a comment can hold.
pub(super) fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => write!(out, "\\{letter}"),
            ' '..='~' => write!(out, "{letter}"),
            ..='\u{ffff}' => write!(out, "\\u{:04x}", u32::from(letter)),
            _ => write!(out, "\\U{:08x}", u32::from(letter)),
        }
        .expect("a String takes any text");
    }
    out + "\""
}

/// Text, with quotes unless it is a plain word.
pub(super) fn text(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.@/".contains(&byte))
        && !["true", "false", "null"].iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_word { text.to_owned() } else { quoted(text) }
}

/// A line of printable ASCII, in the quotes that leave its own quotes readable.
pub(super) fn line(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

/// What stands at `spot`, on one line.
pub(super) fn copy(spot: Spot) -> String {
    match spot.scalar() {
        Some(scalar) if scalar.is_null() => "null".to_owned(),
        Some(scalar) if scalar.boolean().is_some() || scalar.number().is_some() => {
            scalar.text.clone()
        }
        Some(scalar) => text(&scalar.text),
        None if spot.is_list() => list(spot.items().map(copy)),
        None => copy_members(spot, |_| true),
    }
}

pub(super) fn copy_members(spot: Spot, keep: impl Fn(&str) -> bool) -> String {
    let member = |key| format!("{}: {}", text(key), copy(spot.at(key)));
    format!(
        "{{{}}}",
        spot.keys().filter(|key| keep(key)).map(member).collect::<Vec<_>>().join(", ")
    )
}
