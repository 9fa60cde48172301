//! Erasure of payloads, and the check that each missing payload was erased on the record.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Damage, Event, EventType, Header};

/// Whose payloads a `payloads_erased` event removes, among the events before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Erasure {
    Run(Uuid),
    Person(String),
    Before(DateTime<Utc>),
    /// One event, by its `seq`.
    Event(u64),
}

impl Erasure {
    /// Only events of runs are erased; a policy's text stays.
    pub fn covers(&self, event: &Header) -> bool {
        self.covers_subject(&ContentOwner::of(event))
    }

    fn covers_subject(&self, subject: &ContentOwner) -> bool {
        subject.run.is_some_and(|run| match self {
            Self::Run(erased) => run == *erased,
            Self::Person(person) => subject.person == *person,
            Self::Event(seq) => subject.seq == *seq,
            Self::Before(limit) => subject.time.is_some_and(|time| time < *limit),
        })
    }
}

/// What an erasure leaves out of all that it names. Its event has this as `except`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exceptions {
    /// Events from this time on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<DateTime<Utc>>,
    /// Events from this `seq` on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<u64>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub people: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub runs: BTreeSet<Uuid>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub events: BTreeSet<u64>,
}

impl Exceptions {
    pub fn spare(&self, event: &Header) -> bool {
        self.since.is_some_and(|since| event.time().is_none_or(|time| time >= since))
            || self.from.is_some_and(|from| event.seq >= from)
            || self.people.contains(&*event.person)
            || event.run.is_some_and(|run| self.runs.contains(&run))
            || self.events.contains(&event.seq)
    }

    /// Whether `other` spares all that these do.
    pub fn are_within(&self, other: &Self) -> bool {
        self.since.is_none_or(|own| other.since.is_some_and(|it| it <= own))
            && self.from.is_none_or(|own| other.from.is_some_and(|it| it <= own))
            && self.people.is_subset(&other.people)
            && self.runs.is_subset(&other.runs)
            && self.events.is_subset(&other.events)
    }
}

struct ContentOwner {
    seq: u64,
    run: Option<Uuid>,
    person: String,
    time: Option<DateTime<Utc>>,
}

impl ContentOwner {
    fn of(event: &Header) -> Self {
        Self {
            seq: event.seq,
            run: event.run,
            person: event.person.to_string(),
            time: event.time(),
        }
    }
}

/// Erased payloads whose erasure has not been reached yet, by that erasure's event.
///
/// A few samples stand for any number of them, which keeps memory bounded: if an erasure covers
/// the first, the latest, and the first with another run, another person or no run, it covers all.
#[derive(Default)]
pub(crate) struct AwaitedErasures(BTreeMap<u64, [Option<ContentOwner>; 5]>);

impl AwaitedErasures {
    pub(crate) fn expect(&mut self, by: u64, event: &Header) {
        let [first, other_run, other_person, runless, latest] = self.0.entry(by).or_default();
        let first = first.get_or_insert_with(|| ContentOwner::of(event));
        for (sample, differs) in [
            (other_run, first.run != event.run),
            (other_person, first.person != event.person),
            (runless, event.run.is_none()),
        ] {
            if differs && sample.is_none() {
                *sample = Some(ContentOwner::of(event));
            }
        }
        // A time that cannot be read is covered by no date, so it counts as the latest.
        let rank = |time: Option<DateTime<Utc>>| time.unwrap_or(DateTime::<Utc>::MAX_UTC);
        if latest.as_ref().is_none_or(|latest| rank(latest.time) <= rank(event.time())) {
            *latest = Some(ContentOwner::of(event));
        }
    }

    /// Settles the payloads that name the event `seq` as their erasure.
    pub(crate) fn reach(&mut self, seq: u64, body: &[u8]) -> Result<(), Damage> {
        let Some(samples) = self.0.remove(&seq) else { return Ok(()) };
        let erasure: Option<Erasure> = serde_json::from_slice::<Event>(body)
            .ok()
            .filter(|event| event.r#type == EventType::PayloadsErased)
            .and_then(|mut event| event.detail.remove("of")?.read().ok());
        let covered =
            |subject: &ContentOwner| erasure.as_ref().is_some_and(|it| it.covers_subject(subject));
        unexplained(samples.iter().flatten().filter(|subject| !covered(subject)))
    }

    pub(crate) fn finish(&self) -> Result<(), Damage> {
        unexplained(self.0.values().flatten().flatten())
    }
}

fn unexplained<'a>(subjects: impl Iterator<Item = &'a ContentOwner>) -> Result<(), Damage> {
    match subjects.map(|subject| subject.seq).min() {
        Some(seq) => Err(Damage::at(seq, "its payload is gone, and no recorded erasure covers it")),
        None => Ok(()),
    }
}
