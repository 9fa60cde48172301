//! `Idempotency-Key`: a repeat gets the first answer, and is neither charged nor recorded again.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::installation::keyring::Keyring;
use crate::{Conflict, Decision, Error, Result};

const REMEMBERED_FOR: Duration = Duration::from_hours(24);

#[derive(Serialize, Deserialize)]
pub(crate) struct Answered {
    request: String,
    decision: Decision,
}

/// A caller's key for one call in one run.
pub(crate) struct Idempotency {
    pub(crate) slot: Slot<Answered>,
    request: String,
}

impl Idempotency {
    /// `request` is the call's fingerprint.
    pub(crate) fn new(keyring: &Keyring, run: Uuid, key: &str, request: String) -> Self {
        let key = keyring.fingerprint("idempotency key", &[key.as_bytes()]);
        Self { slot: Slot::new(format!("answer/{run}/{key}")), request }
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

    pub(crate) fn remember(self, transaction: &mut Transaction, decision: Decision) {
        let until = transaction.now + REMEMBERED_FOR;
        transaction.put_until(
            &self.slot,
            Answered { request: self.request, decision },
            Some(until),
        );
    }
}
