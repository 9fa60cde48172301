//! Operators with two sides.

use std::cmp::Ordering;

use ::cel::common::ast::operators as symbols;

use super::Fault;
use super::evaluate::decide;
use super::value::{Budget, Value};
use crate::number::Number;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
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

impl Operator {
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
        a: &Value<'a>,
        b: &Value<'a>,
        budget: &Budget,
    ) -> Result<Value<'a>, Fault> {
        match self {
            Self::Equal => equal(a, b, budget).map(Value::Bool),
            Self::NotEqual => equal(a, b, budget).map(|same| Value::Bool(!same)),
            Self::Order(accepts) => order(a, b, budget).map(|order| Value::Bool(accepts(order))),
            Self::In => contains(b, a, budget).map(Value::Bool),
            Self::Index => index(a, b, budget),
            Self::Add => add(a, b, budget),
            Self::Subtract => match (a, b) {
                (Value::Time(a), Value::Time(b)) => Ok(Value::Duration(*a - *b)),
                (_, Value::Duration(b)) => add(a, &Value::Duration(-*b), budget),
                _ => budget.admit(a.number()?.plus(&b.number()?.negated())),
            },
            Self::Multiply => budget.admit(a.number()?.times(b.number()?)),
            Self::Divide | Self::Remainder if *b.number()? == Number::ZERO => {
                Err(Fault::Invalid("a number is divided by zero"))
            }
            Self::Divide => budget.admit(a.number()?.over(b.number()?)),
            Self::Remainder => budget.admit(a.number()?.remainder(b.number()?)),
        }
    }
}

/// Values of different types are unequal, unless a lenient tool would take one for the other.
/// Then neither answer is safe, and it is an error.
fn equal(a: &Value, b: &Value, budget: &Budget) -> Result<bool, Fault> {
    match (a, b) {
        (Value::Null, Value::Null) => Ok(true),
        (Value::Null, _) | (_, Value::Null) => Ok(false),
        (Value::Text(a), Value::Text(b)) if a.len() != b.len() => Ok(false),
        (Value::List(a), Value::List(b)) => {
            let pairs = a.items(budget).zip(b.items(budget));
            Ok(a.len() == b.len() && decide(false, pairs.map(|(a, b)| equal(&a?, &b?, budget)))?)
        }
        (Value::Map(a), Value::Map(b)) if a.len() != b.len() => Ok(false),
        (Value::Map(a), Value::Map(b)) => {
            let same = |key: Value| {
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

fn passes_for(value: &Value, other: &Value, budget: &Budget) -> Result<bool, Fault> {
    Ok(match (value, other) {
        (Value::Text(_), Value::Number(number)) => {
            crate::lenient::number(value.text(budget)?).as_ref() == Some(number)
        }
        (Value::Text(_), Value::Bool(boolean)) => {
            crate::lenient::boolean(value.text(budget)?) == Some(*boolean)
        }
        (Value::Number(number), Value::Bool(boolean)) => (*number != Number::ZERO) == *boolean,
        (Value::List(_), _) => contains(value, other, budget)?,
        _ => false,
    })
}

fn order(a: &Value, b: &Value, budget: &Budget) -> Result<Ordering, Fault> {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => Ok(a.cmp(b)),
        (Value::Text(_), Value::Text(_)) => Ok(a.text(budget)?.cmp(b.text(budget)?)),
        (Value::Bool(a), Value::Bool(b)) => Ok(a.cmp(b)),
        (Value::Time(a), Value::Time(b)) => Ok(a.cmp(b)),
        (Value::Duration(a), Value::Duration(b)) => Ok(a.cmp(b)),
        (_, Value::Null | Value::List(_) | Value::Map(_)) => Err(b.is_not("a value with an order")),
        _ => Err(a.is_not(b.kind())),
    }
}

fn contains(whole: &Value, part: &Value, budget: &Budget) -> Result<bool, Fault> {
    match whole {
        Value::List(list) => {
            decide(true, list.items(budget).map(|item| equal(part, &item?, budget)))
        }
        Value::Map(map) => Ok(map.has(part.text(budget)?)),
        other => Err(other.is_not("a list or a map")),
    }
}

fn index<'a>(whole: &Value<'a>, key: &Value, budget: &Budget) -> Result<Value<'a>, Fault> {
    match whole {
        Value::List(list) => {
            let position = key.number()?.whole().and_then(|whole| whole.try_into().ok());
            list.get(position.unwrap_or(usize::MAX), budget)
        }
        Value::Map(map) => map
            .get(key.text(budget)?, budget)
            .unwrap_or(Err(Fault::Invalid("a map has no such key"))),
        other => Err(other.is_not("a list or a map")),
    }
}

fn add<'a>(a: &Value<'a>, b: &Value<'a>, budget: &Budget) -> Result<Value<'a>, Fault> {
    const TOO_FAR: Fault = Fault::Invalid("a time is out of range");
    match (a, b) {
        (Value::Text(_), _) => Ok([a.text(budget)?, b.text(budget)?].concat().into()),
        (Value::List(a), Value::List(b)) => a.items(budget).chain(b.items(budget)).collect(),
        (Value::Time(time), Value::Duration(span)) | (Value::Duration(span), Value::Time(time)) => {
            time.checked_add_signed(*span).map(Value::Time).ok_or(TOO_FAR)
        }
        (Value::Duration(a), Value::Duration(b)) => {
            a.checked_add(b).map(Value::Duration).ok_or(TOO_FAR)
        }
        _ => budget.admit(a.number()?.plus(b.number()?)),
    }
}
