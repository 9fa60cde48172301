//! The stored sums: one row for each spender in each hour and each day.

use std::collections::HashMap;
use std::ops::Range;

use chrono::{DateTime, Utc};
use doorward_ledger::Hash;
use doorward_store::{Connection, Order};

use super::{STRETCH, SpendDetail, Spender, Spending};
use crate::Result;
use crate::database::Database;
use crate::database::sequencer::Priority;
use crate::database::state::{self, Slot};
use crate::database::transaction::Transaction;

/// A reader gets this many events from the log in no time, so they are not worth a commit.
const MAX_BEHIND: u64 = 64;
const ROWS_AT_ONCE: u32 = 4096;

/// The events before this one are in the sums.
pub(super) fn progress() -> Slot<u64> {
    Slot::new("spend-progress")
}

/// Sums over windows of one length. Runs have a series of their own, since they are many.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Series {
    name: &'static str,
    seconds: i64,
}

impl Series {
    const DAYS: Self = Self { name: "day", seconds: 86_400 };
    const HOURS: Self = Self { name: "hour", seconds: 3600 };
    const RUNS: Self = Self { name: "run", seconds: 3600 };

    /// Longest windows first.
    pub(super) fn giving(detail: SpendDetail) -> &'static [Self] {
        match detail {
            SpendDetail::Day => &[Self::DAYS, Self::HOURS],
            SpendDetail::Hour => &[Self::HOURS],
            SpendDetail::Run => &[Self::RUNS],
        }
    }

    fn window(self, time: DateTime<Utc>) -> i64 {
        time.timestamp().div_euclid(self.seconds)
    }

    fn start(self, window: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(window * self.seconds, 0).unwrap_or_default()
    }

    fn prefix(self, window: i64) -> String {
        format!("spend/{}/{window:08}/", self.name)
    }

    fn slot(self, window: i64, spender: &Spender) -> Slot<(Spender, Spending)> {
        let name = Hash::of(&[doorward_value::json!(spender).to_string().as_bytes()]);
        Slot::new(self.prefix(window) + &hex::encode(&name.0[..12]))
    }

    /// Shows the sums of the windows that lie wholly in `period`, and gives what is left of it.
    pub(super) fn read(
        self,
        connection: &mut dyn Connection,
        period: Range<DateTime<Utc>>,
        seen: &mut impl FnMut(DateTime<Utc>, Spender, Spending),
    ) -> Result<Vec<Range<DateTime<Utc>>>> {
        let (first, end) = (self.window(period.start), self.window(period.end));
        let first = first + i64::from(self.start(first) < period.start);
        if first >= end {
            return Ok(vec![period]);
        }
        let (mut from, to) = (Some(self.prefix(first)), self.prefix(end));
        while let Some(start) = from {
            let rows = connection.scan(&start..&to, Order::Ascending, ROWS_AT_ONCE)?;
            for row in &rows {
                let window = row.key.split('/').nth(2).and_then(|it| it.parse::<i32>().ok());
                let (spender, spending) = state::decode(row)?;
                seen(self.start(window.unwrap_or_default().into()), spender, spending);
            }
            from = rows.get(ROWS_AT_ONCE as usize - 1).map(|last| format!("{}\x01", last.key));
        }
        let edges = [period.start..self.start(first), self.start(end)..period.end];
        Ok(edges.into_iter().filter(|edge| !edge.is_empty()).collect())
    }
}

/// Brings the sums up to where the log ends now, unless another node is ahead.
pub(crate) async fn catch_up(db: &Database) -> Result<()> {
    let (mut from, size) =
        db.read(|it| Ok((progress().read(it)?.unwrap_or(0), it.head()?.size))).await?;
    while size.saturating_sub(from) > MAX_BEHIND {
        let seqs = from..size.min(from + STRETCH);
        from = seqs.end;
        if !add(db, seqs).await? {
            break;
        }
    }
    Ok(())
}

/// Adds the events `seqs`. False if they were not the next.
async fn add(db: &Database, seqs: Range<u64>) -> Result<bool> {
    let Range { start, end } = seqs;
    let rows = db.with_reader(move |reader| {
        let mut sums = HashMap::<_, Spending>::new();
        let mut count = |time, spender: Spender, spending| {
            for series in [Series::DAYS, Series::HOURS, Series::RUNS] {
                let run = spender.run.filter(|_| series == Series::RUNS);
                let key = (series, series.window(time), Spender { run, ..spender.clone() });
                *sums.entry(key).or_default() += spending;
            }
        };
        reader.store.with(|connection| reader.each_spent_in(connection, start..end, &mut count))?;
        let rows = sums.into_iter().map(|((series, window, spender), spending)| {
            (series.slot(window, &spender), spender, spending)
        });
        Ok(rows.collect::<Vec<_>>())
    });
    let mut rows = rows.await?;
    let reads = rows.iter().map(|row| row.0.key().clone()).chain([progress().into()]).collect();
    let file = move |transaction: &mut Transaction| {
        if transaction.get(&progress())?.copied().unwrap_or(0) != start {
            return Ok(false);
        }
        for (slot, _, spending) in &mut rows {
            *spending += transaction.get(slot)?.map(|row| row.1).unwrap_or_default();
        }
        for (slot, spender, spending) in rows {
            transaction.put(&slot, (spender, spending));
        }
        transaction.put(&progress(), end);
        Ok(true)
    };
    db.sequencer.run(Priority::Control, reads, file).await
}
