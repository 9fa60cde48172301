//! What a serving node does by the clock. Any number of nodes may do it at once.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_store::Connection;
use uuid::Uuid;

use crate::approvals::outbox;
use crate::database::Database;
use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::limits::totals;
use crate::{Approvals, Notification, Policies, Result, approvals, mandates, runs};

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

    fn list(connection: &mut dyn Connection, now: DateTime<Utc>) -> Result<Vec<Self>> {
        let mut chores = Vec::new();
        for row in connection.due(now.timestamp_millis(), DUE_AT_ONCE)? {
            let mut chore = Self { key: row.key.into(), leftovers: Vec::new() };
            if let Some(root) = chore.id_after(totals::RELEASED) {
                chore.leftovers = totals::released_keys(connection, root, DUE_AT_ONCE)?;
            }
            chores.push(chore);
        }
        Ok(chores)
    }
}

/// Does what has fallen due.
pub struct Housekeeping {
    db: Arc<Database>,
    policies: Arc<Policies>,
    approvals: Arc<Approvals>,
}

impl Housekeeping {
    pub(crate) fn new(
        db: &Arc<Database>,
        policies: &Arc<Policies>,
        approvals: &Arc<Approvals>,
    ) -> Self {
        Self { db: db.clone(), policies: policies.clone(), approvals: approvals.clone() }
    }

    /// Finds out whether the database works, so that readiness is true without waiting for a call.
    pub async fn probe(&self) -> Result<()> {
        // Only a write shows that a full disk has room again.
        let write = self.db.sequencer.is_failing();
        let probe = move |transaction: &mut Transaction| {
            if write {
                transaction.put(&Slot::new("recovered"), transaction.now);
            }
            Ok(())
        };
        self.db.sequencer.control(probe).await
    }

    /// Takes up what other nodes know of damage, and tells them what this one knows.
    pub async fn share_damage(&self) -> Result<()> {
        crate::log::damage::share(&self.db).await
    }

    /// Closes idle runs, expires approvals and mandates, and forgets what has ended.
    /// Notifications that are due go to `send`.
    pub async fn do_chores(&self, mut send: impl FnMut(Notification)) -> Result<()> {
        self.approvals.review_all().await?;
        loop {
            let now = self.db.clock.now();
            let chores = self.db.read(move |connection| Chore::list(connection, now)).await?;
            if chores.is_empty() {
                return Ok(());
            }
            let more = chores.len() == DUE_AT_ONCE as usize;
            let patience = self.policies.active().await?.policy.settings().abandon_after;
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
            self.db
                .sequencer
                .run(Priority::Control, reads, step)
                .await?
                .into_iter()
                .for_each(&mut send);
            if !more {
                return Ok(());
            }
        }
    }
}
