//! Recording what a model is sent, once for each run.
//!
//! Each request repeats its conversation, instructions and tools. So a call's payload holds the
//! parts that are new to its run, and says which earlier calls hold the rest.
//!
//! The state lists the parts that a run has on record, and each node keeps a copy of that list.
//! A payload is made from the copy, and its step checks that the copy was good enough.

mod abridge;
pub(crate) mod list;

use std::sync::Arc;

use doorward_value::MapIdentity;
use foldhash::HashMap;
use parking_lot::Mutex;
use uuid::Uuid;

pub(super) use self::abridge::{Abridged, abridge};
pub use self::abridge::{EarlierMember, Stretch};
use self::list::{ListNews, ListVersion, PartPlace};

const CACHE_BYTES: u64 = 48 << 20;
const BYTES_PER_PART: u64 = 160;

/// This node's copy of one run's list. It holds only what is durable.
#[derive(Default)]
pub(super) struct KnownParts {
    version: ListVersion,
    places: HashMap<u64, PartPlace>,
    /// Of the objects that a door keeps from one request to the next, by their member.
    digests: HashMap<(&'static str, MapIdentity), u64>,
}

impl KnownParts {
    fn note_digest(&mut self, item: (&'static str, MapIdentity), digest: u64) {
        if self.digests.len() == self.digests.capacity() {
            self.digests.retain(|(_, item), _| item.is_alive());
            self.digests.reserve(self.digests.len());
        }
        self.digests.insert(item, digest);
    }
}

#[derive(Clone)]
struct PartsWeight;

type Weighed = (Arc<Mutex<KnownParts>>, usize);

impl quick_cache::Weighter<Uuid, Weighed> for PartsWeight {
    fn weight(&self, _: &Uuid, (_, parts): &Weighed) -> u64 {
        (*parts as u64 + 8) * BYTES_PER_PART
    }
}

/// The copies for the runs that have lately called a model.
pub(super) struct KnownPartsCache(quick_cache::sync::Cache<Uuid, Weighed, PartsWeight>);

impl KnownPartsCache {
    pub(super) fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(1000, CACHE_BYTES, PartsWeight))
    }

    pub(super) fn of(&self, run: Uuid) -> Arc<Mutex<KnownParts>> {
        self.0.get(&run).unwrap_or_default().0
    }

    /// Brings `known` up to date with what a step has committed.
    pub(super) fn learn(&self, run: Uuid, known: &Arc<Mutex<KnownParts>>, news: ListNews) {
        let ListNews { after, parts } = news;
        let mut copy = known.lock();
        if copy.version.start != after.start {
            *copy = KnownParts::default();
            copy.version.start = after.start;
        } else if parts.is_empty() {
            return;
        }
        if let Some(seen) = copy.version.parts.checked_sub(after.parts) {
            copy.version.parts = copy.version.parts.max(after.parts + parts.len());
            copy.places.extend(parts.into_iter().skip(seen));
        }
        let size = copy.version.parts;
        drop(copy);
        self.0.insert(run, (known.clone(), size));
    }
}
