//! What an erasure does to approvals.

use super::{Approval, Status, live};
use crate::database::transaction::Transaction;
use crate::{Gate, Record, Result};

impl Gate {
    /// Expires each approval whose arguments were erased, which drops the sealed copy too.
    /// A rejected one has no such copy, and stands.
    pub(crate) async fn expire_erased_approvals(&self) -> Result<()> {
        let erased = self.read(|connection| {
            let mut erased = Vec::new();
            for slot in live(connection)?.into_iter().map(Approval::slot) {
                if let Some(approval) = slot.read(connection)?
                    && Record::read(connection, approval.seq)?.erased
                {
                    erased.push(slot);
                }
            }
            Ok(erased)
        });
        let erased = erased.await?;
        let step = move |transaction: &mut Transaction| {
            let is_open = |it: &&Approval| matches!(it.status, Status::Pending | Status::Approved);
            for slot in erased {
                if let Some(mut approval) = transaction.get(&slot)?.filter(is_open).cloned() {
                    approval.expire(transaction)?;
                }
            }
            Ok(())
        };
        self.sequencer.control(step).await?;
        self.approvals_changed.notify_waiters();
        Ok(())
    }
}
