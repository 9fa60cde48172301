//! Any JSON value, and the ways to look inside one.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::{fmt, mem};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

use crate::{Map, Number};

#[derive(Clone, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Vec<Self>),
    Object(Map),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_boolean(&self) -> bool {
        matches!(self, Self::Bool(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_))
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Self::String(_))
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Self::Array(_))
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(it) = self { Some(*it) } else { None }
    }

    pub fn as_number(&self) -> Option<&Number> {
        if let Self::Number(it) = self { Some(it) } else { None }
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.as_u64()
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_i64()
    }

    pub fn as_f64(&self) -> Option<f64> {
        self.as_number()?.as_f64()
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(it) = self { Some(it) } else { None }
    }

    pub fn as_array(&self) -> Option<&Vec<Self>> {
        if let Self::Array(it) = self { Some(it) } else { None }
    }

    pub fn as_array_mut(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Array(it) = self { Some(it) } else { None }
    }

    pub fn as_object(&self) -> Option<&Map> {
        if let Self::Object(it) = self { Some(it) } else { None }
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Map> {
        if let Self::Object(it) = self { Some(it) } else { None }
    }

    pub fn get(&self, place: impl Place) -> Option<&Self> {
        place.within(self)
    }

    pub fn get_mut(&mut self, place: impl Place) -> Option<&mut Self> {
        place.within_mut(self)
    }

    /// What a JSON pointer (RFC 6901) leads to.
    pub fn pointer(&self, pointer: &str) -> Option<&Self> {
        steps(pointer)?.try_fold(self, |value, step| match value {
            Self::Array(_) => value.get(position(&step)?),
            _ => value.get(&*step),
        })
    }

    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Self> {
        steps(pointer)?.try_fold(self, |value, step| match value {
            Self::Array(_) => value.get_mut(position(&step)?),
            _ => value.get_mut(&*step),
        })
    }

    /// Leaves null in its place.
    pub fn take(&mut self) -> Self {
        mem::take(self)
    }
}

fn steps(pointer: &str) -> Option<impl Iterator<Item = Cow<'_, str>>> {
    let mut steps = pointer.split('/');
    (steps.next() == Some("")).then_some(steps.map(|step| match step.contains('~') {
        true => step.replace("~1", "/").replace("~0", "~").into(),
        false => step.into(),
    }))
}

fn position(step: &str) -> Option<usize> {
    step.parse().ok().filter(|_| step == "0" || !step.starts_with(['0', '+']))
}

/// A position in an array, or a key of an object.
pub trait Place {
    fn within<'a>(&self, value: &'a Value) -> Option<&'a Value>;

    fn within_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value>;

    /// Makes a member that is absent. Panics if `value` can have no such place.
    fn made_within<'a>(&self, value: &'a mut Value) -> &'a mut Value;
}

impl Place for usize {
    fn within<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        value.as_array()?.get(*self)
    }

    fn within_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        value.as_array_mut()?.get_mut(*self)
    }

    fn made_within<'a>(&self, value: &'a mut Value) -> &'a mut Value {
        self.within_mut(value).expect("only an item that exists is changed")
    }
}

impl<T: AsRef<str> + ?Sized> Place for &T {
    fn within<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        value.as_object()?.get(self.as_ref())
    }

    fn within_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        value.as_object_mut()?.get_mut(self.as_ref())
    }

    fn made_within<'a>(&self, value: &'a mut Value) -> &'a mut Value {
        if value.is_null() {
            *value = Map::new().into();
        }
        let members = value.as_object_mut().expect("only an object is given members");
        members.get_or_insert(self.as_ref(), Value::default)
    }
}

/// An absent item or member reads as null.
impl<P: Place> Index<P> for Value {
    type Output = Self;

    fn index(&self, place: P) -> &Self {
        place.within(self).unwrap_or(&Self::Null)
    }
}

impl<P: Place> IndexMut<P> for Value {
    fn index_mut(&mut self, place: P) -> &mut Self {
        place.made_within(self)
    }
}

/// Its JSON, which `{:#}` indents.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let write =
            if f.alternate() { serde_json::to_string_pretty } else { serde_json::to_string };
        f.write_str(&write(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => writer.serialize_unit(),
            Self::Bool(it) => writer.serialize_bool(*it),
            Self::Number(number) => number.serialize(writer),
            Self::String(text) => writer.serialize_str(text),
            Self::Array(items) => writer.collect_seq(items),
            Self::Object(members) => writer.collect_map(members),
        }
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        writer.collect_map(self)
    }
}

/// Each has the schema of serde_json's type.
macro_rules! schemas {
    ($($own:ty => $same:ty),*) => {$(
        impl JsonSchema for $own {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                <$same>::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                <$same>::json_schema(generator)
            }
        }
    )*};
}

schemas!(
    Value => serde_json::Value,
    Map => serde_json::Map<String, serde_json::Value>,
    Number => serde_json::Number
);
