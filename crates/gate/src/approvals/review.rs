//! Keeping approvals in step with the policy in force, and with who may still act.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use doorward_ledger::EventType;
use doorward_policy::{Call, History, Requirement, RunFacts, ToolEffect};
use doorward_store::Connection;
use doorward_value::Value;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Approval, ApprovalStatus, Approvals, live, pending};
use crate::database::Database;
use crate::database::sequencer::Priority;
use crate::database::state::{self, ReadOnce, State};
use crate::database::transaction::Transaction;
use crate::identity::key;
use crate::runs::state::RunRow;
use crate::{ActivePolicy, Findings, Key, Keyring, Result, Run, suspensions};

/// What a call was judged on besides its arguments. The run may have closed since, and lost it.
#[derive(Serialize, Deserialize)]
pub(super) struct Circumstances<'a> {
    name: Cow<'a, str>,
    run: Cow<'a, RunFacts>,
    history: Cow<'a, History>,
    other_args: Option<Cow<'a, Value>>,
    effect: Option<ToolEffect>,
}

impl<'a> Circumstances<'a> {
    pub(super) fn of(
        call: &Call<'a>,
        findings: Option<&'a Findings>,
        effect: Option<ToolEffect>,
    ) -> Self {
        Self {
            name: call.name.into(),
            run: Cow::Borrowed(call.run),
            history: Cow::Borrowed(call.history),
            other_args: findings.and_then(|it| it.other_args.as_ref()).map(Cow::Borrowed),
            effect,
        }
    }
}

/// What a policy demands of a held call, or why it holds it no longer.
type Rejudgement = Result<Vec<Requirement>, &'static str>;

impl Approvals {
    /// Reviews all approvals, unless this node has done so under the policy in force.
    pub(crate) async fn review_all(&self) -> Result<()> {
        let applied = self.policies.last_change().await?;
        if *self.reviewed.lock() != applied {
            let root = self.policies.active().await?;
            // A node may have died between a suspension and its withdrawals.
            try_withdraw_halted(&self.db).await?;
            let read = self.db.read(|connection| {
                let slots: Vec<_> = live(connection)?.into_iter().map(Approval::slot).collect();
                state::read_all(connection, &slots)
            });
            let mut by_team = BTreeMap::<_, Vec<_>>::new();
            for approval in read.await? {
                let team = root.policy.team_of(&approval.agent).map(|team| team.name.clone());
                by_team.entry(team).or_default().push(approval.id);
            }
            for (team, ids) in by_team {
                match self.policies.active_in(team.as_deref()).await {
                    Ok(active) => self.review(&active, ids).await?,
                    // Its approvals allow nothing meanwhile, and those of the others must not wait.
                    Err(error) => tracing::warn!(%error, "cannot review a team's approvals"),
                }
            }
            *self.reviewed.lock() = applied;
        }
        Ok(())
    }

    /// The policy in force for the agent that asked for the approval `id`.
    pub(super) async fn policy_for(&self, id: Uuid) -> Result<Arc<ActivePolicy>> {
        let approval = self.db.read(move |connection| Approval::slot(id).read(connection)).await?;
        self.policies.active_for(approval.as_ref().map_or("", |it| &it.agent)).await
    }

    /// Has `active` judge those of these approvals that another policy asked for.
    pub(super) async fn review(&self, active: &Arc<ActivePolicy>, ids: Vec<Uuid>) -> Result<()> {
        if active.is_own {
            return Ok(());
        }
        let slots: Vec<_> = ids.into_iter().map(Approval::slot).collect();
        let approvals = self.db.read(move |connection| state::read_all(connection, &slots)).await?;
        let mut findings = Vec::new();
        for approval in approvals
            .into_iter()
            .filter(|it| active.governs(&it.agent) && it.is_stale(active.policy.hash()))
        {
            let Some(run) = approval.run else {
                findings.push((approval.id, Err(super::change::OUTDATED)));
                continue;
            };
            let Some(run) = self.runs.load(run).await? else { continue };
            let (id, active, keyring) = (approval.id, active.clone(), self.db.keyring.clone());
            let judge = move |connection: &mut dyn Connection| {
                approval.judge_again(connection, &keyring, &active, &run)
            };
            findings.extend(self.db.read(judge).await?.map(|finding| (id, finding)));
        }
        if findings.is_empty() {
            return Ok(());
        }
        let reads = findings.iter().map(|(id, _)| super::key(*id)).collect();
        let active = active.clone();
        let step = move |transaction: &mut Transaction| {
            if !active.is_active(transaction)? {
                return Ok(());
            }
            for (id, finding) in findings {
                let approval = transaction.get(&Approval::slot(id))?;
                let approval = approval.filter(|it| it.is_stale(active.policy.hash())).cloned();
                match (approval, finding) {
                    (None, _) => {}
                    (Some(mut it), _) if it.is_over(transaction.now) => it.expire(transaction)?,
                    (Some(mut it), Ok(demanded)) => {
                        it.demand(transaction, &active, demanded)?;
                        it.withdraw_if_halted(transaction)?;
                    }
                    (Some(mut it), Err(why)) => it.withdraw(transaction, why)?,
                }
            }
            Ok(())
        };
        self.db.sequencer.run(Priority::Control, reads, step).await?;
        self.changed.notify_waiters();
        Ok(())
    }
}

/// Withdraws the waiting calls of whoever is suspended, or has lost their key.
/// The suspension stands even if this fails, so a failure is only logged.
pub(crate) async fn withdraw_halted(db: &Database) {
    if let Err(error) = try_withdraw_halted(db).await {
        tracing::warn!(%error, "cannot withdraw the approvals of a caller that was stopped");
    }
}

async fn try_withdraw_halted(db: &Database) -> Result<()> {
    let halted = db.read(|connection| {
        let (pending, mut halted) = (pending(connection)?, Vec::new());
        let mut state = ReadOnce::new(connection);
        state.prefetch(
            pending.iter().filter_map(|approval| Some(RunRow::slot(approval.run?).into())),
        )?;
        for approval in pending {
            halted.extend(approval.halt(&mut state)?.map(|_| approval.id));
        }
        Ok(halted)
    });
    let halted = halted.await?;
    if halted.is_empty() {
        return Ok(());
    }
    let reads = halted.iter().copied().map(super::key).collect();
    let step = move |transaction: &mut Transaction| {
        for id in halted {
            let approval = transaction.get(&Approval::slot(id))?.cloned();
            approval.map_or(Ok(()), |mut it| it.withdraw_if_halted(transaction))?;
        }
        Ok(())
    };
    db.sequencer.run(Priority::Control, reads, step).await
}

impl Approval {
    /// Whether it still rests on a policy other than the one with this hash.
    pub(super) fn is_stale(&self, policy: &str) -> bool {
        self.status.is_open() && !self.for_run && !self.has_own_policy && self.policy != policy
    }

    /// `None` if the approval has ended meanwhile.
    fn judge_again(
        &self,
        connection: &mut dyn Connection,
        keyring: &Keyring,
        active: &ActivePolicy,
        run: &Run,
    ) -> Result<Option<Rejudgement>> {
        let Some(args) = Self::args_slot(&self.call).read(connection)? else { return Ok(None) };
        let then = match Self::circumstances_slot(&self.call).read(connection)? {
            Some(sealed) => self.unseal(keyring, &sealed)?,
            // 0.1.0 kept none, so the run as it is now stands in.
            None => Circumstances {
                name: self.tool.as_str().into(),
                run: Cow::Borrowed(&run.facts),
                history: Cow::Owned(Arc::unwrap_or_clone(
                    run.history_slot.read(connection)?.unwrap_or_default(),
                )),
                other_args: None,
                effect: None,
            },
        };
        let call = Call {
            kind: self.kind,
            name: &then.name,
            args: &self.unseal(keyring, &args)?,
            agent: &self.agent,
            person: &run.opening.person,
            run: &then.run,
            history: &then.history,
            now: self.created,
        };
        let mut judgement = active.policy.judge_knowing(&call, then.effect);
        let findings =
            Findings { other_args: then.other_args.map(Cow::into_owned), ..Findings::default() };
        findings.add_other_reading(&active.policy, &call, &mut judgement);
        Ok(Some(match judgement.denial {
            Some(_) => Err("the policy now denies the call"),
            None if judgement.approvals.is_empty() => Err("the policy no longer holds the call"),
            None => Ok(judgement.approvals),
        }))
    }

    /// Why whoever asked may no longer act. A run that has merely closed may be followed by another.
    fn halt(&self, state: &mut (impl State + ?Sized)) -> Result<Option<&'static str>> {
        let Some(run) = self.run else {
            return self.change.as_ref().map_or(Ok(None), |asker| asker.halt(state));
        };
        let run = state.look(&RunRow::slot(run), |row| row.map(|row| row.state.clone()))?;
        let Some(run) = run else { return Ok(None) };
        if key::is_revoked(state, run.key.as_deref().map(Key::slot).as_ref())? {
            return Ok(Some("the key that asked was revoked"));
        }
        state.look(suspensions::slot(), |all| {
            all?.objection(&self.agent, &run)
                .map(|_| "the agent, its run or its person was suspended")
        })
    }

    fn withdraw_if_halted(&mut self, transaction: &mut Transaction) -> Result<()> {
        let why = self.halt(transaction)?.filter(|_| self.status == ApprovalStatus::Pending);
        why.map_or(Ok(()), |why| self.withdraw(transaction, why))
    }

    pub(super) fn withdraw(&mut self, transaction: &mut Transaction, why: &str) -> Result<()> {
        let event = self.event(EventType::ApprovalWithdrawn).with("reason", why);
        self.record(transaction, event, None)?;
        self.end(transaction, ApprovalStatus::Withdrawn)
    }
}
