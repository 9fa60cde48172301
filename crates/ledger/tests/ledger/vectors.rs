//! Vectors from transparency-dev's merkle and tessera, read from `../shared/data`.

use base64::prelude::*;
use doorward_ledger::{Checkpoint, Hash, VerifierKey, proof};
use serde_json::Value;

use crate::{Log, outside_data};

fn read(name: &str) -> Option<Vec<u8>> {
    let path = outside_data::find(&format!("merkle/{name}"))?;
    Some(std::fs::read(path).expect(name))
}

fn read_json(name: &str) -> Option<Value> {
    Some(serde_json::from_slice(&read(name)?).expect("the vectors are JSON"))
}

/// `None` for a hash of the wrong length, which our types cannot hold.
fn hash(value: &Value) -> Option<Hash> {
    value.as_str()?.parse().ok()
}

fn hashes(value: &Value) -> Option<Vec<Hash>> {
    value.as_array().into_iter().flatten().map(hash).collect()
}

#[test]
fn roots_match() {
    let Some(tree) = read_json("rfc6962/tree.json") else { return };
    let bytes = |name: &str| -> Vec<_> {
        let texts = tree[name].as_array().unwrap().iter();
        texts.map(|text| hex::decode(text.as_str().unwrap()).unwrap()).collect()
    };
    for (size, root) in bytes("roots").iter().enumerate() {
        assert_eq!(Log::of(&bytes("leaves")[..size]).frontier.root().0, root[..]);
    }
}

#[test]
fn inclusion_cases_hold() {
    let Some(cases) = read_json("rfc6962/inclusion.json") else { return };
    for case in cases.as_array().unwrap() {
        let verify = || {
            let (index, size) = (case["leafIdx"].as_u64()?, case["treeSize"].as_u64()?);
            let (leaf, root) = (hash(&case["leafHash"])?, hash(&case["root"])?);
            Some(proof::verify_inclusion(index, size, leaf, &hashes(&case["proof"])?, root))
        };
        assert_eq!(verify() != Some(true), case["wantErr"], "{}", case["file"]);
    }
}

#[test]
fn consistency_cases_hold() {
    let Some(cases) = read_json("rfc6962/consistency.json") else { return };
    // Some roots are short placeholders. Hashing them keeps which are equal and which are not.
    let root = |value: &Value| {
        let placeholder =
            || Hash::of(&[&BASE64_STANDARD.decode(value.as_str().unwrap_or("")).unwrap()]);
        hash(value).unwrap_or_else(placeholder)
    };
    for case in cases.as_array().unwrap() {
        let old = (case["size1"].as_u64().unwrap(), root(&case["root1"]));
        let new = (case["size2"].as_u64().unwrap(), root(&case["root2"]));
        let accepted =
            hashes(&case["proof"]).is_some_and(|it| proof::verify_consistency(old, new, &it));
        assert_eq!(!accepted, case["wantErr"], "{}", case["file"]);
    }
}

#[test]
fn another_logs_checkpoints_verify() {
    let Some(key) = read("tiled-log/log.vkey") else { return };
    let key: VerifierKey = String::from_utf8(key).unwrap().parse().unwrap();
    let bundle = read("tiled-log/tile/entries/000.p/15").unwrap();
    let mut rest = bundle.as_slice();
    let log = Log::of(std::iter::from_fn(|| {
        let (length, after) = rest.split_first_chunk()?;
        let entry;
        (entry, rest) = after.split_at(u16::from_be_bytes(*length).into());
        Some(entry)
    }));
    for (name, size) in [("checkpoint.0", 0), ("checkpoint.8", 8), ("checkpoint", 15)] {
        let text = String::from_utf8(read(&format!("tiled-log/{name}")).unwrap()).unwrap();
        let checkpoint: Checkpoint = text.parse().unwrap();
        checkpoint.verify(std::slice::from_ref(&key)).unwrap();
        assert_eq!((checkpoint.size, checkpoint.root), (size, log.root(0..size)));
        assert_eq!(checkpoint.note.to_string(), text);

        let forged: Checkpoint = text.replacen(&format!("\n{size}\n"), "\n3\n", 1).parse().unwrap();
        assert!(forged.verify(std::slice::from_ref(&key)).is_err());
    }
}
