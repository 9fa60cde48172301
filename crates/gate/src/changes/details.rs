//! What an approver is shown of a change.

use doorward_value::Value;
use serde::{Deserialize, Serialize};

use super::difference::TextDifference;

/// The changes that wait for a second person. An approval has one of these names as its `tool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    ApplyPolicy,
    IssueKey,
    RotateKey,
    Erase,
    AcceptTools,
    Resume,
    LiftLegalHold,
}

/// The `args` of a change's approval.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeDetails {
    /// What it does, in one sentence.
    pub summary: String,
    /// What an approver might miss.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub request: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<TextDifference>,
    /// For a policy, what it would have made of recent calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
    /// For the ledger in place of `differences`, where those hold what the record must not.
    #[serde(skip)]
    pub(crate) differences_on_record: Option<Vec<TextDifference>>,
}

impl ChangeDetails {
    pub(crate) fn saying(summary: String) -> Self {
        Self { summary, ..Self::default() }
    }
}
