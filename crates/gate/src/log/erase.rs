//! Erasing payloads. The erasure is recorded first, so a crash leaves nothing unexplained.

use std::ops::{ControlFlow, Range};

use doorward_ledger::{Erasure, Header, Payload};
use doorward_store::Connection;

use super::record::{spans, visit};
use crate::audit::walk;
use crate::runs::{index, positions};
use crate::{Caller, Error, Gate, Result, RunState, mandates, name};

/// The events in this many places are erased in one transaction, which holds up calls.
const AT_ONCE: u64 = 2048;

impl Gate {
    /// Erases what `erasure` covers, a run's descendants included, and gives the number of payloads.
    /// With `purge`, their bytes are driven out of the database's files too.
    pub async fn erase(&self, caller: &Caller, erasure: Erasure, purge: bool) -> Result<u64> {
        caller.require_admin()?;
        let erasures = match erasure {
            Erasure::Run(run) => {
                self.read(move |connection| {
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
                let filter = crate::RunFilter {
                    person: Some(person.clone()),
                    limit: Some(1),
                    ..Default::default()
                };
                // A misspelt name must not look like an erased person.
                if self.audit(move |reader| reader.runs(&filter)).await?.runs.is_empty() {
                    return Err(Error::NotFound("person with any runs"));
                }
                vec![Erasure::Person(person.to_lowercase())]
            }
            other => vec![other],
        };
        let mut erased = 0;
        for erasure in erasures {
            let by = self
                .administer(caller, erasure.event(), |transaction, event| {
                    Ok(transaction.append(event, None))
                })
                .await?;
            // A bundle must be able to cite the erasure as soon as any payload names it.
            self.checkpoint().await?;
            erased += self.read(move |connection| blank(connection, &erasure, by)).await?;
        }
        self.cancel_erased_mandates(caller).await?;
        self.expire_erased_approvals().await?;
        if purge {
            self.read(|connection| Ok(connection.purge()?)).await?;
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
        Erasure::Before(time) => vec![walk::between(connection, None, Some(time), by)?],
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
