//! Erasing payloads. The erasure is recorded first, so a crash leaves nothing unexplained.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use doorward_ledger::{Erasure, Header, Payload};
use doorward_store::Connection;

use super::checkpoints::Checkpoints;
use super::record::{spans, visit};
use super::times::events_between;
use crate::calls::sent;
use crate::database::Database;
use crate::runs::{index, positions};
use crate::{Approvals, Caller, Error, Mandates, Result, RunState, mandates, name};

/// The events in this many places are erased in one transaction, which holds up calls.
const AT_ONCE: u64 = 2048;

/// Erases payloads, and ends the approvals and mandates that rested on them.
pub struct Erasures {
    db: Arc<Database>,
    checkpoints: Arc<Checkpoints>,
    approvals: Arc<Approvals>,
    mandates: Arc<Mandates>,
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
        }
    }

    /// Erases what `erasure` covers, a run's descendants included, and gives the number of payloads.
    /// With `purge`, their bytes are driven out of the database's files too.
    pub async fn erase(&self, caller: &Caller, erasure: Erasure, purge: bool) -> Result<u64> {
        caller.require_admin()?;
        let erasures = match erasure {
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
        let mut erased = 0;
        for erasure in erasures {
            let noted = erasure.clone();
            let by = self
                .db
                .administer(caller, erasure.event(), |transaction, event| {
                    sent::list::note_erasure(transaction, transaction.log_size(), noted)?;
                    Ok(transaction.append(event, None))
                })
                .await?;
            // A bundle must be able to cite the erasure as soon as any payload names it.
            self.checkpoints.sign().await?;
            erased += self.db.read(move |connection| blank(connection, &erasure, by)).await?;
        }
        self.mandates.cancel_erased(caller).await?;
        self.approvals.expire_erased().await?;
        if purge {
            self.db.read(|connection| Ok(connection.purge()?)).await?;
        }
        Ok(erased)
    }
}

fn blank(connection: &mut dyn Connection, erasure: &Erasure, by: u64) -> Result<u64> {
    let candidates: Vec<Range<u64>> = match *erasure {
        Erasure::Run(run) => {
            spans(positions::seqs(connection, run)?.into_iter().filter(|&seq| seq < by))
        }
        Erasure::Event(seq) => spans((seq < by).then_some(seq)),
        Erasure::Person(_) => std::iter::once(0..by).collect(),
        Erasure::Before(time) => events_between(connection, None, Some(time), by)?,
    };
    let pieces = candidates.into_iter().flat_map(|span| {
        span.clone()
            .step_by(AT_ONCE as usize)
            .map(move |start| start..span.end.min(start + AT_ONCE))
    });
    let (marker, mut pieces) = (Payload::Erased { by }.to_bytes(), pieces.peekable());
    let (mut erased, mut seqs) = (0, Vec::new());
    while let Some(piece) = pieces.next() {
        visit(connection, piece, |entry| {
            let covered = || {
                serde_json::from_slice::<Header>(&entry.body)
                    .is_ok_and(|event| erasure.covers(&event))
            };
            if matches!(entry.payload(), Payload::Kept { .. }) && covered() {
                seqs.push(entry.seq);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if seqs.len() as u64 >= AT_ONCE || pieces.peek().is_none() {
            connection.erase(&seqs, &marker)?;
            erased += seqs.drain(..).count() as u64;
        }
    }
    Ok(erased)
}
