//! The policies that have been applied.

use chrono::{DateTime, Utc};
use doorward_ledger::EventType;
use doorward_policy::{Narrowing, Sources};
use doorward_store::{Connection, Order};
use serde::{Deserialize, Serialize};

use crate::database::state;
use crate::database::state::Slot;
use crate::{Error, Reader, Result};

const HISTORY: &str = "policy/";

/// One application of a policy.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PolicyVersion {
    pub hash: String,
    /// The event that holds its text.
    pub seq: u64,
    pub applied: DateTime<Utc>,
    pub by: String,
    /// The `POLICY_*` variables in force.
    #[serde(default, skip_serializing_if = "Narrowing::is_empty")]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub environment: Narrowing,
}

impl PolicyVersion {
    pub(crate) fn active() -> Slot<Self> {
        static SLOT: std::sync::LazyLock<Slot<PolicyVersion>> =
            std::sync::LazyLock::new(|| Slot::new("policy"));
        SLOT.clone()
    }

    pub(super) fn slot(seq: u64) -> Slot<Self> {
        Slot::new(format!("{HISTORY}{seq:020}"))
    }

    /// Every version, newest first.
    pub fn history(connection: &mut dyn Connection, limit: u32) -> Result<Vec<Self>> {
        state::scan(connection, HISTORY, Order::Descending, limit)?
            .iter()
            .map(state::decode)
            .collect()
    }
}

impl Reader {
    /// The policies that have been applied, newest first. The first is the active one.
    pub fn policy_history(&self, limit: u32) -> Result<Vec<PolicyVersion>> {
        self.store.with(|connection| PolicyVersion::history(connection, limit))
    }

    /// The files of the newest policy whose hash starts with `hash` or, without one, of the active policy.
    pub fn policy(&self, hash: Option<&str>) -> Result<Sources> {
        let mut history =
            self.policy_history(if hash.is_some() { u32::MAX } else { 1 })?.into_iter();
        let version = history.find(|version| version.hash.starts_with(hash.unwrap_or_default()));
        let version = version.ok_or(Error::NotFound("policy"))?;
        self.prove_version(&version).inspect_err(|error| self.note_damage(error))?;
        self.policy_text(version.seq)
    }

    /// Fails unless the log says the same of this version, and still has its text.
    pub fn prove_version(&self, version: &PolicyVersion) -> Result<()> {
        let record = self.store.with(|connection| self.record(connection, version.seq))?;
        let event = &record.event;
        record.confirm(
            (event.r#type, event.time) == (EventType::PolicyApplied, version.applied)
                && event.policy.as_deref() == Some(&version.hash)
                && event.person.as_deref().unwrap_or_default() == version.by,
        )
    }

    /// The files of the policy that the event `seq` applied.
    pub fn policy_text(&self, seq: u64) -> Result<Sources> {
        let record = self.store.with(|connection| self.record(connection, seq))?;
        let text = record.payload.filter(|_| record.event.r#type == EventType::PolicyApplied);
        text.and_then(|text| text.read()).ok_or(Error::NotFound("policy"))
    }
}
