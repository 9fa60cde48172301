//! Mandates. One is an agent's commitment to one call, which uses it once; a receipt then ends it.

mod create;
mod end;
mod guidance;
mod present;
mod prove;
mod receipt;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::serde::ts_milliseconds;
use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType};
use doorward_policy::mandate::MAX_BYTES;
use doorward_value::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::create::Commitment;
pub(crate) use self::end::{
    OverdueReceipt, commitments_used_in, expire, fall_due, lapsed, report_overdue, runs_in_use,
    unused,
};
pub use self::guidance::{MandateRef, NextStep};
pub(crate) use self::present::{MandateCheck, Presented, give_back};
pub(crate) use self::receipt::Delivery;
pub use self::receipt::Receipt;
pub use self::view::{MandateCall, MandateFilter, MandatePage, MandateView, pair_up};
use crate::clock::is_over;
use crate::database::Database;
use crate::database::state::{Slot, id_after};
use crate::database::transaction::Transaction;
use crate::installation::keyring::{Keyring, Sealed};
use crate::log::attachment::Attachment;
use crate::runs::brief::{BriefDigest, RunReach};
use crate::runs::state::RunRow;
use crate::{Caller, Error, Policies, Result, Runs};

/// Keys that fall due when a mandate expires, when its receipt is overdue, and when it can be forgotten.
pub(crate) const PREFIX: &str = "mandate/";
const BOOKS: &str = "mandates-of/";
/// The ids of those that are overdue or failed, so that finding them takes no search.
const FLAGGED: &str = "mandate-flagged/";

/// How long an ended mandate can still be looked up, and an overdue receipt still be filed.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// Creates, shows and ends mandates.
pub struct Mandates {
    db: Arc<Database>,
    policies: Arc<Policies>,
    runs: Arc<Runs>,
}

impl Mandates {
    pub(crate) fn new(db: &Arc<Database>, policies: &Arc<Policies>, runs: &Arc<Runs>) -> Self {
        Self { db: db.clone(), policies: policies.clone(), runs: runs.clone() }
    }
}

/// Where a mandate stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum MandateStatus {
    /// One call can use it.
    Active,
    /// Its receipt is owed.
    Used,
    Fulfilled,
    Failed,
    Expired,
    Cancelled,
}

impl MandateStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "ACTIVE",
            Self::Used => "USED",
            Self::Fulfilled => "FULFILLED",
            Self::Failed => "FAILED",
            Self::Expired => "EXPIRED",
            Self::Cancelled => "CANCELLED",
        }
    }
}

/// Each step writes it again, so its stored form is kept short.
#[derive(Clone, Serialize, Deserialize)]
struct Mandate {
    id: Uuid,
    status: MandateStatus,
    contract: String,
    person: String,
    agent: String,
    /// The run in which it was created, and the event.
    run: Uuid,
    seq: u64,
    /// That run's brief or, if it had no context, the brief of the run that used it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    brief: Option<BriefDigest>,
    #[serde(with = "ts_milliseconds")]
    created: DateTime<Utc>,
    #[serde(with = "ts_milliseconds")]
    expires: DateTime<Utc>,
    /// Whether the criteria set `expires`, which then holds for the receipt too.
    has_deadline: bool,
    /// Calls and evidence are held against the criteria unmasked, so they are sealed until it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    criteria: Option<Sealed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    used: Option<Use>,
    /// The event that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Use {
    run: Uuid,
    /// The call's event.
    seq: u64,
    tool: String,
    #[serde(with = "ts_milliseconds")]
    receipt_due: DateTime<Utc>,
    /// The record says that the receipt is overdue.
    overdue: bool,
    /// How the door makes evidence of the result, if the receipt is not the agent's to file.
    #[serde(skip_serializing_if = "Option::is_none")]
    mapping: Option<Sealed>,
}

/// The open mandates of one person's agent.
#[derive(Default, Serialize, Deserialize)]
struct OpenMandates {
    open: usize,
    owed: BTreeSet<Uuid>,
}

impl OpenMandates {
    /// A name holds no line break, so no two pairs share a key.
    fn slot(person: &str, agent: &str) -> Slot<Self> {
        Slot::new(format!("{BOOKS}{person}\n{agent}"))
    }
}

impl Mandate {
    fn slot(id: Uuid) -> Slot<Self> {
        Slot::new(format!("{PREFIX}{}", id.simple()))
    }

    fn flag(id: Uuid) -> Slot<Uuid> {
        Slot::new(format!("{FLAGGED}{}", id.simple()))
    }

    /// The status, whether or not housekeeping has noticed an expiry yet.
    fn status_at(&self, now: DateTime<Utc>) -> MandateStatus {
        match self.status {
            MandateStatus::Active if is_over(self.created..self.expires, now) => {
                MandateStatus::Expired
            }
            status => status,
        }
    }

    fn belongs_to(&self, caller: &Caller) -> bool {
        caller.person().name == self.person
            && caller.speaks_for(&self.agent).is_ok()
            && caller.reach().is_none_or(|reach| self.is_within(reach))
    }

    fn is_within(&self, reach: &RunReach) -> bool {
        self.is_of(reach.run) || reach.may_name(self.brief.as_ref())
    }

    fn is_of(&self, run: Uuid) -> bool {
        self.run == run || self.used.as_ref().is_some_and(|used| used.run == run)
    }

    /// Only while it is open.
    fn criteria(&self, keyring: &Keyring) -> Result<Value> {
        let gone =
            || Error::damaged(format!("the criteria of the mandate {} are missing", self.id));
        keyring.unseal(Self::slot(self.id).key(), self.criteria.as_ref().ok_or_else(gone)?)
    }

    /// An event about this mandate, which rests on its creation and its use.
    fn event(&self, r#type: EventType) -> Event {
        let event = Event {
            agent: Some(self.agent.as_str().into()),
            name: self.used.as_ref().map(|used| used.tool.as_str().into()),
            cites: [self.seq].into_iter().chain(self.used.as_ref().map(|used| used.seq)).collect(),
            ..Event::new(r#type)
        };
        event.with("mandate", self.id).with("contract", &self.contract)
    }

    fn alert(&self, what: &str) -> String {
        format!("The receipt of {} for {} mandate {} {what}.", self.agent, self.contract, self.id)
    }

    /// The run that used it or, before that, the one that created it.
    fn run_slot(&self) -> Slot<RunRow> {
        RunRow::slot(self.used.as_ref().map_or(self.run, |used| used.run))
    }

    fn record(
        &self,
        transaction: &mut Transaction,
        event: Event,
        attachment: Option<Attachment>,
    ) -> Result<u64> {
        Ok(RunRow::append(transaction, &self.run_slot(), event, attachment)?.0)
    }

    fn book<'a>(&self, transaction: &'a mut Transaction) -> Result<&'a mut OpenMandates> {
        transaction.edit_or_default(&OpenMandates::slot(&self.person, &self.agent), None)
    }

    /// Writes it, to fall due when it next needs attention.
    fn save(&self, transaction: &mut Transaction) {
        let due = match &self.used {
            _ if self.ended.is_some() => transaction.now + KEPT_FOR,
            Some(used) if used.overdue => used.receipt_due + KEPT_FOR,
            Some(used) => used.receipt_due,
            None => self.expires,
        };
        transaction.put_until(&Self::slot(self.id), self.clone(), Some(due));
    }

    /// Records `event` as its end, and drops what was sealed.
    fn end(
        &mut self,
        transaction: &mut Transaction,
        status: MandateStatus,
        event: Event,
        attachment: Option<Attachment>,
    ) -> Result<()> {
        self.ended = Some(self.record(transaction, event, attachment)?);
        (self.status, self.criteria) = (status, None);
        if let Some(used) = &mut self.used {
            used.mapping = None;
        }
        if status == MandateStatus::Failed {
            transaction.put(&Self::flag(self.id), self.id);
        }
        let book = self.book(transaction)?;
        book.open = book.open.saturating_sub(1);
        book.owed.remove(&self.id);
        self.save(transaction);
        Ok(())
    }
}

pub(crate) fn key(id: Uuid) -> Arc<str> {
    Mandate::slot(id).into()
}

/// A mandate leads to its run and its agent's book, and that to the receipt which is owed first.
pub(crate) fn leads(transaction: &mut Transaction, key: &str) -> Result<Vec<Arc<str>>> {
    if key.starts_with(BOOKS) {
        let book = transaction.get(&Slot::<OpenMandates>::new(key))?;
        return Ok(book
            .and_then(|it| it.owed.first())
            .copied()
            .map(self::key)
            .into_iter()
            .collect());
    }
    let Some(id) = id_after(key, PREFIX) else { return Ok(Vec::new()) };
    Ok(transaction.get(&Mandate::slot(id))?.map_or_else(Vec::new, |it| {
        vec![it.run_slot().into(), OpenMandates::slot(&it.person, &it.agent).into()]
    }))
}

/// Refuses criteria or evidence that are too large to keep, and otherwise gives their size.
fn measure(name: &str, value: &impl Serialize) -> Result<usize> {
    let bytes = serde_json::to_vec(value).expect("JSON has only text keys").len();
    if bytes > MAX_BYTES {
        return Err(Error::Invalid(format!("`{name}` is limited to {} KiB", MAX_BYTES >> 10)));
    }
    Ok(bytes)
}
