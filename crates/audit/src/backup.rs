//! Backup and restore: a verified copy from one store to another, of either kind.

use std::path::Path;
use std::sync::Arc;

use doorward_gate::task::blocking;
use doorward_ledger::{Item, Scope};

use super::Proven;
use super::erasure_watch::ErasureWatch;
use super::walk::Selection;
use crate::{Audit, Gate, Installation, Result};

impl Audit {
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
        let mut copy = self.begin_copy(target)?;

        self.snapshot(|connection, view| {
            let everything = Selection::range(0..view.frontier.size());
            // The state comes first, while the snapshot lasts. Damage to events is named first.
            let last = copy.copy_state(connection, view);
            let mut erasures = ErasureWatch::for_copy(view.frontier.size());
            let push = &mut |item: &Item| match item {
                Item::Event { entry, .. } => erasures.see(item).and_then(|()| copy.push(entry)),
                Item::Gap { .. } => Ok(()),
            };
            let walk = self.check(connection, view, &Scope::All, &everything, &[], push);
            let proven = erasures.conclude(connection, walk)?;
            copy.finish(last?)?;
            Ok(proven)
        })
    }
}

/// Brings `backup` into service as `target`, which must be new.
pub async fn restore(backup: Installation, target: Installation) -> Result<Arc<Gate>> {
    let copy = target.clone();
    blocking(move || Audit::open(backup)?.copy(&copy)).await?;
    Gate::open_restored(target).await
}
