//! Bindings: which part of a call each criterion commits to.

use std::sync::Arc;

use doorward_value::Value;
use indexmap::IndexMap;

use super::form::{MAX_BYTES, ObjectSchema, at_most, same};
use crate::cel::{CelError, Expression, Facts};
use crate::file::{Compare, TextOr, WrittenBinding, WrittenBindings};
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;

#[derive(Clone, Debug)]
pub(super) struct Binding {
    /// Each with its text.
    sources: Arc<[(String, Expression)]>,
    compare: Compare,
    optional: Optional,
}

#[derive(Clone, Debug)]
enum Optional {
    Never,
    Always,
    When(Arc<Expression>),
}

/// What a call has for one criterion.
#[derive(Clone, Debug)]
pub(super) enum BoundArgument {
    Given(Value),
    /// Only a mandate without this criterion fits.
    Missing,
    /// The binding allows it to be missing.
    Excused,
}

/// Bindings by their criteria.
pub(super) type Bindings = IndexMap<String, Binding>;

/// `defaults`, with those in `written` in their place.
pub(super) fn compile(
    written: &WrittenBindings,
    spot: Spot,
    criteria: &ObjectSchema,
    defaults: &Bindings,
) -> Result<Bindings, Mistake> {
    let mut bindings = defaults.clone();
    // Whoever writes bindings describes their own tool, which need not have the optional arguments.
    for (criterion, binding) in &mut bindings {
        if !written.is_empty() && !criteria.requires(criterion) {
            binding.optional = Optional::Always;
        }
    }
    for (criterion, given) in written {
        criteria.check_member(criterion, spot.key(criterion))?;
        let compare = defaults.get(criterion).map_or(Compare::Equal, |it| it.compare);
        bindings.insert(criterion.clone(), Binding::compile(given, spot.at(criterion), compare)?);
    }
    bindings.retain(|_, binding| !binding.sources.is_empty());
    Ok(bindings)
}

impl Binding {
    fn compile(
        written: &TextOr<WrittenBinding>,
        spot: Spot,
        compare: Compare,
    ) -> Result<Self, Mistake> {
        let source = |(text, spot): (&String, Spot)| {
            Expression::compile(text, spot).map(|expression| (text.clone(), expression))
        };
        Ok(match written {
            TextOr::Text(text) => {
                Self { sources: [source((text, spot))?].into(), compare, optional: Optional::Never }
            }
            TextOr::Long(long) => Self {
                sources: (long.to.iter().zip(spot.at("to").items()).map(source))
                    .collect::<Result<_, _>>()?,
                compare: long.compare.unwrap_or(compare),
                optional: match &long.optional {
                    Some(text) => {
                        Optional::When(Expression::compile(text, spot.at("optional"))?.into())
                    }
                    None => Optional::Never,
                },
            },
        })
    }

    /// The argument for `criterion`, or why no mandate could fit. The reason quotes no value.
    pub fn find(
        &self,
        criterion: &str,
        criteria: &ObjectSchema,
        facts: &Facts,
    ) -> Result<BoundArgument, String> {
        let mut found: Option<(&str, Value)> = None;
        for (text, source) in self.sources.iter() {
            let value = match source.json(facts) {
                Ok(Value::Null) | Err(CelError::Missing(_)) => continue,
                Ok(value) if value.to_string().len() <= MAX_BYTES => {
                    criteria.typed(criterion, value)
                }
                Ok(_) => return Err(format!("`{text}` is over {} KiB", MAX_BYTES >> 10)),
                Err(fault) => return Err(format!("`{text}` has no value: {fault}")),
            };
            match &found {
                Some((_, first)) if self.fits(&value, first) => {}
                Some((other, first)) if !self.fits(first, &value) => {
                    return Err(format!("`{other}` and `{text}` differ"));
                }
                _ => found = Some((text, value)),
            }
        }
        let excused = || match &self.optional {
            Optional::Never => false,
            Optional::Always => true,
            Optional::When(condition) => condition.holds(facts).unwrap_or(false),
        };
        match found {
            Some((_, value)) => Ok(BoundArgument::Given(value)),
            None if excused() => Ok(BoundArgument::Excused),
            None if criteria.requires(criterion) => Err(self.missing(criterion)),
            None => Ok(BoundArgument::Missing),
        }
    }

    pub fn fits(&self, argument: &Value, committed: &Value) -> bool {
        match self.compare {
            Compare::Equal => same(argument, committed),
            Compare::AtMost => at_most(argument, committed),
        }
    }

    pub fn missing(&self, criterion: &str) -> String {
        format!("`{criterion}` is bound to {}, which is missing", self.places())
    }

    pub fn places(&self) -> String {
        let places: Vec<_> = self.sources.iter().map(|(text, _)| format!("`{text}`")).collect();
        places.join(" or ")
    }
}
