//! Turns stand-ins back into their values, in text, in JSON and in streams.

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem;

use doorward_value::{Key, Value};
use serde::de::IgnoredAny;

use super::scalar::{escaped, is_json};
use super::{Original, StandIn};

/// The values that may be restored toward one destination. Any other stand-in stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Originals(HashMap<StandIn, Original>);

impl Originals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&StandIn, &Original)> {
        self.0.iter()
    }

    /// Each value comes back byte for byte, unless that would break a text that is JSON.
    pub fn restore<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.restore_as(text, None)
    }

    /// `in_json` is found out if it is not given.
    fn restore_as<'a>(&self, text: &'a str, mut in_json: Option<bool>) -> Cow<'a, str> {
        let (mut restored, mut copied) = (String::new(), 0);
        for (place, stand_in) in StandIn::all_in(text) {
            let Some(original) = self.0.get(&stand_in) else { continue };
            let quote = match original.is_number {
                true => quote_bytes(&text[copied..place.start], &text[place.end..]),
                false => 0,
            };
            restored += &text[copied..place.start - quote];
            if !fits_in_json_string(&original.text) && *in_json.get_or_insert_with(|| is_json(text))
            {
                restored += &escaped(&original.text);
            } else {
                restored += &original.text;
            }
            copied = place.end + quote;
        }
        if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(restored + &text[copied..]) }
    }

    /// Restores strings and keys in place, and says whether anything changed.
    pub fn restore_json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                let Cow::Owned(restored) = self.restore(text) else { return false };
                let number = self.is_number(text).then(|| restored.parse().ok()).flatten();
                *value = number.map_or(Value::String(restored), Value::Number);
                true
            }
            Value::Array(items) => items.iter_mut().fold(false, |it, v| self.restore_json(v) | it),
            Value::Object(members) => {
                let keys_change =
                    members.keys().any(|it| matches!(self.restore(it), Cow::Owned(_)));
                if keys_change {
                    let restore = |(key, value): (Key, _)| (Key::from(self.restore(&key)), value);
                    *members = mem::take(members).into_iter().map(restore).collect();
                }
                members.values_mut().fold(keys_change, |it, value| self.restore_json(value) | it)
            }
            _ => false,
        }
    }

    /// Whether the text is nothing but the stand-in of a number.
    fn is_number(&self, text: &str) -> bool {
        text.len() == StandIn::BYTES
            && StandIn::all_in(text).any(|(_, it)| self.0.get(&it).is_some_and(|it| it.is_number))
    }
}

impl Extend<(StandIn, Original)> for Originals {
    fn extend<I: IntoIterator<Item = (StandIn, Original)>>(&mut self, more: I) {
        self.0.extend(more);
    }
}

impl FromIterator<(StandIn, Original)> for Originals {
    fn from_iter<I: IntoIterator<Item = (StandIn, Original)>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}

/// The length of the quote, escaped or not, that stands on both sides of a place. Otherwise 0.
fn quote_bytes(before: &str, after: &str) -> usize {
    let backslashes = after.len() - after.trim_start_matches('\\').len();
    let quote = after.get(..=backslashes).filter(|it| it.ends_with('"') && before.ends_with(it));
    quote.map_or(0, str::len)
}

fn fits_in_json_string(text: &str) -> bool {
    !text.contains(|it: char| it < ' ' || it == '"' || it == '\\')
        || serde_json::from_str::<IgnoredAny>(&format!("\"{text}\"")).is_ok()
}

/// Enough for the quotes of a number in JSON that is nested six deep.
const MAX_HELD_BYTES: usize = 256;

/// Restores text that arrives in pieces. It is never read as JSON.
#[derive(Default)]
pub struct Restoring {
    /// What may be the start of a stand-in, or of a number's stand-in with its quotes.
    held: String,
}

impl Restoring {
    /// Takes the next piece and returns all the text that is now decided.
    pub fn push(&mut self, originals: &Originals, piece: &str) -> String {
        if originals.is_empty() {
            return piece.to_owned();
        }
        self.held += piece;
        let mut end = StandIn::unfinished_in(&self.held);
        if originals.0.values().any(|it| it.is_number) {
            let quoted = |text: &str| text.trim_end_matches(['"', '\\']).len();
            let mut start = quoted(&self.held[..end]);
            if self
                .held
                .get(start.saturating_sub(StandIn::BYTES)..start)
                .is_some_and(|it| originals.is_number(it))
            {
                start = quoted(&self.held[..start - StandIn::BYTES]);
            }
            end = if end - start > MAX_HELD_BYTES { end } else { start };
        }
        let rest = self.held.split_off(end);
        originals.restore_as(&mem::replace(&mut self.held, rest), Some(false)).into_owned()
    }

    /// Ends the text and returns what was held back.
    pub fn finish(&mut self, originals: &Originals) -> String {
        originals.restore_as(&mem::take(&mut self.held), Some(false)).into_owned()
    }
}
