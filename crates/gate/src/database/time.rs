//! The log's time. Order comes from the log, and time from a clock that can be wrong.
//!
//! Times never fall within an epoch. A clock that is well behind the log starts a new epoch, on the
//! record, so that one wrong date does not hold for all that follows.

use std::sync::LazyLock;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use doorward_ledger::{Event, EventType};
use doorward_store::{Connection, Order};
use serde::{Deserialize, Serialize};

use super::state::{self, Slot};
use super::transaction::Transaction;
use crate::{Error, Result};

/// A clock that is behind the log by no more than this waits for it.
const SMALL_STEP: TimeDelta = TimeDelta::seconds(5);
/// A node whose clock differs from its database server's by more than this does not write.
pub const MAX_SKEW: TimeDelta = TimeDelta::seconds(30);
/// A step forward of more than this may be a wrong clock as well as a long sleep.
const LEAP: TimeDelta = TimeDelta::minutes(10);
/// For this long after a jump, nothing is ended because of it: the clock may yet be put right.
pub(crate) const SETTLING: TimeDelta = TimeDelta::seconds(10);
/// After a leap of the clock, totals and idempotency keys are kept for this long. If the leap is
/// a mistake, today's limits then stand as they were.
pub(crate) const REMEMBERING: TimeDelta = TimeDelta::hours(1);

/// Falls due when what an earlier epoch dated ahead of this one is to be looked at.
pub(crate) const AFTERMATH: &str = "clock-aftermath";
const EPOCHS: &str = "epoch/";

/// A stretch of the log in which times never fall.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Epoch {
    pub(crate) number: u64,
    pub(crate) began: DateTime<Utc>,
}

impl Epoch {
    /// Empty until the clock is first set back.
    pub(crate) fn current() -> &'static Slot<Self> {
        static SLOT: LazyLock<Slot<Epoch>> = LazyLock::new(|| Slot::new("epoch"));
        &SLOT
    }

    /// The first event of each epoch but the first, in order.
    pub(crate) fn starts(connection: &mut dyn Connection) -> Result<Vec<u64>> {
        let rows = state::scan(connection, EPOCHS, Order::Ascending, u32::MAX)?;
        rows.iter().map(state::decode).collect()
    }

    /// Starts the next epoch, with the event that says so.
    pub(super) fn begin(transaction: &mut Transaction, from: DateTime<Utc>) {
        let from = from.to_rfc3339_opts(SecondsFormat::Millis, true);
        tracing::warn!(from, "the log's time is ahead of this clock, and is set back to it");
        let (number, seq, began) =
            (transaction.epoch.number + 1, transaction.log_size(), transaction.now);
        transaction.epoch = Self { number, began };
        transaction.append(Event::new(EventType::ClockSetBack).with("from", from), None);
        transaction.put(Self::current(), transaction.epoch);
        transaction.put(&Slot::new(format!("{EPOCHS}{number:020}")), seq);
        transaction.put_until(&Slot::new(AFTERMATH), (), Some(began + SETTLING));
    }
}

/// A large step forward of this node's clock.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Leap {
    pub(crate) from: DateTime<Utc>,
    pub(crate) to: DateTime<Utc>,
}

impl Leap {
    /// Whether it was less than `wait` ago.
    pub(crate) fn is_within(self, wait: TimeDelta, now: DateTime<Utc>) -> bool {
        (self.to..self.to + wait).contains(&now)
    }
}

/// Gives each batch its time.
#[derive(Default)]
pub(super) struct Timekeeper {
    last: Option<DateTime<Utc>>,
    /// The newest.
    pub(super) leap: Option<Leap>,
}

impl Timekeeper {
    /// The time of a batch, from this node's `clock`, the `log`'s last time and the `server`'s.
    /// If it is before the log's, a new epoch must begin.
    pub(super) fn next(
        &mut self,
        clock: DateTime<Utc>,
        log: DateTime<Utc>,
        server: Option<DateTime<Utc>>,
    ) -> Result<DateTime<Utc>> {
        if let Some(skew) = server.map(|server| clock - server).filter(|it| it.abs() > MAX_SKEW) {
            let way = if skew > TimeDelta::zero() { "ahead of" } else { "behind" };
            return Err(Error::Unavailable(format!(
                "this node's clock is {} seconds {way} the database server's; set both right",
                skew.abs().num_seconds()
            )));
        }
        // Another node may rightly be as far ahead as the server allows.
        let bearable = server.map_or(clock, |server| server + MAX_SKEW) + SMALL_STEP;
        let now = if log > bearable { clock } else { clock.max(log) };
        let from = self.last.replace(now).unwrap_or(log);
        if now - from > LEAP {
            // A time that was itself just leapt to is no more to be trusted.
            let recent = self.leap.filter(|leap| leap.is_within(REMEMBERING, from));
            self.leap = Some(Leap { from: recent.map_or(from, |leap| leap.from), to: now });
        }
        Ok(now)
    }
}
