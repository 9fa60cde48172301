//! Finds and masks in the decoded strings, keys and numbers of a JSON value.

use std::borrow::Cow;
use std::mem;

use doorward_value::{Map, Value};

use super::embedded::{self, KeyNames};
use super::{Reach, Redactor};

/// A pattern or a redactor, as far as a walk through JSON cares.
pub trait Search {
    /// `key` is the name under which the text stands, or empty.
    fn finds(&self, key: &str, text: &str) -> bool;

    /// Whether it uses `^` or `$`, and so can match a string and yet not the JSON around it.
    fn is_anchored(&self) -> bool;
}

pub fn found_in(search: &impl Search, value: &Value) -> bool {
    found_under(search, "", value, &Value::Null)
}

/// `clean` stood in the same place of the record before, and nothing was found in it. Records
/// repeat their keys, which are then searched only once.
fn found_under(search: &impl Search, key: &str, value: &Value, clean: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::Number(number) => search.finds(key, number.as_str()),
        Value::String(text) => embedded::found_in(search, key, text),
        Value::Array(items) => {
            let before = [&clean[0]].into_iter().chain(items);
            items.iter().zip(before).any(|(item, clean)| found_under(search, key, item, clean))
        }
        Value::Object(members) => {
            let mut before = clean.as_object().map(Map::iter);
            members.iter().any(|(key, value)| {
                let clean = before.as_mut().and_then(Iterator::next).filter(|it| it.0 == key);
                let name = (key == VALUE).then(|| name_of_value(members)).flatten();
                let within = clean.map_or(&Value::Null, |(_, it)| it);
                clean.is_none() && embedded::found_in(search, "", key)
                    || found_under(search, name.unwrap_or(key), value, within)
            })
        }
    }
}

/// Whether any string or key passes the test.
pub fn any_text(value: &Value, test: &mut impl FnMut(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        Value::Object(members) => members.iter().any(|(key, it)| test(key) || any_text(it, test)),
        _ => false,
    }
}

pub fn mask(redactor: &Redactor, key: &str, value: &mut Value) -> bool {
    let masked = match value {
        Value::Null | Value::Bool(_) => return false,
        Value::Number(number) => mask_number(redactor, key, number.as_str()),
        Value::String(text) => embedded::mask(redactor, key, text),
        Value::Array(items) => {
            return items.iter_mut().fold(false, |changed, it| mask(redactor, key, it) | changed);
        }
        Value::Object(members) => return mask_members(redactor, members),
    };
    let Cow::Owned(masked) = masked else { return false };
    *value = Value::String(masked);
    true
}

/// A stand-in takes the place of a whole number, so that a number can be put back.
fn mask_number<'a>(redactor: &Redactor, key: &str, digits: &'a str) -> Cow<'a, str> {
    let spans = redactor.spans(key, digits);
    match spans.iter().map(|span| span.reach).max() {
        None | Some(Reach::Nowhere) => redactor.with_masks(digits, spans),
        Some(reach) => {
            let mut masked = String::new();
            redactor.write_mask(&mut masked, digits, true, reach);
            Cow::Owned(masked)
        }
    }
}

fn mask_members(redactor: &Redactor, members: &mut Map) -> bool {
    let (mut values_changed, mut keys_change) = (false, false);
    let has_value = members.keys().any(|key| key == VALUE);
    let name = has_value.then(|| name_of_value(members).map(str::to_owned)).flatten();
    for (key, value) in members.iter_mut() {
        values_changed |=
            mask(redactor, name.as_deref().filter(|_| key == VALUE).unwrap_or(key), value);
        keys_change = keys_change || embedded::found_in(redactor, "", key);
    }
    if keys_change {
        let mut names = KeyNames::beside(members.keys());
        for (key, value) in mem::take(members) {
            let key = match embedded::mask(redactor, "", &key) {
                Cow::Owned(masked) => names.rename(&key, masked).into(),
                Cow::Borrowed(_) => key,
            };
            members.insert(key, value);
        }
    }
    values_changed || keys_change
}

const VALUE: &str = "value";

/// Lists of variables and headers give each as `{"name": …, "value": …}`.
fn name_of_value(members: &Map) -> Option<&str> {
    members.get("name").or_else(|| members.get("key"))?.as_str()
}
