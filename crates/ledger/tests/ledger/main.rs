//! The ledger's formats against public vectors, an independent implementation and a simple model.

mod interop;
#[path = "../../../../tests/outside_data.rs"]
mod outside_data;
mod proofs;
mod vectors;

use std::ops::Range;

use doorward_ledger::{Frontier, Hash, tree};

/// A log in memory, with the hashes that a store would keep.
#[derive(Default)]
struct Log {
    frontier: Frontier,
    stored: Vec<Vec<u8>>,
}

impl Log {
    fn of<T: AsRef<[u8]>>(entries: impl IntoIterator<Item = T>) -> Self {
        let mut log = Self::default();
        for entry in entries {
            let mut stored = Vec::new();
            log.frontier.push_leaf(Hash::leaf(entry.as_ref()), &mut stored);
            log.stored.push(stored);
        }
        log
    }

    fn numbered(size: u64) -> Self {
        Self::of((0..size).map(u64::to_be_bytes))
    }

    fn root(&self, range: Range<u64>) -> Hash {
        let stored = |seq| self.stored.get(seq as usize).map(Vec::as_slice);
        tree::stored_root(range, stored).expect("the range is in the log")
    }

    fn proof(&self, ranges: Vec<Range<u64>>) -> Vec<Hash> {
        ranges.into_iter().map(|range| self.root(range)).collect()
    }
}
