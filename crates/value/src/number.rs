//! A JSON number, with all its digits.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use smol_str::SmolStr;

/// Two are equal if their digits are, so `1.0` is not `1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Number(SmolStr);

impl Number {
    pub fn whole(number: impl itoa::Integer) -> Self {
        Self(itoa::Buffer::new().format(number).into())
    }

    /// `None` unless it is finite.
    pub fn from_f64(number: f64) -> Option<Self> {
        serde_json::Number::from_f64(number).map(Self::from)
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    pub fn as_f64(&self) -> Option<f64> {
        self.0.parse().ok().filter(|it: &f64| it.is_finite())
    }
}

impl From<serde_json::Number> for Number {
    fn from(number: serde_json::Number) -> Self {
        Self(number.as_str().into())
    }
}

impl From<&Number> for serde_json::Number {
    fn from(number: &Number) -> Self {
        number.0.parse().expect("it was read as a number")
    }
}

impl FromStr for Number {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<serde_json::Number>().map(Self::from)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match self.as_u64() {
            Some(whole) => writer.serialize_u64(whole),
            None => serde_json::Number::from(self).serialize(writer),
        }
    }
}
