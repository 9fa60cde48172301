//! The RFC 6962 Merkle tree, and the hashes that are stored beside each event.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Only every fourth level is stored: 34 bytes an event, and at most 15 reads a level in a proof.
const STORED_STRIDE: u32 = 4;

/// A SHA-256 digest. As text it is standard base64.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// The digest of `parts`, joined.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut digest = Sha256::new();
        parts.iter().for_each(|part| digest.update(part));
        Self(digest.finalize().into())
    }

    pub fn leaf(entry: &[u8]) -> Self {
        Self::of(&[&[0], entry])
    }

    pub fn node(left: Self, right: Self) -> Self {
        Self::of(&[&[1], &left.0, &right.0])
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        base64::display::Base64Display::new(&self.0, &BASE64_STANDARD).fmt(f)
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Hash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut hash = [0; 32];
        match BASE64_STANDARD.decode_slice(text, &mut hash) {
            Ok(32) => Ok(Self(hash)),
            _ => Err("not a SHA-256 hash in base64"),
        }
    }
}

impl Serialize for Hash {
    fn serialize<S: serde::Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        writer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: serde::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        String::deserialize(reader)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The right edge of a tree: enough to give its root and to go on appending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    /// Roots of perfect subtrees, largest first: one for each bit set in `size`.
    peaks: Vec<Hash>,
}

impl Frontier {
    /// Reads what [`Frontier::to_bytes`] wrote.
    pub fn from_bytes(size: u64, bytes: &[u8]) -> Option<Self> {
        let (peaks, rest) = bytes.as_chunks();
        (rest.is_empty() && peaks.len() == size.count_ones() as usize)
            .then(|| Self { size, peaks: peaks.iter().copied().map(Hash).collect() })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.peaks.iter().flat_map(|peak| peak.0).collect()
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Hash {
        let peaks = self.peaks.iter().copied().rev();
        peaks.reduce(|right, left| Hash::node(left, right)).unwrap_or_else(|| Hash::of(&[]))
    }

    /// Appends a leaf, and adds the hashes that are stored with it to `stored`.
    pub fn push_leaf(&mut self, leaf: Hash, stored: &mut Vec<u8>) {
        stored.extend(leaf.0);
        self.merge(0, leaf, |level, node| {
            if level % STORED_STRIDE == 0 {
                stored.extend(node.0);
            }
        });
    }

    /// Appends `2^level` leaves by their root. False if no such subtree starts here.
    #[must_use]
    pub fn push_subtree(&mut self, level: u32, root: Hash) -> bool {
        let fits = level < 62 && self.size < 1 << 62 && self.size.trailing_zeros() >= level;
        if fits {
            self.merge(level, root, |_, _| ());
        }
        fits
    }

    fn merge(&mut self, mut level: u32, mut node: Hash, mut completed: impl FnMut(u32, Hash)) {
        let before = self.size;
        self.size += 1 << level;
        while before >> level & 1 == 1 {
            node = Hash::node(self.peaks.pop().expect("a peak for each set bit"), node);
            level += 1;
            completed(level, node);
        }
        self.peaks.push(node);
    }
}

/// Covers `range` with the largest perfect subtrees that fit, left to right.
pub fn subtrees(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    cover(range, 1)
}

fn cover(mut range: Range<u64>, stride: u32) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let level = range.end.checked_sub(range.start)?.checked_ilog2()?;
        let level = level.min(range.start.trailing_zeros());
        let start = range.start;
        range.start += 1 << (level - level % stride);
        Some(start..range.start)
    })
}

/// The events whose stored hashes [`stored_root`] reads for `range`.
pub fn stored_at(range: Range<u64>) -> impl Iterator<Item = u64> {
    cover(range, STORED_STRIDE).map(|subtree| subtree.end - 1)
}

/// The root of the tree node that covers `range`. `None` if a stored hash is missing.
pub fn stored_root<'a>(
    range: Range<u64>,
    stored: impl Fn(u64) -> Option<&'a [u8]>,
) -> Option<Hash> {
    let mut frontier = Frontier::default();
    for subtree in cover(range, STORED_STRIDE) {
        let level = (subtree.end - subtree.start).ilog2();
        let root = stored(subtree.end - 1)?.as_chunks().0.get((level / STORED_STRIDE) as usize)?;
        frontier.push_subtree(level, Hash(*root)).then_some(())?;
    }
    Some(frontier.root())
}

/// How many leaves lie under the stored hash at `position` of an event.
pub(crate) fn stored_span(position: usize) -> u64 {
    1 << (position as u32 * STORED_STRIDE)
}
