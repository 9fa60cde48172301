//! Holds a walk through the log to its erasures: what they cover must be gone.

use std::ops::ControlFlow;

use doorward_gate::{Conflict, ErasureSet, Error, visit};
use doorward_ledger::{Entry, Item, Payload, Scope};
use doorward_store::Connection;

use crate::Result;

#[derive(Default)]
pub(crate) struct ErasureWatch {
    /// Where the walk ends.
    size: u64,
    unfinished: ErasureSet,
    /// For the whole log, all of its erasures so far.
    passed: Option<ErasureSet>,
    /// An event past the end that a payload names as its erasure.
    later: Option<u64>,
}

impl ErasureWatch {
    pub(crate) fn new(connection: &mut dyn Connection, scope: &Scope, size: u64) -> Result<Self> {
        let passed = (*scope == Scope::All).then(ErasureSet::default);
        Ok(Self { size, unfinished: ErasureSet::unfinished(connection)?, passed, later: None })
    }

    /// For a copy, which may hold an unfinished erasure: whoever serves it finishes that.
    pub(crate) fn for_copy(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    pub(crate) fn see(&mut self, item: &Item) -> Result<()> {
        let Item::Event { entry, .. } = item else { return Ok(()) };
        match entry.payload() {
            Payload::Erased { by } if by >= self.size => self.later = Some(by),
            _ => self.passed.iter_mut().for_each(|passed| passed.add(entry)),
        }
        require_erased(&self.unfinished, entry)
    }

    /// The outcome of the walk, unless an erasure spoils it.
    pub(crate) fn conclude<T>(self, connection: &mut dyn Connection, walk: Result<T>) -> Result<T> {
        if let Some(by) = self.later.filter(|&by| by < u64::MAX)
            && !ErasureSet::at(connection, [by])?.is_empty()
        {
            let reason = "payloads were erased while the log was being read; try again".into();
            return Err(Error::Conflict { code: Conflict::ErasureUnfinished, reason });
        }
        let (outcome, passed) = (walk?, self.passed.unwrap_or_default());
        for stretch in passed.stretches(connection)? {
            visit(connection, stretch, |it| {
                require_erased(&passed, &it).map(ControlFlow::Continue)
            })?;
        }
        Ok(outcome)
    }
}

fn require_erased(erasures: &ErasureSet, entry: &Entry) -> Result<()> {
    let Some(by) = erasures.owed_to(entry) else { return Ok(()) };
    let reason = format!(
        "the erasure at event {by} is not finished: event {} still has its payload. A server that is running or starting finishes it, and so does the same `audit erase` again",
        entry.seq
    );
    Err(Error::Conflict { code: Conflict::ErasureUnfinished, reason })
}
