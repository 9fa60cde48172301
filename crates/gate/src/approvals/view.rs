//! Approvals as a caller may see them.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_ledger::EventType;
use doorward_policy::Kind;
use doorward_store::Connection;
use doorward_value::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Approval, ApprovalStatus, Approvals, Choice};
use crate::database::Database;
use crate::{Caller, Decision, Error, Purview, Reader, Record, Result, RunState};

/// How often a waiting caller looks for a decision that was made on another node.
const POLL: Duration = Duration::from_millis(250);

/// An approval, for one viewer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalView {
    pub id: Uuid,
    pub status: ApprovalStatus,
    /// Whose run asked.
    pub person: String,
    pub agent: String,
    #[schemars(with = "String")]
    pub kind: Kind,
    pub tool: String,
    /// The run that first asked. A change has no run and no agent: its `kind` is `change`.
    pub run: Option<Uuid>,
    /// The event in which it did.
    pub seq: u64,
    /// Exact for an approver while the approval lasts, and otherwise as the ledger has them.
    /// Absent once erased, and in a list if they are over 64 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Value>,
    pub requirements: Vec<RequirementView>,
    /// The tools with untrusted results that the run had called when it asked; at most 32.
    pub read: Vec<String>,
    /// The labels that the run had then.
    pub labels: Vec<String>,
    pub decisions: Vec<VoteView>,
    pub created: DateTime<Utc>,
    pub expires: DateTime<Utc>,
    /// Whether it is waiting, and the viewer's approval would be taken.
    pub can_decide: bool,
    /// Whether it is an approved change that the viewer's request would make.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_use: bool,
    /// Why the viewer is no second person for this change, if that is what keeps them from deciding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_hands: Option<String>,
    /// Whether it could still allow a call, and the viewer may take it back.
    #[serde(default)]
    pub can_withdraw: bool,
    /// What it covers, in words, if it is given for the rest of the run. Empty where it cannot be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub same_kind: Vec<String>,
    /// It was given for the rest of the run, so `expires` does not apply.
    #[serde(default)]
    pub for_run: bool,
    /// The viewer has worked on the call's case, and so has no say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub worked_on_case: bool,
    /// The person who took it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawn_by: Option<String>,
}

/// One reason for the hold, and how far it is met.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequirementView {
    pub rule: Option<String>,
    pub reason: String,
    /// Empty means administrators, unless `person` is true.
    pub groups: Vec<String>,
    /// Only the run's own person decides.
    #[serde(default)]
    pub person: bool,
    /// The run's own person may decide as well.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub or_person: bool,
    /// An approval counts only with a reason.
    #[serde(default)]
    pub needs_reason: bool,
    pub needed: u32,
    pub approved: u32,
}

impl ApprovalView {
    /// Whether some rule counts an approval only with a reason.
    pub fn needs_reason(&self) -> bool {
        self.requirements.iter().any(|it| it.needs_reason)
    }
}

impl RequirementView {
    /// Who decides, in words, in a run of `person`.
    pub fn approvers(&self, person: &str) -> String {
        match (self.person, self.groups.is_empty()) {
            (true, _) => person.to_owned(),
            (false, true) if self.or_person => format!("{person} or administrators"),
            (false, true) => "administrators".to_owned(),
            (false, false) => self.groups.join(" or "),
        }
    }
}

/// One person's decision.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct VoteView {
    pub by: String,
    pub decision: Choice,
    pub time: DateTime<Utc>,
    pub reason: Option<String>,
}

impl VoteView {
    /// `None` unless `record` is a decision.
    pub fn of(record: &Record) -> Option<Self> {
        let event = Some(&record.event).filter(|it| it.r#type == EventType::ApprovalDecided)?;
        let reason = record.member("reason").and_then(Value::as_str).filter(|it| !it.is_empty());
        Some(Self {
            by: event.text("by")?.to_owned(),
            decision: event.detail.get("decision")?.read().ok()?,
            time: event.time,
            reason: reason.map(str::to_owned),
        })
    }
}

pub(super) struct Viewer {
    caller: Caller,
    purview: Purview,
    db: Arc<Database>,
}

impl Viewer {
    fn approves(&self, approval: &Approval) -> bool {
        self.caller.require_person().is_ok_and(|person| approval.admits(person))
    }

    pub(super) fn has_a_say(&self, approval: &Approval) -> bool {
        approval.refusal(&self.caller).is_none() && approval.lacks_vote_of(self.caller.person())
    }

    pub(super) fn sees(&self, approval: &Approval) -> bool {
        let asked = self.caller.person().name == approval.person
            && (approval.run.is_some() || self.caller.require_person().is_ok())
            && self.caller.speaks_for(&approval.agent).is_ok()
            && self.caller.reach().is_none_or(|reach| {
                Some(reach.run) == approval.run || reach.may_name(approval.brief.as_ref())
            });
        asked || self.purview.covers_name(&approval.agent) || self.approves(approval)
    }

    pub(super) fn view(
        &self,
        connection: &mut dyn Connection,
        mut approval: Approval,
        max_args_bytes: usize,
    ) -> Result<ApprovalView> {
        if approval.status == ApprovalStatus::Pending {
            approval.bar_workers(connection)?;
        }
        let status = approval.status_at(self.db.clock.now());
        let exact = self.approves(&approval) && status.is_open();
        let slot = Approval::args_slot(&approval.call);
        let sealed = if approval.ended { None } else { slot.read(connection)? };
        let hold = approval.proven_hold(&self.db.reader, connection)?;
        let args = match sealed {
            Some(sealed) if sealed.len() * 3 / 4 > max_args_bytes => None,
            Some(sealed) if exact => Some(approval.unseal(&self.db.keyring, &sealed)?),
            _ => hold.member("args").cloned(),
        };
        let requirements = approval.requirements.iter().map(|requirement| RequirementView {
            rule: requirement.rule.as_deref().map(str::to_owned),
            reason: requirement.reason.to_string(),
            groups: requirement.approvers.groups.clone(),
            person: requirement.approvers.person,
            or_person: requirement.approvers.or_person,
            needs_reason: requirement.approvers.needs_reason,
            needed: requirement.approvers.count,
            approved: approval.approvals_for(requirement),
        });
        let can_withdraw = status.is_open() && approval.may_be_withdrawn_by(&self.caller);
        let run = RunState::read_all(connection, approval.run)?.pop();
        let may_widen = exact && run.is_some_and(|run| run.closed.is_none());
        let same_kind = match approval.votes.last().filter(|_| approval.for_run) {
            Some(vote) => {
                let vote = approval.proven_vote(&self.db.reader, connection, vote)?;
                vote.member("sameKind").and_then(|it| it.read().ok()).unwrap_or_default()
            }
            None if may_widen && status == ApprovalStatus::Pending => {
                approval.same_kind(&self.db.keyring)?
            }
            None => Vec::new(),
        };
        Ok(ApprovalView {
            can_withdraw,
            can_use: status == ApprovalStatus::Approved && approval.was_asked_by(&self.caller),
            same_hands: approval.same_hands(&self.caller).map(str::to_owned),
            same_kind,
            for_run: approval.for_run,
            worked_on_case: approval.barred.contains(&self.caller.person().name),
            requirements: requirements.collect(),
            decisions: votes(&self.db.reader, connection, &approval)?,
            can_decide: status == ApprovalStatus::Pending && self.has_a_say(&approval),
            withdrawn_by: approval.withdrawn_by,
            read: approval.read,
            labels: approval.labels,
            id: approval.id,
            status,
            person: approval.person,
            agent: approval.agent,
            kind: approval.kind,
            tool: approval.tool,
            run: approval.run,
            seq: approval.seq,
            args,
            created: approval.created,
            expires: approval.expires,
        })
    }
}

/// Reasons are read from the ledger, where they can be erased.
fn votes(
    reader: &Reader,
    connection: &mut dyn Connection,
    approval: &Approval,
) -> Result<Vec<VoteView>> {
    let proven = approval.votes.iter().map(|vote| approval.proven_vote(reader, connection, vote));
    proven.filter_map(|record| record.map(|it| VoteView::of(&it)).transpose()).collect()
}

impl Approvals {
    /// One approval. While it is pending, waits up to `wait` for that to change.
    pub async fn get(&self, caller: &Caller, id: Uuid, wait: Duration) -> Result<ApprovalView> {
        let (viewer, deadline) = (self.viewer(caller).await?, Instant::now() + wait);
        let approval = loop {
            let changed = self.changed.notified();
            let read = || self.db.read(move |connection| Approval::slot(id).read(connection));
            let mut approval = read().await?;
            if let Some(open) =
                approval.as_ref().filter(|it| it.status.is_open() && viewer.sees(it))
            {
                let active = self.policies.active_for(&open.agent).await?;
                if open.is_stale(active.policy.hash()) {
                    self.review(&active, vec![id]).await?;
                    approval = read().await?;
                }
            }
            let approval = approval
                .filter(|approval| viewer.sees(approval))
                .ok_or(Error::NotFound("approval"))?;
            if approval.status_at(self.db.clock.now()) != ApprovalStatus::Pending
                || Instant::now() >= deadline
            {
                break approval;
            }
            let _ = tokio::time::timeout_at(deadline.min(Instant::now() + POLL), changed).await;
        };
        self.db.read(move |connection| viewer.view(connection, approval, usize::MAX)).await
    }

    pub(super) async fn viewer(&self, caller: &Caller) -> Result<Viewer> {
        Ok(Viewer {
            caller: caller.clone(),
            purview: self.policies.purview(caller).await?,
            db: self.db.clone(),
        })
    }
}

/// Adds the approver's own words to a rejection. They stay out of the event, which cannot be erased.
pub(crate) async fn explain_rejection(db: &Database, decision: &mut Decision) {
    let Some(id) = decision.approval_id else { return };
    let reader = db.reader.clone();
    let last_vote = db.read(move |connection| match Approval::slot(id).read(connection)? {
        Some(approval) => Ok(votes(&reader, connection, &approval)?.pop()),
        None => Ok(None),
    });
    if let (Some(reason), Ok(Some(VoteView { reason: Some(words), .. }))) =
        (&mut decision.reason, last_vote.await)
    {
        *reason = format!("{reason} Their reason: {words}");
    }
}
