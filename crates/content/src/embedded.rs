//! Strings that may themselves hold JSON, such as a tool call's arguments.
//!
//! The inner text is edited scalar by scalar. Parsing it to a value and back would lose its layout,
//! and hide all but one of any repeated keys.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::iter;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::json::Search;
use super::spans::Spans;
use super::{MASK, Redactor};

/// How many layers of JSON inside strings are decoded. Each costs a pass over the text.
const MAX_LAYERS: usize = 8;

pub fn found_in(search: &impl Search, text: &str) -> bool {
    found_in_layers(search, text, MAX_LAYERS)
}

pub fn mask<'a>(redactor: &Redactor, text: &'a str) -> Cow<'a, str> {
    mask_layers(redactor, text, Spans::default(), MAX_LAYERS)
}

fn found_in_layers(search: &impl Search, text: &str, layers: usize) -> bool {
    search.finds(text)
        || layers > 0
            && opens_like_json(text)
            && may_read_differently(search, text)
            && is_json(text)
            && scalars(text).any(|scalar| found_in_layers(search, &scalar.decode(), layers - 1))
}

/// `outer` is what matched in the layers around this one, where a match can span several scalars.
fn mask_layers<'a>(
    redactor: &Redactor,
    text: &'a str,
    outer: Spans,
    layers: usize,
) -> Cow<'a, str> {
    let spans = redactor.spans(text).union(outer);
    let look_inside = layers > 0
        && opens_like_json(text)
        && (!spans.is_empty() || may_read_differently(redactor, text))
        && is_json(text);
    if !look_inside {
        return spans.mask(text);
    }

    let mut output = String::new();
    let mut copied = 0;
    let mut names = None;
    for scalar in scalars(text) {
        let decoded = scalar.decode();
        let outer = scalar.decode_spans(&decoded, &spans);
        let Cow::Owned(mut masked) = mask_layers(redactor, &decoded, outer, layers - 1) else {
            continue;
        };
        if scalar.is_key() {
            let keys = || scalars(text).filter(Scalar::is_key).map(|key| key.decode());
            masked = names.get_or_insert_with(|| KeyNames::beside(keys())).rename(&decoded, masked);
        }
        output.push_str(&text[copied..scalar.place.start]);
        output.push_str(&Value::String(masked).to_string());
        copied = scalar.place.end;
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(output + &text[copied..]) }
}

fn opens_like_json(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '[', '"'])
}

/// Whether a scalar could match although the JSON text around it does not.
fn may_read_differently(search: &impl Search, text: &str) -> bool {
    search.is_anchored() || text.contains('\\')
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// A key, string, number, boolean or null in valid JSON.
struct Scalar<'a> {
    json: &'a str,
    place: Range<usize>,
    /// The place, less any quotes.
    content: Range<usize>,
}

fn scalars(json: &str) -> impl Iterator<Item = Scalar<'_>> {
    let bytes = json.as_bytes();
    let is_punctuation = |byte: &u8| byte.is_ascii_whitespace() || b"{}[]:,".contains(byte);
    let mut end = 0;
    iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|byte| !is_punctuation(byte))?;
        if bytes[start] != b'"' {
            end = start + bytes[start..].iter().position(is_punctuation)?;
            return Some(Scalar { json, place: start..end, content: start..end });
        }
        end = start + 1;
        while bytes[end] != b'"' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        end += 1;
        Some(Scalar { json, place: start..end, content: start + 1..end - 1 })
    })
}

impl<'a> Scalar<'a> {
    fn is_key(&self) -> bool {
        self.json[self.place.end..].trim_ascii_start().starts_with(':')
    }

    /// A string with half a surrogate pair cannot be decoded, and is taken as written.
    fn decode(&self) -> Cow<'a, str> {
        let written = &self.json[self.content.clone()];
        if !written.contains('\\') {
            return Cow::Borrowed(written);
        }
        serde_json::from_str(&self.json[self.place.clone()]).map_or(written.into(), Cow::Owned)
    }

    /// Carries spans of the JSON text over to `decoded`, widening them to whole escapes.
    fn decode_spans(&self, decoded: &str, spans: &Spans) -> Spans {
        let written = &self.json.as_bytes()[self.content.clone()];
        let spans = spans.within(self.content.clone());
        if written.len() == decoded.len() {
            return spans.collect();
        }
        let mut spans = spans.peekable();
        let mut carried = Spans::default();
        let mut read = 0;
        for (at, letter) in decoded.char_indices() {
            while spans.next_if(|span| span.end <= read).is_some() {}
            let Some(span) = spans.peek() else { break };
            read += match written[read..] {
                [b'\\', b'u', ..] => 6 * letter.len_utf16(),
                [b'\\', ..] => 2,
                _ => letter.len_utf8(),
            };
            if span.start < read {
                carried.add(at..at + letter.len_utf8());
            }
        }
        carried
    }
}

/// Keeps keys that differed before masking different after it.
pub struct KeyNames {
    taken: HashSet<String>,
    given: HashMap<String, String>,
    last_number: usize,
}

impl KeyNames {
    pub fn beside(keys: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let taken = keys.filter(|key| key.as_ref().contains(MASK));
        let taken = taken.map(|key| key.as_ref().to_owned()).collect();
        Self { taken, given: HashMap::new(), last_number: 1 }
    }

    pub fn rename(&mut self, key: &str, masked: String) -> String {
        let name = self.given.entry(key.to_owned()).or_insert_with(|| {
            let mut name = masked.clone();
            while !self.taken.insert(name.clone()) {
                self.last_number += 1;
                name = format!("{masked} ({})", self.last_number);
            }
            name
        });
        name.clone()
    }
}
