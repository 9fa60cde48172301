//! What an expression works on. JSON is borrowed, and read only as far as it is used.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use chrono::{DateTime, TimeDelta, Utc};
use doorward_value::Value as Json;

use super::CelError;
use crate::data::number::ExactNumber;

#[derive(Clone, Debug)]
pub(super) enum CelValue<'a> {
    Null,
    Bool(bool),
    Number(ExactNumber),
    Text(Cow<'a, str>),
    List(CelList<'a>),
    Map(CelMap<'a>),
    Time(DateTime<Utc>),
    Duration(TimeDelta),
}

impl<'a> CelValue<'a> {
    pub fn from_json(json: &'a Json, budget: &WorkBudget) -> Result<Self, CelError> {
        budget.spend(1)?;
        Ok(match json {
            Json::Null => Self::Null,
            Json::Bool(boolean) => Self::Bool(*boolean),
            Json::Number(digits) => budget.admit(ExactNumber::parse(digits.as_str()))?,
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::List(CelList::Json(items)),
            Json::Object(members) => Self::Map(CelMap::Json(members)),
        })
    }

    pub fn to_json(&self) -> Result<Json, CelError> {
        Ok(match self {
            Self::Null => Json::Null,
            Self::Bool(boolean) => (*boolean).into(),
            Self::Number(number) => {
                Json::Number(number.to_string().parse().map_err(|_| CelError::NUMBER_OUT_OF_RANGE)?)
            }
            Self::Text(text) => (**text).into(),
            Self::List(CelList::Json(items)) => items.to_vec().into(),
            Self::List(CelList::Built(items)) => {
                items.iter().map(Self::to_json).collect::<Result<_, _>>()?
            }
            Self::Map(CelMap::Json(members)) => (*members).clone().into(),
            Self::Map(CelMap::Built(members)) => {
                let members = members.iter().map(|(key, value)| Ok((*key, value.to_json()?)));
                members.collect::<Result<_, _>>()?
            }
            Self::Time(time) => time.to_rfc3339().into(),
            Self::Duration(_) => return Err(self.is_not("a JSON value")),
        })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "true or false",
            Self::Number(_) => "a number",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Time(_) => "a timestamp",
            Self::Duration(_) => "a duration",
        }
    }

    pub fn is_not(&self, expected: &'static str) -> CelError {
        CelError::Type { expected, found: self.kind() }
    }

    pub fn boolean(&self) -> Result<bool, CelError> {
        match self {
            Self::Bool(boolean) => Ok(*boolean),
            other => Err(other.is_not("true or false")),
        }
    }

    pub fn number(&self) -> Result<&ExactNumber, CelError> {
        match self {
            Self::Number(number) => Ok(number),
            other => Err(other.is_not("a number")),
        }
    }

    /// Whoever asks for text is about to read it, and pays by its length.
    pub fn text(&self, budget: &WorkBudget) -> Result<&str, CelError> {
        match self {
            Self::Text(text) => budget.spend(text.len() / BYTES_PER_STEP).map(|()| &**text),
            other => Err(other.is_not("text")),
        }
    }

    /// Text as it is, or a number's digits.
    pub fn token(&self, budget: &WorkBudget) -> Result<Cow<'_, str>, CelError> {
        match self {
            Self::Number(number) => Ok(number.to_string().into()),
            Self::Text(_) => self.text(budget).map(Cow::Borrowed),
            other => Err(other.is_not("text or a number")),
        }
    }

    pub fn map(&self) -> Result<&CelMap<'a>, CelError> {
        match self {
            Self::Map(map) => Ok(map),
            other => Err(other.is_not("a map")),
        }
    }

    pub fn copy(&self, budget: &WorkBudget) -> Result<Self, CelError> {
        budget.spend(1)?;
        if let Self::Text(Cow::Owned(text)) = self {
            budget.spend(text.len() / BYTES_PER_STEP)?;
        }
        Ok(self.clone())
    }
}

impl<'a> From<&'a str> for CelValue<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text))
    }
}

impl From<String> for CelValue<'_> {
    fn from(text: String) -> Self {
        Self::Text(Cow::Owned(text))
    }
}

impl From<i64> for CelValue<'_> {
    fn from(whole: i64) -> Self {
        Self::Number(whole.into())
    }
}

impl<'a> FromIterator<CelValue<'a>> for CelValue<'a> {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(CelList::Built(items.into_iter().collect()))
    }
}

#[derive(Clone, Debug)]
pub(super) enum CelList<'a> {
    Json(&'a [Json]),
    Built(Rc<[CelValue<'a>]>),
}

impl<'a> CelList<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(items) => items.len(),
            Self::Built(items) => items.len(),
        }
    }

    pub fn get(&self, position: usize, budget: &WorkBudget) -> Result<CelValue<'a>, CelError> {
        let item = match self {
            Self::Json(items) => items.get(position).map(|item| CelValue::from_json(item, budget)),
            Self::Built(items) => items.get(position).map(|item| item.copy(budget)),
        };
        item.unwrap_or(Err(CelError::Invalid("a list has no item at that position")))
    }

    pub fn items(
        &self,
        budget: &WorkBudget,
    ) -> impl Iterator<Item = Result<CelValue<'a>, CelError>> {
        (0..self.len()).map(|position| self.get(position, budget))
    }
}

#[derive(Clone, Debug)]
pub(super) enum CelMap<'a> {
    Json(&'a doorward_value::Map),
    Built(Rc<[(&'a str, CelValue<'a>)]>),
}

impl<'a> CelMap<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(members) => members.len(),
            Self::Built(members) => members.len(),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        match self {
            Self::Json(members) => members.contains_key(key),
            Self::Built(members) => members.iter().any(|(name, _)| *name == key),
        }
    }

    pub fn get(&self, key: &str, budget: &WorkBudget) -> Option<Result<CelValue<'a>, CelError>> {
        match self {
            Self::Json(members) => members.get(key).map(|value| CelValue::from_json(value, budget)),
            Self::Built(members) => {
                members.iter().find(|(name, _)| *name == key).map(|(_, value)| value.copy(budget))
            }
        }
    }

    pub fn keys(&self, budget: &WorkBudget) -> Result<CelList<'a>, CelError> {
        budget.spend(self.len())?;
        Ok(CelList::Built(match self {
            Self::Json(members) => members.keys().map(|key| key.as_str().into()).collect(),
            Self::Built(members) => members.iter().map(|(key, _)| (*key).into()).collect(),
        }))
    }
}

const MAX_STEPS: usize = 2_000_000;
const BYTES_PER_STEP: usize = 64;
const STEPS_PER_RATIO: usize = 1000;

/// The work that one evaluation may still do. Counted, not timed, so that all nodes agree.
pub(super) struct WorkBudget(Cell<usize>);

impl WorkBudget {
    pub fn new() -> Self {
        Self(Cell::new(MAX_STEPS))
    }

    pub fn spend(&self, steps: usize) -> Result<(), CelError> {
        let left = self.0.get().checked_sub(steps);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(CelError::TooCostly)
    }

    /// Takes a number that was just read or worked out, and charges for a long one.
    pub fn admit<'a>(&self, number: Option<ExactNumber>) -> Result<CelValue<'a>, CelError> {
        if !matches!(number, Some(ExactNumber::Decimal(_))) {
            self.spend(STEPS_PER_RATIO)?;
        }
        number.map(CelValue::Number).ok_or(CelError::NUMBER_OUT_OF_RANGE)
    }
}
