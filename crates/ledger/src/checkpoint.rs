//! A C2SP checkpoint: a log's signed word on its size and root.

use serde::{Deserialize, Serialize};

use crate::{Hash, Note, NoteError, Signer, VerifierKey};

/// A note in the checkpoint format. Reading one checks no signature; [`Checkpoint::verify`] does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Note", into = "Note")]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
    pub note: Note,
}

impl Checkpoint {
    pub fn sign(origin: &str, size: u64, root: Hash, signers: &[Signer]) -> Self {
        let note = Note::sign(format!("{origin}\n{size}\n{root}\n"), signers);
        Self { origin: origin.to_owned(), size, root, note }
    }

    /// Succeeds if one of a log's `keys` signed this, for the origin that the key is named after.
    pub fn verify(&self, keys: &[VerifierKey]) -> Result<(), NoteError> {
        self.note.verify(keys)?;
        let fits = |key: &VerifierKey| key.name() == self.origin && !key.is_witness();
        if keys.iter().all(fits) {
            Ok(())
        } else {
            Err(NoteError::Malformed("the key is not this log's"))
        }
    }
}

impl TryFrom<Note> for Checkpoint {
    type Error = NoteError;

    fn try_from(note: Note) -> Result<Self, NoteError> {
        let mut lines = note.text().lines();
        let origin = lines.next().filter(|origin| !origin.is_empty()).map(str::to_owned);
        let size = lines.next().and_then(decimal);
        let root = lines.next().and_then(|root| root.parse().ok());
        match (origin, size, root) {
            (Some(origin), Some(size), Some(root)) => Ok(Self { origin, size, root, note }),
            _ => Err(NoteError::Malformed("a checkpoint starts with an origin, a size and a root")),
        }
    }
}

impl From<Checkpoint> for Note {
    fn from(checkpoint: Checkpoint) -> Self {
        checkpoint.note
    }
}

impl std::str::FromStr for Checkpoint {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        text.parse::<Note>()?.try_into()
    }
}

/// A number with no sign and no leading zeros.
pub(crate) fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}
