//! The ranges and sets of values that a tool's arguments kept to.

use std::collections::BTreeMap;

use doorward_value::Value;
use rust_decimal::Decimal;

use super::{calls, entry, yaml};
use crate::data::number::ExactNumber;
use crate::policy::doubt::Gaps;

const MAX_ARGUMENTS: usize = 32;
/// Fewer calls than this show no habit.
const MIN_CALLS: u64 = 3;
const MAX_VALUES: usize = 8;
const MAX_VALUE_BYTES: usize = 64;

/// CEL cannot write `args.NAME` with these.
const RESERVED: &str = "as break const continue else false for function if import in let loop namespace null package \
    return true var void while";

#[derive(Default)]
pub(super) struct SeenArguments {
    calls: u64,
    members: BTreeMap<String, SeenArgument>,
    /// Some call may have had any arguments at all.
    pub has_unseen: bool,
}

#[derive(Default)]
struct SeenArgument {
    calls: u64,
    habit: SeenValues,
}

#[derive(Default)]
enum SeenValues {
    #[default]
    Unseen,
    Range(Decimal, Decimal),
    /// Each as a CEL literal, with its count. They are all text or all booleans.
    Values(BTreeMap<String, u64>),
    Free,
}

/// A condition that no call on record meets.
pub(super) struct Bound<'a> {
    pub argument: &'a str,
    pub when: String,
    pub message: String,
    pub evidence: String,
}

impl SeenArguments {
    pub fn add(&mut self, args: &Value, gaps: &Gaps) {
        self.calls += 1;
        // No argument has an empty name here, so this asks whether the names themselves are lost.
        self.has_unseen |= gaps.touch(&["args", ""]);
        for (name, value) in args.as_object().into_iter().flatten() {
            if self.members.len() < MAX_ARGUMENTS && is_plain(name)
                || self.members.contains_key(name.as_str())
            {
                let member = entry(&mut self.members, name, SeenArgument::default);
                member.calls += 1;
                let habit = std::mem::take(&mut member.habit);
                let is_lost = gaps.touch(&["args", name]);
                member.habit = habit.with(value).filter(|_| !is_lost).unwrap_or(SeenValues::Free);
            }
        }
    }

    pub fn bounds(&self) -> impl Iterator<Item = Bound<'_>> {
        let members =
            self.members.iter().filter(|(_, it)| !self.has_unseen && it.calls >= MIN_CALLS);
        members.filter_map(|(name, member)| {
            let (test, demand, seen) = match &member.habit {
                SeenValues::Range(least, most) if !is_identifier(name) => {
                    let (least, most) = (literal(*least), literal(*most));
                    let test = format!("(args.{name} < {least} || args.{name} > {most})");
                    let range = format!("from {least} to {most}");
                    (test, range.clone(), range)
                }
                // A set whose values seldom came again is probably not complete.
                SeenValues::Values(values) if member.calls >= 2 * values.len() as u64 => {
                    let listed = values.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                    let counted = values.iter().map(|(value, count)| format!("{value} ({count})"));
                    let test = format!("!(args.{name} in [{listed}])");
                    (test, format!("one of {listed}"), counted.collect::<Vec<_>>().join(", "))
                }
                _ => return None,
            };
            Some(Bound {
                argument: name,
                when: format!("has(args.{name}) && {test}"),
                message: format!("`{name}` must be {demand}."),
                evidence: format!("In {} of {}: {seen}.", member.calls, calls(self.calls)),
            })
        })
    }
}

impl SeenValues {
    /// `None` once the values keep to nothing.
    fn with(self, value: &Value) -> Option<Self> {
        let word = match (&self, value) {
            (Self::Free, _) => return None,
            (_, Value::Number(digits)) => {
                let number = ExactNumber::parse(digits.as_str())?.decimal()?;
                return match self {
                    Self::Unseen => Some(Self::Range(number, number)),
                    Self::Range(least, most) => {
                        Some(Self::Range(least.min(number), most.max(number)))
                    }
                    _ => None,
                };
            }
            (_, Value::String(text)) if is_word(text) => yaml::quoted(text),
            (_, Value::Bool(boolean)) => boolean.to_string(),
            _ => return None,
        };
        let mut values = match self {
            Self::Unseen => BTreeMap::new(),
            Self::Values(values) => values,
            _ => return None,
        };
        let is_text = |literal: &str| literal.starts_with('"');
        let is_alike = values.keys().next().is_none_or(|first| is_text(first) == is_text(&word));
        *values.entry(word).or_default() += 1;
        (is_alike && values.len() <= MAX_VALUES).then_some(Self::Values(values))
    }
}

/// A name that CEL takes after a dot.
fn is_plain(name: &str) -> bool {
    name.len() <= MAX_VALUE_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !RESERVED.split_whitespace().any(|word| word == name)
}

/// The next one will be larger, so its range says nothing.
fn is_identifier(name: &str) -> bool {
    name == "id" || ["_id", "Id", "ID"].iter().any(|ending| name.ends_with(ending))
}

/// A code, a name or an address, rather than free text.
fn is_word(text: &str) -> bool {
    text.len() <= MAX_VALUE_BYTES
        && text.chars().all(|it| it.is_alphanumeric() || "-_.@/:+#".contains(it))
}

/// CEL's integers have 64 bits, where its decimals keep every digit.
fn literal(number: Decimal) -> String {
    let number = number.normalize();
    let is_large = number.scale() == 0 && number.abs() >= Decimal::from(i64::MAX);
    format!("{number}{}", if is_large { ".0" } else { "" })
}
