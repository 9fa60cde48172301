//! Answering a repeated idempotency key with the first result.
//!
//! While a call with a key is in flight, its node keeps renewing a lease on it. So a repeat on any
//! node waits for a call that is still at work, and not for one that a crash has ended.

use std::sync::Arc;
use std::time::Duration;

use doorward_policy::Objection;
use doorward_value::Value;
use uuid::Uuid;

use super::Permits;
use crate::calls::decision::call_number;
use crate::calls::idempotency::{Answered, LEASE};
use crate::calls::results::{SEALED, SHOWN, reply_place};
use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::{Error, Record, Recorded, Result, Run, Sealed, positions};

pub const LEASE_RENEWAL: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

/// A call that was allowed before.
pub struct Repeat {
    pub(super) permits: Arc<Permits>,
    pub(super) run: Arc<Run>,
    pub(super) id: Uuid,
    pub(super) answer: Option<Slot<Answered>>,
}

/// Why a repeat cannot have the first answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAnswer {
    #[error("its outcome is unknown")]
    Unknown,
    #[error("its answer was erased, or too large to keep")]
    NotKept,
}

impl Repeat {
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// The result as it was recorded. Waits for as long as the first request is at work.
    pub async fn first_answer(&self) -> Result<Result<Recorded, NoAnswer>> {
        let db = &self.permits.db;
        let (run, n) =
            (self.run.id(), call_number(self.run.id(), self.id).ok_or(Error::NotFound("call"))?);
        loop {
            let (answer, now) = (self.answer.clone(), db.clock.now());
            let reader = db.reader.clone();
            let look = db.read(move |connection| {
                // The lease is read first: once it has lapsed, no result is on its way.
                let lease = answer
                    .map(|slot| slot.read(connection))
                    .transpose()?
                    .flatten()
                    .and_then(|it| it.lease);
                let result =
                    positions::read(connection, run, n..n + 1)?.pop().and_then(|call| call.result);
                Ok((lease, result.map(|seq| reader.record(connection, seq)).transpose()?))
            });
            match look.await? {
                (_, Some(result)) => return Ok(self.recorded(result)?.ok_or(NoAnswer::NotKept)),
                // A lease that ends much later was written by a wrong clock.
                (Some(end), None) if (now..now + 30 * LEASE).contains(&end) => {
                    tokio::time::sleep(POLL).await
                }
                _ => return Ok(Err(NoAnswer::Unknown)),
            }
        }
    }

    fn recorded(&self, Record { event, payload, .. }: Record) -> Result<Option<Recorded>> {
        let payload = payload.and_then(|payload| payload.read::<Value>());
        let Some(mut payload) = payload.filter(|it| it.get("omitted").is_none()) else {
            return Ok(None);
        };
        let sealed = payload[SEALED].read::<Sealed>().ok();
        let reply = sealed
            .map(|it| self.permits.db.keyring.unseal(&reply_place(self.id), &it))
            .transpose()?;
        if let Ok(shown) = payload[SHOWN].read::<Sealed>() {
            payload = self.permits.db.keyring.unseal(&reply_place(self.id), &shown)?;
        }
        let denial = event.code.zip(event.layer).map(|(code, layer)| Objection {
            rule: event.rule.as_deref().map(Into::into),
            ..Objection::deny(layer, code, event.text("reason").unwrap_or_default())
        });
        let [output, error] = ["output", "error"].map(|it| payload.get_mut(it).map(Value::take));
        Ok(Some(Recorded { output, error, denial, reply, conflicts: false }))
    }
}

/// Is renewed until it is dropped.
pub(super) struct Lease(Arc<Permits>, Uuid);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.lock().remove(&self.1);
    }
}

impl Permits {
    pub(super) fn lease(self: &Arc<Self>, call: Uuid, answer: Slot<Answered>) -> Lease {
        self.leases.lock().insert(call, answer);
        Lease(self.clone(), call)
    }

    /// Says that this node's calls are still in flight. It is due every [`LEASE_RENEWAL`].
    pub async fn renew_leases(&self) -> Result<()> {
        let answers: Vec<_> = self.leases.lock().values().cloned().collect();
        if answers.is_empty() {
            return Ok(());
        }
        let reads = answers.iter().map(|slot| slot.key().clone()).collect();
        let renew = move |transaction: &mut Transaction| {
            let end = transaction.now + LEASE;
            for slot in &answers {
                transaction.edit(slot)?.into_iter().for_each(|answer| answer.lease = Some(end));
            }
            Ok(())
        };
        self.db.sequencer.run(Priority::Control, reads, renew).await
    }
}
