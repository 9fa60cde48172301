//! Erasures that are on record, and the payloads that they cover.

use std::collections::{BTreeSet, HashMap};
use std::ops::{ControlFlow, Range};

use chrono::{DateTime, Utc};
use doorward_ledger::{Entry, Erasure, EventType, Exceptions, Header, Payload};
use doorward_store::Connection;
use doorward_value::Value;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::record::{spans, visit};
use super::times::events_between;
use crate::Result;
use crate::database::state::Slot;
use crate::runs::positions;

/// In the bytes of every erasure's event, and of hardly any other.
const MARK: &str = "\"payloads_erased\"";

/// How far the erasures have got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ErasureProgress {
    /// The events of those that have begun.
    pub(super) unfinished: BTreeSet<u64>,
    /// Earlier releases keep no such list, so a start searches the log from here on.
    pub(super) searched: u64,
}

impl ErasureProgress {
    pub(super) fn slot() -> Slot<Self> {
        Slot::new("erasures")
    }
}

/// Some erasures, each by the number of its event. A lookup takes no longer for having many.
#[derive(Default)]
pub struct ErasureSet {
    runs: HashMap<Uuid, Vec<RecordedErasure>>,
    people: HashMap<String, Vec<RecordedErasure>>,
    events: HashMap<u64, Vec<RecordedErasure>>,
    times: Vec<(DateTime<Utc>, RecordedErasure)>,
    /// Who asked for the newest.
    pub(super) asked_by: Option<String>,
}

struct RecordedErasure {
    seq: u64,
    /// Boxed, since few have any.
    except: Option<Box<Exceptions>>,
}

impl RecordedErasure {
    fn spares(&self, event: &Header) -> bool {
        self.except.as_ref().is_some_and(|it| it.spare(event))
    }

    /// Whether it leaves out no more than an `earlier` one of the same things.
    fn replaces(&self, earlier: &Self) -> bool {
        self.except
            .as_ref()
            .is_none_or(|own| earlier.except.as_ref().is_some_and(|it| own.are_within(it)))
    }
}

impl ErasureSet {
    /// Those that may not be finished.
    pub fn unfinished(connection: &mut dyn Connection) -> Result<Self> {
        let seqs = match ErasureProgress::slot().read(connection)? {
            Some(progress) => progress.unfinished,
            None => Self::search(connection, 0)?.0,
        };
        Self::at(connection, seqs)
    }

    /// The events from `start` on that look like erasures, and where the log ended.
    pub(super) fn search(
        connection: &mut dyn Connection,
        start: u64,
    ) -> Result<(BTreeSet<u64>, u64)> {
        const AT_ONCE: u64 = 1 << 16;
        let (mut seqs, size) = (BTreeSet::new(), connection.head()?.size);
        for start in (start..size).step_by(AT_ONCE as usize) {
            seqs.extend(connection.find(start..size.min(start + AT_ONCE), MARK)?);
        }
        Ok((seqs, size))
    }

    /// The erasures among these events, which are in order.
    pub fn at(
        connection: &mut dyn Connection,
        seqs: impl IntoIterator<Item = u64>,
    ) -> Result<Self> {
        let mut set = Self::default();
        for span in spans(seqs) {
            visit(connection, span, |entry| {
                set.add(&entry);
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(set)
    }

    /// Takes in the log's next event, if it is an erasure.
    pub fn add(&mut self, entry: &Entry) {
        let is_marked = || str::from_utf8(&entry.body).is_ok_and(|body| body.contains(MARK));
        let event = (entry.payload.is_empty() && is_marked()).then(|| entry.event().ok()).flatten();
        let Some(event) = event.filter(|it| it.r#type == EventType::PayloadsErased) else { return };
        let Some(Ok(erasure)) = event.detail.get("of").map(Value::read::<Erasure>) else { return };
        // Exceptions that cannot be read must not turn into none.
        let Ok(except) = event.detail.get("except").map(Value::read).transpose() else {
            return;
        };
        self.insert(erasure, entry.seq, except);
        self.asked_by = Some(event.person.unwrap_or_default().into());
    }

    /// What `erasures` would cover if they were recorded from `seq` on, with no exception.
    pub(super) fn supposing(erasures: &[Erasure], seq: u64) -> Self {
        let mut set = Self { asked_by: Some(String::new()), ..Self::default() };
        erasures
            .iter()
            .zip(seq..)
            .for_each(|(erasure, seq)| set.insert(erasure.clone(), seq, None));
        set
    }

    fn insert(&mut self, erasure: Erasure, seq: u64, except: Option<Box<Exceptions>>) {
        let new = RecordedErasure { seq, except };
        let same = match erasure {
            Erasure::Run(run) => self.runs.entry(run).or_default(),
            Erasure::Person(person) => self.people.entry(person).or_default(),
            Erasure::Event(seq) => self.events.entry(seq).or_default(),
            Erasure::Before(time) => {
                self.times.retain(|(until, earlier)| *until > time || !new.replaces(earlier));
                return self.times.push((time, new));
            }
        };
        same.retain(|earlier| !new.replaces(earlier));
        same.push(new);
    }

    pub fn is_empty(&self) -> bool {
        self.asked_by.is_none()
    }

    /// The newest erasure that covers `entry`, if that still has its payload.
    pub fn owed_to(&self, entry: &Entry) -> Option<u64> {
        if self.is_empty() || !matches!(entry.payload(), Payload::Kept { .. }) {
            return None;
        }
        let event: Header = serde_json::from_slice(&entry.body).ok()?;
        let named = [
            self.runs.get(&event.run?),
            self.people.get(&*event.person),
            self.events.get(&event.seq),
        ];
        let by_time = self.times.iter().filter(|(time, _)| Erasure::Before(*time).covers(&event));
        let covering = named.into_iter().flatten().flatten().chain(by_time.map(|(_, by)| by));
        covering.filter(|it| !it.spares(&event)).map(|it| it.seq).max().filter(|&by| by > entry.seq)
    }

    /// Stretches of the log that hold all that is covered. They do not overlap.
    pub fn stretches(&self, connection: &mut dyn Connection) -> Result<Vec<Range<u64>>> {
        let mut whole_to = self.people.values().flatten().map(|it| it.seq).max().unwrap_or(0);
        let size = connection.head()?.size;
        for &(time, RecordedErasure { seq: by, .. }) in &self.times {
            let earlier = events_between(connection, None, Some(time), by.min(size))?;
            whole_to = earlier.into_iter().map(|stretch| stretch.end).fold(whole_to, u64::max);
        }
        let mut single: BTreeSet<u64> = self.events.keys().copied().collect();
        for &run in self.runs.keys() {
            single.extend(positions::seqs(connection, run)?);
        }
        Ok(std::iter::once(0..whole_to).chain(spans(single.split_off(&whole_to))).collect())
    }
}
