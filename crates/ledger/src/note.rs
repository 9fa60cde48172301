//! C2SP signed notes with Ed25519, and their timestamped form, the cosignature.

use std::fmt;
use std::str::FromStr;

use base64::prelude::*;
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::Hash;

const LOG_KEY: u8 = 0x01;
const WITNESS_KEY: u8 = 0x04;
const MAX_SIGNATURES: usize = 100;

/// Why a note or a key was not accepted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoteError {
    #[error("not a signed note: {0}")]
    Malformed(&'static str),
    #[error("not a verifier key, which has the form NAME+ID+BASE64")]
    BadKey,
    #[error("it is not signed by the key {0}")]
    Unsigned(String),
    #[error("its signature by the key {0} is false")]
    Forged(String),
}

/// The public half of a log's or a witness's key, written `name+id+base64`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VerifierKey {
    name: String,
    algorithm: u8,
    public: VerifyingKey,
}

impl VerifierKey {
    /// For a log, this is its origin.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name and the id, which tell one key from another in a message.
    pub fn label(&self) -> String {
        format!("{}+{}", self.name, hex::encode(self.id()))
    }

    pub fn is_witness(&self) -> bool {
        self.algorithm == WITNESS_KEY
    }

    fn id(&self) -> [u8; 4] {
        let hash =
            Hash::of(&[self.name.as_bytes(), b"\n", &[self.algorithm], self.public.as_bytes()]);
        std::array::from_fn(|i| hash.0[i])
    }

    fn accepts(&self, text: &str, signature: &[u8]) -> bool {
        let (message, signature) = match signature.split_first_chunk() {
            Some((time, rest)) if self.is_witness() => {
                (cosigned(text, u64::from_be_bytes(*time)), rest)
            }
            _ => (text.to_owned(), signature),
        };
        Signature::from_slice(signature).is_ok_and(|signature| {
            self.public.verify_strict(message.as_bytes(), &signature).is_ok()
        })
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = [&[self.algorithm], self.public.as_bytes().as_slice()].concat();
        write!(f, "{}+{}", self.label(), BASE64_STANDARD.encode(key))
    }
}

impl FromStr for VerifierKey {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let parse = || {
            let (name, rest) = text.trim().split_once('+')?;
            let (id, key) = rest.split_once('+')?;
            let key = BASE64_STANDARD.decode(key).ok()?;
            let (&algorithm, public) = key.split_first()?;
            let public = VerifyingKey::try_from(public).ok()?;
            let key = Self { name: name.to_owned(), algorithm, public };
            let known = [LOG_KEY, WITNESS_KEY].contains(&algorithm);
            (known && is_name(name) && id == hex::encode(key.id())).then_some(key)
        };
        parse().ok_or(NoteError::BadKey)
    }
}

impl TryFrom<String> for VerifierKey {
    type Error = NoteError;

    fn try_from(text: String) -> Result<Self, NoteError> {
        text.parse()
    }
}

impl From<VerifierKey> for String {
    fn from(key: VerifierKey) -> Self {
        key.to_string()
    }
}

/// The private half of a log's or a witness's key.
pub struct Signer {
    private: SigningKey,
    key: VerifierKey,
}

impl Signer {
    pub fn log(origin: &str, seed: &[u8; 32]) -> Result<Self, NoteError> {
        Self::new(origin, LOG_KEY, seed)
    }

    pub fn witness(name: &str, seed: &[u8; 32]) -> Result<Self, NoteError> {
        Self::new(name, WITNESS_KEY, seed)
    }

    fn new(name: &str, algorithm: u8, seed: &[u8; 32]) -> Result<Self, NoteError> {
        if !is_name(name) {
            return Err(NoteError::Malformed(
                "a key's name cannot be empty, or hold a space or `+`",
            ));
        }
        let private = SigningKey::from_bytes(seed);
        let key = VerifierKey { name: name.to_owned(), algorithm, public: private.verifying_key() };
        Ok(Self { private, key })
    }

    pub fn key(&self) -> &VerifierKey {
        &self.key
    }

    fn line(&self, prefix: &[u8], message: &str) -> SignatureLine {
        let signature = self.private.sign(message.as_bytes()).to_bytes();
        SignatureLine {
            name: self.key.name.clone(),
            bytes: [&self.key.id(), prefix, &signature].concat(),
        }
    }

    /// A witness's signature line for `note`, as of `time` in Unix seconds.
    pub fn cosign(&self, note: &Note, time: u64) -> String {
        self.line(&time.to_be_bytes(), &cosigned(&note.text, time)).to_string()
    }
}

/// A text and the signatures on it. Parsing checks none of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Note {
    text: String,
    signatures: Vec<SignatureLine>,
}

impl Note {
    /// `text` ends in a newline.
    pub fn sign(text: String, signers: &[Signer]) -> Self {
        let signatures = signers.iter().map(|signer| signer.line(&[], &text)).collect();
        Self { text, signatures }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Succeeds if one of `keys` signed the text, and no line that claims one of them is false.
    pub fn verify(&self, keys: &[VerifierKey]) -> Result<(), NoteError> {
        let mut signed = false;
        for key in keys {
            for signature in self.signatures.iter().filter_map(|line| line.signature_by(key)) {
                if !key.accepts(&self.text, signature) {
                    return Err(NoteError::Forged(key.label()));
                }
                signed = true;
            }
        }
        let labels = || keys.iter().map(VerifierKey::label).collect::<Vec<_>>().join(" or ");
        signed.then_some(()).ok_or_else(|| NoteError::Unsigned(labels()))
    }

    /// Takes the line of `witness` from its answer, in place of any earlier one, if it is true.
    pub fn add_cosignature(
        &mut self,
        answer: &str,
        witness: &VerifierKey,
    ) -> Result<(), NoteError> {
        let mut cosigned: Self = format!("{}\n{answer}", self.text).parse()?;
        cosigned.text.clone_from(&self.text);
        cosigned.verify(std::slice::from_ref(witness))?;
        self.signatures.retain(|line| line.signature_by(witness).is_none());
        let mut lines = cosigned.signatures.into_iter();
        self.signatures.extend(lines.find(|line| line.signature_by(witness).is_some()));
        Ok(())
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.text)?;
        self.signatures.iter().try_for_each(|line| line.fmt(f))
    }
}

impl FromStr for Note {
    type Err = NoteError;

    fn from_str(note: &str) -> Result<Self, NoteError> {
        use NoteError::Malformed;
        if note.chars().any(|c| c.is_ascii_control() && c != '\n') {
            return Err(Malformed("it holds a control character"));
        }
        let (text, lines) = note.rsplit_once("\n\n").ok_or(Malformed("it has no signatures"))?;
        let lines = lines.strip_suffix('\n').ok_or(Malformed("it does not end in a newline"))?;
        let signatures: Option<Vec<_>> = lines.split('\n').map(SignatureLine::parse).collect();
        match signatures {
            Some(signatures) if signatures.len() <= MAX_SIGNATURES => {
                Ok(Self { text: format!("{text}\n"), signatures })
            }
            _ => Err(Malformed("its signature lines cannot be read")),
        }
    }
}

impl TryFrom<String> for Note {
    type Error = NoteError;

    fn try_from(text: String) -> Result<Self, NoteError> {
        text.parse()
    }
}

impl From<Note> for String {
    fn from(note: Note) -> Self {
        note.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct SignatureLine {
    name: String,
    /// The key's id, then the signature.
    bytes: Vec<u8>,
}

impl SignatureLine {
    fn parse(line: &str) -> Option<Self> {
        let (name, bytes) = line.strip_prefix("— ")?.split_once(' ')?;
        let bytes = BASE64_STANDARD.decode(bytes).ok()?;
        (is_name(name) && bytes.len() > 4).then(|| Self { name: name.to_owned(), bytes })
    }

    fn signature_by(&self, key: &VerifierKey) -> Option<&[u8]> {
        self.bytes.strip_prefix(&key.id()).filter(|_| self.name == key.name)
    }
}

impl fmt::Display for SignatureLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "— {} {}", self.name, BASE64_STANDARD.encode(&self.bytes))
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}

fn cosigned(text: &str, time: u64) -> String {
    format!("cosignature/v1\ntime {time}\n{text}")
}
