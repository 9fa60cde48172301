//! What a serving node does by the clock. Any number of nodes may do it at once.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use doorward_store::Connection;
use uuid::Uuid;

use crate::approvals::outbox;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::limits::totals;
use crate::{Gate, Result, approvals, mandates, runs};

const TICK: Duration = Duration::from_millis(250);
const SIGNING_INTERVAL: Duration = Duration::from_millis(500);
const DUE_AT_ONCE: u32 = 256;

/// A key that has fallen due.
struct Chore {
    key: Arc<str>,
    /// For a released run tree, the totals that it left.
    leftovers: Vec<String>,
}

impl Chore {
    fn id_after(&self, prefix: &str) -> Option<Uuid> {
        self.key.strip_prefix(prefix)?.parse().ok()
    }

    fn list(connection: &mut dyn Connection) -> Result<Vec<Self>> {
        let mut chores = Vec::new();
        for row in connection.due(Utc::now().timestamp_millis(), DUE_AT_ONCE)? {
            let mut chore = Self { key: row.key.into(), leftovers: Vec::new() };
            if let Some(root) = chore.id_after(totals::RELEASED) {
                chore.leftovers = totals::released_keys(connection, root, DUE_AT_ONCE)?;
            }
            chores.push(chore);
        }
        Ok(chores)
    }
}

impl Gate {
    /// Signs checkpoints, gathers cosignatures, sends notifications and clears what has expired,
    /// until dropped. `console` is the address at which people reach this installation.
    pub async fn keep_house(self: Arc<Self>, console: Arc<str>) {
        tokio::join!(
            repeat("sign a checkpoint", SIGNING_INTERVAL, || async {
                self.checkpoint().await.map(drop)
            }),
            repeat("gather cosignatures", 2 * SIGNING_INTERVAL, || async {
                self.gather_cosignatures().await.map(drop)
            }),
            repeat("read the suspensions", TICK, || async { self.suspensions().await.map(drop) }),
            repeat("do what is due", TICK, || self.do_chores(&console)),
            repeat("write", 2 * SIGNING_INTERVAL, || self.probe()),
        );
    }

    /// Finds out whether the database works, so that readiness is true without waiting for a call.
    async fn probe(&self) -> Result<()> {
        // Only a write shows that a full disk has room again.
        let write = self.sequencer.is_failing();
        let probe = move |transaction: &mut Transaction| {
            if write {
                transaction.put(&Slot::new("recovered"), transaction.now);
            }
            Ok(())
        };
        self.sequencer.control(probe).await
    }

    async fn do_chores(self: &Arc<Self>, console: &Arc<str>) -> Result<()> {
        loop {
            let chores = self.read(Chore::list).await?;
            if chores.is_empty() {
                return Ok(());
            }
            let more = chores.len() == DUE_AT_ONCE as usize;
            let patience = self.active_policy().await?.policy.settings().abandon_after;
            let reads = chores.iter().map(|chore| chore.key.clone()).collect();
            let step = move |transaction: &mut Transaction| {
                let mut messages = Vec::new();
                for chore in chores {
                    let slot = Slot::<()>::new(chore.key.clone());
                    // Another node may have been here since the list was made.
                    if transaction.due(&slot)?.is_none_or(|due| due > transaction.now) {
                        continue;
                    }
                    if let Some(id) = chore.id_after(runs::close::IDLE) {
                        runs::close::fall_due(transaction, id, patience)?;
                    } else if let Some(id) = chore.id_after(approvals::PREFIX) {
                        approvals::fall_due(transaction, id)?;
                    } else if let Some(id) = chore.id_after(mandates::PREFIX) {
                        mandates::fall_due(transaction, id)?;
                    } else if let Some(id) = chore.id_after(outbox::PREFIX) {
                        messages.extend(outbox::take(transaction, id)?);
                    } else if chore.leftovers.len() < DUE_AT_ONCE as usize {
                        transaction.remove(&slot);
                    }
                    chore
                        .leftovers
                        .into_iter()
                        .for_each(|key| transaction.remove(&Slot::<()>::new(key)));
                }
                Ok(messages)
            };
            for (message, approval) in self
                .sequencer
                .run(crate::database::sequencer::Priority::Control, reads, step)
                .await?
            {
                tokio::spawn(self.clone().notify(message, approval, console.clone()));
            }
            if !more {
                return Ok(());
            }
        }
    }
}

/// Runs `task` for ever, and logs a failure when it starts rather than each time that it repeats.
async fn repeat<F: Future<Output = Result<()>>>(
    what: &str,
    interval: Duration,
    task: impl Fn() -> F,
) {
    let mut failing = false;
    loop {
        tokio::time::sleep(interval).await;
        let outcome = task().await;
        if let Some(error) = outcome.as_ref().err().filter(|_| !failing) {
            tracing::warn!(%error, "cannot {what}; trying again");
        }
        failing = outcome.is_err();
    }
}
