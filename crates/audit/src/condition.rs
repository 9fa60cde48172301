//! Finding events by a condition in CEL.

use std::sync::Arc;

use chrono::Utc;
use doorward_gate::{Record, WantedTerms};
use doorward_policy::{EventCondition, NeededValues};
use doorward_value::Value;
use serde::{Deserialize, Serialize};

/// Such as `args.customer == "c-17" && verdict == "deny"`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ConditionSearch {
    text: String,
    condition: Arc<EventCondition>,
}

impl ConditionSearch {
    pub(crate) fn matches(&self, record: &Record) -> bool {
        let args = record.member("args").unwrap_or(&Value::Null);
        self.condition.holds(&doorward_value::json!(record.event), args, Utc::now())
    }

    /// What the search index must have of an event that matches.
    pub(crate) fn wanted(&self) -> WantedTerms {
        wanted(self.condition.needs())
    }
}

fn wanted(needs: NeededValues) -> WantedTerms {
    match needs {
        NeededValues::Argument(text) => WantedTerms::in_arguments(&text),
        NeededValues::Member(text) => WantedTerms::in_event(&text),
        NeededValues::All(parts) => WantedTerms::All(parts.into_iter().map(wanted).collect()),
        NeededValues::Any(parts) => WantedTerms::Any(parts.into_iter().map(wanted).collect()),
    }
}

impl TryFrom<String> for ConditionSearch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(Self { condition: EventCondition::compile(&text)?.into(), text })
    }
}

impl From<ConditionSearch> for String {
    fn from(search: ConditionSearch) -> Self {
        search.text
    }
}

impl PartialEq for ConditionSearch {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
