//! Inclusion and consistency proofs (RFC 9162, section 2.1).
//!
//! A proof is the roots of a list of leaf ranges, so making one needs no access to the tree here.

use std::ops::Range;

use crate::Hash;

/// The ranges whose roots prove that leaf `index` is in the tree of `size` leaves.
pub fn inclusion(index: u64, size: u64) -> Vec<Range<u64>> {
    siblings(index, size, |node| node.end - node.start <= 1).1
}

/// The ranges whose roots prove that the tree of `size` leaves extends that of `old`.
pub fn consistency(old: u64, size: u64) -> Vec<Range<u64>> {
    if old == 0 || old >= size {
        return Vec::new();
    }
    let (last, mut proof) = siblings(old - 1, size, |node| node.end == old);
    // A node that starts at zero is the old root, which the verifier has.
    if last.start > 0 {
        proof.insert(0, last);
    }
    proof
}

/// Descends toward `index`. Gives the node where it stopped and its siblings, lowest first.
fn siblings(
    index: u64,
    size: u64,
    stop: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut node, mut siblings) = (0..size, Vec::new());
    while !stop(&node) {
        let middle = node.start + (1 << (node.end - node.start - 1).ilog2());
        let (left, right) = (node.start..middle, middle..node.end);
        let (toward, other) = if index < middle { (left, right) } else { (right, left) };
        siblings.push(other);
        node = toward;
    }
    siblings.reverse();
    (node, siblings)
}

/// Whether `proof` shows `leaf` at `index` in the tree with this `size` and `root`.
pub fn verify_inclusion(index: u64, size: u64, leaf: Hash, proof: &[Hash], root: Hash) -> bool {
    index < size
        && fold_proof(index, leaf, &inclusion(index, size), proof)
            .is_some_and(|(_, new)| new == root)
}

/// Whether `proof` shows that the tree `new` extends the tree `old`. Each is a size and a root.
/// As in RFC 9162, nothing is proved from an empty tree.
pub fn verify_consistency(old: (u64, Hash), new: (u64, Hash), proof: &[Hash]) -> bool {
    if old.0 == 0 || old.0 >= new.0 {
        return old.0 > 0 && old == new && proof.is_empty();
    }
    let ranges = consistency(old.0, new.0);
    let roots = match (old.0.is_power_of_two(), proof, ranges.as_slice()) {
        (true, ..) => fold_proof(old.0 - 1, old.1, &ranges, proof),
        (false, [start, proof @ ..], [_, ranges @ ..]) => {
            fold_proof(old.0 - 1, *start, ranges, proof)
        }
        _ => None,
    };
    roots == Some((old.1, new.1))
}

/// Folds `proof` onto the node at `index`. Gives the root of all up to that node, and of all.
fn fold_proof(
    index: u64,
    node: Hash,
    ranges: &[Range<u64>],
    proof: &[Hash],
) -> Option<(Hash, Hash)> {
    (ranges.len() == proof.len()).then(|| {
        ranges.iter().zip(proof).fold((node, node), |(prefix, whole), (range, &sibling)| {
            if range.start <= index {
                (Hash::node(sibling, prefix), Hash::node(sibling, whole))
            } else {
                (prefix, Hash::node(whole, sibling))
            }
        })
    })
}
