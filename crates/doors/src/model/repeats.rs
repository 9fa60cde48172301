//! What a caller sends again with every turn is not parsed, searched or written again.
//!
//! A part is a message, a tool or the instructions. The node remembers each part's text and value.
//! Nothing is taken on trust: a part is used only where the text, or later the value, is equal.

mod reading;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use doorward_content::{Redactor, SearchId};
use doorward_gate::Party;
use doorward_policy::model::Endpoint;
use doorward_value::Value;
use doorward_web::REPEAT_IS_LIGHTER;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use super::spelling::{Spelt, respell_with};

const CACHE_BYTES: u64 = 64 << 20;
const TYPICAL_PART_BYTES: u64 = 4 << 10;
const BYTES_PER_VALUE: usize = 120;

/// The parts that callers have lately sent. No caller's are used for another, whose timing would tell.
pub(crate) struct SeenParts(quick_cache::sync::Cache<PartKey, Arc<Part>, PartWeight, RandomState>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct PartKey {
    party: Party,
    /// With the place, this decides how the part is masked.
    endpoint: Endpoint,
    place: PartPlace,
    /// A hash of its first bytes, since its length is not known before it is read.
    start: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PartPlace {
    member: &'static str,
    /// If the member is a list.
    index: Option<usize>,
}

struct Part {
    text: Box<str>,
    value: Value,
    values: usize,
    /// The last search that found nothing in it.
    is_clean_for: Mutex<Option<SearchId>>,
}

impl Part {
    /// As many new bytes take as long to judge and record. A value is as much work as two bytes can be.
    fn effort(&self) -> usize {
        match *self.is_clean_for.lock() {
            Some(_) => self.text.len() / REPEAT_IS_LIGHTER + 2 * self.values,
            None => self.text.len(),
        }
    }
}

#[derive(Clone)]
struct PartWeight;

impl quick_cache::Weighter<PartKey, Arc<Part>> for PartWeight {
    fn weight(&self, _: &PartKey, part: &Arc<Part>) -> u64 {
        (2 * part.text.len() + BYTES_PER_VALUE * (part.values + 2)) as u64
    }
}

impl Default for SeenParts {
    fn default() -> Self {
        let parts = (CACHE_BYTES / TYPICAL_PART_BYTES) as usize;
        let (hasher, lifecycle) = Default::default();
        Self(quick_cache::sync::Cache::with(parts, CACHE_BYTES, PartWeight, hasher, lifecycle))
    }
}

/// The remembered parts of one request, in the order of its text.
#[derive(Default)]
pub(super) struct Repeats(Vec<Occurrence>);

struct Occurrence {
    place: PartPlace,
    offset: usize,
    part: Arc<Part>,
}

impl Repeats {
    /// Has `mask` mask `request` with `redactor`, but for the parts in which that has found nothing before.
    pub fn mask(&self, redactor: &Redactor, request: &mut Value, mask: impl FnOnce(&mut Value)) {
        let search = redactor.search_id();
        let (mut set_aside, mut searched) = (Vec::new(), Vec::new());
        for found in &self.0 {
            let Some(value) = found.unchanged_in(request) else { continue };
            match found.part.is_clean_for.lock().as_ref() == Some(&search) {
                true => set_aside.push((found, value.take())),
                false => searched.push(found),
            }
        }
        mask(request);
        for found in searched.into_iter().filter(|it| it.unchanged_in(request).is_some()) {
            *found.part.is_clean_for.lock() = Some(search.clone());
        }
        for (found, value) in set_aside {
            *found.place.within(request).expect("a mask moves no part") = value;
        }
    }

    /// As [`super::spelling::respell`].
    pub fn respell(&self, original: &str, request: &Value) -> String {
        let spelt = self.0.iter().map(|Occurrence { offset, part, .. }| Spelt {
            place: *offset..offset + part.text.len(),
            value: &part.value,
        });
        respell_with(original, request, &spelt.collect::<Vec<_>>())
    }
}

impl Occurrence {
    fn unchanged_in<'a>(&self, request: &'a mut Value) -> Option<&'a mut Value> {
        self.place.within(request).filter(|value| **value == self.part.value)
    }
}

impl PartPlace {
    fn within(self, request: &mut Value) -> Option<&mut Value> {
        let member = request.get_mut(self.member)?;
        match self.index {
            Some(index) => member.get_mut(index),
            None => Some(member),
        }
    }
}
