//! Finding events by their time.

use std::ops::{ControlFlow, Range};

use chrono::{DateTime, Utc};
use doorward_ledger::Entry;
use doorward_store::Connection;

use super::record::visit;
use crate::Result;
use crate::database::time::Epoch;

/// The first `size` events, in stretches within which times never fall.
pub fn epochs(connection: &mut dyn Connection, size: u64) -> Result<Vec<Range<u64>>> {
    let ends = Epoch::starts(connection)?.into_iter().filter(|&seq| seq < size).chain([size]);
    let mut start = 0;
    Ok(ends.map(|end| std::mem::replace(&mut start, end)..end).collect())
}

/// The events from `since` to just before `until`, in the log's order. No range is empty.
pub fn events_between(
    connection: &mut dyn Connection,
    since: Option<DateTime<Utc>>,
    until: Option<DateTime<Utc>>,
    size: u64,
) -> Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    for epoch in epochs(connection, size)? {
        ranges.push(events_in_epoch(connection, since, until, epoch)?);
    }
    ranges.retain(|range| !range.is_empty());
    Ok(ranges)
}

/// Where those events are in one of the [`epochs`]. If it has none, the range says where they would be.
pub fn events_in_epoch(
    connection: &mut dyn Connection,
    since: Option<DateTime<Utc>>,
    until: Option<DateTime<Utc>>,
    epoch: Range<u64>,
) -> Result<Range<u64>> {
    let mut first_at = |time: DateTime<Utc>| -> Result<u64> {
        let mut candidates = epoch.clone();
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
    Ok(since.map_or(Ok(epoch.start), &mut first_at)?..until.map_or(Ok(epoch.end), &mut first_at)?)
}
