//! Running counts of verdicts, so that an overview need not read the log.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use chrono::{DateTime, TimeDelta, Utc};
use doorward_ledger::{Code, Damage, Entry, EventType, Hash};
use doorward_policy::Verdict;
use doorward_store::{Connection, Order};
use serde::{Deserialize, Serialize};

use crate::database::state::{self, Slot};
use crate::database::transaction::Transaction;
use crate::{Decision, Reader, Result, events_between, visit};

const PREFIX: &str = "activity/";
/// A period's row is rewritten at each commit, so it covers few minutes and few causes.
/// Each further cause gets a row of its own.
const PERIOD_MINUTES: i64 = 10;
const CAUSES_IN_ROW: usize = 16;
const VERDICTS: [Verdict; 3] = [Verdict::Allow, Verdict::Hold, Verdict::Deny];

/// The calls of one ten-minute period. A cause is the rule that refused or, without one, the code.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PeriodCounts {
    /// Allowed, held and denied calls, by minute of the period.
    minutes: BTreeMap<i64, [u64; 3]>,
    /// Holds and denials, by cause and minute.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    causes: BTreeMap<String, BTreeMap<i64, u64>>,
    /// What 0.1.0 stored in place of `causes`. It has no minutes, and may fall short.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    refusals: BTreeMap<String, u64>,
}

/// The period of `time`, and its minute in that period.
fn place(time: DateTime<Utc>) -> (i64, i64) {
    let minute = time.timestamp() / 60;
    (minute / PERIOD_MINUTES, minute % PERIOD_MINUTES)
}

fn start_of(period: i64, minute: i64) -> DateTime<Utc> {
    DateTime::from_timestamp((period * PERIOD_MINUTES + minute) * 60, 0).unwrap_or_default()
}

pub(crate) fn slot(time: DateTime<Utc>) -> Slot<PeriodCounts> {
    Slot::new(format!("{PREFIX}{:010}", place(time).0))
}

/// The rows never fall due, so a clock that runs ahead for a moment cannot remove them.
pub(crate) fn count(transaction: &mut Transaction, decision: &Decision) -> Result<()> {
    let (slot, (_, minute)) = (slot(transaction.now), place(transaction.now));
    let mut row = transaction.edit_or_default(&slot, None)?;
    row.minutes.entry(minute).or_default()[decision.verdict as usize] += 1;
    let Some(cause) = decision.cause() else { return Ok(()) };
    if row.causes.len() >= CAUSES_IN_ROW && !row.causes.contains_key(cause) {
        let name = hex::encode(&Hash::of(&[cause.as_bytes()]).0[..8]);
        row = transaction.edit_or_default(&Slot::new(format!("{}/{name}", slot.key())), None)?;
    }
    *row.causes.entry(cause.to_owned()).or_default().entry(minute).or_default() += 1;
    Ok(())
}

/// Verdicts over a stretch of time.
#[derive(Debug, Default)]
pub struct Activity {
    /// By the start of each minute that had a call: how many were allowed, held and denied.
    pub minutes: BTreeMap<DateTime<Utc>, [u64; 3]>,
    /// How many calls each rule held or denied. A code stands in where no rule refused.
    pub refusals: BTreeMap<String, u64>,
}

impl Activity {
    /// Adds the calls of `period` that lie in `range`.
    fn add(
        &mut self,
        connection: &mut dyn Connection,
        period: i64,
        counts: PeriodCounts,
        range: &Range<DateTime<Utc>>,
    ) -> Result<()> {
        let whole = start_of(period, 0)..start_of(period + 1, 0);
        let wanted = whole.start.max(range.start)..whole.end.min(range.end);
        let refused: u64 = counts.minutes.values().map(|[_, held, denied]| held + denied).sum();
        let by_minute: u64 = counts.causes.values().flat_map(BTreeMap::values).sum();
        let undated = counts.refusals.values().sum::<u64>();
        if by_minute + undated != refused || (undated > 0 && wanted != whole) {
            return self.recount(connection, wanted);
        }
        // The minute in which the range ends counts in full, since the range ends now.
        let is_wanted = |minute: &i64| wanted.contains(&start_of(period, *minute));
        let minutes = counts.minutes.iter().filter(|(minute, _)| is_wanted(minute));
        self.minutes.extend(minutes.map(|(minute, calls)| (start_of(period, *minute), *calls)));
        let dated = counts.causes.into_iter().map(|(cause, minutes)| {
            (cause, minutes.iter().filter(|(minute, _)| is_wanted(minute)).map(|it| it.1).sum())
        });
        for (cause, calls) in dated.chain(counts.refusals).filter(|(_, calls)| *calls > 0) {
            *self.refusals.entry(cause).or_default() += calls;
        }
        let (_, first) = place(wanted.start);
        if counts.minutes.contains_key(&first) && !is_wanted(&first) {
            self.recount(connection, wanted.start..start_of(period, first + 1))?;
        }
        Ok(())
    }

    /// Adds the calls in `range` from the log itself.
    fn recount(
        &mut self,
        connection: &mut dyn Connection,
        range: Range<DateTime<Utc>>,
    ) -> Result<()> {
        let size = connection.head()?.size;
        let spans = events_between(connection, Some(range.start), Some(range.end), size)?;
        let mut count = |entry: Entry| {
            let event =
                entry.event().ok().filter(|_| entry.hashes.starts_with(&Hash::leaf(&entry.body).0));
            let event = event.ok_or_else(|| Damage::at(entry.seq, "it was edited"))?;
            if event.r#type == EventType::Call {
                let (period, minute) = place(event.time);
                let calls = self.minutes.entry(start_of(period, minute)).or_default();
                for (calls, verdict) in calls.iter_mut().zip(VERDICTS) {
                    *calls += u64::from(event.is_call_with(verdict));
                }
                if let Some(cause) = event.rule.as_deref().or(event.code.map(Code::as_str)) {
                    *self.refusals.entry(cause.to_owned()).or_default() += 1;
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        spans.into_iter().try_for_each(|span| visit(connection, span, &mut count))
    }
}

impl Reader {
    /// The verdicts from `since` until `now`.
    pub fn activity(&self, since: DateTime<Utc>, now: DateTime<Utc>) -> Result<Activity> {
        let range = since..now + TimeDelta::milliseconds(1);
        let (first, end) = (slot(since), slot(now + TimeDelta::minutes(PERIOD_MINUTES)));
        self.store.with(|connection| {
            let keys = &**first.key()..&**end.key();
            let mut periods = BTreeMap::<i64, PeriodCounts>::new();
            for row in connection.scan(keys, Order::Ascending, u32::MAX)? {
                let number = row.key.split('/').nth(1).and_then(|it| it.parse().ok());
                let (period, more) =
                    (periods.entry(number.unwrap_or_default()), state::decode(&row)?);
                let PeriodCounts { minutes, causes, refusals } = more;
                let period = period.or_default();
                period.minutes.extend(minutes);
                period.causes.extend(causes);
                period.refusals.extend(refusals);
            }
            let mut activity = Activity::default();
            for (period, counts) in periods {
                self.unless_damaged(activity.add(connection, period, counts, &range))?;
            }
            Ok(activity)
        })
    }
}
