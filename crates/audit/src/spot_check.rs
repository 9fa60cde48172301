//! What a server checks of its own record while people look at it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use doorward_gate::{Error, task, verify_state};
use tokio::sync::Mutex;

use super::walk::Selection;
use crate::{Audit, Gate, Proven, Result};

/// How many events a spot check reads at the end of the log, and again further back.
const SPOT_EVENTS: u64 = 1024;
/// A check of the state that takes no longer than this is made for every page.
const QUICK: Duration = Duration::from_millis(25);
/// After a slower one, the next waits this many times the excess.
const REST: u32 = 50;
/// How long a page waits for a check of the state, which then goes on without it.
const PATIENCE: Duration = Duration::from_millis(250);

/// Where the checks have got to.
#[derive(Default)]
pub struct SpotCheck {
    /// Where the next stretch of old events starts.
    cursor: Mutex<u64>,
    /// When the state may be checked again. Locked during a check.
    state_due: Arc<Mutex<Option<Instant>>>,
}

impl SpotCheck {
    /// Checks the log against its checkpoints, its newest events, and the next stretch of older ones.
    /// The cost is the same on any size of log, and repeated checks go round the whole of it.
    /// Damage that is already known fails it.
    pub async fn run(&self, gate: &Gate) -> Result<Proven> {
        if let Some(damage) = gate.known_damage() {
            return Err(Error::Damaged(damage));
        }
        let mut cursor = self.cursor.lock().await;
        let start = *cursor;
        let choose = move |size: u64| {
            Selection::events(
                (start..size.min(start + SPOT_EVENTS))
                    .chain(size.saturating_sub(SPOT_EVENTS)..size),
            )
        };
        let proven = Audit::of(gate).read(move |reader| reader.verify_sample(choose)).await?;
        *cursor =
            Some(start + SPOT_EVENTS).filter(|next| next + SPOT_EVENTS < proven.size).unwrap_or(0);
        Ok(proven)
    }

    /// Checks the state, from which counts and statuses come. Any damage becomes known.
    /// The state verifies only as a whole, so a large one is checked less often.
    pub async fn check_state(&self, gate: &Gate) {
        let Ok(mut due) = self.state_due.clone().try_lock_owned() else { return };
        if due.is_some_and(|due| Instant::now() < due) || gate.known_damage().is_some() {
            return;
        }
        let audit = Audit::of(gate);
        let check = move |reader: &Audit| {
            let keyring = reader.keyring().ok_or(Error::NotFound("signing key"))?;
            let started = Instant::now();
            let outcome =
                reader.snapshot(|connection, _| verify_state(connection, keyring, |_| Ok(())));
            *due = Some(Instant::now() + started.elapsed().saturating_sub(QUICK) * REST);
            outcome
        };
        let check = task::spawn(async move { audit.read(check).await });
        let _ = tokio::time::timeout(PATIENCE, check).await;
    }
}
