//! A run's state: who opened it, and a summary of its events.

use std::ops::Deref;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType, EventVerdict};
use doorward_policy::{Person, Verdict};
use doorward_store::Connection;
use doorward_value::Map;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::positions::PositionPage;
use crate::database::state::{self, Slot};
use crate::database::transaction::Transaction;
use crate::log::attachment::Attachment;
use crate::{Error, Result};

/// The keys of all runs. Each ends in its id.
pub const RUN_PREFIX: &str = "run/";

/// What the state holds of a run. It has nothing that an erasure would have to remove.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunState {
    pub id: Uuid,
    #[schemars(with = "Map")]
    pub person: Person,
    /// Absent where each call names its agent.
    pub agent: Option<String>,
    /// The team whose policy judges it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<String>,
    /// Where each call names its agent, those that its token may name. Empty means any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agents: Option<Vec<String>>,
    /// The key that opened it.
    pub key: Option<String>,
    /// How the identity provider knew the person, if they came with a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<std::sync::Arc<crate::Login>>,
    /// The runs above it, from the root down.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Uuid>,
    /// Its first event.
    pub seq: u64,
    pub opened: DateTime<Utc>,
    pub last_active: DateTime<Utc>,
    pub closed: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
    /// Doorward started its agent with no sandbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
    /// Its agent is on another machine, which reports how the agent was confined and how it ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
    /// A door opened it for a conversation, and it may still be given a prompt and a context.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
    /// The event that gave it those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub briefed: Option<u64>,
    pub events: u64,
    pub allowed: u64,
    pub held: u64,
    /// How many of the held calls then ran, on the host's word that its person said yes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub ran_when_asked: u64,
    pub denied: u64,
}

impl RunState {
    pub fn read(connection: &mut dyn Connection, id: Uuid) -> Result<Option<Self>> {
        Ok(RunRow::slot(id).read(connection)?.map(|row| row.state))
    }

    /// Those of these runs that exist, in their order.
    pub fn read_all(
        connection: &mut dyn Connection,
        ids: impl IntoIterator<Item = Uuid>,
    ) -> Result<Vec<Self>> {
        let slots: Vec<_> = ids.into_iter().map(RunRow::slot).collect();
        Ok(state::read_all(connection, &slots)?.into_iter().map(|row| row.state).collect())
    }

    pub fn root(&self) -> Uuid {
        self.ancestors.first().copied().unwrap_or(self.id)
    }

    /// `open`, `closed` or `abandoned`.
    pub fn status(&self) -> &'static str {
        match self.closed {
            None => "open",
            Some(_) if self.abandoned => "abandoned",
            Some(_) => "closed",
        }
    }

    /// The run `id` as it is just before its opening event, with what that event says of it.
    pub fn before(id: Uuid, opening: &Event) -> Self {
        Self {
            id,
            person: Person {
                name: opening.person.clone().unwrap_or_default().into(),
                ..Person::default()
            },
            agent: opening.agent.clone().map(Into::into),
            team: opening.team.clone().map(Into::into),
            agents: None,
            key: None,
            login: None,
            ancestors: Vec::new(),
            seq: opening.seq,
            opened: opening.time,
            last_active: opening.time,
            closed: None,
            abandoned: false,
            unconfined: false,
            remote: opening.detail.contains_key("remote"),
            provisional: false,
            briefed: None,
            events: 0,
            allowed: 0,
            held: 0,
            ran_when_asked: 0,
            denied: 0,
        }
    }

    /// Takes the run's next event into account.
    pub fn follow(&mut self, event: &Event) {
        (self.events, self.last_active) = (self.events + 1, event.time);
        match (event.r#type, event.verdict) {
            (EventType::Call, Some(EventVerdict::Allow)) => self.allowed += 1,
            (EventType::Call, Some(EventVerdict::Hold)) => self.held += 1,
            (EventType::Call, _) => self.denied += 1,
            (EventType::Result, _) => self.ran_when_asked += u64::from(event.is_asked_by_host()),
            (EventType::RunClosed, _) => {
                (self.closed, self.abandoned) =
                    (Some(event.time), event.detail.contains_key("abandoned"));
            }
            _ => {}
        }
    }

    /// How many of its calls got `verdict`.
    pub fn count(&self, verdict: Verdict) -> u64 {
        match verdict {
            Verdict::Allow => self.allowed,
            Verdict::Hold => self.held,
            Verdict::Deny => self.denied,
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A run as it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunRow {
    pub(crate) state: RunState,
    /// The positions of its events since the last full page.
    pub(crate) newest: PositionPage,
    /// The start of its agent is on record, and the end is not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) agent_is_running: bool,
    /// The key under which its conversation finds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) conversation: Option<std::sync::Arc<str>>,
}

impl Deref for RunRow {
    type Target = RunState;

    fn deref(&self) -> &RunState {
        &self.state
    }
}

impl RunRow {
    pub(crate) fn slot(id: Uuid) -> Slot<Self> {
        Slot::new(format!("{RUN_PREFIX}{}", id.simple()))
    }

    /// Appends `event` as the run's next, and gives its positions in the log and in the run.
    pub(crate) fn append(
        transaction: &mut Transaction,
        slot: &Slot<Self>,
        event: Event,
        attachment: Option<Attachment>,
    ) -> Result<(u64, u64)> {
        let (time, seq) = (transaction.now, transaction.log_size());
        let RunRow { state: run, newest, .. } =
            transaction.edit(slot)?.ok_or(Error::NotFound("run"))?;
        let (n, late, person) = (run.events, run.closed.is_some(), Some((&run.person.name).into()));
        let agent = event.agent.or_else(|| run.agent.as_ref().map(Into::into));
        let team = run.team.as_ref().map(Into::into);
        let event =
            Event { time, team, run: Some(run.id), n: Some(n), late, person, agent, ..event };
        let event = if run.unconfined { event.with("unconfined", true) } else { event };
        run.follow(&event);
        if let Some(full) = newest.push(seq) {
            let slot = PositionPage::slot(run.id, n);
            transaction.put_first(&slot, full);
        }
        Ok((transaction.append(event, attachment), n))
    }
}
