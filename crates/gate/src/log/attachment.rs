//! A payload on its way into the log.

use doorward_ledger::{Entry, Hash, Payload};
use doorward_value::json;
use serde::Serialize;

/// A larger result is recorded by its digest and size.
const MAX_STORED_BYTES: usize = 1 << 20;
pub(super) const EXCERPT_BYTES: usize = 512;

/// A payload, salted and digested before its step is queued, so that the sequencer need not.
pub(crate) struct Attachment {
    bytes: Vec<u8>,
    digest: Option<Hash>,
}

impl Attachment {
    pub(crate) fn new(value: &impl Serialize) -> Self {
        Self::digested(salted(value))
    }

    /// As [`Self::new`], but the digest and size stand for a payload that is too large to keep.
    pub(crate) fn bounded(value: &impl Serialize) -> Self {
        let bytes = salted(value);
        let text = &bytes[Payload::SALT_BYTES..];
        if text.len() <= MAX_STORED_BYTES {
            return Self::digested(bytes);
        }
        let sha256 = hex::encode(Hash::of(&[text]).0);
        Self::new(&json!({"omitted": {"bytes": text.len(), "sha256": sha256}}))
    }

    /// What stands for it where it is not kept: its size, its salted digest and its start.
    pub(super) fn excerpt(&self) -> Self {
        let (salt, text) = self.bytes.split_at(Payload::SALT_BYTES);
        let start = text[..text.len().min(EXCERPT_BYTES)].utf8_chunks().next();
        Self::new(&json!({
            "omitted": {"bytes": text.len(), "salt": hex::encode(salt), "digest": self.digest},
            "excerpt": start.map(|start| start.valid()),
        }))
    }

    fn digested(bytes: Vec<u8>) -> Self {
        let entry = Entry { payload: bytes.as_slice().into(), ..Entry::default() };
        Self { digest: entry.payload().digest(), bytes }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Its JSON, without the salt.
    pub(crate) fn json(&self) -> &[u8] {
        &self.bytes[Payload::SALT_BYTES..]
    }

    pub(crate) fn into_parts(self) -> (Vec<u8>, Option<Hash>) {
        (self.bytes, self.digest)
    }
}

fn salted(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.extend(rand::random::<[u8; Payload::SALT_BYTES]>());
    serde_json::to_writer(&mut bytes, value).expect("payloads have only text keys");
    bytes
}
