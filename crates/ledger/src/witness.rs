//! The request of the C2SP tlog-witness protocol, and a witness's judgement of it.

use std::fmt;
use std::str::FromStr;

use crate::checkpoint::decimal;
use crate::{Checkpoint, Hash, NoteError, proof};

/// The content type of a 409 answer that carries the size which the witness holds.
pub const SIZE_CONTENT_TYPE: &str = "text/x.tlog.size";

const MAX_PROOF: usize = 63;

/// The body of `POST add-checkpoint`.
#[derive(Clone, Debug)]
pub struct AddCheckpoint {
    /// The size that the log believes the witness last signed.
    pub old: u64,
    pub proof: Vec<Hash>,
    pub checkpoint: Checkpoint,
}

/// Why a witness does not cosign.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the old size is above the checkpoint's")]
    Backwards,
    #[error("the witness holds size {0}")]
    Holds(u64),
    #[error("the checkpoint does not extend the one that the witness holds")]
    Fork,
}

impl AddCheckpoint {
    /// Checks this request against the last checkpoint that the witness signed for the log.
    pub fn follows(&self, held: Option<&Checkpoint>) -> Result<(), Rejection> {
        let empty = (0, Hash::of(&[]));
        let held = held.map_or(empty, |held| (held.size, held.root));
        let new = (self.checkpoint.size, self.checkpoint.root);
        if self.old > new.0 {
            return Err(Rejection::Backwards);
        }
        if self.old != held.0 {
            return Err(Rejection::Holds(held.0));
        }
        let extends = match held.0 {
            0 => self.proof.is_empty() && (new.0 > 0 || new == empty),
            _ => proof::verify_consistency(held, new, &self.proof),
        };
        extends.then_some(()).ok_or(Rejection::Fork)
    }
}

impl fmt::Display for AddCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "old {}", self.old)?;
        self.proof.iter().try_for_each(|hash| writeln!(f, "{hash}"))?;
        write!(f, "\n{}", self.checkpoint.note)
    }
}

impl FromStr for AddCheckpoint {
    type Err = NoteError;

    fn from_str(body: &str) -> Result<Self, NoteError> {
        let malformed =
            || NoteError::Malformed("expected `old SIZE`, a proof, a blank line and a checkpoint");
        let (head, checkpoint) = body.split_once("\n\n").ok_or_else(malformed)?;
        let mut lines = head.split('\n');
        let old = lines.next().and_then(|line| decimal(line.strip_prefix("old ")?));
        let proof: Option<Vec<Hash>> = lines.map(|line| line.parse().ok()).collect();
        match (old, proof) {
            (Some(old), Some(proof)) if proof.len() <= MAX_PROOF => {
                Ok(Self { old, proof, checkpoint: checkpoint.parse()? })
            }
            _ => Err(malformed()),
        }
    }
}
