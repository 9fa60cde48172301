//! The bundle: JSON Lines that an outsider can verify with nothing but the log's key.
//!
//! A heading comes first, then the log from start to end as events and gaps, then a seal.

use base64::prelude::*;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Anchor, Checkpoint, Damage, Entry, Hash, Item, Note, Payload, Scope, Signer, Tally, Verifier,
    VerifierKey,
};

/// The `format` of the bundles that this version writes.
pub const FORMAT: &str = "doorward-bundle/1";

/// A bundle's first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heading {
    pub format: String,
    pub exported: DateTime<Utc>,
    pub scope: Scope,
    /// The keys that the exporter says are the log's. They prove nothing until known otherwise.
    pub keys: Vec<VerifierKey>,
    pub checkpoint: Checkpoint,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct BundleLine {
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<String>,
    /// In place of the payload of a policy that release 0.1 stored with its literals.
    #[serde(skip_serializing_if = "Option::is_none")]
    restated: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    salt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    erased_by: Option<u64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    hashes: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<(u32, Hash)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seal: Option<Note>,
}

/// The running digest of a bundle's lines. The seal signs it, so no line can change or go.
#[derive(Default)]
struct BundleDigest(Sha256);

impl BundleDigest {
    fn add(&mut self, line: &[u8]) {
        self.0.update(line);
        self.0.update(b"\n");
    }

    /// The spaces keep this from ever reading as a checkpoint of the log.
    fn statement(&self) -> String {
        format!("doorward bundle seal\n{}\n", Hash(self.0.clone().finalize().into()))
    }
}

/// Turns a heading and then items into lines, each with its newline.
#[derive(Default)]
pub struct BundleWriter(BundleDigest);

impl BundleWriter {
    pub fn heading(&mut self, heading: &Heading) -> Vec<u8> {
        self.line(heading)
    }

    /// With `restated`, an event has that JSON in place of its payload.
    pub fn item(&mut self, item: &Item, restated: Option<String>) -> Vec<u8> {
        let mut line = BundleLine::default();
        match item {
            Item::Gap { level, root } => line.gap = Some((*level, *root)),
            Item::Event { entry, cited } => {
                line.event = Some(String::from_utf8_lossy(&entry.body).into_owned());
                line.cited = *cited;
                line.hashes = BASE64_STANDARD.encode(&entry.hashes);
                match entry.payload() {
                    _ if restated.is_some() => line.restated = restated,
                    Payload::Absent => {}
                    Payload::Erased { by } => line.erased_by = Some(by),
                    Payload::Kept { salt, json } => {
                        line.salt = BASE64_STANDARD.encode(salt);
                        line.payload = Some(String::from_utf8_lossy(json).into_owned());
                    }
                }
            }
        }
        self.line(&line)
    }

    pub fn seal(mut self, signers: &[Signer]) -> Vec<u8> {
        self.line(&BundleLine {
            seal: Some(Note::sign(self.0.statement(), signers)),
            ..BundleLine::default()
        })
    }

    fn line(&mut self, line: &impl Serialize) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(line).expect("a line has only text keys");
        self.0.add(&bytes);
        bytes.push(b'\n');
        bytes
    }
}

/// Verifies a bundle line by line. Lines come without their line ends.
pub struct BundleReader {
    verifier: Verifier,
    contents: BundleDigest,
    keys: Vec<VerifierKey>,
    lines: u64,
    sealed: bool,
}

impl BundleReader {
    /// Starts on the first line, which parsed as `heading`. The log must also pass `anchors`.
    pub fn new(
        line: &[u8],
        heading: &Heading,
        keys: &[VerifierKey],
        mut anchors: Vec<Anchor>,
    ) -> Result<Self, Damage> {
        let checkpoint = &heading.checkpoint;
        checkpoint
            .verify(keys)
            .map_err(|error| Damage::overall(format!("the bundle's checkpoint: {error}")))?;
        if let Some(newer) = anchors.iter().find(|anchor| anchor.size > checkpoint.size) {
            return Err(newer.missing_from(checkpoint.size));
        }
        anchors.push(Anchor::new(checkpoint, "the bundle's checkpoint"));
        let mut contents = BundleDigest::default();
        contents.add(line);
        let verifier = Verifier::new(heading.scope.clone(), anchors);
        Ok(Self { verifier, contents, keys: keys.to_vec(), lines: 1, sealed: false })
    }

    /// Checks the next line, and gives its item unless it is the seal.
    pub fn line(&mut self, bytes: &[u8]) -> Result<Option<Item<'static>>, Damage> {
        self.lines += 1;
        let seq = self.verifier.position();
        let unreadable =
            || Damage::at(seq, format!("line {} of the bundle is damaged", self.lines));
        let line: BundleLine = serde_json::from_slice(bytes).map_err(|_| unreadable())?;
        if self.sealed {
            return Err(Damage::overall("lines were added after the bundle's seal"));
        }
        if let Some(seal) = line.seal {
            // Nothing else vouches for the seal's own line, so it may hold nothing more.
            let bare = BundleWriter::default()
                .line(&BundleLine { seal: Some(seal.clone()), ..BundleLine::default() });
            seal.verify(&self.keys)
                .map_err(|error| Damage::overall(format!("the bundle's seal: {error}")))?;
            if seal.text() != self.contents.statement() || bare.trim_ascii_end() != bytes {
                return Err(Damage::overall("the bundle was changed after it was sealed"));
            }
            self.sealed = true;
            return Ok(None);
        }
        let is_restated = line.restated.is_some();
        let item = line.into_item(seq).ok_or_else(unreadable)?;
        self.contents.add(bytes);
        match &item {
            Item::Event { entry, cited } if is_restated => {
                self.verifier.push_restated(entry, *cited)?
            }
            item => self.verifier.push(item)?,
        }
        Ok(Some(item))
    }

    pub fn finish(self) -> Result<Tally, Damage> {
        let tally = self.verifier.finish()?;
        self.sealed
            .then_some(tally)
            .ok_or_else(|| Damage::overall("the bundle's seal is missing: it was cut short"))
    }
}

impl BundleLine {
    fn into_item(self, seq: u64) -> Option<Item<'static>> {
        if let Some((level, root)) = self.gap {
            return Some(Item::Gap { level, root });
        }
        let salt = BASE64_STANDARD.decode(self.salt).ok()?;
        let payload = match (&self.payload, self.erased_by, &self.restated) {
            (Some(json), None, None) if salt.len() == Payload::SALT_BYTES => {
                Payload::Kept { salt: &salt, json: json.as_bytes() }
            }
            (None, None, Some(json)) => {
                Payload::Kept { salt: &[0; Payload::SALT_BYTES], json: json.as_bytes() }
            }
            (None, Some(by), None) => Payload::Erased { by },
            (None, None, None) => Payload::Absent,
            _ => return None,
        };
        let entry = Entry {
            seq,
            body: self.event?.into_bytes().into(),
            payload: payload.to_bytes().into(),
            hashes: BASE64_STANDARD.decode(self.hashes).ok()?.into(),
        };
        Some(Item::Event { entry, cited: self.cited })
    }
}
