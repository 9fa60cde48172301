//! A person's decision on an approval.

use doorward_ledger::{Event, EventType};
use doorward_policy::Requirement;
use doorward_value::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Approval, ApprovalStatus, ApprovalView, Approvals, Vote};
use crate::PolicyVersion;
use crate::database::sequencer::Priority;
use crate::database::transaction::Transaction;
use crate::identity::caller;
use crate::log::attachment::Attachment;
use crate::runs::state::RunRow;
use crate::{ActivePolicy, Caller, Conflict, Error, Result};

const MAX_REASON_BYTES: usize = 4096;
const NEEDS_KEY: &str = "this needs your key: set DOORWARD_API_KEY. Without one, you decide only in runs that you started without one";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Approve,
    Reject,
}

/// What a person says.
#[derive(Clone)]
struct Ballot {
    choice: Choice,
    reason: String,
    for_run: bool,
}

pub(super) fn require_short(reason: &str) -> Result<()> {
    let too_long = || Error::Invalid(format!("the reason is limited to {MAX_REASON_BYTES} bytes"));
    (reason.len() <= MAX_REASON_BYTES).then_some(()).ok_or_else(too_long)
}

impl Approvals {
    /// Records the caller's decision. An attempt by someone who may not decide is recorded too.
    pub async fn decide(
        &self,
        caller: &Caller,
        id: Uuid,
        choice: Choice,
        reason: &str,
    ) -> Result<ApprovalView> {
        self.cast(caller, id, Ballot { choice, reason: reason.trim().to_owned(), for_run: false })
            .await
    }

    /// Approves the call, and the same kind of call for the rest of its run.
    pub async fn approve_for_run(
        &self,
        caller: &Caller,
        id: Uuid,
        reason: &str,
    ) -> Result<ApprovalView> {
        let reason = reason.trim().to_owned();
        self.cast(caller, id, Ballot { choice: Choice::Approve, reason, for_run: true }).await
    }

    async fn cast(&self, caller: &Caller, id: Uuid, ballot: Ballot) -> Result<ApprovalView> {
        require_short(&ballot.reason)?;
        self.require_genuine(id).await?;
        // Anyone can try, and each try is recorded, so it must not use the room kept for people.
        let priority = Priority::Agent(0);
        loop {
            let active = self.policy_for(id).await?;
            self.review(&active, vec![id]).await?;
            let (ballot, voter) = (ballot.clone(), caller.clone());
            let reads = voter.key_slot().map(Into::into).into_iter();
            let reads = reads.chain([super::key(id), PolicyVersion::active().into()]).collect();
            let step = move |transaction: &mut Transaction| {
                caller::require_live(transaction, voter.key_slot().as_ref())?;
                if !active.is_active(transaction)? {
                    return Ok(None);
                }
                let approval = transaction.get(&Approval::slot(id))?.cloned();
                let approval = approval.ok_or(Error::NotFound("approval"))?;
                if approval.is_stale(active.policy.hash()) {
                    return Err(Error::Busy);
                }
                approval.vote(transaction, &active, &voter, ballot).map(Some)
            };
            if let Some(voted) = self.db.sequencer.run(priority, reads, step).await? {
                break voted?;
            }
        }
        self.changed.notify_waiters();
        self.get(caller, id, std::time::Duration::ZERO).await
    }
}

impl Approval {
    /// The inner error is a refusal that has been written down, and so has to be committed.
    fn vote(
        mut self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        voter: &Caller,
        Ballot { choice, reason, for_run }: Ballot,
    ) -> Result<Result<()>> {
        self.bar_workers(transaction)?;
        let person = voter.person();
        let event = |r#type| {
            self.event(r#type)
                .with("decision", choice)
                .with("by", &person.name)
                .with("identity", voter.identity())
        };
        if let Some(refusal) = self.refusal(voter) {
            if refusal == NEEDS_KEY {
                return Err(Error::Invalid(refusal.into()));
            }
            self.record(
                transaction,
                event(EventType::ApprovalRefused).with("reason", refusal),
                None,
            )?;
            return Ok(Err(Error::NotAnApprover(refusal)));
        }
        let status = self.status_at(transaction.now);
        if status != ApprovalStatus::Pending {
            return Err(Error::conflict(
                Conflict::ApprovalNotPending,
                format!("the approval is already {}", status.as_str()),
            ));
        }
        if choice == Choice::Approve && !self.lacks_vote_of(person) {
            return Err(Error::conflict(
                Conflict::AlreadyApproved,
                "you have approved this; it needs another person",
            ));
        }
        let has_reason = reason.contains(char::is_alphanumeric);
        let needs_reason = |it: &Requirement| {
            it.approvers.needs_reason && it.approvers.admit(person, &self.person)
        };
        if choice == Choice::Approve && !has_reason && self.requirements.iter().any(needs_reason) {
            return Err(Error::Invalid("the rule asks for a reason with each approval".into()));
        }
        let mut payload = json!({"reason": active.redactor.mask(&reason)});
        if for_run {
            let kinds = self.kinds_for_run(transaction)?;
            payload["sameKind"] = kinds.iter().map(|it| active.redactor.mask(it)).collect();
        }
        let event = event(EventType::ApprovalDecided)
            .with("forRun", for_run.then_some(true))
            .with("groups", &person.groups)
            .with("admin", person.admin);
        let rules = Some(self.requirements.iter().map(|it| it.rule.clone()).collect());
        let (by, seq) = (person.clone(), transaction.log_size());
        let holders = self.change.as_ref().map(|_| voter.holders()).unwrap_or_default();
        self.votes.push(Vote { by, choice, seq, rules, has_reason, holders, for_run });
        self.status = match choice {
            Choice::Reject => ApprovalStatus::Rejected,
            Choice::Approve if self.unmet().is_none() => ApprovalStatus::Approved,
            Choice::Approve => ApprovalStatus::Pending,
        };
        if choice == Choice::Reject {
            self.sorts = None;
            self.drop_sealed(transaction);
        }
        if for_run {
            self.widen(transaction)?;
        }
        let event = Event { cites: vec![self.seq], ..event.with("status", self.status) };
        self.record(transaction, event, Some(Attachment::new(&payload)))?;
        self.save(transaction).map(Ok)
    }

    fn kinds_for_run(&self, transaction: &mut Transaction) -> Result<Vec<String>> {
        let kinds = self.same_kind(transaction.keyring)?;
        if kinds.is_empty() {
            return Err(Error::Invalid(
                "this call can only be approved once: each rule that holds it would need `for_run: true` \
                 in its `approvers`, and its commands would have to be known beforehand".into(),
            ));
        }
        if transaction
            .get(&RunRow::slot(self.run.ok_or(Error::NotFound("run"))?))?
            .is_none_or(|run| run.closed.is_some())
        {
            let why = "the run that asked is closed, so this call can only be approved once";
            return Err(Error::conflict(Conflict::RunClosed, why));
        }
        Ok(kinds)
    }

    pub(super) fn refusal(&self, voter: &Caller) -> Option<&'static str> {
        match voter.require_person() {
            Err(_) => Some("an agent key or a run token cannot decide an approval"),
            // Holding the data folder makes nobody an approver of others.
            Ok(person) if voter.is_operator() && !(self.is_local && person.name == self.person) => {
                Some(NEEDS_KEY)
            }
            Ok(_) if let Some(refusal) = self.same_hands(voter) => Some(refusal),
            Ok(person) if self.barred.contains(&person.name) => Some(
                "you have worked on this case or hold the key that asks, so someone else decides",
            ),
            Ok(person) if self.admits(person) => None,
            Ok(person) if person.name == self.person => Some(
                "you cannot decide on a call in your own run, unless the rule's `approvers` admit you and say `self: true`, or say `person: true`",
            ),
            Ok(_) => Some("you are not among this call's approvers"),
        }
    }
}
