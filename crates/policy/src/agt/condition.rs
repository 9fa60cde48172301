//! A rule's one test. Where Python's answer is an accident of types, the answer here is "unclear".

use std::cmp::Ordering;

use doorward_value::Value;
use serde::Deserialize;

use super::context::{AgtContext, FieldLookup, TOOL_FIELDS};
use super::pattern::PythonRegex;
use crate::data::lenient;
use crate::data::name::Name;
use crate::data::number::ExactNumber;

/// The texts complete a sentence that starts with the field's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ConditionResult {
    Yes,
    No,
    /// Yes, of a value that AGT would not have found.
    Nested,
    /// Two fair readings disagree.
    Unclear(&'static str),
    /// AGT raises an error too, or we cannot finish.
    Error(&'static str),
}

const OTHER_TYPE: &str = "is not of the type that the rule compares it with";
const TOO_LONG: ConditionResult =
    ConditionResult::Error("holds a number too long to handle exactly");

impl From<bool> for ConditionResult {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

impl ConditionResult {
    /// The answer of two readings.
    pub fn agreed(self, other: Self, otherwise: &'static str) -> Self {
        match (self, other) {
            (error @ Self::Error(_), _) | (_, error @ Self::Error(_)) => error,
            _ if self == other => self,
            _ => Self::Unclear(otherwise),
        }
    }

    fn not(self) -> Self {
        match self {
            Self::Yes => Self::No,
            Self::No => Self::Yes,
            other => other,
        }
    }

    fn any(answers: impl IntoIterator<Item = Self>) -> Self {
        let mut outcome = Self::No;
        for answer in answers {
            match (answer, outcome) {
                (Self::Yes, _) => return answer,
                (Self::Error(_), _) | (Self::Unclear(_), Self::No) => outcome = answer,
                _ => {}
            }
        }
        outcome
    }

    fn all(answers: impl Iterator<Item = Self>) -> Self {
        Self::any(answers.map(Self::not)).not()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AgtOperator {
    Eq,
    Ne,
    Gt,
    Gte,
    Lt,
    Lte,
    In,
    NotIn,
    Contains,
    Matches,
}

#[derive(Debug)]
pub(crate) struct Condition {
    pub field: String,
    test: AgtTest,
    negated: bool,
}

#[derive(Debug)]
enum AgtTest {
    Equal(Value),
    Order(fn(Ordering) -> bool, Value),
    In(Value),
    Contains(Value),
    Matches(Box<PythonRegex>),
}

impl Condition {
    /// Fails with what is wrong with the value.
    pub fn new(field: String, operator: AgtOperator, value: Value) -> Result<Self, String> {
        let test = match (operator, value) {
            (AgtOperator::Eq, Value::Null) => {
                return Err(
                    "`eq` with null never matches, because null counts as absent".to_owned()
                );
            }
            (AgtOperator::Eq | AgtOperator::Ne, value) => AgtTest::Equal(value),
            (AgtOperator::Gt, value) => AgtTest::Order(Ordering::is_gt, value),
            (AgtOperator::Gte, value) => AgtTest::Order(Ordering::is_ge, value),
            (AgtOperator::Lt, value) => AgtTest::Order(Ordering::is_lt, value),
            (AgtOperator::Lte, value) => AgtTest::Order(Ordering::is_le, value),
            (AgtOperator::In | AgtOperator::NotIn, value) => AgtTest::In(value),
            (AgtOperator::Contains, value) => AgtTest::Contains(value),
            (AgtOperator::Matches, value) => {
                let text = printed(&value).ok_or("the pattern of `matches` must be text")?;
                AgtTest::Matches(Box::new(
                    PythonRegex::new(text).map_err(|why| format!("invalid pattern: {why}"))?,
                ))
            }
        };
        Ok(Self { field, test, negated: matches!(operator, AgtOperator::Ne | AgtOperator::NotIn) })
    }

    pub fn ask(&self, context: &AgtContext) -> ConditionResult {
        const TWICE: &str = "is given both as a key and as a path";
        let ask = |value| self.test.ask(value);
        let signed = |answer: ConditionResult| if self.negated { answer.not() } else { answer };
        match context.find(&self.field) {
            // "Anything but `admin`" has to include no answer at all. `ne null` asks for presence.
            FieldLookup::Nothing
                if self.negated && !matches!(self.test, AgtTest::Equal(Value::Null)) =>
            {
                ConditionResult::Unclear("is missing")
            }
            FieldLookup::Nothing => ConditionResult::No,
            FieldLookup::One(value) => signed(ask(value)),
            FieldLookup::Nested(value) => match signed(ask(value)) {
                ConditionResult::Yes => ConditionResult::Nested,
                answer => answer,
            },
            FieldLookup::Both(literal, nested) => signed(ask(literal).agreed(ask(nested), TWICE)),
            FieldLookup::Spellings(bare, versioned) => {
                signed(ConditionResult::any([ask(bare), ask(versioned)]))
            }
        }
    }

    /// The only tools that can meet the condition at the gate, if it lists them.
    pub fn tools(&self) -> Option<Vec<&str>> {
        let names = match &self.test {
            _ if self.negated || !TOOL_FIELDS.contains(&self.field.as_str()) => return None,
            AgtTest::Equal(name) => std::slice::from_ref(name),
            AgtTest::In(Value::Array(names)) => names,
            _ => return None,
        };
        names.iter().map(|name| Some(Name::versioned(name.as_str()?).bare)).collect()
    }
}

impl AgtTest {
    fn ask(&self, given: &Value) -> ConditionResult {
        match (self, given) {
            (Self::Equal(Value::Null), _) => ConditionResult::No,
            (Self::Equal(value), _) if !same_type(given, value) => {
                ConditionResult::Unclear(OTHER_TYPE)
            }
            (Self::Equal(value), _) => equal(given, value),
            (Self::Order(accepts, value), _) => order(given, value, *accepts),
            (Self::In(Value::Array(items)), _)
                if !items.is_empty() && !items.iter().any(|item| same_type(given, item)) =>
            {
                ConditionResult::Unclear(OTHER_TYPE)
            }
            (Self::In(Value::String(list)), Value::String(word)) => {
                let listed = list == word
                    || list.split([',', ';', '|']).any(|item| item.trim() == word)
                    || list.split_whitespace().any(|item| item == word);
                let answer = ConditionResult::from(list.contains(word.as_str()));
                answer.agreed(listed.into(), "is only a part of a name in the rule's list")
            }
            (Self::In(value), _) => contains(value, given),
            (Self::Contains(value), _) => contains(given, value),
            (Self::Matches(pattern), _) => printed(given)
                .map_or(ConditionResult::Unclear("is not text"), |text| pattern.search(text)),
        }
    }
}

fn same_type(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

/// Text and whole numbers, which are all that Python prints as JSON does.
fn printed(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(number) if is_integer(number) => Some(number.as_str()),
        _ => None,
    }
}

fn is_integer(number: &doorward_value::Number) -> bool {
    !number.as_str().contains(['.', 'e', 'E'])
}

fn contains(whole: &Value, part: &Value) -> ConditionResult {
    match (whole, part) {
        (Value::Array(items), _) => {
            ConditionResult::any(items.iter().map(|item| equal(item, part)))
        }
        (Value::String(whole), Value::String(part)) => whole.contains(part.as_str()).into(),
        (Value::Object(members), Value::String(key)) => members.contains_key(key).into(),
        (Value::Object(_), Value::Number(_) | Value::Bool(_)) => {
            ConditionResult::Unclear(OTHER_TYPE)
        }
        _ => ConditionResult::Error(OTHER_TYPE),
    }
}

fn equal(a: &Value, b: &Value) -> ConditionResult {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => order_numbers(a, b, Ordering::is_eq),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            ConditionResult::all(a.iter().zip(b).map(|(a, b)| equal(a, b)))
        }
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() => ConditionResult::all(
            a.iter().map(|(key, a)| b.get(key).map_or(ConditionResult::No, |b| equal(a, b))),
        ),
        _ if same_type(a, b) => (a == b).into(),
        _ if passes_for(a, b) || passes_for(b, a) => ConditionResult::Unclear(OTHER_TYPE),
        _ => ConditionResult::No,
    }
}

/// Whether a lenient tool would take `value` for `other`, which is of another type.
fn passes_for(value: &Value, other: &Value) -> bool {
    match (value, other) {
        (Value::String(text), Value::Number(number)) => lenient::number(text)
            .is_some_and(|read| Some(read) == ExactNumber::parse(number.as_str())),
        (Value::String(text), Value::Bool(boolean)) => lenient::boolean(text) == Some(*boolean),
        (Value::Number(number), Value::Bool(boolean)) => {
            number.as_f64() == Some(f64::from(u8::from(*boolean)))
        }
        (Value::Array(_), _) => contains(value, other) != ConditionResult::No,
        _ => false,
    }
}

fn order(a: &Value, b: &Value, accepts: fn(Ordering) -> bool) -> ConditionResult {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => order_numbers(a, b, accepts),
        (Value::String(a), Value::String(b)) => {
            let as_text = ConditionResult::from(accepts(a.cmp(b)));
            match lenient::number(b).and_then(|b| Some(lenient::number(a)?.cmp(&b))) {
                Some(order) => as_text.agreed(accepts(order).into(), "is a number written as text"),
                None => as_text,
            }
        }
        (Value::Array(a), Value::Array(b)) => {
            match a.iter().zip(b).find(|(a, b)| equal(a, b) != ConditionResult::Yes) {
                Some((a, b)) => order(a, b, accepts),
                None => accepts(a.len().cmp(&b.len())).into(),
            }
        }
        (Value::Bool(a), Value::Bool(b)) => accepts(a.cmp(b)).into(),
        (Value::Bool(_), Value::Number(_)) | (Value::Number(_), Value::Bool(_)) => {
            ConditionResult::Unclear(OTHER_TYPE)
        }
        _ => ConditionResult::Error(OTHER_TYPE),
    }
}

/// Python rounds a decimal to a double, where a tool may keep every digit. Both have to agree.
fn order_numbers(
    a: &doorward_value::Number,
    b: &doorward_value::Number,
    accepts: fn(Ordering) -> bool,
) -> ConditionResult {
    // Rounding keeps the order of numbers that it keeps apart.
    if let Some((a, b)) = a.as_f64().zip(b.as_f64()).filter(|(a, b)| a != b) {
        return accepts(a.total_cmp(&b)).into();
    }
    let (Some(a), Some(b)) = (readings(a), readings(b)) else { return TOO_LONG };
    let [exact, rounded] =
        [0, 1].map(|reading| ConditionResult::from(accepts(a[reading].cmp(&b[reading]))));
    exact.agreed(rounded, "has more digits than a floating-point number holds")
}

/// A number by its digits, and as Python holds it.
fn readings(number: &doorward_value::Number) -> Option<[ExactNumber; 2]> {
    let exact = ExactNumber::parse(number.as_str())?;
    if is_integer(number) {
        return Some([exact.clone(), exact]);
    }
    let double = number.as_f64()?;
    let shortest = ExactNumber::parse(&format!("{double:e}"))?;
    // Only a whole double can equal an integer, so only there do its hidden digits matter.
    let held =
        if double.fract() == 0.0 { ExactNumber::from_double(double)? } else { shortest.clone() };
    // A double's shortest form is how programs write that double, and means no more than it.
    Some([if exact == shortest { held.clone() } else { exact }, held])
}
