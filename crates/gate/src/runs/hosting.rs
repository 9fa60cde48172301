//! What the gate records and watches while Doorward itself runs an agent or a command.

use std::sync::Arc;
use std::time::Duration;

use doorward_ledger::{Event, EventType};
use doorward_policy::{Call, Judgement, Kind, Objection, Policy};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::children;
use super::state::{RunRow, RunState};
use crate::database::transaction::Transaction;
use crate::runs::close;
use crate::{Gate, Record, Result, Run};

const POLL: Duration = Duration::from_millis(200);

/// What a door has found out about a call that the call's text does not show.
#[derive(Default)]
pub struct Findings {
    /// Why the door cannot make the call. Unless an earlier layer denies it, this does, so the
    /// attempt is on record and uses no approval or limit.
    pub hindrance: Option<Objection>,
    /// Another reading of the arguments. It is judged too, and the stricter verdict stands.
    pub other_args: Option<Value>,
}

impl Findings {
    pub(crate) fn weigh(&self, policy: &Policy, call: &Call, judgement: &mut Judgement) {
        if judgement.denial.is_some() {
            return;
        }
        if let Some(args) = &self.other_args {
            let other = policy.judge(&Call { args, ..*call });
            judgement.denial = other.denial;
            judgement.observed = judgement.observed.take().or(other.observed);
            judgement.read_history |= other.read_history;
            for requirement in other.approvals {
                if judgement.approvals.iter().all(|known| known.rule != requirement.rule) {
                    judgement.approvals.push(requirement);
                }
            }
        }
        if call.kind == Kind::Spawn && judgement.denial.is_none() {
            judgement.denial = children::unfit(policy, call.name, call.person);
        }
    }
}

/// Why work in flight for a run has to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Halt {
    Suspended,
    Closed,
    /// The key that opened the run was revoked.
    Revoked,
}

impl Gate {
    /// Records how a run's agent is confined, before it starts. If it is not, every later event
    /// of the run says so. Fails if the run is closed or suspended.
    pub async fn agent_starts(
        &self,
        run: &Arc<Run>,
        confinement: Value,
        confined: bool,
    ) -> Result<()> {
        let event = Event::new(EventType::AgentStarted).with("confinement", confinement);
        let run = run.clone();
        let step = move |transaction: &mut Transaction| {
            if let Some(suspensions) = transaction.get(crate::suspensions::slot())? {
                crate::permits::require_active(suspensions, &run)?;
            }
            if transaction.get(&run.slot)?.is_none_or(|state| state.closed.is_some()) {
                return Err(close::closed_error());
            }
            transaction
                .edit(&run.slot)?
                .into_iter()
                .for_each(|row| row.state.unconfined = !confined);
            RunRow::append(transaction, &run.slot, event, None).map(drop)
        };
        self.sequencer.control(step).await
    }

    /// Records how a run's agent ended, if it started, and closes the run. Gives the closing event.
    pub async fn agent_ends(
        &self,
        run: &Run,
        detail: Option<Map<String, Value>>,
    ) -> Result<Record> {
        let slot = run.slot.clone();
        let step = move |transaction: &mut Transaction| {
            if let Some(detail) = detail {
                let event = Event { detail, ..Event::new(EventType::AgentEnded) };
                RunRow::append(transaction, &slot, event, None)?;
            }
            close::close_if_open(transaction, &slot, false)
        };
        self.sequencer.control(step).await?;
        self.close_of(run.id()).await
    }

    /// Completes once `run` may act no more, whichever node brought that about.
    pub async fn halt_of(&self, run: &Run) -> Halt {
        let ended = async {
            loop {
                tokio::time::sleep(POLL).await;
                let (slot, key) = (run.slot.clone(), run.caller().key_slot());
                let look = self.read(move |connection| {
                    let key = key.map(|key| key.read(connection)).transpose()?.flatten();
                    let closed = slot.read(connection)?.is_none_or(|run| run.closed.is_some());
                    let revoked = key.and_then(|key| key.revoked).map(|_| Halt::Revoked);
                    Ok(closed.then_some(Halt::Closed).or(revoked))
                });
                if let Ok(Some(halt)) = look.await {
                    return halt;
                }
            }
        };
        tokio::select! {
            _ = self.suspension_of(run) => Halt::Suspended,
            halt = ended => halt,
        }
    }

    /// Those of `runs` that are known to be closed.
    pub async fn closed_among(&self, runs: Vec<Uuid>) -> Result<Vec<Uuid>> {
        let runs = self.read(move |connection| RunState::read_all(connection, runs)).await?;
        Ok(runs.iter().filter(|run| run.closed.is_some()).map(|run| run.id).collect())
    }
}
