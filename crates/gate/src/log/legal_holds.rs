//! Legal holds. They are state, not policy, so applying a policy does not lift them.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType};
use doorward_value::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::attachment::Attachment;
use crate::changes::Proposal;
use crate::database::Database;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::runs::index;
use crate::runs::state::RunRow;
use crate::{Caller, ChangeDetails, ChangeKind, Error, Policies, Result, name};

const MAX_REASON_BYTES: usize = 1024;

/// What a legal hold keeps from erasure, now and in future.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LegalHoldTarget {
    /// A run and its descendants.
    Run(Uuid),
    /// All of this person's runs.
    Person(String),
}

impl std::fmt::Display for LegalHoldTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Run(run) => write!(f, "run {run}"),
            Self::Person(person) => write!(f, "person {person}"),
        }
    }
}

/// One hold. Several can be on the same thing, and each is lifted by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LegalHold {
    /// The `seq` of the event that placed it.
    pub id: u64,
    pub on: LegalHoldTarget,
    pub reason: Option<String>,
    pub by: String,
    pub placed: DateTime<Utc>,
}

pub(super) fn slot() -> Slot<Vec<LegalHold>> {
    Slot::new("legal-holds")
}

/// Places, lists and lifts legal holds.
pub struct LegalHolds {
    db: Arc<Database>,
    policies: Arc<Policies>,
}

impl LegalHolds {
    pub(crate) fn new(db: &Arc<Database>, policies: &Arc<Policies>) -> Self {
        Self { db: db.clone(), policies: policies.clone() }
    }

    /// Those in force, oldest first.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<LegalHold>> {
        if !self.policies.is_auditor(caller).await? {
            return Err(Error::forbidden("this needs an auditor's or an administrator's key"));
        }
        Ok(self.db.read(|connection| slot().read(connection)).await?.unwrap_or_default())
    }

    /// It binds every erasure that is recorded after it. It only keeps things, so it waits for nobody.
    pub async fn place(
        &self,
        caller: &Caller,
        mut on: LegalHoldTarget,
        reason: Option<String>,
    ) -> Result<LegalHold> {
        caller.require_admin()?;
        if reason.as_ref().is_some_and(|it| it.len() > MAX_REASON_BYTES) {
            return Err(Error::Invalid(format!(
                "the reason is limited to {MAX_REASON_BYTES} bytes"
            )));
        }
        if let LegalHoldTarget::Person(person) = &mut on {
            name::check("the person", person)?;
            *person = person.to_lowercase();
            let named = person.clone();
            // A misspelt name must not look like a hold.
            if !self.db.read(move |connection| index::has_runs(connection, &named)).await? {
                return Err(Error::NotFound("person with any runs"));
            }
        }
        // The sequencer would not see a run that is in the archive.
        if let LegalHoldTarget::Run(run) = on {
            let row = self.db.read(move |connection| RunRow::slot(run).read(connection)).await?;
            row.ok_or(Error::NotFound("run"))?;
        }
        let active = self.policies.active().await?;
        let reason = reason.map(|it| active.redactor.mask(it.trim()).into_owned());
        let (event, by) =
            (Event::new(EventType::LegalHoldPlaced).with("on", &on), caller.person().name.clone());
        let place = move |transaction: &mut Transaction, event: Event| {
            let (mut holds, id) =
                (transaction.get(&slot())?.cloned().unwrap_or_default(), transaction.log_size());
            let payload = reason.as_ref().map(|it| Attachment::new(&json!({"reason": it})));
            transaction.append(event.with("hold", id), payload);
            let hold = LegalHold { id, on, reason, by, placed: transaction.now };
            holds.push(hold.clone());
            transaction.put(&slot(), holds);
            Ok(hold)
        };
        self.db.administer(caller, event, place).await
    }

    /// Erases nothing: what an earlier erasure had to keep stays until it is asked for again.
    pub async fn lift(&self, caller: &Caller, id: u64) -> Result<LegalHold> {
        caller.require_admin()?;
        let hold = self.list(caller).await?.into_iter().find(|hold| hold.id == id);
        let hold = hold.ok_or(Error::NotFound("legal hold"))?;
        let event = Event { cites: vec![id], ..Event::new(EventType::LegalHoldLifted) };
        let event = event.with("hold", id).with("on", &hold.on);
        let lift = move |transaction: &mut Transaction, event: Event| {
            let mut holds = transaction.get(&slot())?.cloned().unwrap_or_default();
            let at =
                holds.iter().position(|hold| hold.id == id).ok_or(Error::NotFound("legal hold"))?;
            let lifted = holds.remove(at);
            transaction.append(event, None);
            transaction.put(&slot(), holds);
            Ok(lifted)
        };
        let summary =
            format!("Lift legal hold {id}, so that the record of {} can be erased.", hold.on);
        let notes = Vec::from_iter(
            hold.reason.map(|reason| format!("{} placed it for: {reason}", hold.by)),
        );
        let details = async { Ok(ChangeDetails { notes, ..ChangeDetails::saying(summary) }) };
        self.policies
            .change(caller, Proposal::new(ChangeKind::LiftLegalHold, id), details, event, lift)
            .await
    }
}
