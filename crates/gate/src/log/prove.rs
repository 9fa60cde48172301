//! Proving that a few events are what was recorded, before anyone is shown them.

use std::collections::{BTreeMap, HashMap};
use std::ops::{ControlFlow, Range};

use doorward_ledger::{Damage, Entry, Erasure, EventType, Frontier, Hash, Header, tree};
use doorward_store::Connection;

use crate::database::head;
use crate::{Error, Reader, Record, Result, has_its_payload};

impl Reader {
    /// The event `seq`, proven.
    pub fn record(&self, connection: &mut dyn Connection, seq: u64) -> Result<Record> {
        let record = Record::read(connection, seq)?;
        self.prove(connection, std::slice::from_ref(&record))?;
        Ok(record)
    }

    /// Fails unless each of `records` is in the log under its head, and a recorded erasure covers
    /// each payload that is gone. The cost grows with the logarithm of the log's size.
    pub fn prove(&self, connection: &mut dyn Connection, records: &[Record]) -> Result<()> {
        let mut erasures = HashMap::new();
        for by in records.iter().filter_map(|record| record.erased_by) {
            if let std::collections::hash_map::Entry::Vacant(place) = erasures.entry(by) {
                place.insert(Record::read(connection, by)?);
            }
        }
        let leaves: BTreeMap<u64, Hash> =
            records.iter().chain(erasures.values()).map(|it| (it.event.seq, it.hash)).collect();
        if !self.includes(connection, &leaves)? {
            for (&seq, &leaf) in &leaves {
                if !self.includes(connection, &BTreeMap::from([(seq, leaf)]))? {
                    return Err(
                        Damage::at(seq, "it was edited, or the hashes beside it were").into()
                    );
                }
            }
            return Err(Error::damaged("the stored hashes do not lead to the log's head"));
        }
        for record in records {
            record.erased_by.map_or(Ok(()), |by| require_covered(&erasures[&by], record))?;
        }
        Ok(())
    }

    /// Shows the events `seqs` to `seen` with their hashes, until it has had enough, and then fails
    /// unless all that it saw is genuine. It costs little more than hashing them.
    pub(crate) fn each_proven(
        &self,
        connection: &mut dyn Connection,
        seqs: Range<u64>,
        mut seen: impl FnMut(&Entry) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        const AT_ONCE: u64 = 1 << 13;
        let (mut tree, mut hashes, mut erasures) =
            (Frontier::default(), Vec::new(), HashMap::new());
        extend(&mut tree, connection, seqs.start)?;
        let mut flow = Ok(ControlFlow::Continue(()));
        while tree.size() < seqs.end && flow.clone()?.is_continue() {
            let (part, mut erased) = (tree.size()..seqs.end.min(tree.size() + AT_ONCE), Vec::new());
            let mut take = |entry: &Entry| {
                let seq = tree.size();
                hashes.clear();
                tree.push_leaf(Hash::leaf(&entry.body), &mut hashes);
                if entry.seq != seq || *entry.hashes != hashes {
                    return Err(
                        Damage::at(seq, "it is missing, or it or its hashes were edited").into()
                    );
                } else if !has_its_payload(entry) {
                    erased.extend(Some(Record::new(entry)?).filter(|record| record.erased));
                }
                seen(entry)
            };
            connection.events(part.clone(), &mut |entry| {
                flow = take(&entry);
                *flow.as_ref().unwrap_or(&ControlFlow::Break(()))
            })?;
            if flow.clone()?.is_continue() && tree.size() < part.end {
                return Err(Damage::at(tree.size(), "it is missing").into());
            }
            for (by, record) in erased.iter().filter_map(|it| Some((it.erased_by?, it))) {
                if let std::collections::hash_map::Entry::Vacant(place) = erasures.entry(by) {
                    place.insert(self.record(connection, by)?);
                }
                require_covered(&erasures[&by], record)?;
            }
        }
        let head = head::frontier(&connection.head()?, self.keyring())?;
        extend(&mut tree, connection, head.size())?;
        let rewritten =
            || Damage::at(seqs.start, "from here, the events do not lead to the log's head");
        (tree == head).then_some(()).ok_or_else(|| rewritten().into())
    }

    /// Whether the log has these leaves. It needs no snapshot: the head is read after the events
    /// were, and the hashes below a head never change.
    fn includes(
        &self,
        connection: &mut dyn Connection,
        leaves: &BTreeMap<u64, Hash>,
    ) -> Result<bool> {
        let Some((&last, _)) = leaves.last_key_value() else { return Ok(true) };
        let head = head::frontier(&connection.head()?, self.keyring())?;
        if last >= head.size() {
            return Ok(false);
        }
        let starts = [0].into_iter().chain(leaves.keys().map(|seq| seq + 1));
        let ends = leaves.keys().copied().chain([head.size()]);
        let gaps: Vec<_> =
            starts.zip(ends).flat_map(|(start, end)| tree::subtrees(start..end)).collect();
        let between = gaps.iter().zip(connection.roots(&gaps)?);
        let nodes: BTreeMap<u64, (u32, Hash)> = between
            .map(|(gap, root)| (gap.start, ((gap.end - gap.start).ilog2(), root)))
            .chain(leaves.iter().map(|(&seq, &leaf)| (seq, (0, leaf))))
            .collect();
        let mut rebuilt = Frontier::default();
        let fits = nodes.into_values().all(|(level, root)| rebuilt.push_subtree(level, root));
        Ok(fits && rebuilt == head)
    }
}

/// Adds stored subtrees to `tree` until it has `size` leaves.
fn extend(tree: &mut Frontier, connection: &mut dyn Connection, size: u64) -> Result<()> {
    let nodes: Vec<_> = tree::subtrees(tree.size()..size).collect();
    for (node, root) in nodes.iter().zip(connection.roots(&nodes)?) {
        let _fits = tree.push_subtree((node.end - node.start).ilog2(), root);
    }
    Ok(())
}

/// Fails unless the event `erasure` accounts for the missing payload of `record`.
fn require_covered(erasure: &Record, record: &Record) -> Result<()> {
    let scope = erasure.event.detail.get("of").and_then(|of| of.read::<Erasure>().ok());
    let body = serde_json::to_vec(&record.event).unwrap_or_default();
    let header = serde_json::from_slice::<Header>(&body).ok();
    let is_covered = erasure.event.r#type == EventType::PayloadsErased
        && record.event.seq < erasure.event.seq
        && scope.zip(header).is_some_and(|(scope, header)| scope.covers(&header));
    let reason = "its payload is gone, and no recorded erasure covers it";
    is_covered.then_some(()).ok_or_else(|| Damage::at(record.event.seq, reason).into())
}

impl Record {
    /// Fails unless what the state says of this event `agrees` with it.
    pub fn confirm(&self, agrees: bool) -> Result<()> {
        let reason = "the state beside the log was changed, and no longer agrees with this event";
        agrees.then_some(()).ok_or_else(|| Damage::at(self.event.seq, reason).into())
    }
}
