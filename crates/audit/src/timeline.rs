//! A run and its descendants, as one story.

use std::collections::HashMap;

use doorward_gate::{Error, Record, index, positions};
use doorward_ledger::{Damage, Event, EventType, Item, Scope};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Expectations, Proven, Spool};
use crate::{Audit, Result, RunSummary};

/// The events of a run tree in log order, and whether they verified.
#[derive(Serialize, Deserialize)]
pub struct Timeline {
    pub run: Uuid,
    /// Whether the events are what was recorded, and all of it.
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven: Option<Proven>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<Damage>,
    pub events: Spool,
}

impl Timeline {
    pub fn new(run: Uuid, events: Spool, integrity: Result<Proven, Damage>) -> Self {
        Self {
            run,
            ok: integrity.is_ok(),
            proven: integrity.clone().ok(),
            damage: integrity.err(),
            events,
        }
    }
}

/// The runs under one run, learnt from their events in log order.
pub struct RunTree(HashMap<Uuid, usize>);

impl RunTree {
    pub fn new(top: Uuid) -> Self {
        Self(HashMap::from([(top, 0)]))
    }

    /// How far below the top the run of `event` is. `None` if it is outside the tree.
    pub fn depth(&mut self, event: &Event) -> Option<usize> {
        let parent = event.text("parent").filter(|_| event.r#type == EventType::RunOpened);
        if let Some(&above) = parent.and_then(|parent| self.0.get(&parent.parse().ok()?)) {
            self.0.insert(event.run?, above + 1);
        }
        self.0.get(&event.run?).copied()
    }
}

impl Audit {
    /// The whole tree under `run`, verified. If it is damaged, the events that still verify are given.
    pub fn timeline(&self, run: Uuid, expectations: &Expectations) -> Result<Timeline> {
        let mut records = Spool::default();
        let keep = |item: &Item| {
            if let Item::Event { entry, cited: false } = item {
                records.push(&Record::new(entry)?).map_err(Error::unavailable)?;
            }
            Ok(())
        };
        match self.verify(&Scope::Run(run), expectations, keep) {
            Ok(proven) => Ok(Timeline::new(run, records, Ok(proven))),
            Err(Error::Damaged(damage)) => Ok(Timeline::new(run, self.salvage(run)?, Err(damage))),
            Err(error) => Err(error),
        }
    }

    /// The runs below `run`, oldest first.
    pub fn descendants(&self, run: Uuid) -> Result<Vec<RunSummary>> {
        let ids = self.store.with(|connection| index::descendants(connection, run))?;
        ids.into_iter().map(|id| self.run(id)).collect()
    }

    fn salvage(&self, run: Uuid) -> Result<Spool> {
        self.store.with(|connection| {
            let mut seqs = Vec::new();
            for run in [run].into_iter().chain(index::descendants(connection, run)?) {
                seqs.extend(positions::seqs(connection, run)?);
            }
            seqs.sort_unstable();
            let mut records = Spool::default();
            for record in seqs.into_iter().filter_map(|seq| self.record(connection, seq).ok()) {
                records.push(&record).map_err(Error::unavailable)?;
            }
            Ok(records)
        })
    }
}
