//! The connections of all of this process's listeners, which draw on the same open files.
//!
//! A connection is a stranger's until a request on it shows a key. From then on it counts against
//! that caller's share. When all seats are taken, the oldest stranger makes way for a newcomer.
//! Addresses play no part, since callers behind a proxy have the same one.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use doorward_gate::task::{self, Task};
use doorward_gate::{Party, Share, Shares};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::AbortHandle;

use crate::Problem;

const MAX_CONNECTIONS: usize = 16_000;
/// For the database and all else that is no client's connection.
const SPARE_FILES: usize = 128;

pub(super) static SEATS: LazyLock<Seats> = LazyLock::new(Seats::new);

pub(super) struct Seats {
    limit: usize,
    free: Semaphore,
    /// Fewer than the limit, so that a newcomer always finds a seat or a stranger.
    known: Shares,
    /// By their number, so the oldest is first.
    strangers: Mutex<BTreeMap<u64, AbortHandle>>,
    taken_so_far: AtomicU64,
    warned: Mutex<Option<Instant>>,
}

/// One connection's place.
pub(crate) struct Seat {
    pub(crate) address: IpAddr,
    number: u64,
    share: Mutex<Option<Arc<Share>>>,
    /// The request whose answer is being sent. Its memory is not free before that is done.
    pub(super) answering: Mutex<Option<Arc<Task>>>,
    _taken: Option<SemaphorePermit<'static>>,
}

impl Seats {
    fn new() -> Self {
        // A stream through a door takes two sockets, and a common default is 1,024 in all.
        let wanted = 3 * MAX_CONNECTIONS as u64;
        let files = rlimit::increase_nofile_limit(wanted).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot raise the limit on open files");
            1024
        });
        let limit = ((files as usize).saturating_sub(SPARE_FILES) / 2).clamp(4, MAX_CONNECTIONS);
        let (strangers, taken_so_far, warned) = Default::default();
        let (free, known) = (Semaphore::new(limit), Shares::new(limit - limit.div_ceil(16)));
        Self { limit, free, known, strangers, taken_so_far, warned }
    }

    pub(super) async fn take(&'static self, address: IpAddr) -> Arc<Seat> {
        if self.free.available_permits() == 0 {
            self.warn();
            let oldest = self.strangers.lock().pop_first();
            oldest.inspect(|(_, conversation)| conversation.abort());
        }
        let _taken = self.free.acquire().await.ok();
        let (number, (share, answering)) =
            (self.taken_so_far.fetch_add(1, Relaxed), Default::default());
        Arc::new(Seat { address, number, share, answering, _taken })
    }

    fn warn(&self) {
        let (mut warned, limit) = (self.warned.lock(), self.limit);
        if warned.is_none_or(|at| at.elapsed() > Duration::from_mins(1)) {
            tracing::warn!(limit, "too many connections are open, so some are refused or closed");
            *warned = Some(Instant::now());
        }
    }
}

impl Seat {
    /// Lets a newcomer end `conversation`, for as long as it is a stranger's.
    pub(super) fn end_when_crowded(&self, conversation: AbortHandle) {
        let share = self.share.lock();
        if share.is_none() {
            SEATS.strangers.lock().insert(self.number, conversation);
        }
    }

    /// Counts the connection against `party`. A proxy uses one for many callers in turn.
    pub(crate) fn assign(&self, party: Party) -> Result<(), Problem> {
        let mut held = self.share.lock();
        let share = match held.clone().filter(|share| share.party() == party) {
            Some(share) => share,
            None => {
                let share = Arc::new(SEATS.known.try_take(party, 1).ok_or_else(too_many)?);
                SEATS.strangers.lock().remove(&self.number);
                held.insert(share).clone()
            }
        };
        task::keep_connection(share);
        Ok(())
    }

    pub(super) fn party(&self) -> Party {
        self.share.lock().as_ref().map_or(Party::STRANGERS, |share| share.party())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        SEATS.strangers.lock().remove(&self.number);
    }
}

fn too_many() -> Problem {
    SEATS.warn();
    let why = format!(
        "this caller has its share of the server's {} connections open; close some, or try again shortly",
        SEATS.limit
    );
    Problem::new(503, "too_many_connections", why)
}
