//! The approval layer of a check: ask for an approval, wait on it, or use it up.

use doorward_ledger::Event;
use doorward_policy::{Code, History, Kind, Layer, Objection, Requirement};
use serde_json::Value;
use uuid::Uuid;

use super::{Approval, ApprovalStatus, outbox};
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::installation::keyring::{Keyring, Sealed};
use crate::{ActivePolicy, Result, RunState, later};

/// Sealed arguments are base64, so this is 4 MiB of JSON.
const MAX_SEALED_BYTES: usize = (4 << 20) * 4 / 3;

/// A call that needs an approval.
pub(crate) struct Ask {
    pub(crate) slot: Slot<Uuid>,
    call: String,
    args: Sealed,
}

/// What the approval layer makes of a call.
#[derive(Default)]
pub(crate) struct ApprovalCheck {
    pub(crate) objection: Option<Objection>,
    pub(crate) id: Option<Uuid>,
    /// The events that decided it.
    pub(crate) cites: Vec<u64>,
    /// Who approved, if the call is allowed.
    pub(crate) by: Option<Vec<String>>,
}

impl Ask {
    /// `call` is the call's fingerprint.
    pub(crate) fn new(keyring: &Keyring, call: &str, args: &Value) -> Self {
        let args = keyring.seal(Approval::args_slot(call).key(), args);
        Self { slot: Approval::current_slot(call), call: call.to_owned(), args }
    }

    /// Comes last, when nothing else denies the call. `call` is the event that is appended next.
    pub(crate) fn settle(
        self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        run: &RunState,
        call: &Event,
        history: &History,
        requirements: Vec<Requirement>,
    ) -> Result<ApprovalCheck> {
        let id = transaction.get(&self.slot)?.copied();
        let mut current = id
            .map(|id| transaction.get(&Approval::slot(id)).map(Option::<&Approval>::cloned))
            .transpose()?
            .flatten();
        let patience = requirements
            .iter()
            .map(|requirement| requirement.approvers.expires)
            .min()
            .unwrap_or_default();
        if let Some(approval) = &mut current {
            approval.expires = approval.expires.min(later(approval.created, patience));
        }
        if let Some(mut expired) = current.take_if(|approval| transaction.now >= approval.expires) {
            expired.expire(transaction)?;
        }
        let mut approval = match current {
            Some(approval) => approval,
            None => {
                let agent = call.agent.as_deref().unwrap_or_default().to_owned();
                if let Some(objection) = self.refusal(transaction, active, &agent)? {
                    return Ok(ApprovalCheck {
                        objection: Some(objection),
                        ..ApprovalCheck::default()
                    });
                }
                let id = transaction.new_id();
                transaction.put(&self.slot, id);
                transaction.put(&Approval::args_slot(&self.call), self.args);
                outbox::enqueue(transaction, active, id);
                Approval {
                    id,
                    status: ApprovalStatus::Pending,
                    call: self.call,
                    person: run.person.name.clone(),
                    agent,
                    kind: call.kind.unwrap_or(Kind::Tool),
                    tool: call.name.as_deref().unwrap_or_default().to_owned(),
                    run: run.id,
                    seq: transaction.log_size(),
                    requirements: Vec::new(),
                    read: history
                        .sources()
                        .iter()
                        .map(|name| active.redactor.mask(name).into_owned())
                        .collect(),
                    labels: history.labels().iter().cloned().collect(),
                    votes: Vec::new(),
                    created: transaction.now,
                    expires: later(transaction.now, patience),
                    ended: false,
                }
            }
        };
        // The votes are held against what the policy demands now, not what it demanded then.
        let changed = approval.requirements != requirements;
        approval.requirements = requirements;
        approval.apply(transaction, active, changed)
    }

    fn refusal(
        &self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        agent: &str,
    ) -> Result<Option<Objection>> {
        let deny = |code, reason: String| Ok(Some(Objection::deny(Layer::Approval, code, reason)));
        if self.args.len() > MAX_SEALED_BYTES {
            let reason = "This call needs a person's approval, and its arguments are over 4 MiB. Split it into smaller calls.";
            return deny(Code::ApprovalTooLarge, reason.into());
        }
        let pending =
            transaction.get(&Approval::pending_count_slot(agent))?.copied().unwrap_or_default();
        if pending >= active.policy.settings().max_pending {
            let reason = format!(
                "This call needs a person's approval, and {pending} of this agent's calls are already waiting. Try again when some are decided."
            );
            return deny(Code::TooManyPendingApprovals, reason);
        }
        Ok(None)
    }
}

impl Approval {
    fn apply(
        mut self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        changed: bool,
    ) -> Result<ApprovalCheck> {
        let (id, expires) = (self.id, self.expires.format("%Y-%m-%d %H:%M:%S UTC"));
        let decided_by =
            || [self.seq].into_iter().chain(self.votes.iter().map(|vote| vote.seq)).collect();
        let mut check = ApprovalCheck { id: Some(id), ..ApprovalCheck::default() };
        if self.status == ApprovalStatus::Rejected {
            let reason = format!(
                "A person rejected this call (approval {id}), and that stands until {expires}. Do not try it again; tell the person that you work for."
            );
            let rule = self.requirements.first().and_then(|requirement| requirement.rule.clone());
            check.objection = Some(Objection {
                rule,
                ..Objection::deny(Layer::Approval, Code::ApprovalRejected, reason)
            });
            check.cites = decided_by();
        } else if let Some(unmet) = self.unmet() {
            let hold = unmet.hold();
            let reason = format!(
                "{} It is waiting as approval {id}, until {expires}. Once that is approved, make the same call again with the same arguments.",
                hold.reason
            );
            check.objection = Some(Objection { reason: reason.into(), ..hold });
            if self.status == ApprovalStatus::Approved {
                outbox::enqueue(transaction, active, id);
            }
            if changed {
                self.status = ApprovalStatus::Pending;
                self.save(transaction)?;
            }
        } else {
            check.cites = decided_by();
            check.by = Some(self.votes.iter().map(|vote| vote.by.name.clone()).collect());
            self.end(transaction, ApprovalStatus::Used)?;
        }
        Ok(check)
    }
}
