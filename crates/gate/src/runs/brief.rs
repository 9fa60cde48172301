//! What is said of a run when it is opened.

use doorward_policy::RunFacts;
use doorward_value::{Map, Value, json};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Keyring;

/// What whoever opens a run says about it. It is fixed for the run.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("required" = ["agent"]))]
pub struct Brief {
    /// The agent that acts in the run, or null if each call names its own.
    // This way of reading it refuses a body that simply leaves it out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub agent: Option<String>,
    /// A title for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The caller's own name for this piece of work. Runs that share one share a separation of duties.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_ref: Option<String>,
    /// The id of a conversation. If the key has an open run for it, that run is the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// What the person asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Facts for rules, which read them as `run.context`.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "json::object")]
    pub context: Option<Map>,
    /// With an agent key: the OIDC token of the person whom the run is for. It is never recorded.
    #[serde(default, skip_serializing)]
    pub person_token: Option<String>,
}

/// Tells runs with the same brief from others. It outlives the run, and reveals nothing.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BriefDigest {
    /// Of the reference, the prompt and the context.
    pub(crate) task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    /// Of the context alone, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    context: Option<String>,
}

impl BriefDigest {
    pub(super) fn of(keyring: &Keyring, facts: &RunFacts) -> Self {
        let context = (!facts.context.is_empty()).then(|| {
            let text = json::canonical(&Value::Object(facts.context.clone()));
            keyring.fingerprint("context", &[text.as_bytes()])
        });
        let parts = [&facts.external_ref, &facts.prompt, &context];
        let parts = parts.map(|part| part.as_deref().unwrap_or_default().as_bytes());
        let label = facts.label.as_ref().map(|it| keyring.fingerprint("label", &[it.as_bytes()]));
        Self { task: keyring.fingerprint("brief", &parts), label, context }
    }

    pub(crate) fn has_context(&self) -> bool {
        self.context.is_some()
    }
}

/// How far a run reaches into what other runs of its person and agent have left.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunReach {
    pub(crate) run: Uuid,
    /// Absent once the run has closed.
    pub(crate) brief: Option<BriefDigest>,
}

impl RunReach {
    /// Whether it may name something by its id that was made under `brief`.
    pub(crate) fn may_name(&self, brief: Option<&BriefDigest>) -> bool {
        let bound = brief.filter(|brief| brief.has_context());
        bound
            .is_none_or(|bound| self.brief.as_ref().is_some_and(|own| own.context == bound.context))
    }

    /// Whether it may find such a thing in a list.
    pub(crate) fn may_list(&self, brief: Option<&BriefDigest>) -> bool {
        brief.is_some() && brief == self.brief.as_ref()
    }
}
