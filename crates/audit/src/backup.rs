//! Backup and restore: a verified copy from one store to another, of either kind.

use std::path::Path;
use std::sync::Arc;

use doorward_ledger::{Item, Scope};
use doorward_store::{Batch, Connection, Row};

use super::Proven;
use super::walk::Selection;
use crate::database::head;
use crate::database::head::StateDigest;
use crate::database::transaction::Transaction;
use crate::heavy::blocking;
use crate::installation::keyring::KeyFile;
use crate::log::checkpoints;
use crate::{Error, Gate, Installation, Log, Reader, Result, approvals, installation, mandates};

const BYTES_AT_ONCE: usize = 8 << 20;

impl Reader {
    /// Copies one moment of a live installation, with its signing key, into the new folder `to`.
    /// The copy can be read and verified, but nothing can be appended to it.
    pub fn back_up(&self, to: &Path) -> Result<Proven> {
        let target = Installation::in_folder(to);
        let proven = self.copy(&target)?;
        if let Some(checkpoint) = &proven.checkpoint {
            target.write_checkpoint(checkpoint, &self.log()?.keys)?;
        }
        Ok(proven)
    }

    fn copy(&self, target: &Installation) -> Result<Proven> {
        let keyring = self.keyring.as_deref().ok_or_else(|| {
            Error::Invalid("a copy needs the signing key; give --signing-key".into())
        })?;
        let occupied = || {
            Error::Invalid(format!("{} already holds a ledger; give a new one", target.database))
        };
        installation::create_private(&target.folder)?;
        if target.checkpoint_file().exists() {
            return Err(Error::Invalid(format!(
                "{} already holds a checkpoint; give a new folder",
                target.folder.display()
            )));
        }
        let mut out = Reader::connect(target.clone(), true)?.store.connect()?;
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

        // Until the last batch the copy has events and no head, so an interrupted one is never taken for whole.
        self.snapshot(|connection, view| {
            let (mut batch, mut bytes) = (Batch::default(), 0);
            let everything = Selection::range(0..view.frontier.size());
            let proven =
                self.check(connection, view, &Scope::All, &everything, &[], &mut |item| {
                    if let Item::Event { entry, .. } = item {
                        bytes += entry.body.len() + entry.payload.len();
                        batch.entries.push(entry.clone().into_owned());
                    }
                    if bytes > BYTES_AT_ONCE {
                        bytes = 0;
                        write(out.as_mut(), &std::mem::take(&mut batch))?;
                    }
                    Ok(())
                })?;
            head::verify_state(connection, keyring, |puts| {
                write(out.as_mut(), &Batch { puts, ..Batch::default() })
            })?;
            let (mut last, key) = (connection.head()?, Log::slot().key().to_string());
            let value = serde_json::json!(Log { backup: true, ..view.log.clone() })
                .to_string()
                .into_bytes();
            let mut state = StateDigest::of_head(&last);
            for old in connection.get(&[&key])? {
                let marked = Row { value: value.clone(), ..old.clone() };
                state.replace(
                    StateDigest::of_row(keyring, &old),
                    StateDigest::of_row(keyring, &marked),
                );
                batch.puts.push(marked);
            }
            last.state = state.to_bytes();
            batch.head = head::tagged(keyring, last);
            write(out.as_mut(), &batch)?;
            Ok(proven)
        })
    }
}

fn write(out: &mut dyn Connection, batch: &Batch) -> Result<()> {
    out.lock()?;
    Ok(out.commit(batch)?)
}

impl Gate {
    /// Brings `backup` into service as `target`, which must be new.
    ///
    /// Events after the backup are lost, and checkpoints may have covered them. So the restored
    /// log takes a new origin, and no key ever signs two histories under one name.
    pub async fn restore(backup: Installation, target: Installation) -> Result<Arc<Self>> {
        let copy = target.clone();
        blocking(move || Reader::open(backup)?.copy(&copy)).await?;
        let gate = Self::connect(target).await?;
        // An approval or a mandate may have been used after the backup, so none is honoured.
        let (live, unused) =
            (gate.read(approvals::live).await?, gate.read(mandates::unused).await?);
        let branch = |transaction: &mut Transaction| {
            let old = transaction.get(&Log::slot())?.cloned();
            Log::begin(transaction, old.as_ref())?;
            transaction.remove(&checkpoints::stored());
            transaction.remove(&checkpoints::witnessed());
            unused.into_iter().try_for_each(|id| mandates::expire(transaction, id))?;
            live.into_iter().try_for_each(|id| approvals::fall_due(transaction, id))
        };
        gate.sequencer.control(branch).await?;
        gate.checkpoint().await?;
        Ok(gate)
    }
}
