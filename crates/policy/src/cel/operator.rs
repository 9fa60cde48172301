//! Operators with two sides.

use std::cmp::Ordering;

use ::cel::common::ast::operators as symbols;

use super::CelError;
use super::evaluate::decide;
use super::value::{CelValue, WorkBudget};
use crate::data::lenient;
use crate::data::number::ExactNumber;

#[derive(Clone, Copy, Debug)]
pub(super) enum CelOperator {
    Equal,
    NotEqual,
    Order(fn(Ordering) -> bool),
    In,
    Index,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl CelOperator {
    pub fn named(symbol: &str) -> Option<Self> {
        Some(match symbol {
            symbols::EQUALS => Self::Equal,
            symbols::NOT_EQUALS => Self::NotEqual,
            symbols::LESS => Self::Order(Ordering::is_lt),
            symbols::LESS_EQUALS => Self::Order(Ordering::is_le),
            symbols::GREATER => Self::Order(Ordering::is_gt),
            symbols::GREATER_EQUALS => Self::Order(Ordering::is_ge),
            symbols::IN => Self::In,
            symbols::INDEX => Self::Index,
            symbols::ADD => Self::Add,
            symbols::SUBSTRACT => Self::Subtract,
            symbols::MULTIPLY => Self::Multiply,
            symbols::DIVIDE => Self::Divide,
            symbols::MODULO => Self::Remainder,
            _ => return None,
        })
    }

    pub fn apply<'a>(
        self,
        a: &CelValue<'a>,
        b: &CelValue<'a>,
        budget: &WorkBudget,
    ) -> Result<CelValue<'a>, CelError> {
        match self {
            Self::Equal => equal(a, b, budget).map(CelValue::Bool),
            Self::NotEqual => equal(a, b, budget).map(|same| CelValue::Bool(!same)),
            Self::Order(accepts) => order(a, b, budget).map(|order| CelValue::Bool(accepts(order))),
            Self::In => contains(b, a, budget).map(CelValue::Bool),
            Self::Index => index(a, b, budget),
            Self::Add => add(a, b, budget),
            Self::Subtract => match (a, b) {
                (CelValue::Time(a), CelValue::Time(b)) => Ok(CelValue::Duration(*a - *b)),
                (_, CelValue::Duration(b)) => add(a, &CelValue::Duration(-*b), budget),
                _ => budget.admit(a.number()?.plus(&b.number()?.negated())),
            },
            Self::Multiply => budget.admit(a.number()?.times(b.number()?)),
            Self::Divide | Self::Remainder if *b.number()? == ExactNumber::ZERO => {
                Err(CelError::Invalid("a number is divided by zero"))
            }
            Self::Divide => budget.admit(a.number()?.over(b.number()?)),
            Self::Remainder => budget.admit(a.number()?.remainder(b.number()?)),
        }
    }
}

/// Values of different types are unequal, unless a lenient tool would take one for the other.
/// Then neither answer is safe, and it is an error.
fn equal(a: &CelValue, b: &CelValue, budget: &WorkBudget) -> Result<bool, CelError> {
    match (a, b) {
        (CelValue::Null, CelValue::Null) => Ok(true),
        (CelValue::Null, _) | (_, CelValue::Null) => Ok(false),
        (CelValue::Text(a), CelValue::Text(b)) if a.len() != b.len() => Ok(false),
        (CelValue::List(a), CelValue::List(b)) => {
            let pairs = a.items(budget).zip(b.items(budget));
            Ok(a.len() == b.len() && decide(false, pairs.map(|(a, b)| equal(&a?, &b?, budget)))?)
        }
        (CelValue::Map(a), CelValue::Map(b)) if a.len() != b.len() => Ok(false),
        (CelValue::Map(a), CelValue::Map(b)) => {
            let same = |key: CelValue| {
                let key = key.text(budget)?;
                let pair = a.get(key, budget).zip(b.get(key, budget));
                pair.map_or(Ok(false), |(a, b)| equal(&a?, &b?, budget))
            };
            decide(false, a.keys(budget)?.items(budget).map(|key| same(key?)))
        }
        _ if std::mem::discriminant(a) == std::mem::discriminant(b) => {
            order(a, b, budget).map(Ordering::is_eq)
        }
        _ if passes_for(a, b, budget)? || passes_for(b, a, budget)? => Err(a.is_not(b.kind())),
        _ => Ok(false),
    }
}

fn passes_for(value: &CelValue, other: &CelValue, budget: &WorkBudget) -> Result<bool, CelError> {
    Ok(match (value, other) {
        (CelValue::Text(_), CelValue::Number(number)) => {
            lenient::number(value.text(budget)?).as_ref() == Some(number)
        }
        (CelValue::Text(_), CelValue::Bool(boolean)) => {
            lenient::boolean(value.text(budget)?) == Some(*boolean)
        }
        (CelValue::Number(number), CelValue::Bool(boolean)) => {
            (*number != ExactNumber::ZERO) == *boolean
        }
        (CelValue::List(_), _) => contains(value, other, budget)?,
        _ => false,
    })
}

fn order(a: &CelValue, b: &CelValue, budget: &WorkBudget) -> Result<Ordering, CelError> {
    match (a, b) {
        (CelValue::Number(a), CelValue::Number(b)) => Ok(a.cmp(b)),
        (CelValue::Text(_), CelValue::Text(_)) => Ok(a.text(budget)?.cmp(b.text(budget)?)),
        (CelValue::Bool(a), CelValue::Bool(b)) => Ok(a.cmp(b)),
        (CelValue::Time(a), CelValue::Time(b)) => Ok(a.cmp(b)),
        (CelValue::Duration(a), CelValue::Duration(b)) => Ok(a.cmp(b)),
        (_, CelValue::Null | CelValue::List(_) | CelValue::Map(_)) => {
            Err(b.is_not("a value with an order"))
        }
        _ => Err(a.is_not(b.kind())),
    }
}

fn contains(whole: &CelValue, part: &CelValue, budget: &WorkBudget) -> Result<bool, CelError> {
    match whole {
        CelValue::List(list) => {
            decide(true, list.items(budget).map(|item| equal(part, &item?, budget)))
        }
        CelValue::Map(map) => Ok(map.has(part.text(budget)?)),
        other => Err(other.is_not("a list or a map")),
    }
}

fn index<'a>(
    whole: &CelValue<'a>,
    key: &CelValue,
    budget: &WorkBudget,
) -> Result<CelValue<'a>, CelError> {
    match whole {
        CelValue::List(list) => {
            let position = key.number()?.whole().and_then(|whole| whole.try_into().ok());
            list.get(position.unwrap_or(usize::MAX), budget)
        }
        CelValue::Map(map) => map
            .get(key.text(budget)?, budget)
            .unwrap_or(Err(CelError::Invalid("a map has no such key"))),
        other => Err(other.is_not("a list or a map")),
    }
}

fn add<'a>(
    a: &CelValue<'a>,
    b: &CelValue<'a>,
    budget: &WorkBudget,
) -> Result<CelValue<'a>, CelError> {
    const TOO_FAR: CelError = CelError::Invalid("a time is out of range");
    match (a, b) {
        (CelValue::Text(_), _) => Ok([a.text(budget)?, b.text(budget)?].concat().into()),
        (CelValue::List(a), CelValue::List(b)) => a.items(budget).chain(b.items(budget)).collect(),
        (CelValue::Time(time), CelValue::Duration(span))
        | (CelValue::Duration(span), CelValue::Time(time)) => {
            time.checked_add_signed(*span).map(CelValue::Time).ok_or(TOO_FAR)
        }
        (CelValue::Duration(a), CelValue::Duration(b)) => {
            a.checked_add(b).map(CelValue::Duration).ok_or(TOO_FAR)
        }
        _ => budget.admit(a.number()?.plus(b.number()?)),
    }
}
