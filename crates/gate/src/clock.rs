//! The time, which the gate takes from outside.

use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use uuid::{ContextV7, Timestamp, Uuid};

/// A source of the time, and of ids that sort by it.
#[derive(Clone)]
pub struct Clock {
    now: Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>,
    /// The time of the last id, and the counter that orders ids within a millisecond.
    ids: Arc<Mutex<(DateTime<Utc>, ContextV7)>>,
}

impl Clock {
    /// This machine's.
    #[expect(clippy::disallowed_methods, reason = "this is where the time comes from")]
    pub fn system() -> Self {
        Self::new(Utc::now)
    }

    pub fn new(now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        Self {
            now: Arc::new(now),
            ids: Arc::new(Mutex::new((DateTime::UNIX_EPOCH, ContextV7::new()))),
        }
    }

    pub fn now(&self) -> DateTime<Utc> {
        (self.now)()
    }

    pub(crate) fn new_id(&self) -> Uuid {
        let (last, counter) = &mut *self.ids.lock();
        let now = self.now();
        // The counter would otherwise stay at the latest time that it has seen.
        if now < std::mem::replace(last, now) {
            *counter = ContextV7::new();
        }
        let (seconds, nanoseconds) = (now.timestamp().max(0) as u64, now.timestamp_subsec_nanos());
        Uuid::new_v7(Timestamp::from_unix(&*counter, seconds, nanoseconds))
    }
}

/// Whether something that lasts for `span` no longer counts. One that starts well after `now` was
/// dated by a wrong clock, and would otherwise last for as long as that clock was ahead.
pub(crate) fn is_over(span: Range<DateTime<Utc>>, now: DateTime<Utc>) -> bool {
    now >= span.end || span.start > now + TimeDelta::minutes(2)
}

/// `time + wait`, where a wait of more than a century is as good as one.
pub fn later(time: DateTime<Utc>, wait: std::time::Duration) -> DateTime<Utc> {
    time + wait.min(std::time::Duration::from_hours(100 * 365 * 24))
}
