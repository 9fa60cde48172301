//! Reading one moment of the log.

use doorward_ledger::{Anchor, Checkpoint, Frontier};
use doorward_store::Connection;

use super::checkpoints::{stored, witnessed};
use super::origin::LogIdentity;
use crate::database::head;
use crate::{Error, Reader, Result};

/// The log at one moment, with the checkpoints that it must agree with.
pub struct Snapshot {
    pub log: LogIdentity,
    pub frontier: Frontier,
    /// From this node's folder.
    pub own: Option<Checkpoint>,
    pub stored: Option<Checkpoint>,
    pub witnessed: Option<Checkpoint>,
}

impl Snapshot {
    pub fn anchors(&self) -> Vec<Anchor> {
        let sources = [
            (&self.own, "the checkpoint in the data folder"),
            (&self.stored, "the checkpoint in the database"),
            (&self.witnessed, "the cosigned checkpoint"),
        ];
        sources
            .into_iter()
            .filter_map(|(checkpoint, source)| Some(Anchor::new(checkpoint.as_ref()?, source)))
            .collect()
    }

    pub fn newest_checkpoint(&self) -> Option<&Checkpoint> {
        self.own.iter().chain(&self.stored).max_by_key(|checkpoint| checkpoint.size)
    }
}

impl Reader {
    /// Runs `work` on one moment of the database. The head's tag and all signatures have been checked.
    pub fn snapshot<T>(
        &self,
        work: impl FnOnce(&mut dyn Connection, &Snapshot) -> Result<T>,
    ) -> Result<T> {
        // The file comes first: whatever it covers was committed before the snapshot starts.
        let own = self.installation.read_checkpoint()?;
        self.store.with(|connection| {
            connection.snapshot()?;
            let frontier = head::frontier(&connection.head()?, self.keyring.as_deref())?;
            let (log, stored, witnessed) = (
                LogIdentity::read(connection)?,
                stored().read(connection)?,
                witnessed().read(connection)?,
            );
            if own.is_none() && stored.is_some() && self.keeps_own_checkpoint()? {
                let file = self.installation.checkpoint_file();
                return Err(Error::damaged(format!(
                    "{} was removed, so a cut tail would not show",
                    file.display()
                )));
            }
            let keys = [&log.keys[..], &log.retired].concat();
            for checkpoint in own.iter().chain(&stored).chain(&witnessed) {
                let foreign = |error| {
                    Error::damaged(format!(
                        "a checkpoint of {} events does not belong to this log: {error}",
                        checkpoint.size
                    ))
                };
                checkpoint.verify(&keys).map_err(foreign)?;
            }
            work(connection, &Snapshot { log, frontier, own, stored, witnessed })
        })
    }

    /// An embedded installation has always had a checkpoint. A node on PostgreSQL may be new.
    fn keeps_own_checkpoint(&self) -> Result<bool> {
        let embedded = matches!(self.installation.database, doorward_store::Location::Sqlite(_));
        // Another process may have written the first one since it was looked for.
        Ok(embedded
            && self.installation.signing_key_file().exists()
            && self.installation.read_checkpoint()?.is_none())
    }
}
