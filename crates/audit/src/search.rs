//! Searching events.

use std::ops::ControlFlow;

use chrono::{DateTime, Utc};
use doorward_gate::index::unversioned;
use doorward_gate::{Keyring, PAGE_BYTES, Record, events_between, positions, visit};
use doorward_ledger::Header;
use doorward_policy::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::{ArgumentSearch, Audit, Result, known_value};

/// A page ends after this many events have been looked at, however few matched.
const MAX_SCANNED: u64 = 200_000;
const DEFAULT_LIMIT: usize = 500;
const MAX_LIMIT: usize = 5000;

/// What to look for. All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventFilter {
    /// Events of this person's runs, and what they decided or changed.
    pub person: Option<String>,
    pub agent: Option<String>,
    /// Without a version, this matches every version.
    pub tool: Option<String>,
    pub verdict: Option<Verdict>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    /// `PATH=VALUE`, or with `!=`, `>`, `>=`, `<` or `<=`, where dots in the path descend. Or a bare
    /// value to find in any argument.
    #[schemars(with = "Option<String>")]
    pub arg: Option<ArgumentSearch>,
    /// A value anywhere in an event's payload, even if it is masked there.
    pub value: Option<String>,
    /// The `next` of the page before.
    pub from: Option<u64>,
    /// 500 unless given, and at most 5,000.
    pub limit: Option<usize>,
}

/// One page of events, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventPage {
    #[schemars(with = "Vec<Map<String, Value>>")]
    pub events: Vec<Record>,
    /// Where the next page starts, and where events that come later will be found.
    pub next: u64,
    /// Whether there is already more to read from `next`.
    pub more: bool,
}

impl EventFilter {
    /// It cannot tell what a mask stands for, which takes the signing key.
    pub fn admits(&self, record: &Record) -> bool {
        self.admits_with(record, None)
    }

    fn admits_with(&self, record: &Record, keyring: Option<&Keyring>) -> bool {
        let event = &record.event;
        let is = |wanted: &Option<String>, found: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == found
        };
        let person = self.person.as_deref().map(str::to_lowercase);
        (is(&person, event.person.as_deref()) || person.as_deref() == event.text("by"))
            && self.from.is_none_or(|from| event.seq >= from)
            && is(&self.agent, event.agent.as_deref())
            && (is(&self.tool, event.name.as_deref())
                || self.tool.as_deref() == event.name.as_deref().map(unversioned))
            && self.verdict.is_none_or(|verdict| event.verdict == Some(verdict.into()))
            && self.since.is_none_or(|since| event.time >= since)
            && self.until.is_none_or(|until| event.time < until)
            && self.arg.as_ref().is_none_or(|arg| {
                record.member("args").is_some_and(|args| {
                    arg.matches(args)
                        || keyring.is_some_and(|keyring| {
                            arg.matches_masked(args, |value| record.masks_value(keyring, value))
                        })
                })
            })
            && self.value.as_deref().is_none_or(|value| known_value::is_in(record, value, keyring))
    }

    /// Text that a matching event's bytes must hold. Most events are passed over on this alone.
    fn needles(&self) -> Vec<String> {
        let person = self.person.as_deref().map(str::to_lowercase);
        let verdict = self.verdict.map(|verdict| verdict.as_str().to_owned());
        let texts = [&person, &self.agent, &self.tool, &verdict].into_iter().flatten();
        texts
            .map(|text| Value::from(text.as_str()).to_string().trim_matches('"').to_owned())
            .collect()
    }
}

impl Audit {
    /// The next page of the events that `filter` admits.
    pub fn search(&self, filter: &EventFilter) -> Result<EventPage> {
        if filter.value.is_some() && self.keyring().is_none() {
            return Err(doorward_gate::Error::Invalid(
                "finding a masked value takes the signing key".into(),
            ));
        }
        let (limit, needles) =
            (filter.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT), filter.needles());
        self.store.with(|connection| {
            let size = connection.head()?.size;
            let from = filter.from.unwrap_or(0);
            let ranges = events_between(connection, filter.since, filter.until, size)?;
            // Where the clock was set back, `admits` passes over what lies between the ranges.
            let first = ranges.iter().find(|range| range.end > from).or(ranges.last());
            let range =
                first.zip(ranges.last()).map_or(size..size, |(first, last)| first.start..last.end);
            let start = range.start.max(from);
            let (mut events, mut bytes, mut next) =
                (Vec::new(), 0, range.end.min(start.saturating_add(MAX_SCANNED)).max(start));
            visit(connection, start..next, |entry| {
                let body = str::from_utf8(&entry.body).unwrap_or_default();
                let is_call = || {
                    serde_json::from_str::<Header>(body)
                        .is_ok_and(|it| it.r#type == doorward_ledger::EventType::Call)
                };
                if needles.iter().all(|needle| body.contains(needle))
                    && (filter.arg.is_none() || is_call())
                {
                    let record = Record::new(&entry)?;
                    if filter.admits_with(&record, self.keyring()) {
                        bytes += entry.payload.len();
                        events.push(record);
                    }
                }
                if events.len() < limit && bytes < PAGE_BYTES {
                    return Ok(ControlFlow::Continue(()));
                }
                next = entry.seq + 1;
                Ok(ControlFlow::Break(()))
            })?;
            self.prove(connection, &events)?;
            Ok(EventPage { events, next, more: next < range.end })
        })
    }

    /// A page of one run's own events, from its event number `from`.
    pub fn run_events(&self, run: Uuid, from: u64, limit: Option<usize>) -> Result<EventPage> {
        let limit = limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT) as u64;
        self.store.with(|connection| {
            let places = positions::read(connection, run, from..from.saturating_add(limit + 1))?;
            let events = Record::read_all(connection, &places[..places.len().min(limit as usize)])?;
            self.prove(connection, &events)?;
            for (record, n) in events.iter().zip(from..) {
                record.confirm((record.event.run, record.event.n) == (Some(run), Some(n)))?;
            }
            let next = events.last().and_then(|record| record.event.n).map_or(from, |n| n + 1);
            let more = events.len() < places.len();
            Ok(EventPage { events, next, more })
        })
    }
}
