//! Erasing payloads. The erasure is recorded first, and any node finishes one that was interrupted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use doorward_ledger::{Erasure, Event, EventType, Payload};
use doorward_store::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checkpoints::Checkpoints;
use super::erasure_set::{ErasureProgress, ErasureSet};
use super::record::visit;
use crate::calls::sent;
use crate::database::Database;
use crate::database::transaction::Transaction;
use crate::runs::index;
use crate::{Approvals, Caller, Error, Mandates, Result, RunState, mandates, masks, name};

/// This much is erased in one transaction, which holds up calls and needs room on the disk.
const BYTES_AT_ONCE: usize = 1 << 20;

/// What an erasure did.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    /// How many payloads.
    pub erased: u64,
    /// Whether their bytes were driven out of the database's files too.
    #[serde(default)]
    pub purged: bool,
}

/// Erases payloads, and ends the approvals, mandates and stand-ins that rested on them.
pub struct Erasures {
    db: Arc<Database>,
    checkpoints: Arc<Checkpoints>,
    approvals: Arc<Approvals>,
    mandates: Arc<Mandates>,
    /// Locked while this node works on erasures.
    at_work: tokio::sync::Mutex<()>,
}

impl Erasures {
    pub(crate) fn new(
        db: &Arc<Database>,
        checkpoints: &Arc<Checkpoints>,
        approvals: &Arc<Approvals>,
        mandates: &Arc<Mandates>,
    ) -> Self {
        Self {
            db: db.clone(),
            checkpoints: checkpoints.clone(),
            approvals: approvals.clone(),
            mandates: mandates.clone(),
            at_work: Default::default(),
        }
    }

    /// Erases what `erasure` covers, a run's descendants included.
    /// With `purge`, their bytes are driven out of the database's files too.
    pub async fn erase(&self, caller: &Caller, erasure: Erasure, purge: bool) -> Result<Erased> {
        caller.require_admin()?;
        let erasures: Vec<Erasure> = match erasure {
            Erasure::Run(run) => {
                self.db
                    .read(move |connection| {
                        RunState::read(connection, run)?.ok_or(Error::NotFound("run"))?;
                        let tree = [vec![run], index::descendants(connection, run)?].concat();
                        // A bundle of the run would still bring these along.
                        let commitments = mandates::commitments_used_in(connection, &tree)?;
                        let commitments = commitments.into_iter().map(Erasure::Event);
                        Ok(commitments.chain(tree.into_iter().map(Erasure::Run)).collect())
                    })
                    .await?
            }
            Erasure::Person(person) => {
                name::check("the person", &person)?;
                let person = person.to_lowercase();
                let named = person.clone();
                // A misspelt name must not look like an erased person.
                if !self.db.read(move |connection| index::has_runs(connection, &named)).await? {
                    return Err(Error::NotFound("person with any runs"));
                }
                vec![Erasure::Person(person)]
            }
            other => vec![other],
        };
        let record = move |transaction: &mut Transaction, event: Event| {
            let (slot, first) = (ErasureProgress::slot(), transaction.log_size());
            for erasure in erasures {
                sent::list::note_erasure(transaction, transaction.log_size(), erasure.clone())?;
                let seq = transaction.append(event.clone().with("of", erasure), None);
                transaction.edit_or_default(&slot, None)?.unfinished.insert(seq);
            }
            Ok(first..transaction.log_size())
        };
        let _at_work = self.at_work.lock().await;
        let event = Event::new(EventType::PayloadsErased);
        let own = self.db.administer(caller, event, record).await?;
        let mut unfinished = self.progress().await?.unfinished;
        // Another node may have been quicker, but the count is owed here.
        unfinished.extend(own.clone());
        self.finish(unfinished, own.start, purge).await
    }

    /// For a start: finds the erasures since the last search, whichever release began them, and
    /// finishes them.
    pub async fn recover(&self) -> Result<()> {
        let start = self.progress().await?.searched;
        let (found, end) = self.db.read(move |it| ErasureSet::search(it, start)).await?;
        let note = move |transaction: &mut Transaction| {
            let progress = transaction.edit_or_default(&ErasureProgress::slot(), None)?;
            progress.unfinished.extend(found);
            progress.searched = progress.searched.max(end);
            Ok(())
        };
        self.db.sequencer.control(note).await?;
        self.resume().await
    }

    /// Finishes the erasures that have begun, on any node. Doing one twice is harmless.
    pub async fn resume(&self) -> Result<()> {
        let _at_work = self.at_work.lock().await;
        let unfinished = self.progress().await?.unfinished;
        if !unfinished.is_empty() {
            self.finish(unfinished, u64::MAX, true).await?;
        }
        Ok(())
    }

    async fn progress(&self) -> Result<ErasureProgress> {
        Ok(self.db.read(|it| ErasureProgress::slot().read(it)).await?.unwrap_or_default())
    }

    /// Finishes the erasures at `seqs`, and counts what those from `counted_from` on have erased.
    async fn finish(&self, seqs: BTreeSet<u64>, counted_from: u64, purge: bool) -> Result<Erased> {
        // A bundle must be able to cite the erasure as soon as any payload names it.
        self.checkpoints.sign().await?;
        let listed = seqs.clone();
        let blanked = self.db.read(move |connection| {
            let erasures = ErasureSet::at(connection, listed)?;
            Ok((blank(connection, &erasures, counted_from)?, erasures.asked_by))
        });
        let (erased, asked_by) = blanked.await?;
        self.mandates.cancel_erased(asked_by.unwrap_or_default()).await?;
        self.approvals.expire_erased().await?;
        masks::stored::drop_erased(&self.db).await?;
        // A purge that fails is not tried over and over, since each try holds up calls.
        let purged = self.db.read(move |connection| Ok(purge && connection.purge()?)).await;
        let done = move |transaction: &mut Transaction| {
            let progress = transaction.edit_or_default(&ErasureProgress::slot(), None)?;
            progress.unfinished.retain(|seq| !seqs.contains(seq));
            Ok(())
        };
        self.db.sequencer.control(done).await?;
        Ok(Erased { erased, purged: purged? })
    }
}

fn blank(connection: &mut dyn Connection, erasures: &ErasureSet, counted_from: u64) -> Result<u64> {
    let (mut erased, mut bytes, mut owed) = (0, 0, BTreeMap::<u64, Vec<u64>>::new());
    let mut stretches = erasures.stretches(connection)?;
    while let Some(mut stretch) = stretches.pop() {
        visit(connection, stretch.clone(), |entry| {
            let by = match (erasures.owed_to(&entry), entry.payload()) {
                (Some(by), _) => {
                    bytes += entry.body.len() + entry.payload.len();
                    owed.entry(by).or_default().push(entry.seq);
                    Some(by)
                }
                (None, Payload::Erased { by }) => Some(by),
                (None, _) => None,
            };
            erased += u64::from(by.is_some_and(|by| by >= counted_from));
            stretch.start = entry.seq + 1;
            Ok(if bytes < BYTES_AT_ONCE {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        if bytes >= BYTES_AT_ONCE {
            stretches.push(stretch);
        } else if !stretches.is_empty() {
            continue;
        }
        bytes = 0;
        for (by, seqs) in std::mem::take(&mut owed) {
            connection.erase(&seqs, &Payload::Erased { by }.to_bytes())?;
        }
    }
    Ok(erased)
}
