//! Writing a copy of the log and its state to another store.

use std::collections::HashSet;

use doorward_archive::{Tiers, catalog};
use doorward_ledger::Entry;
use doorward_store::{Batch, Connection, Row};

use super::index;
use super::origin::LogIdentity;
use super::snapshot::Snapshot;
use crate::database::head;
use crate::database::head::StateDigest;
use crate::installation::keyring::KeyFile;
use crate::{Error, Installation, Keyring, Reader, Result, files};

const BYTES_AT_ONCE: usize = 8 << 20;

/// Until it is finished, a copy has events and no head, so an interrupted one is never taken for whole.
pub struct LogCopy<'a> {
    keyring: &'a Keyring,
    store: &'a Tiers,
    out: Box<dyn Connection>,
    batch: Batch,
    bytes: usize,
}

impl Reader {
    /// Starts a copy in `target`, which must be new, and gives that the signing key.
    pub fn begin_copy(&self, target: &Installation) -> Result<LogCopy<'_>> {
        let keyring = self.keyring.as_deref().ok_or_else(|| {
            Error::Invalid("a copy needs the signing key; give --signing-key".into())
        })?;
        let occupied = || {
            Error::Invalid(format!("{} already holds a ledger; give a new one", target.database))
        };
        files::create_private(&target.folder)?;
        if target.checkpoint_file().exists() {
            return Err(Error::Invalid(format!(
                "{} already holds a checkpoint; give a new folder",
                target.folder.display()
            )));
        }
        let mut out = target.open_store(true)?.connect()?;
        if out.extent()?.is_some() {
            return Err(occupied());
        }
        let (key, key_file) = (KeyFile::read(&keyring.path)?, target.signing_key_file());
        if key_file.exists() && std::fs::read(&key_file).ok() != std::fs::read(&keyring.path).ok() {
            return Err(Error::Invalid(format!(
                "{} holds another signing key; give a new file",
                key_file.display()
            )));
        }
        key.write(&key_file)?;
        Ok(LogCopy { keyring, store: &self.store, out, batch: Batch::default(), bytes: 0 })
    }
}

impl LogCopy<'_> {
    pub fn push(&mut self, entry: &Entry) -> Result<()> {
        self.bytes += entry.body.len() + entry.payload.len();
        self.batch.entries.push(entry.clone().into_owned());
        if self.bytes > BYTES_AT_ONCE {
            self.bytes = 0;
            write(self.out.as_mut(), &std::mem::take(&mut self.batch))?;
        }
        Ok(())
    }

    /// Adds the verified state of a snapshot. Gives its head and its mark as a backup, to go last.
    pub fn copy_state(
        &mut self,
        connection: &mut dyn Connection,
        view: &Snapshot,
    ) -> Result<Batch> {
        let (keyring, out, mut batch) = (self.keyring, &mut self.out, Batch::default());
        // The copy holds all that the archive did, and so lists no file.
        let mut state = StateDigest::of_head(&connection.head()?);
        head::verify_state(connection, keyring, |mut puts| {
            let is_left =
                |row: &mut Row| row.key.starts_with(catalog::PREFIX) || row.key == index::PROGRESS;
            for row in puts.extract_if(.., is_left) {
                state.replace(StateDigest::of_row(keyring, &row), StateDigest::default());
            }
            write(out.as_mut(), &Batch { puts, ..Batch::default() })
        })?;
        self.store.over(connection).each_run_row(|mut puts| {
            let newer = out.get(&puts.iter().map(|row| row.key.as_str()).collect::<Vec<_>>())?;
            let newer: HashSet<_> = newer.into_iter().map(|row| row.key).collect();
            puts.retain(|row| !newer.contains(&row.key));
            for row in &puts {
                state.replace(StateDigest::default(), StateDigest::of_row(keyring, row));
            }
            write(out.as_mut(), &Batch { puts, ..Batch::default() })
        })?;
        let (mut last, key) = (connection.head()?, LogIdentity::slot().key().to_string());
        let value = doorward_value::json!(LogIdentity { backup: true, ..view.log.clone() })
            .to_string()
            .into_bytes();

        for old in connection.get(&[&key])? {
            let marked = Row { value: value.clone(), ..old.clone() };
            state
                .replace(StateDigest::of_row(keyring, &old), StateDigest::of_row(keyring, &marked));
            batch.puts.push(marked);
        }
        last.state = state.to_bytes();
        batch.head = head::tagged(keyring, last);
        Ok(batch)
    }

    /// Ends the copy, once all the events of that snapshot have been pushed.
    pub fn finish(mut self, last: Batch) -> Result<()> {
        write(self.out.as_mut(), &Batch { entries: self.batch.entries, ..last })
    }
}

fn write(out: &mut dyn Connection, batch: &Batch) -> Result<()> {
    out.lock()?;
    Ok(out.commit(batch)?)
}
