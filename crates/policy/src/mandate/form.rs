//! The shape of criteria or of evidence, and how their values compare.

use chrono::{DateTime, Utc};
use doorward_value::{Key, Map, Value};

use crate::data::number::ExactNumber;
use crate::schema::CompiledSchema;
use crate::syntax::mistake::{Mistake, quoted};
use crate::syntax::yaml::Spot;

/// The most that criteria or evidence may take as JSON.
pub const MAX_BYTES: usize = 16 << 10;

/// A JSON Schema for an object, and an object that fits it.
#[derive(Debug)]
pub struct ObjectSchema {
    /// `criteria` or `evidence`.
    name: &'static str,
    pub schema: Value,
    pub example: Value,
    validator: CompiledSchema,
}

impl ObjectSchema {
    pub(super) fn compile(
        name: &'static str,
        schema: &Value,
        example: &Map,
        contract: Spot,
    ) -> Result<Self, Mistake> {
        let form = Self {
            name,
            validator: CompiledSchema::compile(schema, contract.at(name))?,
            schema: schema.clone(),
            example: example.clone().into(),
        };
        match form.read(&form.example) {
            Ok(_) => Ok(form),
            Err(why) => {
                let spot = contract.at("examples").at(name);
                Err(spot.mistake(format!("the example does not fit its schema: {why}")))
            }
        }
    }

    /// `given` as it is compared, or why it does not fit. The reason quotes no value.
    pub fn read(&self, given: &Value) -> Result<Value, String> {
        let members = given
            .as_object()
            .ok_or_else(|| format!("`{}` must be given, as an object", self.name))?;
        let typed =
            members.iter().map(|(field, it)| (field.clone(), self.typed(field, it.clone())));
        let typed = Value::Object(typed.collect());
        self.validator.mismatch(self.name, &typed).map_or(Ok(typed), Err)
    }

    /// Where the schema asks for a number, text that spells a plain decimal is that number.
    /// Exponents, separators and leading zeros are left as text, since readers disagree on them.
    pub(super) fn typed(&self, field: &str, value: Value) -> Value {
        let kind = &self.schema["properties"][field]["type"];
        let is_plain = |text: &&str| text.bytes().all(|byte| b"-.0123456789".contains(&byte));
        let text = value.as_str().filter(|_| kind == "number" || kind == "integer");
        text.filter(is_plain).and_then(|text| text.parse().ok()).map_or(value, Value::Number)
    }

    /// `known`, with `<name>` standing for each required member that it lacks.
    pub fn template(&self, mut known: Map) -> Value {
        for field in self.required() {
            known.get_or_insert(field, || format!("<{field}>").into());
        }
        known.into()
    }

    pub(super) fn requires(&self, field: &str) -> bool {
        self.required().any(|required| required == field)
    }

    pub(super) fn required(&self) -> impl Iterator<Item = &str> {
        self.schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// A misspelt member would never be compared.
    pub(super) fn check_member(&self, field: &str, spot: Spot) -> Result<(), Mistake> {
        let listed = self.schema["properties"].as_object();
        if listed.is_some_and(|listed| listed.contains_key(field)) || self.requires(field) {
            return Ok(());
        }
        let mistake = spot.mistake(format!("the `{}` have no {}", self.name, quoted(field)));
        Err(mistake.suggest(field, listed.into_iter().flat_map(Map::keys).map(Key::as_str)))
    }
}

/// Equality in which numbers compare by value, and all else exactly.
pub(super) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(_), Value::Number(_)) => number(a).is_some_and(|a| Some(a) == number(b)),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

pub(super) fn at_most(value: &Value, ceiling: &Value) -> bool {
    number(value).zip(number(ceiling)).is_some_and(|(value, ceiling)| value <= ceiling)
}

pub(super) fn number(value: &Value) -> Option<ExactNumber> {
    ExactNumber::parse(value.as_number()?.as_str())
}

pub(super) fn time(value: &Value) -> Option<DateTime<Utc>> {
    Some(DateTime::parse_from_rfc3339(value.as_str()?).ok()?.to_utc())
}
