//! The disk that refusals take. Nothing limits how often an agent is refused, so past a small
//! allowance the record keeps a digest and an excerpt of what it sent.

use chrono::{DateTime, TimeDelta};

use super::attachment::{Attachment, EXCERPT_BYTES};
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::{Result, RunState};

/// For each key and person, whatever runs they open.
const BYTES_AN_HOUR: usize = 4 << 20;

/// What the record keeps of `payload`, which was refused in `run`.
pub(crate) fn keep(
    transaction: &mut Transaction,
    run: &RunState,
    payload: Attachment,
) -> Result<Attachment> {
    if payload.len() <= 2 * EXCERPT_BYTES {
        return Ok(payload);
    }
    let names = [run.key.as_deref().unwrap_or_default(), &run.person.name].map(str::as_bytes);
    let (caller, hour) =
        (transaction.keyring.fingerprint("refused", &names), transaction.now.timestamp() / 3600);
    let slot = Slot::<usize>::new(format!("refused/{caller}/{hour}"));
    let used = transaction.get(&slot)?.copied().unwrap_or(0) + payload.len();
    if used > BYTES_AN_HOUR {
        return Ok(payload.excerpt());
    }
    let ends = DateTime::from_timestamp(hour * 3600, 0).map(|start| start + TimeDelta::hours(1));
    transaction.put_until(&slot, used, ends);
    Ok(payload)
}
