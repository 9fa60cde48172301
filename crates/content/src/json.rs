//! Finds and masks in the decoded strings, keys and numbers of a JSON value.

use std::borrow::Cow;
use std::mem;

use serde_json::{Map, Value};

use super::embedded::{self, KeyNames};
use super::{MASK, Redactor};

/// A pattern or a redactor, as far as a walk through JSON cares.
pub trait Search {
    fn finds(&self, text: &str) -> bool;

    /// Whether it uses `^` or `$`, and so can match a string and yet not the JSON around it.
    fn is_anchored(&self) -> bool;

    /// Whether a member's value is a secret because of its key.
    fn finds_labelled(&self, key: &str, value: &str) -> bool;
}

pub fn found_in(search: &impl Search, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::Number(number) => search.finds(number.as_str()),
        Value::String(text) => embedded::found_in(search, text),
        Value::Array(items) => items.iter().any(|item| found_in(search, item)),
        Value::Object(members) => members.iter().any(|(key, value)| {
            embedded::found_in(search, key)
                || is_labelled(search, key, value)
                || found_in(search, value)
        }),
    }
}

pub fn mask(redactor: &Redactor, value: &mut Value) -> bool {
    let masked = match value {
        Value::Null | Value::Bool(_) => return false,
        Value::Number(number) => redactor.mask(number.as_str()),
        Value::String(text) => embedded::mask(redactor, text),
        Value::Array(items) => {
            return items.iter_mut().fold(false, |changed, item| mask(redactor, item) | changed);
        }
        Value::Object(members) => return mask_members(redactor, members),
    };
    let Cow::Owned(masked) = masked else { return false };
    *value = Value::String(masked);
    true
}

fn mask_members(redactor: &Redactor, members: &mut Map<String, Value>) -> bool {
    let (mut values_changed, mut keys_change) = (false, false);
    for (key, value) in members.iter_mut() {
        if is_labelled(redactor, key, value) {
            *value = MASK.into();
            values_changed = true;
        } else {
            values_changed |= mask(redactor, value);
        }
        keys_change = keys_change || matches!(embedded::mask(redactor, key), Cow::Owned(_));
    }
    if keys_change {
        let mut names = KeyNames::beside(members.keys());
        for (key, value) in mem::take(members) {
            let key = match embedded::mask(redactor, &key) {
                Cow::Owned(masked) => names.rename(&key, masked),
                Cow::Borrowed(_) => key,
            };
            members.insert(key, value);
        }
    }
    values_changed || keys_change
}

fn is_labelled(search: &impl Search, key: &str, value: &Value) -> bool {
    value.as_str().is_some_and(|value| search.finds_labelled(key, value))
}
