//! Writes changed JSON in its original spelling, so that what was not changed passes byte for byte.

use std::ops::Range;

use doorward_value::Value;
use memchr::memchr2;
use serde::Deserialize;
use serde_json::value::RawValue;

/// `value` as text. It was parsed from `original`, and since then its scalars and keys may have
/// changed, and its objects may have grown or been emptied. After any other change it is written afresh.
pub(super) fn respell(original: &str, value: &Value) -> String {
    respell_with(original, value, &[])
}

/// A stretch of the original, and the value that it is known to spell.
pub(super) struct Spelt<'a> {
    pub place: Range<usize>,
    pub value: &'a Value,
}

/// As [`respell`]. `known` is in the order of the text.
pub(super) fn respell_with(original: &str, value: &Value, known: &[Spelt]) -> String {
    let output = String::with_capacity(original.len() + 64);
    let mut speller = Speller { length: original.len(), rest: original, known, output };
    match speller.value(value) {
        Some(()) => speller.output + speller.rest,
        None => value.to_string(),
    }
}

struct Speller<'a> {
    length: usize,
    rest: &'a str,
    known: &'a [Spelt<'a>],
    output: String,
}

impl<'a> Speller<'a> {
    fn value(&mut self, value: &Value) -> Option<()> {
        match value {
            _ if self.copy_known(value) => Some(()),
            Value::Object(members) if !members.is_empty() && self.copy('{') => {
                for (index, (key, value)) in members.iter().enumerate() {
                    if self.is_at('}') {
                        let comma = if index > 0 { "," } else { "" };
                        self.output += &format!("{comma}{}:{value}", Value::from(key.as_str()));
                        continue;
                    }
                    (index == 0 || self.copy(',')).then_some(())?;
                    self.string(key)?;
                    self.copy(':').then_some(())?;
                    self.value(value)?;
                }
                self.copy('}').then_some(())
            }
            Value::Array(items) if !items.is_empty() && self.copy('[') => {
                for (index, item) in items.iter().enumerate() {
                    (index == 0 || self.copy(',')).then_some(())?;
                    self.value(item)?;
                }
                self.copy(']').then_some(())
            }
            Value::String(text) => self.string(text),
            _ => {
                let written = self.take()?;
                let is_same = value.as_number().is_some_and(|it| it.as_str() == written)
                    || value.is_null() && written == "null"
                    || written.parse().is_ok_and(|it: Value| it == *value);
                if is_same {
                    self.output += written
                } else {
                    self.output += &value.to_string()
                }
                Some(())
            }
        }
    }

    fn copy_known(&mut self, value: &Value) -> bool {
        if self.known.is_empty() {
            return false;
        }
        self.copy_space();
        let at = self.length - self.rest.len();
        while self.known.first().is_some_and(|it| it.place.start < at) {
            self.known = &self.known[1..];
        }
        let same = self.known.first().filter(|it| it.place.start == at && it.value == value);
        let (written, rest) = self.rest.split_at(same.map_or(0, |it| it.place.len()));
        self.output += written;
        self.rest = rest;
        same.is_some()
    }

    fn string(&mut self, text: &str) -> Option<()> {
        self.copy_space();
        let after =
            self.rest.strip_prefix('"').and_then(|it| it.strip_prefix(text)?.strip_prefix('"'));
        if let Some(rest) = after.filter(|_| memchr2(b'"', b'\\', text.as_bytes()).is_none()) {
            self.output += &self.rest[..text.len() + 2];
            self.rest = rest;
            return Some(());
        }
        // Most clients spell a string as it is spelt here, and then it need not be parsed again.
        let usual = serde_json::to_string(text).ok()?;
        if let Some(rest) = self.rest.strip_prefix(&usual) {
            self.output += &usual;
            self.rest = rest;
            return Some(());
        }
        let written = self.take()?;
        let is_same = serde_json::from_str::<String>(written).is_ok_and(|it| it == text);
        self.output += if is_same { written } else { &usual };
        Some(())
    }

    /// The next value as it was written.
    fn take(&mut self) -> Option<&'a str> {
        self.copy_space();
        let written = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(self.rest));
        let written = written.ok()?.get();
        self.rest = self.rest.get(written.len()..)?;
        Some(written)
    }

    fn copy(&mut self, mark: char) -> bool {
        let found = self.is_at(mark);
        if found {
            self.output.push(mark);
            self.rest = &self.rest[1..];
        }
        found
    }

    fn is_at(&mut self, mark: char) -> bool {
        self.copy_space();
        self.rest.starts_with(mark)
    }

    fn copy_space(&mut self) {
        let rest = self.rest.trim_ascii_start();
        self.output += &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
    }
}

#[cfg(test)]
mod tests {
    use doorward_value::json;

    use super::*;

    #[test]
    fn only_what_changed_is_written_anew() {
        let text =
            r#" { "a" : [1E3, 9007199254740993, "\u00e9\/"], "b": "\\n", "c": [7], "d": { } } "#;
        let mut value = doorward_value::json::parse(text.as_bytes()).unwrap();
        assert_eq!(respell(text, &value), text);
        (value["b"], value["c"]) = (json!(r"\\n"), json!([]));
        (value["d"]["x"], value["e"]) = (json!(1), json!(true));
        let changed = r#" { "a" : [1E3, 9007199254740993, "\u00e9\/"], "b": "\\\\n", "c": [], "d": { "x":1} ,"e":true} "#;
        assert_eq!(respell(text, &value), changed);
        value["a"] = json!([1]);
        assert_eq!(respell(text, &value), value.to_string());
    }
}
