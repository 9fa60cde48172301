//! Signing checkpoints, and stopping if the database contradicts one.

use doorward_ledger::{Anchor, Checkpoint, Damage, Frontier, proof, tree};
use doorward_store::Connection;

use super::origin::Log;
use crate::database::head;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::{Error, Gate, Reader, Result};

/// The newest checkpoint that this process signed or checked. Locked while it does so again.
pub(crate) type Signing = tokio::sync::Mutex<Option<Checkpoint>>;

/// A copy of the newest checkpoint, for verifiers that have only the database.
pub(crate) fn stored() -> Slot<Checkpoint> {
    Slot::new("checkpoint")
}

/// The newest checkpoint that witnesses cosigned.
pub(crate) fn witnessed() -> Slot<Checkpoint> {
    Slot::new("witnessed")
}

/// Stores `checkpoint` in `slot`, unless a newer one is there.
pub(crate) fn keep_newest(
    transaction: &mut Transaction,
    slot: &Slot<Checkpoint>,
    checkpoint: Checkpoint,
) -> Result<()> {
    if transaction.get(slot)?.is_none_or(|kept| kept.size <= checkpoint.size && *kept != checkpoint)
    {
        transaction.put(slot, checkpoint);
    }
    Ok(())
}

impl Gate {
    /// Signs all that is committed, having checked that it extends what was signed before.
    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        let mut last = self.signing.lock().await;
        let known = last.clone();
        let signed = self.audit(move |reader| reader.sign(known)).await;
        let checkpoint = signed.inspect_err(|error| {
            if let Error::Damaged(damage) = error {
                self.sequencer.halt(damage);
            }
        })?;
        if last.as_ref() != Some(&checkpoint) {
            *last = Some(checkpoint.clone());
            self.metrics.signed.set(checkpoint.size as i64);
            let copy = checkpoint.clone();
            self.sequencer.control(|transaction| keep_newest(transaction, &stored(), copy)).await?;
        }
        Ok(checkpoint)
    }
}

impl Reader {
    fn sign(&self, known: Option<Checkpoint>) -> Result<Checkpoint> {
        let keyring = self.keyring.as_deref().ok_or(Error::NotFound("signing key"))?;
        let _lock = self.installation.lock_checkpoint()?;
        self.snapshot(|connection, view| {
            let mut anchors = view.anchors();
            anchors.extend(known.map(|known| Anchor::new(&known, "this node's last checkpoint")));
            require_extension(connection, &view.frontier, &anchors)?;
            if let Some(current) = view.own.as_ref().filter(|own| own.size == view.frontier.size())
            {
                return Ok(current.clone());
            }
            let Log { origin, keys, .. } = &view.log;
            let checkpoint = Checkpoint::sign(
                origin,
                view.frontier.size(),
                view.frontier.root(),
                &view.log.signers(keyring)?,
            );
            self.installation.write_checkpoint(&checkpoint, keys)?;
            Ok(checkpoint)
        })
    }
}

/// Fails unless the stored events end at `head`, and `head` extends each of `anchors`.
fn require_extension(
    connection: &mut dyn Connection,
    head: &Frontier,
    anchors: &[Anchor],
) -> Result<()> {
    let size = head.size();
    let stored =
        connection.extent()?.map_or(0, |extent| extent.end().saturating_add(1).max(0) as u64);
    if let Some(anchor) = anchors.iter().find(|anchor| anchor.size > stored.min(size)) {
        return Err(anchor.missing_from(stored.min(size)).into());
    }
    let peaks: Vec<_> = tree::subtrees(0..size).collect();
    if stored != size
        || connection.roots(&peaks)?.iter().flat_map(|peak| peak.0).ne(head.to_bytes())
    {
        return Err(
            Damage::at(stored.min(size), "the stored events do not end at the log's head").into()
        );
    }
    for anchor in anchors {
        let proof = connection.roots(&proof::consistency(anchor.size, size))?;
        if !proof::verify_consistency((anchor.size, anchor.root), (size, head.root()), &proof) {
            return Err(Error::damaged(format!(
                "the log does not extend {}: it was rewritten",
                anchor.source
            )));
        }
    }
    Ok(())
}

/// The log at one moment, with the checkpoints that it must agree with.
pub(crate) struct View {
    pub(crate) log: Log,
    pub(crate) frontier: Frontier,
    /// From this node's folder.
    pub(crate) own: Option<Checkpoint>,
    pub(crate) stored: Option<Checkpoint>,
    pub(crate) witnessed: Option<Checkpoint>,
}

impl View {
    pub(crate) fn anchors(&self) -> Vec<Anchor> {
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

    pub(crate) fn newest_checkpoint(&self) -> Option<&Checkpoint> {
        self.own.iter().chain(&self.stored).max_by_key(|checkpoint| checkpoint.size)
    }
}

impl Reader {
    /// Runs `work` on one moment of the database. The head's tag and all signatures have been checked.
    pub(crate) fn snapshot<T>(
        &self,
        work: impl FnOnce(&mut dyn Connection, &View) -> Result<T>,
    ) -> Result<T> {
        // The file comes first: whatever it covers was committed before the snapshot starts.
        let own = self.installation.read_checkpoint()?;
        self.store.with(|connection| {
            connection.snapshot()?;
            let frontier = head::frontier(&connection.head()?, self.keyring.as_deref())?;
            let (log, stored, witnessed) =
                (Log::read(connection)?, stored().read(connection)?, witnessed().read(connection)?);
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
            work(connection, &View { log, frontier, own, stored, witnessed })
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
