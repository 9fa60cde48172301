//! The newest checkpoint that this user has seen of each log. It lives outside the data folder,
//! so putting back an older copy of that folder does not go unnoticed.

use std::path::PathBuf;

use anyhow::Result;
use doorward_gate::{LogIdentity, files, read_checkpoint};
use doorward_ledger::{Anchor, Checkpoint};

use crate::place::{short_hash, state_folder};

pub const SOURCE: &str = "the checkpoint that this user verified before";

pub struct VerifierMemory {
    file: PathBuf,
    seen: Option<Checkpoint>,
}

impl VerifierMemory {
    pub fn of(origin: &str) -> Result<Self> {
        let file = state_folder()?.join("verified").join(short_hash(LogIdentity::lineage(origin)));
        Ok(Self { seen: read_checkpoint(&file)?, file })
    }

    pub fn anchor(&self) -> Option<Anchor> {
        self.seen.as_ref().map(|seen| Anchor::new(seen, SOURCE))
    }

    /// Sets aside what was seen. The file changes only when a verification then succeeds.
    pub fn forget(&mut self) {
        self.seen = None;
    }

    pub fn remember(&self, checkpoint: &Checkpoint) -> Result<()> {
        if self.seen.as_ref().is_none_or(|seen| seen.size < checkpoint.size) {
            self.file.parent().into_iter().try_for_each(files::create_private)?;
            files::replace(&self.file, checkpoint.note.to_string().as_bytes())?;
        }
        Ok(())
    }
}
