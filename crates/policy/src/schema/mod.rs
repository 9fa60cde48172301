//! Checking JSON against a schema, within a bound on the work.
//!
//! The library has no such bound, and a recursive `oneOf` can cost it time and memory that double
//! with each level of the arguments. So it is shown values that count how often they are read.

mod wording;

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};

use doorward_value::{Map, MapIter, Number, Value};
use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp};

use self::wording::Wording;
use crate::data::number::{self, ExactNumber};
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;

const MAX_STEPS: usize = 20_000_000;
const BYTES_PER_STEP: usize = 64;
/// The library keeps an error for each value that each branch of an `anyOf` refuses.
const STEPS_PER_ERROR: usize = 400;

#[derive(Debug)]
pub(crate) struct CompiledSchema {
    validator: jsonschema::Validator<Counting>,
    wording: Wording,
}

impl CompiledSchema {
    pub fn compile(schema: &Value, spot: Spot) -> Result<Self, Mistake> {
        let options = jsonschema::options_for().offline().should_validate_formats(true);
        let validator = options.build(&schema.into()).map_err(|error| {
            let path = error.instance_path().as_str().split('/');
            path.fold(spot, Spot::at).mistake(format!("invalid JSON Schema: {error}"))
        })?;
        Ok(Self { validator, wording: Wording::of(schema) })
    }

    /// Why `value`, which is called `name`, does not fit. It quotes nothing of it.
    pub fn mismatch(&self, name: &str, value: &Value) -> Option<String> {
        if !numbers_are_in_range(value) {
            return Some("a number is too long to handle exactly".to_owned());
        }
        let steps = Steps::default();
        let outcome = self.validator.validate(steps.count(value));
        if !steps.spend(0) {
            return Some(format!("`{name}` is too large or too deeply nested to check"));
        }
        Some(self.wording.explain(&outcome.err()?, name, value))
    }
}

/// Whether every number in `value` is short enough to work with exactly.
fn numbers_are_in_range(value: &Value) -> bool {
    match value {
        Value::Number(digits) => number::is_in_range(digits.as_str()),
        Value::Array(items) => items.iter().all(numbers_are_in_range),
        Value::Object(members) => members.values().all(numbers_are_in_range),
        _ => true,
    }
}

/// The work done so far. Past the bound, every value looks empty, so the library soon returns.
#[derive(Default)]
struct Steps(Cell<usize>);

impl Steps {
    /// Whether the work is still within the bound.
    fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_add(steps));
        self.0.get() <= MAX_STEPS
    }

    fn count<T>(&self, inner: T) -> StepCounted<'_, T> {
        StepCounted { inner, steps: self }
    }

    /// Exact arithmetic takes time by the square of the digits, once they are written out.
    fn spend_on_number(&self, number: &Number) -> bool {
        let (digits, power) =
            number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"));
        let length = digits.len() + power.parse().map_or(0, isize::unsigned_abs);
        self.spend(1 + length * length / BYTES_PER_STEP)
    }
}

#[derive(Debug)]
struct Counting;

#[derive(Clone, Copy)]
struct StepCounted<'a, T> {
    inner: T,
    steps: &'a Steps,
}

type CountedValue<'a> = StepCounted<'a, &'a Value>;

impl Json for Counting {
    type Node<'a> = CountedValue<'a>;
    type PreparedKey = String;
    type StringBuffer = Steps;

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    /// The name was paid for when it was listed.
    fn with_string_node<T>(_: &mut Steps, name: &str, f: impl FnOnce(CountedValue) -> T) -> T {
        f(Steps::default().count(&name.into()))
    }
}

impl<'a> Node<'a, Counting> for CountedValue<'a> {
    type Object = StepCounted<'a, &'a Map>;
    type Array = StepCounted<'a, std::slice::Iter<'a, Value>>;
    type Number = serde_json::Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.inner.as_object().map(|members| self.steps.count(members))
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.inner.as_array().map(|items| self.steps.count(items.iter()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.inner.as_str()?;
        Some(if self.steps.spend(text.len() / BYTES_PER_STEP) { text } else { "" }.into())
    }

    fn as_number(&self) -> Option<Self::Number> {
        self.inner.as_number().filter(|number| self.steps.spend_on_number(number)).map(Into::into)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.inner.as_bool()
    }

    fn is_null(&self) -> bool {
        self.inner.is_null()
    }

    fn json_type(&self) -> JsonType {
        match self.inner {
            Value::Null => JsonType::Null,
            Value::Bool(_) => JsonType::Boolean,
            Value::Number(_) => JsonType::Number,
            Value::String(_) => JsonType::String,
            Value::Array(_) => JsonType::Array,
            Value::Object(_) => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &serde_json::Value) -> bool {
        use serde_json::Value as Expected;
        match (self.inner, expected) {
            (Value::Null, Expected::Null) => true,
            (Value::Bool(it), Expected::Bool(expected)) => it == expected,
            (Value::String(text), Expected::String(expected)) => text == expected,
            (Value::Number(_), Expected::Number(_)) => {
                self.as_number().is_some_and(|it| cmp::equal(&it.into(), expected))
            }
            (Value::Array(items), Expected::Array(expected)) => {
                let is_equal = |(item, expected)| self.steps.count(item).equals_value(expected);
                items.len() == expected.len() && items.iter().zip(expected).all(is_equal)
            }
            (Value::Object(members), Expected::Object(expected)) => {
                let is_equal = |(key, expected): (&String, _)| {
                    members.get(key).is_some_and(|it| self.steps.count(it).equals_value(expected))
                };
                members.len() == expected.len() && expected.iter().all(is_equal)
            }
            _ => false,
        }
    }

    /// The library asks for this only to put it in an error, whose words quote no value.
    fn to_value(&self) -> Cow<'a, serde_json::Value> {
        self.steps.spend(STEPS_PER_ERROR);
        Cow::Borrowed(&serde_json::Value::Null)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(self.inner).addr()))
    }
}

impl<'a> Object<'a, Counting> for StepCounted<'a, &'a Map> {
    type Node = CountedValue<'a>;
    type MemberName = &'a str;
    type MembersIter = StepCounted<'a, MapIter<'a>>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        let member = self.inner.get(key).filter(|_| self.steps.spend(1));
        member.map(|member| self.steps.count(member))
    }

    fn members(&self) -> Self::MembersIter {
        self.steps.count(self.inner.iter())
    }
}

impl<'a> Iterator for StepCounted<'a, MapIter<'a>> {
    type Item = (&'a str, CountedValue<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (name, member) = self.inner.next()?;
        self.steps
            .spend(1 + name.len() / BYTES_PER_STEP)
            .then(|| (&**name, self.steps.count(member)))
    }
}

impl<'a> Array<'a, Counting> for StepCounted<'a, std::slice::Iter<'a, Value>> {
    type Node = CountedValue<'a>;
    type ElementsIter = Self;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn elements(&self) -> Self {
        self.clone()
    }

    /// The library hashes a number as a double, so long ids that share one take it quadratic time.
    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.elements().all(|item| seen.insert(ComparableValue::of(item)))
    }
}

impl<'a> Iterator for StepCounted<'a, std::slice::Iter<'a, Value>> {
    type Item = CountedValue<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.inner.next().filter(|_| self.steps.spend(1)).map(|item| self.steps.count(item))
    }
}

/// A value as JSON Schema compares it.
#[derive(PartialEq, Eq, Hash)]
enum ComparableValue<'a> {
    Number(Option<ExactNumber>),
    Text(Cow<'a, str>),
    List(Vec<Self>),
    Map(BTreeMap<&'a str, Self>),
    BooleanOrNull(Option<bool>),
}

impl<'a> ComparableValue<'a> {
    fn of(value: CountedValue<'a>) -> Self {
        let number = || value.as_number().map(|it| Self::Number(ExactNumber::parse(it.as_str())));
        let list = || value.as_array().map(|it| Self::List(it.map(Self::of).collect()));
        let map = || {
            let members = value.as_object()?.members();
            Some(Self::Map(members.map(|(name, member)| (name, Self::of(member))).collect()))
        };
        let other = value.as_string().map(Self::Text).or_else(number).or_else(list).or_else(map);
        other.unwrap_or(Self::BooleanOrNull(value.as_boolean()))
    }
}
