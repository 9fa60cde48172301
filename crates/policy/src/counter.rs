//! The keyed totals that limits, budgets and separations are kept in.

use std::fmt::Write;

use chrono::{DateTime, Datelike, DurationRound, Months, NaiveTime, TimeDelta, Utc};

use crate::file::Per;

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
