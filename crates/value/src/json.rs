//! The one reader for JSON from outside, so that what is judged is what runs.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};
use smallvec::SmallVec;

use crate::{Key, Map, Number, Value};

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 100;

/// How many values one document may hold. Each takes far more memory than its text.
pub const MAX_VALUES: usize = 2_000_000;

/// Holds a small container's contents until their number is known. Growing it in place would
/// leave nearly half of a large document's memory unused.
type SmallBuffer<T> = SmallVec<[T; 8]>;

fn exact<T>(mut read: SmallBuffer<T>) -> Vec<T> {
    if read.spilled() {
        return read.into_vec();
    }
    let mut items = Vec::with_capacity(read.len());
    items.extend(read.drain(..));
    items
}

/// serde_json gives keys with this prefix a meaning that no other reader shares.
const PRIVATE_KEY: &str = "$serde_json::private::";

/// Reads JSON, keeping each number's digits and refusing repeated keys and deep nesting.
pub fn parse(bytes: &[u8]) -> Result<Value, serde_json::Error> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = value(&mut reader)?.unwrap_or_default();
    reader.end()?;
    Ok(value)
}

/// A value from one of the two outer levels of a document.
pub struct Inner {
    pub value: Value,
    /// The length of its text.
    pub bytes: usize,
    /// What it counts toward [`MAX_VALUES`].
    pub values: usize,
}

/// As [`parse`], for the value with which `rest` begins.
pub fn parse_inner(rest: &str) -> Option<Inner> {
    let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
    let inner: Inner = stream.next()?.ok()?;
    Some(Inner { bytes: stream.byte_offset(), ..inner })
}

impl<'de> de::Deserialize<'de> for Inner {
    fn deserialize<D: de::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let values = Cell::new(0);
        let value = Reading { depth: 2, values: Some(&values) }.deserialize(reader)?;
        Ok(Self { value, bytes: 0, values: values.get() })
    }
}

/// As [`parse`], for `deserialize_with` on a field that is read from JSON text. Null is `None`.
pub fn value<'de, D: de::Deserializer<'de>>(reader: D) -> Result<Option<Value>, D::Error> {
    let value = Reading { depth: 0, values: Some(&Cell::new(0)) }.deserialize(reader)?;
    Ok(Some(value).filter(|value| !value.is_null()))
}

/// As [`value`], for a field that must be an object.
pub fn object<'de, D: de::Deserializer<'de>>(reader: D) -> Result<Option<Map>, D::Error> {
    match value(reader)? {
        Some(Value::Object(members)) => Ok(Some(members)),
        Some(_) => Err(de::Error::custom("expected an object")),
        None => Ok(None),
    }
}

/// The same text for equal values, whatever the order of their keys.
pub fn canonical(value: &Value) -> String {
    serde_json::to_string(&Sorted(value)).expect("values have only text keys")
}

struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => writer.collect_seq(items.iter().map(Self)),
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                members.sort_unstable_by_key(|&(key, _)| key);
                writer.collect_map(members.into_iter().map(|(key, value)| (key, Self(value))))
            }
            scalar => scalar.serialize(writer),
        }
    }
}

/// For what Doorward wrote itself, which may hold a whole document and so pass the limits.
impl<'de> de::Deserialize<'de> for Value {
    fn deserialize<D: de::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        Reading { depth: 0, values: None }.deserialize(reader)
    }
}

impl FromStr for Value {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

impl<'de> de::Deserialize<'de> for Map {
    fn deserialize<D: de::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        match Value::deserialize(reader)? {
            Value::Object(members) => Ok(members),
            _ => Err(de::Error::custom("expected an object")),
        }
    }
}

impl<'de> de::Deserialize<'de> for Number {
    fn deserialize<D: de::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        serde_json::Number::deserialize(reader).map(Self::from)
    }
}

#[derive(Clone, Copy)]
struct Reading<'a> {
    depth: usize,
    /// How many have been read, if they are from outside.
    values: Option<&'a Cell<usize>>,
}

impl Reading<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH && self.values.is_some() {
            return Err(E::custom(format_args!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Reading<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        if self.values.is_some_and(|read| read.replace(read.get() + 1) == MAX_VALUES) {
            return Err(de::Error::custom(format_args!("more than {MAX_VALUES} values")));
        }
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reading<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok(Number::whole(value).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok(Number::whole(value).into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut read = SmallBuffer::new();
        while let Some(item) = items.next_element_seed(inner)? {
            read.push(item);
        }
        Ok(Value::Array(exact(read)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut read = SmallBuffer::new();
        while let Some(key) = members.next_key::<Key>()? {
            match (key.strip_prefix(PRIVATE_KEY), self.values) {
                (Some(_), Some(_)) => return members.next_value_seed(Digits),
                (Some("Number"), None) if read.is_empty() => {
                    return Digits.visit_string(members.next_value()?);
                }
                _ => {}
            }
            read.push((key, members.next_value_seed(self.deeper()?)?));
        }
        Map::of_distinct(exact(read)).map(Value::Object).map_err(|key| {
            let key: String = key.chars().take(40).collect();
            de::Error::custom(format_args!("duplicate key {key:?}"))
        })
    }
}

/// serde_json hands over a decimal as a private key with an owned string. Text from the input
/// never arrives owned, which tells a real number from an object that imitates one.
struct Digits;

impl<'de> DeserializeSeed<'de> for Digits {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl Visitor<'_> for Digits {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "no key that starts with `{PRIVATE_KEY}`")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Value, E> {
        Err(E::invalid_type(de::Unexpected::Map, &self))
    }

    fn visit_string<E: de::Error>(self, digits: String) -> Result<Value, E> {
        digits.parse().map(Value::Number).map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_digits() {
        let text =
            r#"{"b":9007199254740993,"a":[1.10,123456789012345678901234567890,-0],"s":"\u0000"}"#;
        assert_eq!(parse(text.as_bytes()).unwrap().to_string(), text);
    }

    #[test]
    fn a_repeated_key_is_refused_however_it_is_spelt() {
        let error = parse(br#"{"x": {"a": 1, "\u0061": 2}}"#).unwrap_err();
        assert!(error.to_string().starts_with("duplicate key \"a\""), "{error}");
    }

    #[test]
    fn an_object_cannot_pose_as_another_value() {
        for name in ["Number", "RawValue"] {
            let text = format!(r#"{{"amount": {{"{PRIVATE_KEY}{name}": "\u0035"}}}}"#);
            assert!(parse(text.as_bytes()).is_err(), "{name}");
        }
    }

    #[test]
    fn the_canonical_text_sorts_keys_at_every_depth() {
        let value =
            parse(br#"{"b": [{"z": 1.10, "y": "\n"}], "a": {"d": null, "c": []}}"#).unwrap();
        assert_eq!(canonical(&value), r#"{"a":{"c":[],"d":null},"b":[{"y":"\n","z":1.10}]}"#);
    }

    #[test]
    fn nesting_is_bounded() {
        let nested = |depth| "[".repeat(depth) + "1.5" + &"]".repeat(depth);
        assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(parse(nested(MAX_DEPTH + 1).as_bytes()).is_err());
    }
}
