//! Reads the tree into serde types, giving each error its place and the nearest valid name.

use std::cell::RefCell;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};

use super::{Shape, Spot};
use crate::syntax::mistake::{Mistake, MistakeReport, nearest, quoted};

impl Spot<'_> {
    /// Reports every unknown key, up to the first mistake of another sort.
    pub fn read<T: DeserializeOwned>(self, report: &mut MistakeReport) -> Option<T> {
        let unknown = RefCell::new(Vec::new());
        let result = T::deserialize(TreeDeserializer { spot: self, unknown: &unknown });
        let mut mistakes = unknown.into_inner();
        let value = result.map_err(|error| mistakes.push(error.placed(self))).ok();
        let sound = mistakes.is_empty();
        mistakes.into_iter().for_each(|mistake| report.error(mistake));
        value.filter(|_| sound)
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Placed(Mistake),
    #[error("{0}")]
    Message(String),
    #[error("missing key `{0}`")]
    Missing(&'static str),
    #[error("unknown {what} {}", quoted(.written))]
    Unknown { what: &'static str, written: String, valid: &'static [&'static str] },
}

impl Error {
    fn placed(self, spot: Spot) -> Mistake {
        match self {
            Self::Placed(mistake) => mistake,
            Self::Unknown { ref written, valid, .. } => {
                spot.key(written).mistake(self.to_string()).suggest(written, valid.iter().copied())
            }
            _ => spot.mistake(self.to_string()),
        }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Message(message.to_string())
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "nothing".to_owned(),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a mapping".to_owned(),
            Unexpected::Str(text) => format!("the text {}", quoted(text)),
            other => other.to_string(),
        };
        let expected = match expected.to_string().as_str() {
            "a string" => "text".to_owned(),
            "a sequence" => "a list".to_owned(),
            "a boolean" => "`true` or `false`".to_owned(),
            "u32" | "usize" => "a whole number from 0".to_owned(),
            other if other == "a map" || other.starts_with("struct ") => "a mapping".to_owned(),
            other => other.to_owned(),
        };
        Self::Message(format!("expected {expected}, found {found}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(written: &str, valid: &'static [&'static str]) -> Self {
        Self::Unknown { what: "value", written: written.to_owned(), valid }
    }

    fn unknown_field(written: &str, valid: &'static [&'static str]) -> Self {
        Self::Unknown { what: "key", written: written.to_owned(), valid }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Missing(key)
    }
}

#[derive(Clone, Copy)]
struct TreeDeserializer<'a> {
    spot: Spot<'a>,
    unknown: &'a RefCell<Vec<Mistake>>,
}

impl<'a> TreeDeserializer<'a> {
    fn place<T>(self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| Error::Placed(error.placed(self.spot)))
    }

    fn list<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.spot.items().map(|spot| Self { spot, ..self })))
    }

    fn map<'de, V: Visitor<'de>>(
        self,
        keys: impl Iterator<Item = &'a str>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let members = keys.map(|key| (key, Self { spot: self.spot.at(key), ..self }));
        visitor.visit_map(MapDeserializer::new(members))
    }
}

impl<'de> IntoDeserializer<'de, Error> for TreeDeserializer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for TreeDeserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.place(match &self.spot.node.shape {
            Shape::List(_) => self.list(visitor),
            Shape::Map(_) => self.map(self.spot.keys(), visitor),
            Shape::Scalar(scalar) if scalar.is_null() => visitor.visit_unit(),
            Shape::Scalar(scalar) => match (scalar.boolean(), scalar.number()) {
                (Some(boolean), _) => visitor.visit_bool(boolean),
                (_, Some(number)) => serde_json::Number::from(&number)
                    .deserialize_any(visitor)
                    .map_err(de::Error::custom),
                _ => visitor.visit_str(&scalar.text),
            },
        })
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Some(number) = self.spot.scalar().and_then(|scalar| scalar.number()) else {
            return self.deserialize_any(visitor);
        };
        self.place(match number.as_u64() {
            Some(whole) => visitor.visit_u64(whole),
            None => Err(de::Error::invalid_value(Unexpected::Other(number.as_str()), &visitor)),
        })
    }

    /// Where text is wanted, `5` and `true` are text.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.spot.scalar() {
            Some(scalar) if !scalar.is_null() => self.place(visitor.visit_str(&scalar.text)),
            _ => self.deserialize_any(visitor),
        }
    }

    /// A key left blank is not a key left out: a blank `when` must not widen its rule.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.spot.is_null() { self.list(visitor) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.spot.is_null() {
            return self.map(self.spot.keys(), visitor);
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if !self.spot.is_null() && !matches!(self.spot.node.shape, Shape::Map(_)) {
            // Serde would otherwise fill a struct from a list, by position.
            let found = self.spot.scalar().map_or(Unexpected::Seq, |s| Unexpected::Str(&s.text));
            return self.place(Err(de::Error::invalid_type(found, &visitor)));
        }
        let (known, unknown): (Vec<_>, Vec<_>) = self.spot.keys().partition(|k| fields.contains(k));
        let mistake = |key| <Error as de::Error>::unknown_field(key, fields).placed(self.spot);
        self.unknown.borrow_mut().extend(unknown.iter().copied().map(mistake));
        self.place(self.map(known.into_iter(), visitor).map_err(|error| match error {
            // A misspelt key is one mistake, not two.
            Error::Missing(key) => match nearest(key, unknown) {
                Some(misspelt) => Error::Placed(mistake(misspelt)),
                None => error,
            },
            _ => error,
        }))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.spot.scalar() {
            Some(scalar) => {
                self.place(visitor.visit_enum(scalar.text.as_str().into_deserializer()))
            }
            None => {
                let mistake = self.spot.mistake("expected a single word");
                Err(Error::Placed(mistake.suggest("", variants.iter().copied())))
            }
        }
    }

    /// A newtype stands for one value or a list of them.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.spot.is_list() { self.list(visitor) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u128 f32 f64 char str bytes byte_buf unit unit_struct
        tuple tuple_struct identifier
    }
}
