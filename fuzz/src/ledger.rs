//! The ledger's formats.

use std::sync::LazyLock;

use doorward_ledger::bundle::{BundleReader, BundleWriter, FORMAT, Heading};
use doorward_ledger::witness::AddCheckpoint;
use doorward_ledger::{Checkpoint, Entry, Frontier, Hash, Item, Note, Signer, VerifierKey};

use crate::texts;

const ORIGIN: &str = "log.example";
static SIGNERS: LazyLock<[Signer; 1]> = LazyLock::new(|| [Signer::log(ORIGIN, &[7; 32]).unwrap()]);

/// Keys and notes are written as they were read, and none has a signature that was never made.
pub fn note(input: &[u8]) -> Option<()> {
    let [text, key] = texts(input)?;
    if let Ok(key) = key.parse::<VerifierKey>() {
        assert_eq!(key.to_string().parse::<VerifierKey>().unwrap().to_string(), key.to_string());
    }
    let note: Note = text.parse().ok()?;
    assert_eq!(note.to_string(), text);
    assert!(note.verify(&[SIGNERS[0].key().clone()]).is_err());
    Checkpoint::try_from(note).ok().map(drop)
}

/// A request is written as it was read, and no proof leads from a root that it does not know.
pub fn witness_request(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let request: AddCheckpoint = text.parse().ok()?;
    assert_eq!(request.to_string(), text);
    let root = Hash::of(&[input]);
    let held = Checkpoint { size: request.old, root, ..request.checkpoint.clone() };
    assert!(request.old == 0 || request.follows(Some(&held)).is_err());
    request.follows(None).ok()
}

/// Signs a log of the given events, and checks that its bundle verifies with no other last line.
pub fn bundle(input: &[u8]) -> Option<()> {
    let [events, scope, forged] = texts(input)?;
    let (mut frontier, mut items) = (Frontier::default(), Vec::new());
    for (seq, body) in (0..).zip(events.lines()) {
        let (leaf, mut hashes) = (Hash::leaf(body.as_bytes()), Vec::new());
        frontier.push_leaf(leaf, &mut hashes);
        let entry =
            Entry { seq, body: body.as_bytes().into(), hashes: hashes.into(), ..Entry::default() };
        let _ = entry.event();
        items.push(match body {
            "" => Item::Gap { level: 0, root: leaf },
            _ => Item::Event { entry, cited: body.starts_with(' ') },
        });
    }
    let heading = Heading {
        format: FORMAT.into(),
        exported: Default::default(),
        scope: serde_json::from_str(scope).ok()?,
        keys: vec![SIGNERS[0].key().clone()],
        checkpoint: Checkpoint::sign(ORIGIN, frontier.size(), frontier.root(), &*SIGNERS),
    };
    let mut writer = BundleWriter::default();
    let first = writer.heading(&heading);
    let mut lines: Vec<_> = items.iter().map(|item| writer.item(item, None)).collect();
    lines.push(writer.seal(&*SIGNERS));
    let verifies = |lines: &[Vec<u8>]| {
        let mut reader =
            BundleReader::new(first.trim_ascii(), &heading, &heading.keys, vec![]).unwrap();
        lines.iter().all(|it| reader.line(it.trim_ascii()).is_ok()) && reader.finish().is_ok()
    };
    verifies(&lines);
    let last = lines.len().checked_sub(2)?;
    let honest = std::mem::replace(&mut lines[last], forged.into());
    assert!(!verifies(&lines) || honest.trim_ascii() == lines[last].trim_ascii());
    Some(())
}
