//! Events that have been copied out of the database.

use std::ops::Range;

use doorward_ledger::Entry;

/// Events whose bytes share one allocation.
#[derive(Default)]
pub struct Entries {
    bytes: Vec<u8>,
    /// Each event's `seq`, and where its body, payload and hashes are.
    events: Vec<(u64, [Range<usize>; 3])>,
}

impl Entries {
    pub fn push(&mut self, Entry { seq, body, payload, hashes }: Entry) {
        let parts = [body, payload, hashes].map(|part| {
            self.bytes.extend_from_slice(&part);
            self.bytes.len() - part.len()..self.bytes.len()
        });
        self.events.push((seq, parts));
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        self.events.iter().map(|(seq, parts)| {
            let [body, payload, hashes] = parts.clone().map(|part| self.bytes[part].into());
            Entry { seq: *seq, body, payload, hashes }
        })
    }
}
