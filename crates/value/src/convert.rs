//! Making values from Rust's types, reading those back, and comparing the two.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::{Key, Map, Number, Value};

impl Value {
    /// What the value says, as a type of Rust's.
    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_value(self.into())
    }
}

/// For the libraries that know only serde_json's values.
impl From<&Value> for serde_json::Value {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(it) => Self::Bool(*it),
            Value::Number(number) => Self::Number(number.into()),
            Value::String(text) => Self::String(text.clone()),
            Value::Array(items) => items.iter().collect(),
            Value::Object(members) => members.iter().map(|(key, it)| (key.as_str(), it)).collect(),
        }
    }
}

impl From<serde_json::Value> for Value {
    fn from(value: serde_json::Value) -> Self {
        match value {
            serde_json::Value::Null => Self::Null,
            serde_json::Value::Bool(it) => Self::Bool(it),
            serde_json::Value::Number(number) => Self::Number(number.into()),
            serde_json::Value::String(text) => Self::String(text),
            serde_json::Value::Array(items) => items.into(),
            serde_json::Value::Object(members) => members.into_iter().collect(),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $make:expr),*) => {$(
        impl From<$from> for Value {
            fn from(it: $from) -> Self {
                $make(it)
            }
        }
    )*};
}

conversions!(
    bool => Self::Bool,
    Number => Self::Number,
    f64 => |it| Number::from_f64(it).into(),
    String => Self::String,
    &str => |it: &str| Self::String(it.into()),
    Cow<'_, str> => |it: Cow<str>| Self::String(it.into()),
    Map => Self::Object
);

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(it: Option<T>) -> Self {
        it.map_or(Self::Null, T::into)
    }
}

impl<T: Into<Self>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(T::into).collect())
    }
}

impl<K: Into<Key>, V: Into<Self>> FromIterator<(K, V)> for Value {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key, value.into())).collect())
    }
}

macro_rules! integers {
    ($($whole:ty),*) => {$(
        conversions!($whole => |it| Self::Number(Number::whole(it)));

        impl PartialEq<$whole> for Value {
            fn eq(&self, other: &$whole) -> bool {
                self.as_number().is_some_and(|it| it.as_str().parse() == Ok(*other))
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, usize, i32, i64);

impl PartialEq<bool> for Value {
    fn eq(&self, other: &bool) -> bool {
        self.as_bool() == Some(*other)
    }
}

impl PartialEq<str> for Value {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == Some(other)
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl PartialEq<String> for Value {
    fn eq(&self, other: &String) -> bool {
        self == other.as_str()
    }
}
