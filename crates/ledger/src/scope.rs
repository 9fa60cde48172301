//! What a selection of events claims to hold, and the check that it holds all of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Damage, EventType, Header};

/// The part of a log that is exported or verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Scope {
    /// Every event.
    All,
    /// A run and its descendants.
    Run(Uuid),
    /// Each event from `since` to just before `until`, and the whole of each run that has one.
    Time { since: Option<DateTime<Utc>>, until: Option<DateTime<Utc>> },
    /// Some events, with no claim that they are all of anything.
    Sample,
    /// The rows of a report and, as cited, the events that they draw on. A payload may be left out.
    /// Only the seal says that these are all that `search` finds, among what `reader` may read.
    Report { exceptions: bool, search: BTreeMap<String, String>, reader: Option<String> },
}

impl Scope {
    pub fn is_report(&self) -> bool {
        matches!(self, Self::Report { .. })
    }
}

/// Follows the events of a partial selection, and objects where one is left out.
pub(crate) struct Completeness {
    pub(crate) scope: Scope,
    /// The number that each run's next event must have.
    next: HashMap<Uuid, u64>,
    policies: HashSet<String>,
    seen: Vec<u64>,
    /// The start of a gap that is not yet known to lie outside the time range.
    open_gap: Option<u64>,
    /// Of the last event.
    past_range: bool,
    epoch: u64,
}

impl Completeness {
    pub(crate) fn new(scope: Scope) -> Self {
        let (next, policies, seen) = Default::default();
        Self { scope, next, policies, seen, open_gap: None, past_range: false, epoch: 0 }
    }

    pub(crate) fn gap(&mut self, start: u64) -> Result<(), Damage> {
        match self.scope {
            Scope::All => {
                return Err(Damage::at(start, "it is left out of what claims to be the whole log"));
            }
            Scope::Time { .. } => drop(self.open_gap.get_or_insert(start)),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn event(&mut self, event: &Header, cited: bool) -> Result<(), Damage> {
        // With no gaps, the root alone proves that nothing is missing.
        if matches!(self.scope, Scope::All | Scope::Sample | Scope::Report { .. }) {
            return Ok(());
        }
        let damage = |reason: String| Err(Damage::at(event.seq, reason));
        if let Scope::Time { since, until } = self.scope {
            // Within an epoch, the events on either side of a gap bound the times of all that is in it.
            let time = event.time().unwrap_or_default();
            let is_outside = self.past_range || since.is_some_and(|since| time < since);
            self.close_gap(is_outside && event.epoch == self.epoch)?;
            self.epoch = event.epoch;
            self.past_range = until.is_some_and(|until| time >= until);
        }
        self.seen.push(event.seq);
        if let (EventType::PolicyApplied, Some(policy)) = (event.r#type, event.policy) {
            self.policies.insert(policy.to_owned());
        }
        if cited && event.r#type == EventType::RunClosed && matches!(self.scope, Scope::Run(_)) {
            return damage("it closes a child run, whose other events are left out".to_owned());
        }
        if cited {
            return Ok(());
        }
        let mut named = event.policy.into_iter().chain(event.team_policy);
        if let Some(policy) = named.find(|policy| !self.policies.contains(*policy)) {
            return damage(format!("its policy {policy} is missing"));
        }
        if let Some(seq) = event.cites.iter().find(|seq| self.seen.binary_search(seq).is_err()) {
            return damage(format!("event {seq}, which it cites, is missing"));
        }
        if let Some(run) = event.run {
            let next = self.next.entry(run).or_default();
            if event.n != Some(*next) {
                return damage(format!(
                    "event number {next} of its run {run} is missing before it"
                ));
            }
            *next += 1;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<(), Damage> {
        match self.scope {
            Scope::Run(run) if !self.next.contains_key(&run) => {
                Err(Damage::overall(format!("the events of run {run} are missing")))
            }
            _ => self.close_gap(self.past_range),
        }
    }

    fn close_gap(&mut self, is_outside: bool) -> Result<(), Damage> {
        let gap = self.open_gap.take().filter(|_| !is_outside);
        gap.map_or(Ok(()), |seq| Err(Damage::at(seq, "it is left out of the time range")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_range_can_leave_out_nothing_across_a_clock_that_was_set_back() {
        let log = [(0, 1), (0, 4), (0, 8), (1, 1), (1, 2), (1, 3), (1, 5), (1, 7), (2, 1), (2, 4)];
        let time = |day| format!("2030-01-0{day}T00:00:00.000Z");
        let scope = Scope::Time { since: time(4).parse().ok(), until: time(6).parse().ok() };
        let check = |kept: u32| {
            let mut completeness = Completeness::new(scope.clone());
            for (seq, (epoch, day)) in (0..).zip(log) {
                let event = doorward_value::json!({"seq": seq, "time": time(day), "epoch": epoch, "type": "call"});
                match kept >> seq & 1 {
                    1 => completeness
                        .event(&serde_json::from_str(&event.to_string()).unwrap(), false)?,
                    _ => completeness.gap(seq)?,
                }
            }
            completeness.finish()
        };
        let within = 1 << 1 | 1 << 6 | 1 << 9;
        let accepted: Vec<_> = (1 << 9..1 << 10).filter(|&kept| check(kept).is_ok()).collect();
        assert!(accepted.iter().all(|kept| kept & within == within), "{accepted:?}");
        assert!(accepted.len() > 1);
    }
}
