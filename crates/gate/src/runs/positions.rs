//! Where each event of a run stands in the log, and which of its calls have a result.
//!
//! An index in the database would rewrite a block of the disk for each run in each commit. Instead,
//! the newest positions ride in the run's own row, and each full page of them gets a row of its own.

use std::ops::Range;

use doorward_store::Connection;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::state::RunRow;
use crate::database::state::{self, Slot};
use crate::database::transaction::Transaction;
use crate::{Error, Result};

const PAGE_EVENTS: u64 = 64;

/// An event's `seq` and, for a call that has one, its result's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub seq: u64,
    pub result: Option<u64>,
}

/// The positions of neighbouring events of one run, as distances, which take few digits.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PositionPage {
    /// From each event to the next, starting at the log's first.
    steps: Vec<u64>,
    /// A call's index in the page, and the distance from it to its result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    results: Vec<(u64, u64)>,
}

impl PositionPage {
    /// Where the event `n` is filed once its page is full.
    pub(crate) fn slot(run: Uuid, n: u64) -> Slot<Self> {
        Slot::new(format!("places/{}/{:x}", run.simple(), n / PAGE_EVENTS))
    }

    /// Adds the run's next event. If that fills the page, gives it and starts another.
    pub(crate) fn push(&mut self, seq: u64) -> Option<Self> {
        self.steps.push(seq.wrapping_sub(self.seqs().last().unwrap_or(0)));
        (self.steps.len() as u64 == PAGE_EVENTS).then(|| std::mem::take(self))
    }

    fn seqs(&self) -> impl Iterator<Item = u64> {
        self.steps.iter().scan(0, |seq: &mut u64, &step| {
            *seq = seq.wrapping_add(step);
            Some(*seq)
        })
    }

    fn result(&self, n: u64, seq: u64) -> Option<u64> {
        let (_, distance) = self.results.iter().find(|(index, _)| *index == n % PAGE_EVENTS)?;
        Some(seq.wrapping_add(*distance))
    }

    fn positions(&self) -> impl Iterator<Item = Position> {
        self.seqs().zip(0..).map(|(seq, index)| Position { seq, result: self.result(index, seq) })
    }
}

/// A call whose result is to be filed.
#[derive(Clone, Copy)]
pub(crate) struct CallPosition {
    pub(crate) run: Uuid,
    pub(crate) n: u64,
    pub(crate) seq: u64,
}

impl CallPosition {
    pub(crate) fn page(self) -> Slot<PositionPage> {
        PositionPage::slot(self.run, self.n)
    }

    /// The event that holds the call's result.
    pub(crate) fn result(
        self,
        transaction: &mut Transaction,
        run: &Slot<RunRow>,
    ) -> Result<Option<u64>> {
        let page = match transaction.get(run)?.filter(|row| self.is_in(row)) {
            Some(row) => &row.newest,
            None => transaction.get(&self.page())?.ok_or_else(missing)?,
        };
        Ok(page.result(self.n, self.seq))
    }

    pub(crate) fn set_result(
        self,
        transaction: &mut Transaction,
        run: &Slot<RunRow>,
        result: u64,
    ) -> Result<()> {
        let page = match transaction.edit(run)?.filter(|row| self.is_in(row)) {
            Some(row) => &mut row.newest,
            None => transaction.edit(&self.page())?.ok_or_else(missing)?,
        };
        page.results.push((self.n % PAGE_EVENTS, result.wrapping_sub(self.seq)));
        Ok(())
    }

    fn is_in(self, row: &RunRow) -> bool {
        row.events / PAGE_EVENTS == self.n / PAGE_EVENTS
    }
}

/// The positions of those events of `run` that have these numbers, in order.
pub fn read(
    connection: &mut dyn Connection,
    run: Uuid,
    numbers: Range<u64>,
) -> Result<Vec<Position>> {
    // The run's row comes first: every page that it counts as full is then there.
    let Some(row) = RunRow::slot(run).read(connection)? else { return Ok(Vec::new()) };
    let numbers = numbers.start..numbers.end.min(row.events);
    let (first, full) = (numbers.start / PAGE_EVENTS, row.events / PAGE_EVENTS);
    let end = numbers.end.div_ceil(PAGE_EVENTS);
    let mut positions = Vec::new();
    // A count that was tampered with must not decide how much is asked for at once.
    for start in (first..end.min(full)).step_by(1024) {
        let pages = start..end.min(full).min(start + 1024);
        let slots: Vec<_> = pages.map(|page| PositionPage::slot(run, page * PAGE_EVENTS)).collect();
        let pages = state::read_all(connection, &slots)?;
        (pages.len() == slots.len()).then_some(()).ok_or_else(missing)?;
        positions.extend(pages.iter().flat_map(PositionPage::positions));
    }
    positions.extend(row.newest.positions().filter(|_| end > full));
    let wanted = numbers.end.saturating_sub(numbers.start) as usize;
    let positions: Vec<_> =
        positions.into_iter().skip((numbers.start % PAGE_EVENTS) as usize).take(wanted).collect();
    (positions.len() == wanted).then_some(positions).ok_or_else(missing)
}

/// Where all of a run's events stand in the log, in order.
pub fn seqs(connection: &mut dyn Connection, run: Uuid) -> Result<Vec<u64>> {
    Ok(read(connection, run, 0..u64::MAX)?.iter().map(|position| position.seq).collect())
}

fn missing() -> Error {
    Error::damaged("the state of a run does not say where all of its events are")
}
