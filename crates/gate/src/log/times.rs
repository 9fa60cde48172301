//! Finding events by their time.

use std::ops::{ControlFlow, Range};

use chrono::{DateTime, Utc};
use doorward_ledger::Entry;
use doorward_store::Connection;

use super::record::visit;
use crate::Result;

/// The events from `since` to just before `until`. Times never fall along the log.
pub fn events_between(
    connection: &mut dyn Connection,
    since: Option<DateTime<Utc>>,
    until: Option<DateTime<Utc>>,
    size: u64,
) -> Result<Range<u64>> {
    let mut first_at = |time: DateTime<Utc>| -> Result<u64> {
        let mut candidates = 0..size;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            let mut earlier = false;
            visit(connection, middle..middle + 1, |entry: Entry| {
                earlier = entry.event().is_ok_and(|event| event.time < time);
                Ok(ControlFlow::Break(()))
            })?;
            candidates =
                if earlier { middle + 1..candidates.end } else { candidates.start..middle };
        }
        Ok(candidates.start)
    };
    Ok(since.map_or(Ok(0), &mut first_at)?..until.map_or(Ok(size), &mut first_at)?)
}
