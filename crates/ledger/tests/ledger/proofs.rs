use doorward_ledger::witness::{AddCheckpoint, Rejection};
use doorward_ledger::{Checkpoint, Frontier, Hash, Signer, proof, tree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Log;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

    #[test]
    fn true_proofs_hold_and_altered_ones_do_not(size in 2..5000u64, pick: u64, spoil: usize) {
        let (log, index) = (Log::numbered(size), pick % (size - 1));
        let root = log.frontier.root();
        let leaf = Hash::leaf(&index.to_be_bytes());
        let old = (index + 1, log.root(0..index + 1));
        let mut inclusion = log.proof(proof::inclusion(index, size));
        let mut consistency = log.proof(proof::consistency(old.0, size));
        prop_assert!(proof::verify_inclusion(index, size, leaf, &inclusion, root));
        prop_assert!(proof::verify_consistency(old, (size, root), &consistency));

        for proof in [&mut inclusion, &mut consistency] {
            let position = spoil % proof.len();
            proof[position].0[0] ^= 1;
        }
        prop_assert!(!proof::verify_inclusion(index, size, leaf, &inclusion, root));
        prop_assert!(!proof::verify_consistency(old, (size, root), &consistency));
    }

    #[test]
    fn subtrees_rebuild_the_root_wherever_the_log_is_cut(size in 1..5000u64, cut: u64) {
        let (log, cut) = (Log::numbered(size), cut % size);
        let mut frontier = Frontier::default();
        for subtree in tree::subtrees(0..cut).chain(tree::subtrees(cut..size)) {
            let level = (subtree.end - subtree.start).ilog2();
            prop_assert!(frontier.push_subtree(level, log.root(subtree)));
        }
        prop_assert_eq!(Some(frontier), Frontier::from_bytes(size, &log.frontier.to_bytes()));
    }
}

#[test]
fn a_witness_follows_growth_and_rejects_a_fork() {
    let signers = [Signer::log("example.com/log", &[1; 32]).unwrap()];
    let sign =
        |log: &Log, size| Checkpoint::sign("example.com/log", size, log.root(0..size), &signers);
    let request = |log: &Log, old, size| -> AddCheckpoint {
        let proof = log.proof(proof::consistency(old, size));
        AddCheckpoint { old, proof, checkpoint: sign(log, size) }.to_string().parse().unwrap()
    };
    let (log, fork) = (Log::numbered(20), Log::of((1..21u64).map(u64::to_be_bytes)));
    let held = sign(&log, 7);

    assert_eq!(request(&log, 0, 7).follows(None), Ok(()));
    assert_eq!(request(&log, 7, 20).follows(Some(&held)), Ok(()));
    assert_eq!(request(&log, 0, 20).follows(Some(&held)), Err(Rejection::Holds(7)));
    assert_eq!(request(&log, 7, 5).follows(Some(&held)), Err(Rejection::Backwards));
    assert_eq!(request(&fork, 7, 7).follows(Some(&held)), Err(Rejection::Fork));
    assert_eq!(request(&fork, 7, 20).follows(Some(&held)), Err(Rejection::Fork));
}
