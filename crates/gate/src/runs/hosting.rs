//! What the gate records while Doorward itself runs an agent or a command.

use std::sync::Arc;

use doorward_ledger::{Event, EventType};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::Runs;
use super::state::{RunRow, RunState};
use crate::database::transaction::Transaction;
use crate::runs::close;
use crate::{Record, Result, Run};

impl Runs {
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
            run.require_free(transaction, None, run.agent().unwrap_or_default())?;
            transaction
                .edit(&run.slot)?
                .into_iter()
                .for_each(|row| row.state.unconfined = !confined);
            RunRow::append(transaction, &run.slot, event, None).map(drop)
        };
        self.db.sequencer.control(step).await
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
        self.db.sequencer.control(step).await?;
        self.close_of(run.id()).await
    }

    /// Those of `runs` that are known to be closed.
    pub async fn closed_among(&self, runs: Vec<Uuid>) -> Result<Vec<Uuid>> {
        let runs = self.db.read(move |connection| RunState::read_all(connection, runs)).await?;
        Ok(runs.iter().filter(|run| run.closed.is_some()).map(|run| run.id).collect())
    }
}
