//! The search index of one stretch of the log: for each term, the blocks of events that have it.
//!
//! A stretch has 256 blocks. Its terms are spread over shards, so that a lookup reads one small
//! shard. A shard is a count of bits, then sorted numbers as varints of their differences. Each
//! number is that many bits of a term's hash, followed by the eight of a block.

use std::collections::HashMap;
use std::ops::Range;

use doorward_ledger::Entry;

use crate::terms::terms;
use crate::{Term, WantedTerms};

pub const SHARDS: usize = 64;
const BLOCKS: u64 = 256;
/// With this many bits more than a shard's terms need, one lookup in a thousand names a wrong block.
const SPARE_BITS: u32 = 10;
/// A block with more terms than this for each event is instead named by every lookup.
const TERMS_FOR_AN_EVENT: u64 = 64;
/// In place of a hash's bits, for such a block.
const EVERY_TERM: u64 = 0;

impl Term {
    fn shard(self) -> usize {
        self.0 as usize % SHARDS
    }

    fn bits(self, count: u32) -> u64 {
        (self.0 >> (64 - count)).max(EVERY_TERM + 1)
    }
}

/// Takes the events of a stretch, in order.
pub struct IndexBuilder {
    start: u64,
    block_events: u64,
    block: u64,
    in_block: foldhash::HashSet<Term>,
    /// Hashes, with a block's number in place of their last byte.
    shards: Vec<Vec<u64>>,
    crowded: Vec<u64>,
}

impl IndexBuilder {
    /// The events may end before `stretch` does.
    pub fn new(stretch: Range<u64>) -> Self {
        Self {
            start: stretch.start,
            block_events: (stretch.end - stretch.start) / BLOCKS,
            block: 0,
            in_block: Default::default(),
            shards: vec![Vec::new(); SHARDS],
            crowded: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry) {
        let block = (entry.seq - self.start) / self.block_events;
        if block != self.block {
            self.end_block();
            self.block = block;
        }
        if !self.is_crowded() {
            terms(entry, &mut |term| _ = self.in_block.insert(term));
        }
    }

    fn is_crowded(&self) -> bool {
        self.in_block.len() as u64 > TERMS_FOR_AN_EVENT * self.block_events
    }

    fn end_block(&mut self) {
        if self.is_crowded() {
            self.crowded.push(self.block);
            self.in_block = Default::default();
        }
        for term in self.in_block.drain() {
            self.shards[term.shard()].push(term.0 & !0xff | self.block);
        }
    }

    pub fn finish(mut self) -> Vec<Vec<u8>> {
        self.end_block();
        let encode = |mut postings: Vec<u64>| {
            postings.sort_unstable();
            let terms = postings.chunk_by(|a, b| a >> 8 == b >> 8).count();
            let bits = terms.max(1).ilog2() + SPARE_BITS;
            postings.iter_mut().for_each(|it| *it = Term(*it).bits(bits) << 8 | *it & 0xff);
            postings.extend(self.crowded.iter().map(|block| EVERY_TERM << 8 | block));
            postings.sort();
            postings.dedup();
            let (mut shard, mut last) = (vec![bits as u8], 0);
            for posting in postings {
                let mut step = posting - std::mem::replace(&mut last, posting);
                while step >= 0x80 {
                    shard.push(step as u8 | 0x80);
                    step >>= 7;
                }
                shard.push(step as u8);
            }
            shard
        };
        self.shards.into_iter().map(encode).collect()
    }
}

/// Some of a stretch's blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blocks([u64; 4]);

impl Blocks {
    const NONE: Self = Self([0; 4]);
    pub const ALL: Self = Self([u64::MAX; 4]);

    /// Those in both, if there are any.
    pub fn shared_with(self, other: Self) -> Option<Self> {
        Some(Self(std::array::from_fn(|word| self.0[word] & other.0[word])))
            .filter(|it| *it != Self::NONE)
    }

    fn with(term: Term, shard: &[u8]) -> Self {
        let Some((&bits @ 1..=56, steps)) = shard.split_first() else { return Self::ALL };
        let (wanted, mut found) = (term.bits(bits.into()), Self::NONE);
        let (mut posting, mut shift) = (0_u64, 0);
        for &byte in steps {
            posting = posting.wrapping_add(u64::from(byte & 0x7f).wrapping_shl(shift));
            shift = if byte < 0x80 { 0 } else { shift.wrapping_add(7) };
            if posting >> 8 > wanted {
                break;
            } else if byte < 0x80 && [wanted, EVERY_TERM].contains(&(posting >> 8)) {
                found.0[(posting & 0xff) as usize / 64] |= 1 << (posting % 64);
            }
        }
        found
    }

    /// The events `within` that these blocks of `stretch` hold. Neighbours are joined.
    pub fn stretches(self, stretch: Range<u64>, within: Range<u64>) -> Vec<Range<u64>> {
        let (events, mut found) =
            ((stretch.end - stretch.start) / BLOCKS, Vec::<Range<u64>>::new());
        for block in
            (0..BLOCKS).filter(|block| self.0[*block as usize / 64] >> (block % 64) & 1 == 1)
        {
            let start = stretch.start + block * events;
            let seqs = start.max(within.start)..(start + events).min(within.end);
            match found.last_mut() {
                _ if seqs.is_empty() => {}
                Some(last) if last.end == seqs.start => last.end = seqs.end,
                _ => found.push(seqs),
            }
        }
        found
    }
}

impl WantedTerms {
    /// The parts that must all be there.
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) => parts.iter().flat_map(Self::parts).collect(),
            one => vec![one],
        }
    }

    /// The shards that a lookup may read.
    pub fn shards(&self) -> Vec<usize> {
        let mut shards = match self {
            Self::Text(term, _) | Self::Argument(term) => vec![term.shard()],
            Self::ControlAct => vec![Term::CONTROL_ACT.shard()],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::shards).collect(),
        };
        shards.sort_unstable();
        shards.dedup();
        shards
    }

    /// The blocks of a stretch that may hold a match. A shard that is absent rules none out.
    pub fn blocks<Shard: AsRef<[u8]>, E>(
        &self,
        mut read: impl FnMut(usize) -> Result<Option<Shard>, E>,
    ) -> Result<Blocks, E> {
        let mut shards = HashMap::new();
        self.fold(&mut |term| {
            if let std::collections::hash_map::Entry::Vacant(place) = shards.entry(term.shard()) {
                place.insert(read(term.shard())?);
            }
            Ok(shards[&term.shard()]
                .as_ref()
                .map_or(Blocks::ALL, |it| Blocks::with(term, it.as_ref())))
        })
    }

    fn fold<E>(&self, of: &mut dyn FnMut(Term) -> Result<Blocks, E>) -> Result<Blocks, E> {
        let (parts, mut blocks, settled, join): (_, _, _, fn(u64, u64) -> u64) = match self {
            Self::Text(term, _) | Self::Argument(term) => return of(*term),
            Self::ControlAct => return of(Term::CONTROL_ACT),
            Self::All(parts) => (parts, Blocks::ALL, Blocks::NONE, |a, b| a & b),
            Self::Any(parts) => (parts, Blocks::NONE, Blocks::ALL, |a, b| a | b),
        };
        for part in parts {
            let other = part.fold(of)?;
            blocks = Blocks(std::array::from_fn(|word| join(blocks.0[word], other.0[word])));
            if blocks == settled {
                break;
            }
        }
        Ok(blocks)
    }
}

#[cfg(test)]
mod tests {
    use doorward_value::json;

    use super::*;

    #[test]
    fn a_lookup_names_every_block_with_a_match_and_few_others() {
        let stretch = 5000..5000 + 4 * BLOCKS;
        let (mut builder, crowded) = (IndexBuilder::new(stretch.clone()), 5100);
        for seq in stretch.clone() {
            let many = Vec::from_iter((0..300).filter(|_| seq == crowded));
            let body = json!({"type": "call", "name": format!("tool_{}", seq % 8)}).to_string();
            let payload = json!({"args": {"customer": format!("c{}", seq % 500), "many": many}});
            let payload = [&[7; 16], payload.to_string().as_bytes()].concat().into();
            builder.push(&Entry {
                seq,
                body: body.into_bytes().into(),
                payload,
                ..Entry::default()
            });
        }
        let shards = builder.finish();
        let found = |wanted: WantedTerms| -> Vec<u64> {
            let blocks = wanted.blocks(|shard| Ok::<_, ()>(shards.get(shard))).unwrap();
            blocks.stretches(stretch.clone(), stretch.clone()).into_iter().flatten().collect()
        };
        let mut named = 0;
        for customer in 0..500 {
            let seqs = found(WantedTerms::in_arguments(&format!("c{customer}")));
            assert!(
                stretch.clone().filter(|seq| seq % 500 == customer).all(|it| seqs.contains(&it))
            );
            named += seqs.len();
        }
        // Each event brings its block of four, and each lookup the crowded block.
        assert!(named < 4 * 1024 + 4 * 500 + 100, "{named}");
        assert!(found(WantedTerms::in_arguments("299")).contains(&crowded));
        let both = WantedTerms::All(vec![
            WantedTerms::in_event("tool_0"),
            WantedTerms::in_arguments("c0"),
        ]);
        assert_eq!(found(both), [5000..5004, 5100..5104, 6000..6004].map(Vec::from_iter).concat());
        assert_eq!(found(WantedTerms::ANYTHING).len(), 1024);
    }
}
