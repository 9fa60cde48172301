//! What a verdict still owes to history, as guards on keyed totals. The policy states them and
//! does the sums; whoever holds the totals supplies them.

use std::fmt::Write;
use std::sync::Arc;

use chrono::{DateTime, Datelike, DurationRound, Months, NaiveTime, TimeDelta, Utc};
use rust_decimal::Decimal;

use crate::Objection;
use crate::file::Per;
use crate::model::{Meter, Reservation};
use crate::number::ExactNumber;

/// A total that the gate keeps. An absent one is zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    /// May hold an argument's value, at any length.
    pub key: String,
    pub lifetime: Lifetime,
}

/// How long a total matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lifetime {
    /// The total belongs to the call's run tree, which its key does not name.
    Run,
    Until(DateTime<Utc>),
    Forever,
}

/// A condition on totals that the call has to meet, and what it then adds to them.
#[derive(Clone, Debug)]
pub struct Claim {
    pub(crate) guard: Guard,
    pub(crate) per: Per,
    pub(crate) refusal: Arc<Objection>,
    pub(crate) observed: bool,
    /// Present where the amount is a reservation.
    pub(crate) meter: Option<Meter>,
}

#[derive(Clone, Debug)]
pub(crate) enum Guard {
    /// Add `amount` if the total stays within `max`.
    Add { key: String, amount: Decimal, max: Decimal },
    /// Set `own` if `rival` was never set.
    Precede { own: String, rival: String },
}

impl Claim {
    /// The total that the claim depends on.
    pub(crate) fn reads(&self, now: DateTime<Utc>) -> Counter {
        let (Guard::Add { key, .. } | Guard::Precede { rival: key, .. }) = &self.guard;
        self.per.counter(key, now)
    }

    /// Adds the amount of `other` to this claim's, if both are on one total.
    pub(crate) fn merge(&mut self, other: &Self) -> bool {
        match (&mut self.guard, &other.guard) {
            (Guard::Add { key, amount, .. }, Guard::Add { key: same, amount: more, .. })
                if key == same =>
            {
                *amount = amount.saturating_add(*more);
                true
            }
            _ => false,
        }
    }

    pub(crate) fn reservation(&self, now: DateTime<Utc>) -> Option<Reservation> {
        let Guard::Add { amount, .. } = self.guard else { return None };
        self.meter.map(|meter| Reservation { counter: self.reads(now), meter, amount })
    }

    /// Whether the claim is met, and what to write if the call goes ahead.
    pub(crate) fn settle(
        &self,
        now: DateTime<Utc>,
        total: &mut dyn FnMut(&Counter) -> Decimal,
    ) -> (bool, Option<(Counter, Decimal)>) {
        let counter = self.reads(now);
        let before = total(&counter);
        match &self.guard {
            Guard::Add { amount, max, .. } => {
                let after = ExactNumber::Decimal(before).plus(&ExactNumber::Decimal(*amount));
                let after = after.and_then(|after| after.decimal());
                (after.is_some_and(|after| after <= *max), after.map(|after| (counter, after)))
            }
            Guard::Precede { own, .. } => {
                (before.is_zero(), Some((self.per.counter(own, now), Decimal::ONE)))
            }
        }
    }
}

impl Per {
    /// The total under `key` in the window that holds `now`.
    pub(crate) fn counter(self, key: &str, now: DateTime<Utc>) -> Counter {
        let ending = |length| now.duration_trunc(length).ok()?.checked_add_signed(length);
        let (period, end) = match self {
            Per::Run => return Counter { key: format!("{key}run"), lifetime: Lifetime::Run },
            Per::Ever => return Counter { key: format!("{key}ever"), lifetime: Lifetime::Forever },
            Per::Minute => ("minute", ending(TimeDelta::minutes(1))),
            Per::Hour => ("hour", ending(TimeDelta::hours(1))),
            Per::Day => ("day", ending(TimeDelta::days(1))),
            Per::Month => {
                let first = now.date_naive().with_day(1);
                let next = first.and_then(|first| first.checked_add_months(Months::new(1)));
                ("month", next.map(|next| next.and_time(NaiveTime::MIN).and_utc()))
            }
        };
        let end = end.unwrap_or(DateTime::<Utc>::MAX_UTC);
        Counter {
            key: format!("{key}{period}<{}", end.timestamp()),
            lifetime: Lifetime::Until(end),
        }
    }
}

/// Each part is led by its length, so that no value can pose as two.
pub(crate) fn key(parts: &[&str]) -> String {
    let mut key = String::with_capacity(parts.iter().map(|part| part.len() + 4).sum());
    for part in parts {
        write!(key, "{}:{part},", part.len()).expect("a String takes any text");
    }
    key
}
