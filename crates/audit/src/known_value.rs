//! Finding the events that hold a value which the auditor knows, masked or not.

use doorward_gate::{Keyring, Record};
use doorward_value::Value;

/// Without the `keyring`, only a value in the clear is found.
pub(crate) fn is_in(record: &Record, value: &str, keyring: Option<&Keyring>) -> bool {
    record.event.run.is_some()
        && (keyring.is_some_and(|keyring| record.masks_value(keyring, value))
            || record.payload.as_ref().is_some_and(|payload| mentions(payload.value(), value)))
}

/// Whether any string or number has `wanted` in it, and not as part of a longer word.
fn mentions(value: &Value, wanted: &str) -> bool {
    let in_text = |text: &str| {
        text.match_indices(wanted).any(|(at, _)| {
            !text[..at].ends_with(char::is_alphanumeric)
                && !text[at + wanted.len()..].starts_with(char::is_alphanumeric)
        })
    };
    match value {
        Value::String(text) => !wanted.is_empty() && in_text(text),
        Value::Number(number) => number.as_str() == wanted,
        Value::Array(items) => items.iter().any(|item| mentions(item, wanted)),
        Value::Object(members) => members.values().any(|member| mentions(member, wanted)),
        Value::Bool(_) | Value::Null => false,
    }
}
