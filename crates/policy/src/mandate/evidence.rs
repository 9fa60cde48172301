//! Evidence that is read from a call's result, rather than reported by the agent.

use std::collections::BTreeMap;

use doorward_value::{Map, Value};
use serde::{Deserialize, Serialize};

use super::form::{MAX_BYTES, ObjectSchema};
use crate::cel::{Expression, Facts};
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;

/// Where a rule finds each member of the evidence.
#[derive(Debug)]
pub(super) struct EvidenceSources {
    /// JSON pointers into the result.
    in_result: Vec<(String, String)>,
    in_call: Vec<(String, Expression)>,
}

/// How one call's result becomes evidence. It may hold arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mapping {
    in_result: Vec<(String, String)>,
    known: Map,
}

impl EvidenceSources {
    pub fn compile(
        written: &BTreeMap<String, String>,
        spot: Spot,
        evidence: &ObjectSchema,
    ) -> Result<Self, Mistake> {
        let mut sources = Self { in_result: Vec::new(), in_call: Vec::new() };
        for (field, text) in written {
            evidence.check_member(field, spot.key(field))?;
            let (field, spot) = (field.clone(), spot.at(field));
            match text.strip_prefix("result") {
                Some(path) => sources.in_result.push((field, pointer(path, spot)?)),
                None => sources.in_call.push((field, Expression::compile(text, spot)?)),
            }
        }
        match evidence.required().find(|field| !written.contains_key(*field)) {
            Some(field) => Err(spot.mistake(format!("the evidence also needs `{field}`"))),
            None => Ok(sources),
        }
    }

    pub fn for_call(&self, facts: &Facts) -> Mapping {
        let known = self.in_call.iter().map(|(field, it)| (field, it.json(facts).ok()));
        Mapping { in_result: self.in_result.clone(), known: known.filter_map(member).collect() }
    }
}

impl Mapping {
    /// What cannot be found is left out, for the evidence's schema to judge.
    pub fn evidence(&self, result: &Value) -> Value {
        let found = self.in_result.iter().map(|(field, at)| (field, result.pointer(at).cloned()));
        let mut evidence = self.known.clone();
        evidence.extend(found.filter_map(member));
        evidence.into()
    }
}

fn member((field, value): (&String, Option<Value>)) -> Option<(String, Value)> {
    let value = value.filter(|it| !it.is_null() && it.to_string().len() <= MAX_BYTES)?;
    Some((field.clone(), value))
}

/// `.a.0.b` as a JSON pointer.
fn pointer(path: &str, spot: Spot) -> Result<String, Mistake> {
    let is_key = |key: &str| {
        !key.is_empty() && key.chars().all(|it| it.is_alphanumeric() || "_-".contains(it))
    };
    if path.is_empty() || path.strip_prefix('.').is_some_and(|keys| keys.split('.').all(is_key)) {
        return Ok(path.replace('.', "/"));
    }
    Err(spot.mistake("a part of the result is a path, such as `result.payments.0.id`"))
}
