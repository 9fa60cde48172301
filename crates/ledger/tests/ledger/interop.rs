//! Cloudflare's crates, which share no code with ours, accept what we write.

use doorward_ledger::{Checkpoint, Hash, Signer, proof};
use signed_note::{Note, StandardVerifier, VerifierList};

use crate::Log;

fn theirs(hashes: Vec<Hash>) -> Vec<tlog_tiles::Hash> {
    hashes.into_iter().map(|hash| tlog_tiles::Hash(hash.0)).collect()
}

#[test]
fn checkpoints_are_accepted_under_each_key() {
    let origin = "example.com/log";
    let signers = [[1; 32], [2; 32]].map(|seed| Signer::log(origin, &seed).unwrap());
    let root = Log::numbered(21).frontier.root();
    let mut ours = Checkpoint::sign(origin, 21, root, &signers);
    let witness = Signer::witness("example.com/witness", &[3; 32]).unwrap();
    ours.note.add_cosignature(&witness.cosign(&ours.note, 1_800_000_000), witness.key()).unwrap();

    let note = Note::from_bytes(ours.note.to_string().as_bytes()).unwrap();
    for signer in &signers {
        let verifier = StandardVerifier::new(&signer.key().to_string()).unwrap();
        let (verified, _) = note.verify(&VerifierList::new(vec![Box::new(verifier)])).unwrap();
        assert_eq!(verified.len(), 1);
    }
    let checkpoint = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
    assert_eq!((checkpoint.origin(), checkpoint.size(), checkpoint.hash().0), (origin, 21, root.0));
}

#[test]
fn proofs_are_accepted() {
    let log = Log::numbered(300);
    for size in (1..40).chain([255, 256, 257, 300]) {
        let root = tlog_tiles::Hash(log.root(0..size).0);
        for index in 0..size {
            let leaf = tlog_tiles::record_hash(&index.to_be_bytes());
            let inclusion = theirs(log.proof(proof::inclusion(index, size)));
            tlog_tiles::check_record(&inclusion, size, root, index, leaf).unwrap();

            let old = index + 1;
            let consistency = theirs(log.proof(proof::consistency(old, size)));
            let old_root = tlog_tiles::Hash(log.root(0..old).0);
            tlog_tiles::check_tree(&consistency, size, root, old, old_root).unwrap();
        }
    }
}
