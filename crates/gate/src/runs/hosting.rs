//! What the gate records while Doorward itself runs an agent or a command.

use std::sync::Arc;
use std::time::Duration;

use doorward_ledger::{Event, EventType, Hash};
use doorward_value::{Map, Value};
use uuid::Uuid;

use super::Runs;
use super::open::RunOrigin;
use super::state::{RunRow, RunState};
use crate::database::sequencer::Priority;
use crate::database::transaction::Transaction;
use crate::runs::close;
use crate::{Brief, Caller, Error, Halt, Record, Result, Run};

const RETRY: Duration = Duration::from_secs(4);
/// Timers stand still while a machine sleeps, so a long one would be late.
const MAX_PAUSE: Duration = Duration::from_mins(5);

/// A run whose agent another machine starts.
pub struct RemoteOpening {
    pub run: Arc<Run>,
    /// For the agent.
    pub token: String,
    /// For the machine, so that the agent cannot speak for it.
    pub secret: String,
}

impl Runs {
    pub async fn open_remote(&self, caller: &Caller, brief: Brief) -> Result<RemoteOpening> {
        let run = self.open_on(RunOrigin::Remote, caller, brief).await?;
        Ok(RemoteOpening { token: self.token(run.id()), secret: self.secret(run.id()), run })
    }

    /// The run that was opened with this secret. The secret outlasts the opener's credential, since
    /// the agent's end has to be recorded in any case.
    pub async fn remote(&self, id: Uuid, secret: &str) -> Result<Arc<Run>> {
        // Comparing hashes keeps the time from telling how much of a guess was right.
        if Hash::of(&[secret.as_bytes()]) != Hash::of(&[self.secret(id).as_bytes()]) {
            return Err(Error::Unauthenticated);
        }
        self.load(id).await?.ok_or(Error::NotFound("run"))
    }

    fn secret(&self, run: Uuid) -> String {
        hex::encode(self.db.keyring.tag("remote run", &[run.as_bytes()]))
    }

    /// As [`Self::halted`], for a run whose agent is known to live. It is not abandoned meanwhile.
    pub async fn attend(&self, run: &Arc<Run>) -> Halt {
        let keep_open = async {
            loop {
                // Housekeeping reports a store that fails.
                let patience = self.keep_open(run.id()).await.unwrap_or(RETRY);
                tokio::time::sleep((patience / 4).min(MAX_PAUSE)).await;
            }
        };
        tokio::select! {
            halt = self.halted(run, run.agent().unwrap_or_default()) => halt,
            never = keep_open => never,
        }
    }

    /// Gives the time for which the run may now be quiet.
    async fn keep_open(&self, id: Uuid) -> Result<Duration> {
        let patience = self.policies.known().await?.policy.settings().abandon_after;
        let step = move |transaction: &mut Transaction| close::put_off(transaction, id, patience);
        self.db.sequencer.run(Priority::Agent(0), Vec::new(), step).await.map(|()| patience)
    }

    /// Records how a run's agent is confined, before it starts. If it is not, every later event
    /// of the run says so. Fails if the run is closed or suspended.
    pub async fn agent_starts(
        &self,
        run: &Arc<Run>,
        confinement: Value,
        confined: bool,
    ) -> Result<()> {
        let event =
            of_agent(run, Event::new(EventType::AgentStarted)).with("confinement", confinement);
        let (reads, run) = (run.reads(None), run.clone());
        let step = move |transaction: &mut Transaction| {
            run.require_free(transaction, None, run.agent().unwrap_or_default())?;
            let row = transaction.edit(&run.slot)?.ok_or(Error::NotFound("run"))?;
            if std::mem::replace(&mut row.agent_is_running, true) {
                return Ok(());
            }
            row.state.unconfined = !confined;
            RunRow::append(transaction, &run.slot, event, None).map(drop)
        };
        self.db.sequencer.run(Priority::Control, reads, step).await
    }

    /// Records how a run's agent ended, if it started, and closes the run. Gives the closing event.
    pub async fn agent_ends(&self, run: &Run, detail: Option<Map>) -> Result<Record> {
        let slot = run.slot.clone();
        let event = detail
            .map(|detail| of_agent(run, Event { detail, ..Event::new(EventType::AgentEnded) }));
        let step = move |transaction: &mut Transaction| {
            let was_running = transaction.get(&slot)?.is_some_and(|row| row.agent_is_running);
            if let Some(event) = event.filter(|_| was_running) {
                transaction.edit(&slot)?.into_iter().for_each(|row| row.agent_is_running = false);
                RunRow::append(transaction, &slot, event, None)?;
            }
            close::close_if_open(transaction, &slot, false)
        };
        self.db.sequencer.run(Priority::Control, close::reads(run.id()), step).await?;
        self.close_of(run.id()).await
    }

    /// Those of `runs` that are known to be closed.
    pub async fn closed_among(&self, runs: Vec<Uuid>) -> Result<Vec<Uuid>> {
        let runs = self.db.read(move |connection| RunState::read_all(connection, runs)).await?;
        Ok(runs.iter().filter(|run| run.closed.is_some()).map(|run| run.id).collect())
    }
}

/// What happens on another machine is not known first-hand.
fn of_agent(run: &Run, event: Event) -> Event {
    event.with("reported", run.is_remote().then_some(true))
}
