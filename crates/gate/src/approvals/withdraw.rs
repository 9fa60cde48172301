//! Taking an approval back. It is a step like the check that would use it, so only one of the two wins.

use std::time::Duration;

use doorward_ledger::EventType;
use doorward_value::json;
use uuid::Uuid;

use super::decide::require_short;
use super::{Approval, ApprovalStatus, ApprovalView, Approvals};
use crate::database::sequencer::Priority;
use crate::database::transaction::Transaction;
use crate::identity::caller;
use crate::log::attachment::Attachment;

use crate::{Caller, Conflict, Error, Result};

impl Approvals {
    /// Ends an approval that has not been used, or one for the rest of a run.
    pub async fn withdraw(&self, caller: &Caller, id: Uuid, reason: &str) -> Result<ApprovalView> {
        require_short(reason)?;
        caller.require_person()?;
        // To anyone who may not see it, it does not exist.
        self.get(caller, id, Duration::ZERO).await?;
        let reason = json!({"reason": self.policy_for(id).await?.redactor.mask(reason.trim())});
        let (reason, person) = (Attachment::new(&reason), caller.clone());
        let reads = person.key_slot().map(Into::into).into_iter().chain([super::key(id)]).collect();
        let step = move |transaction: &mut Transaction| {
            caller::require_live(transaction, person.key_slot().as_ref())?;
            let approval = transaction.get(&Approval::slot(id))?.cloned();
            approval.ok_or(Error::NotFound("approval"))?.take_back(transaction, &person, reason)
        };
        self.db.sequencer.run(Priority::Control, reads, step).await?;
        self.changed.notify_waiters();
        self.get(caller, id, Duration::ZERO).await
    }
}

impl Approval {
    /// Withdrawing allows nothing, so more people may do it than may approve.
    pub(super) fn may_be_withdrawn_by(&self, caller: &Caller) -> bool {
        caller
            .require_person()
            .is_ok_and(|it| it.admin || it.name == self.person || self.admits(it))
    }

    fn take_back(
        mut self,
        transaction: &mut Transaction,
        caller: &Caller,
        reason: Attachment,
    ) -> Result<()> {
        if !self.may_be_withdrawn_by(caller) {
            return Err(Error::NotAnApprover(
                "only this call's approvers, the run's person or an administrator can withdraw it",
            ));
        }
        let status = self.status_at(transaction.now);
        if !status.is_open() {
            let why = format!("the approval is already {}", status.as_str());
            return Err(Error::conflict(Conflict::ApprovalEnded, why));
        }
        let name = &caller.person().name;
        let event =
            self.event(EventType::ApprovalWithdrawn).with("reason", "a person took it back");
        let event = event.with("by", name).with("identity", caller.identity());
        self.record(transaction, event, Some(reason))?;
        self.withdrawn_by = Some(name.clone());
        self.end(transaction, ApprovalStatus::Withdrawn)
    }
}
