//! The strings that a stream carries in pieces.

use doorward_value::Value;

use super::delta::skeleton;
use crate::model::mask::is_reasoning;
use crate::model::report::{AnswerSummary, PartIndex};

/// Stands for an index that an event does not give.
pub(super) const NO_INDEX: u64 = u64::MAX;

/// One string that arrives in pieces.
#[derive(Clone, PartialEq)]
pub struct Thread {
    pub place: PartIndex,
    pub(super) field: String,
    pub carries: Carries,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Carries {
    /// What the model says to the agent.
    Text,
    /// What it asks of a tool.
    Arguments,
    JsonArguments,
    /// Its reasoning, a provider's own tool at work, or something unknown.
    Other,
}

impl Thread {
    pub fn is_reasoning(&self) -> bool {
        is_reasoning(&self.field)
    }

    /// Puts what was released on record.
    pub fn report(&self, report: &mut AnswerSummary, released: &str) {
        match self.carries {
            Carries::Text => report.text(released),
            Carries::Arguments | Carries::JsonArguments => report.arguments(self.place, released),
            Carries::Other => {}
        }
    }
}

/// A piece of a thread in an event.
pub struct Piece {
    pub thread: Thread,
    /// A JSON pointer to it.
    pub pointer: String,
    /// A pointer to the object that may hold its `logprobs`.
    pub owner: String,
}

pub(super) fn index(value: &Value, names: &[&str]) -> u64 {
    names.iter().find_map(|name| value[name].as_u64()).unwrap_or(NO_INDEX)
}

impl Piece {
    /// Its event's delta with nothing but the way to it, and a pointer to it within that.
    pub(super) fn skeleton(&self, event: &Value) -> Option<(Value, String)> {
        let holder = format!("{}/delta", self.owner);
        Some(skeleton(event.pointer(&holder)?, self.pointer.strip_prefix(&holder)?))
    }
}
