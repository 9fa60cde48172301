//! The policies that have been applied.

use chrono::{DateTime, Utc};
use doorward_ledger::EventType;
use doorward_policy::Narrowing;
use doorward_store::{Connection, Order};
use serde::{Deserialize, Serialize};

use crate::database::state;
use crate::database::state::Slot;
use crate::{Error, Reader, Result};

const HISTORY: &str = "policy/";
const TEAM_HISTORY: &str = "team-policies/";

/// One application of a policy.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PolicyVersion {
    pub hash: String,
    /// The event that holds its text.
    pub seq: u64,
    pub applied: DateTime<Utc>,
    pub by: String,
    /// Absent for a root policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<String>,
    /// The `POLICY_*` variables in force, but for the literals to mask.
    #[serde(default, skip_serializing_if = "Narrowing::is_empty")]
    #[schemars(with = "doorward_value::Map")]
    pub environment: Narrowing,
    /// For a policy that came over HTTP, the event of the last one that was applied on a node.
    #[serde(rename = "lastLocal", default, skip_serializing_if = "Option::is_none")]
    pub last_local: Option<u64>,
}

impl std::fmt::Display for PolicyVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let time = self.applied.format("%Y-%m-%d %H:%M:%S UTC");
        write!(f, "{}, which {} applied at {time}", self.hash, self.by)
    }
}

impl PolicyVersion {
    pub(super) fn alert(&self) -> String {
        let team = self.team.as_ref().map(|team| format!(" to the team {team}"));
        format!("{} applied policy {}{}.", self.by, self.hash, team.unwrap_or_default())
    }

    pub(crate) fn active() -> Slot<Self> {
        static SLOT: std::sync::LazyLock<Slot<PolicyVersion>> =
            std::sync::LazyLock::new(|| Slot::new("policy"));
        SLOT.clone()
    }

    pub(super) fn slot(seq: u64) -> Slot<Self> {
        Slot::new(format!("{HISTORY}{seq:020}"))
    }

    /// The version that `team` has in force.
    pub(crate) fn of_team(team: &str) -> Slot<Self> {
        Slot::new(format!("team-policy/{team}"))
    }

    /// The keys that say which policy is in force for a run of `team`.
    pub(crate) fn slots_for(team: Option<&str>) -> impl Iterator<Item = Slot<Self>> {
        [Self::active()].into_iter().chain(team.map(Self::of_team))
    }

    pub(super) fn in_history_of(team: &str, seq: u64) -> Slot<Self> {
        Slot::new(format!("{TEAM_HISTORY}{team}/{seq:020}"))
    }

    /// The event in which any team last applied a policy. No check reads it.
    pub(super) fn last_of_any_team() -> Slot<u64> {
        Slot::new("team-policy-applied")
    }

    /// The versions of one team, newest first, or of all teams.
    pub fn of_teams(
        connection: &mut dyn Connection,
        team: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Self>> {
        let prefix = team.map_or(TEAM_HISTORY.into(), |team| format!("{TEAM_HISTORY}{team}/"));
        state::scan(connection, &prefix, Order::Descending, limit)?
            .iter()
            .map(state::decode)
            .collect()
    }

    /// Every version of the root policy, newest first.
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

    /// The newest version whose hash starts with `hash` or, without one, the active one.
    pub fn policy_version(&self, hash: Option<&str>) -> Result<PolicyVersion> {
        let mut versions = self.policy_history(if hash.is_some() { u32::MAX } else { 1 })?;
        if hash.is_some() {
            versions.extend(self.store.with(PolicyVersion::own)?);
        }
        let mut history = versions.into_iter();
        let version = history.find(|version| version.hash.starts_with(hash.unwrap_or_default()));
        let version = version.ok_or(Error::NotFound("policy"))?;
        self.prove_version(&version).inspect_err(|error| self.note_damage(error))?;
        Ok(version)
    }

    /// As [`Self::policy_history`], for a team.
    pub fn team_history(&self, team: &str, limit: u32) -> Result<Vec<PolicyVersion>> {
        self.store.with(|connection| PolicyVersion::of_teams(connection, Some(team), limit))
    }

    /// As [`Self::policy_version`], for a team.
    pub fn team_version(&self, team: &str, hash: Option<&str>) -> Result<PolicyVersion> {
        let hash = hash.unwrap_or_default();
        let history = self.team_history(team, if hash.is_empty() { 1 } else { u32::MAX })?;
        let version = history.into_iter().find(|version| version.hash.starts_with(hash));
        let version = version.ok_or(Error::NotFound("policy of this team"))?;
        self.prove_version(&version).inspect_err(|error| self.note_damage(error))?;
        Ok(version)
    }

    /// Fails unless the log says the same of this version, and still has its text.
    pub fn prove_version(&self, version: &PolicyVersion) -> Result<()> {
        let record = self.policy_record(version.seq)?;
        let event = &record.event;
        record.confirm(
            (event.r#type, event.time) == (EventType::PolicyApplied, version.applied)
                && event.policy.as_deref() == Some(&version.hash)
                && event.team.as_deref() == version.team.as_deref()
                && event.person.as_deref().unwrap_or_default() == version.by,
        )
    }
}
