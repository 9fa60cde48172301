//! What the policy is asked about.

pub(crate) mod history;

use chrono::{DateTime, Utc};
use doorward_value::Value;
use serde::{Deserialize, Serialize};

use self::history::History;
use crate::Kind;

/// One attempted action.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub kind: Kind,
    /// The tool (`name` or `name@version`), model, program or child agent.
    pub name: &'a str,
    /// A JSON object. An exec call has its argv under `command`.
    pub args: &'a Value,
    pub agent: &'a str,
    pub person: &'a Person,
    pub run: &'a RunFacts,
    pub history: &'a History,
    pub now: DateTime<Utc>,
}

/// A human: who starts runs, approves and audits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    /// Usually an e-mail address, in lower case.
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub admin: bool,
}

/// What was fixed when a run was opened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunFacts {
    pub id: String,
    /// The run at the top of this one's tree; its own id if it has no parent.
    pub root: String,
    pub label: Option<String>,
    pub external_ref: Option<String>,
    pub prompt: Option<String>,
    pub context: doorward_value::Map,
}
