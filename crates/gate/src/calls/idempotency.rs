//! `Idempotency-Key`: a repeat gets the first answer, and is neither charged nor recorded again.

use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_ledger::Via;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::installation::keyring::Keyring;
use crate::{Conflict, Decision, Error, Result};

const REMEMBERED_FOR: Duration = Duration::from_hours(24);
/// How long after its node last said so a call counts as in flight.
pub(crate) const LEASE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(crate) struct Answered {
    request: String,
    decision: Decision,
    /// A door is at work on the call until at least this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lease: Option<DateTime<Utc>>,
}

impl Answered {
    pub(crate) fn slot(keyring: &Keyring, run: Uuid, key: &str) -> Slot<Self> {
        Slot::new(format!(
            "answer/{run}/{}",
            keyring.fingerprint("idempotency key", &[key.as_bytes()])
        ))
    }
}

/// A caller's key for one call in one run.
pub(crate) struct Idempotency {
    pub(crate) slot: Slot<Answered>,
    request: String,
}

impl Idempotency {
    /// `request` is the call's fingerprint.
    pub(crate) fn new(keyring: &Keyring, run: Uuid, key: &str, request: String) -> Self {
        Self { slot: Answered::slot(keyring, run, key), request }
    }

    pub(crate) fn first_answer(&self, transaction: &mut Transaction) -> Result<Option<Decision>> {
        match transaction.get(&self.slot)? {
            Some(first) if first.request != self.request => Err(Error::conflict(
                Conflict::IdempotencyConflict,
                "this Idempotency-Key was used for another call; give each call its own",
            )),
            first => Ok(first.map(|first| Decision { repeated: true, ..first.decision.clone() })),
        }
    }

    pub(crate) fn remember(self, transaction: &mut Transaction, decision: Decision, via: Via) {
        let lease = (via == Via::Door && decision.allowed).then(|| transaction.now + LEASE);
        let until = transaction.now + REMEMBERED_FOR;
        transaction.put_until(
            &self.slot,
            Answered { request: self.request, decision, lease },
            Some(until),
        );
    }
}
