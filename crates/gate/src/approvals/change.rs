//! The approval of a change. It is an approval like any other, except that it is in no run.

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType};
use doorward_policy::{Approvers, Kind, Requirement};
use doorward_value::json;
use serde::{Deserialize, Serialize};

use super::{Approval, ApprovalCheck, ApprovalStatus, ApprovalView, Choice};
use crate::changes::holders::{self, Holders};
use crate::database::state::State;
use crate::database::transaction::Transaction;
use crate::identity::{caller, key};
use crate::log::attachment::Attachment;
use crate::{
    ActivePolicy, Caller, ChangeDetails, ChangeKind, Conflict, Error, Key, Keyring, PolicyVersion,
    Result, Sealed,
};

/// What is sealed is base64, so this is 4 MiB of JSON.
const MAX_SEALED_BYTES: usize = (4 << 20) * 4 / 3;

pub(super) const OUTDATED: &str = "the policy has changed since the change was asked for";

/// Who asked for a change.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ChangeAsker {
    holders: Holders,
    /// If this key is revoked, the change is withdrawn.
    key: Option<String>,
    /// For a team's policy, the team and the hash of the policy that it would replace.
    team: Option<(String, Option<String>)>,
}

impl ChangeAsker {
    /// Why the change is no longer worth deciding. A suspension is no reason: the policy may be its cure.
    pub(super) fn halt(&self, state: &mut (impl State + ?Sized)) -> Result<Option<&'static str>> {
        if key::is_revoked(state, self.key.as_deref().map(Key::slot).as_ref())? {
            return Ok(Some("the key that asked was revoked"));
        }
        let Some((team, base)) = &self.team else { return Ok(None) };
        state.look(&PolicyVersion::of_team(team), |now| {
            (now.map(|it| &it.hash) != base.as_ref()).then_some(OUTDATED)
        })
    }
}

/// A change that is about to be held.
pub(crate) struct ChangeAsk {
    asker: Caller,
    kind: ChangeKind,
    fingerprint: String,
    team: Option<String>,
    exact: Sealed,
    on_record: Attachment,
}

impl ChangeAsk {
    pub(crate) fn new(
        keyring: &Keyring,
        asker: &Caller,
        (kind, fingerprint): (ChangeKind, String),
        team: Option<String>,
        mut details: ChangeDetails,
    ) -> Result<Self> {
        let exact = keyring.seal(Approval::args_slot(&fingerprint).key(), &details);
        if exact.len() > MAX_SEALED_BYTES {
            let reason = "a second person has to read this change, and it is over 4 MiB; make it in smaller steps";
            return Err(Error::Invalid(reason.into()));
        }
        if let Some(differences) = details.differences_on_record.take() {
            details.differences = differences;
        }
        let on_record = Attachment::new(&json!({"args": details}));
        Ok(Self { asker: asker.clone(), kind, fingerprint, team, exact, on_record })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.exact.len() + self.on_record.len()
    }

    /// Gives the error that tells the asker of the hold, which has to be committed first.
    pub(crate) fn hold(
        self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        approvers: Approvers,
        is_stuck: bool,
    ) -> Result<Error> {
        let (key, person) = (self.asker.key_slot(), self.asker.person().name.clone());
        caller::require_live(transaction, key.as_ref())?;
        if !active.is_active(transaction)? {
            return Err(crate::changes::policy_changed());
        }
        if let Some(approval) = current(transaction, &self.fingerprint)? {
            return Ok(approval.as_error(""));
        }
        let waiting = transaction.get(&Approval::pending_count_slot(&person, ""))?.copied();
        if waiting >= Some(active.policy.settings().max_pending) {
            let reason =
                "too many of your changes are waiting; withdraw some, or have them decided";
            return Err(Error::conflict(Conflict::TooManyPendingChanges, reason));
        }
        // Logging out of a terminal casts no doubt on what was asked in it.
        let key =
            key.map(|slot| transaction.get(&slot).map(|key| key?.lasting_id())).transpose()?;
        let team = self.team.map(|team| {
            let base = transaction.get(&PolicyVersion::of_team(&team))?.map(|it| it.hash.clone());
            Ok::<_, Error>((team, base))
        });
        let asker = ChangeAsker {
            holders: self.asker.holders(),
            key: key.flatten(),
            team: team.transpose()?,
        };
        if let Some(&lapsed) = transaction.get(&Approval::current_slot(&self.fingerprint))? {
            super::expire(transaction, lapsed)?;
        }
        let mut approval = Approval {
            change: Some(asker),
            ..Approval::blank(transaction, self.fingerprint, person, Kind::Change, self.kind.into())
        };
        transaction.put(&Approval::current_slot(&approval.call), approval.id);
        transaction.put(&Approval::args_slot(&approval.call), self.exact);
        let event = self.asker.sign(approval.event(EventType::ChangeHeld));
        transaction.append(event, Some(self.on_record));
        let reason = "The policy asks for a second person on every change.".into();
        approval.demand(
            transaction,
            active,
            vec![Requirement { rule: None, reason, approvers }],
        )?;
        Ok(approval.as_error(match is_stuck {
            true => {
                ". But no key that could approve it is out of your reach: have one made with \
                     `doorward key create --data` on a node"
            }
            false => "",
        }))
    }
}

fn current(transaction: &mut Transaction, fingerprint: &str) -> Result<Option<Approval>> {
    let Some(&id) = transaction.get(&Approval::current_slot(fingerprint))? else { return Ok(None) };
    let now = transaction.now;
    Ok(transaction.get(&Approval::slot(id))?.filter(|it| !it.is_over(now)).cloned())
}

/// The approval that lets the change with this fingerprint be made, unless none was asked for.
/// Fails while one waits, or stands rejected.
pub(crate) fn approved(
    transaction: &mut Transaction,
    fingerprint: &str,
) -> Result<Option<Approval>> {
    match current(transaction, fingerprint)? {
        Some(approval) if approval.status != ApprovalStatus::Approved => Err(approval.as_error("")),
        approval => Ok(approval),
    }
}

impl Approval {
    fn as_error(&self, advice: &str) -> Error {
        let (approval, is_rejected) = (self.id, self.status == ApprovalStatus::Rejected);
        let until = |time: DateTime<Utc>| time.format("%Y-%m-%d %H:%M:%S UTC");
        let reason = match is_rejected {
            true => format!(
                "this change was rejected (approval {approval}), and that stands until {}",
                until(self.expires)
            ),
            false => format!(
                "this change needs a second person, and waits as approval {approval} until {}; once \
                 that is approved, make the same request again{advice}",
                until(self.expires)
            ),
        };
        Error::Held { approval, is_rejected, reason }
    }

    /// Names it and its approvers on the event of the change.
    pub(crate) fn endorse(&self, event: Event) -> Event {
        let mut check = ApprovalCheck::default();
        check.rest_on(self);
        event.with("approval", self.id).with("approvedBy", check.by)
    }

    pub(crate) fn use_up(mut self, transaction: &mut Transaction) -> Result<()> {
        self.end(transaction, ApprovalStatus::Used)
    }

    pub(super) fn was_asked_by(&self, caller: &Caller) -> bool {
        let is_them = |asker: &ChangeAsker| asker.holders == caller.holders();
        caller.person().name == self.person && self.change.as_ref().is_some_and(is_them)
    }

    /// Why `voter` is no further person for this change, if it is one.
    pub(super) fn same_hands(&self, voter: &Caller) -> Option<&'static str> {
        let (asker, holders) = (self.change.as_ref()?, voter.holders());
        let mut others = self
            .votes
            .iter()
            .filter(|vote| vote.choice == Choice::Approve && vote.by.name != voter.person().name);
        if voter.person().name == self.person {
            Some("you asked for this change, so someone else decides")
        } else if holders::overlap(&asker.holders, &holders) {
            Some(
                "one person could hold both your credential and the one that asked, so someone else decides",
            )
        } else if others.any(|vote| holders::overlap(&vote.holders, &holders)) {
            Some(
                "one person could hold both your credential and one that has approved, so someone else decides",
            )
        } else {
            None
        }
    }
}

impl ApprovalView {
    /// What it would change, if it holds a change and the view has its `args`.
    pub fn change(&self) -> Option<ChangeDetails> {
        let args = self.args.as_ref().filter(|_| self.kind == Kind::Change)?;
        args.read::<ChangeDetails>().ok()
    }
}
