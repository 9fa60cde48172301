//! Approvals. One covers one call, once: the same person, agent, tool and exact arguments.

mod ask;
mod decide;
mod erase;
pub(crate) mod outbox;
mod view;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType};
use doorward_policy::{Kind, Person, Requirement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use uuid::Uuid;

pub(crate) use self::ask::{ApprovalCheck, Ask};
pub use self::decide::Choice;
pub(crate) use self::view::explain_rejection;
pub use self::view::{ApprovalView, RequirementView, VoteView};
use crate::database::Database;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::installation::keyring::Sealed;
use crate::runs::state::RunRow;
use crate::{Policies, Result};

/// Keys that fall due when an approval expires, and again when it can be forgotten.
pub(crate) const PREFIX: &str = "approval/";
const PENDING: &str = "pending/";

/// How long an ended approval can still be looked up. Its events stay for good.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// Shows approvals, and takes decisions on them.
pub struct Approvals {
    db: Arc<Database>,
    policies: Arc<Policies>,
    /// Rung when an approval changes on this node. Changes on other nodes are polled for.
    changed: Notify,
}

impl Approvals {
    pub(crate) fn new(db: &Arc<Database>, policies: &Arc<Policies>) -> Self {
        Self { db: db.clone(), policies: policies.clone(), changed: Notify::new() }
    }
}

/// Where an approval stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalStatus {
    Pending,
    /// The call will be allowed when it is next made.
    Approved,
    /// The call is denied until the approval expires.
    Rejected,
    Used,
    Expired,
}

impl ApprovalStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Used => "used",
            Self::Expired => "expired",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) id: Uuid,
    pub(crate) status: ApprovalStatus,
    /// The fingerprint of the call that it covers.
    call: String,
    pub(crate) person: String,
    pub(crate) agent: String,
    pub(crate) kind: Kind,
    pub(crate) tool: String,
    /// The run that first asked, and the event in which it did.
    pub(crate) run: Uuid,
    seq: u64,
    pub(crate) requirements: Vec<Requirement>,
    /// The untrusted sources that the run had read when it asked, and the labels that it had.
    read: Vec<String>,
    labels: Vec<String>,
    votes: Vec<Vote>,
    pub(crate) created: DateTime<Utc>,
    pub(crate) expires: DateTime<Utc>,
    /// It no longer decides any call.
    ended: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Vote {
    /// With the groups that they had then, so that a changed policy can be held against the vote.
    by: Person,
    choice: Choice,
    seq: u64,
}

impl Approval {
    pub(crate) fn slot(id: Uuid) -> Slot<Self> {
        Slot::new(format!("{PREFIX}{id}"))
    }

    /// The approval that now decides the call with this fingerprint.
    fn current_slot(call: &str) -> Slot<Uuid> {
        Slot::new(format!("asked/{call}"))
    }

    /// An approver sees the arguments unmasked, so they are kept sealed until the approval ends.
    fn args_slot(call: &str) -> Slot<Sealed> {
        Slot::new(format!("asked-args/{call}"))
    }

    fn pending_count_slot(agent: &str) -> Slot<usize> {
        Slot::new(format!("pending-count/{agent}"))
    }

    /// The status, whether or not housekeeping has noticed an expiry yet.
    pub(crate) fn status_at(&self, now: DateTime<Utc>) -> ApprovalStatus {
        match self.status {
            ApprovalStatus::Pending | ApprovalStatus::Approved if now >= self.expires => {
                ApprovalStatus::Expired
            }
            status => status,
        }
    }

    fn admits(&self, person: &Person) -> bool {
        self.requirements
            .iter()
            .any(|requirement| requirement.approvers.admit(person, &self.person))
    }

    fn approvals_for(&self, requirement: &Requirement) -> u32 {
        let counts = |vote: &&Vote| {
            vote.choice == Choice::Approve && requirement.approvers.admit(&vote.by, &self.person)
        };
        self.votes.iter().filter(counts).count() as u32
    }

    fn unmet(&self) -> Option<&Requirement> {
        self.requirements
            .iter()
            .find(|requirement| self.approvals_for(requirement) < requirement.approvers.count)
    }

    /// An event about this approval, for the run that first asked.
    fn event(&self, r#type: EventType) -> Event {
        let [agent, name] = [&self.agent, &self.tool].map(|it| Some(it.into()));
        Event { agent, kind: Some(self.kind), name, ..Event::new(r#type) }.with("approval", self.id)
    }

    /// Writes the approval, and keeps the list and the count of pending ones in step.
    fn save(&self, transaction: &mut Transaction) -> Result<()> {
        let (slot, listed) = (Self::slot(self.id), Slot::new(format!("{PENDING}{}", self.id)));
        let was_pending =
            transaction.get(&slot)?.is_some_and(|saved| saved.status == ApprovalStatus::Pending);
        if was_pending != (self.status == ApprovalStatus::Pending) {
            let count =
                transaction.edit_or_default(&Self::pending_count_slot(&self.agent), None)?;
            if was_pending {
                *count = count.saturating_sub(1);
                transaction.remove(&listed);
            } else {
                *count += 1;
                transaction.put(&listed, self.id);
            }
        }
        let due = if self.ended { transaction.now + KEPT_FOR } else { self.expires };
        transaction.put_until(&slot, self.clone(), Some(due));
        Ok(())
    }

    fn end(&mut self, transaction: &mut Transaction, status: ApprovalStatus) -> Result<()> {
        (self.status, self.ended) = (status, true);
        transaction.remove(&Self::current_slot(&self.call));
        transaction.remove(&Self::args_slot(&self.call));
        self.save(transaction)
    }

    fn expire(&mut self, transaction: &mut Transaction) -> Result<()> {
        if self.status == ApprovalStatus::Rejected {
            return self.end(transaction, ApprovalStatus::Rejected);
        }
        RunRow::append(
            transaction,
            &RunRow::slot(self.run),
            self.event(EventType::ApprovalExpired),
            None,
        )?;
        self.end(transaction, ApprovalStatus::Expired)
    }
}

/// Expires the approval `id` or, if it has already ended, forgets it.
pub(crate) fn fall_due(transaction: &mut Transaction, id: Uuid) -> Result<()> {
    let slot = Approval::slot(id);
    match transaction.get(&slot)?.cloned() {
        Some(mut approval) if !approval.ended => approval.expire(transaction),
        _ => {
            transaction.remove(&slot);
            Ok(())
        }
    }
}

/// The approvals that could still allow a call.
pub(crate) fn live(connection: &mut dyn doorward_store::Connection) -> Result<Vec<Uuid>> {
    let rows = crate::database::state::scan(
        connection,
        "asked/",
        doorward_store::Order::Ascending,
        u32::MAX,
    )?;
    rows.iter().map(crate::database::state::decode).collect()
}
