//! Running counts of verdicts, so that an overview costs the same on any size of log.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use doorward_policy::Verdict;
use doorward_store::Order;
use serde::{Deserialize, Serialize};

use crate::database::state::{self, Slot};
use crate::database::transaction::Transaction;
use crate::{Decision, Reader, Result};

const PREFIX: &str = "activity/";
const KEPT_FOR: TimeDelta = TimeDelta::days(35);
/// A record is rewritten at each commit, so it covers few minutes and few rules.
const PERIOD_MINUTES: i64 = 10;
const MAX_RULES: usize = 16;

/// The calls of one ten-minute period.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PeriodCounts {
    /// Allowed, held and denied calls, by minute of the period.
    minutes: BTreeMap<i64, [u64; 3]>,
    /// Holds and denials by rule or, where no rule refused, by code.
    refusals: BTreeMap<String, u64>,
}

impl PeriodCounts {
    fn count_refusal(&mut self, name: &str) {
        if let Some(count) = self.refusals.get_mut(name) {
            *count += 1;
            return;
        }
        if self.refusals.len() == MAX_RULES {
            // Misra and Gries: the rules that refuse most survive this, with counts that are lower bounds.
            self.refusals.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
        if self.refusals.len() < MAX_RULES {
            self.refusals.insert(name.to_owned(), 1);
        }
    }
}

pub(crate) fn slot(time: DateTime<Utc>) -> Slot<PeriodCounts> {
    Slot::new(format!("{PREFIX}{:010}", time.timestamp() / 60 / PERIOD_MINUTES))
}

pub(crate) fn count(transaction: &mut Transaction, decision: &Decision) -> Result<()> {
    let time = transaction.now;
    let period = transaction.edit_or_default(&slot(time), Some(time + KEPT_FOR))?;
    period.minutes.entry(i64::from(time.minute()) % PERIOD_MINUTES).or_default()
        [decision.verdict as usize] += 1;
    let Some(name) = decision.cause() else { return Ok(()) };
    period.count_refusal(name);
    Ok(())
}

/// Verdicts over a stretch of time.
#[derive(Debug, Default)]
pub struct Activity {
    /// Each minute that had a call, in order.
    pub minutes: Vec<Minute>,
    /// Rules (or codes) by how many calls they held or denied, most first, to the nearest ten
    /// minutes. The counts are lower bounds where more than 16 rules refused in ten minutes.
    pub refusals: Vec<(String, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Minute {
    pub start: DateTime<Utc>,
    counts: [u64; 3],
}

impl Minute {
    pub fn count(&self, verdict: Verdict) -> u64 {
        self.counts[verdict as usize]
    }
}

impl Reader {
    /// The verdicts within `range`. Counts are kept for 35 days.
    pub fn activity(&self, range: Range<DateTime<Utc>>) -> Result<Activity> {
        let (first, end) =
            (slot(range.start), slot(range.end + TimeDelta::minutes(PERIOD_MINUTES)));
        let rows = self.store.with(|connection| {
            connection.scan(&**first.key()..&**end.key(), Order::Ascending, u32::MAX)
        })?;
        let (mut minutes, mut refusals) = (Vec::new(), BTreeMap::<String, u64>::new());
        for row in &rows {
            let (period, number): (PeriodCounts, i64) =
                (state::decode(row)?, row.key[PREFIX.len()..].parse().unwrap_or_default());
            minutes.extend(period.minutes.into_iter().filter_map(|(minute, counts)| {
                let start = DateTime::from_timestamp((number * PERIOD_MINUTES + minute) * 60, 0)?;
                (start + TimeDelta::minutes(1) > range.start && start < range.end)
                    .then_some(Minute { start, counts })
            }));
            period
                .refusals
                .into_iter()
                .for_each(|(name, count)| *refusals.entry(name).or_default() += count);
        }
        let mut refusals: Vec<_> = refusals.into_iter().collect();
        refusals.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Ok(Activity { minutes, refusals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_rules_neither_empty_the_counts_nor_hide_the_busiest() {
        let mut period = PeriodCounts::default();
        for rule in 0..1000 {
            period.count_refusal(&format!("rule {rule}"));
            assert!((1..=MAX_RULES).contains(&period.refusals.len()));
            if rule > 500 && rule % 2 == 0 {
                period.count_refusal("busy");
            }
        }
        assert!((200..250).contains(&period.refusals["busy"]));
    }
}
