//! Sharing out whatever there is a fixed amount of, so that no caller can leave the others none.
//!
//! There is one rule. A party may hold three quarters of what the others have left, and the last
//! sixteenth is for people. So one caller alone gets most of a resource, and the next finds room.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Whom a share is counted against. See [`crate::Caller::party`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Party {
    id: u64,
    pub(crate) is_person: bool,
}

impl Party {
    /// Doorward itself, in what it does for no one caller.
    pub const NODE: Self = Self { id: 0, is_person: true };
    /// Everyone who has shown no key yet.
    pub const STRANGERS: Self = Self { id: 0, is_person: false };

    pub fn agent(name: impl Hash) -> Self {
        static NAMES: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self { id: NAMES.hash_one(name), is_person: false }
    }

    pub fn person(name: impl Hash) -> Self {
        Self { is_person: true, ..Self::agent(name) }
    }
}

/// The most that one party may hold, out of the `room` that the others have left.
pub(crate) fn fair_part(room: usize) -> usize {
    (room - room.div_ceil(4)).max(room.min(1))
}

/// One resource, such as connections or bytes of memory, and who holds how much of it.
#[derive(Clone)]
pub struct Shares(Arc<SharedResource>);

struct SharedResource {
    capacity: usize,
    most_for_one: usize,
    holdings: Mutex<Holdings>,
    freed: Notify,
}

#[derive(Default)]
struct Holdings {
    total: usize,
    by_party: HashMap<Party, usize>,
    /// Each party waits in a line of its own, so that its crowd is never ahead of another party.
    lines: HashMap<Party, Arc<tokio::sync::Mutex<()>>>,
}

/// A part of a resource, which is given back when this is dropped.
#[must_use]
pub struct Share {
    of: Shares,
    party: Party,
    amount: usize,
}

impl Shares {
    pub fn new(capacity: usize) -> Self {
        Self::with_ceiling(capacity, capacity)
    }

    /// No party gets more than `most_for_one`, however much is free.
    pub fn with_ceiling(capacity: usize, most_for_one: usize) -> Self {
        let (holdings, freed) = Default::default();
        Self(Arc::new(SharedResource { capacity, most_for_one, holdings, freed }))
    }

    /// `None` if `amount` would take the party past its share.
    pub fn try_take(&self, party: Party, amount: usize) -> Option<Share> {
        self.try_take_up_to(party, amount, self.0.most_for_one)
    }

    fn try_take_up_to(&self, party: Party, amount: usize, ceiling: usize) -> Option<Share> {
        let SharedResource { capacity, holdings, .. } = &*self.0;
        let mut holdings = holdings.lock();
        let held = holdings.by_party.get(&party).copied().unwrap_or(0);
        let for_people = if party.is_person { 0 } else { capacity.div_ceil(16) };
        let room = capacity.saturating_sub(for_people + holdings.total - held);
        if held.saturating_add(amount) > fair_part(room).min(ceiling) {
            return None;
        }
        holdings.total += amount;
        holdings.by_party.insert(party, held + amount);
        Some(Share { of: self.clone(), party, amount })
    }

    /// Waits until `amount` is within the party's share, which for too large an amount is never.
    pub async fn take(&self, party: Party, amount: usize) -> Share {
        self.take_up_to(party, amount, self.0.most_for_one).await
    }

    /// Takes one of what keeps a core busy. In company, a party gets half as many.
    pub(crate) async fn take_core(&self, party: Party, has_company: bool) -> Share {
        self.take_up_to(party, 1, self.0.most_for_one.div_ceil(1 + usize::from(has_company))).await
    }

    async fn take_up_to(&self, party: Party, amount: usize, ceiling: usize) -> Share {
        if let Some(share) = self.try_take_up_to(party, amount, ceiling) {
            return share;
        }
        let line = {
            let lines = &mut self.0.holdings.lock().lines;
            lines.retain(|_, line| Arc::strong_count(line) > 1);
            lines.entry(party).or_default().clone()
        };
        let _first_in_line = line.lock().await;
        loop {
            let freed = self.0.freed.notified();
            match self.try_take_up_to(party, amount, ceiling) {
                Some(share) => return share,
                None => freed.await,
            }
        }
    }
}

impl Share {
    pub fn party(&self) -> Party {
        self.party
    }

    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Gives back all but `amount`.
    pub fn shrink_to(&mut self, amount: usize) {
        let freed = self.amount.saturating_sub(amount);
        self.amount -= freed;
        let mut holdings = self.of.0.holdings.lock();
        holdings.total -= freed;
        match holdings.by_party.get_mut(&self.party) {
            Some(held) if *held > freed => *held -= freed,
            _ => drop(holdings.by_party.remove(&self.party)),
        }
        drop(holdings);
        self.of.0.freed.notify_waiters();
    }

    /// Adds another share of the same resource and party.
    pub(crate) fn merge(&mut self, mut other: Self) {
        self.amount += std::mem::take(&mut other.amount);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.amount > 0 {
            self.shrink_to(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn take_all(shares: &Shares, party: Party) -> Vec<Share> {
        std::iter::from_fn(|| shares.try_take(party, 1)).collect()
    }

    #[test]
    fn each_caller_leaves_room_for_the_next_and_all_leave_room_for_people() {
        let shares = Shares::new(64);
        let held: Vec<_> = (0..6).map(|n| take_all(&shares, Party::agent(n))).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [45, 11, 3, 1, 0, 0]);
        assert_eq!(take_all(&shares, Party::person("ann")).len(), 3);
    }

    #[test]
    fn no_more_is_held_than_there_is_and_all_comes_back() {
        let (mut random, shares) = (StdRng::seed_from_u64(1), Shares::new(1000));
        let mut held: Vec<Share> = Vec::new();
        for _ in 0..5000 {
            let party = [Party::agent, Party::person][random.random_range(0..2)];
            let (party, amount) = (party(random.random_range(0..4)), random.random_range(0..300));
            held.extend(shares.try_take(party, amount));
            assert!(held.iter().map(Share::amount).sum::<usize>() <= 1000);
            if let Some(share) = held.choose_mut(&mut random) {
                share.shrink_to(random.random_range(0..100));
            }
            held.retain(|_| random.random_bool(0.9));
        }
        drop(held);
        assert_eq!(take_all(&shares, Party::NODE).len(), 750);
    }

    #[tokio::test]
    async fn a_party_that_waits_holds_up_no_other() {
        let (shares, flooder) = (Shares::new(16), Party::agent("flooder"));
        let held = take_all(&shares, flooder);
        let other = async {
            drop(shares.take(Party::agent("other"), 1).await);
            drop(held);
        };
        let (first, second, ()) =
            tokio::join!(shares.take(flooder, 5), shares.take(flooder, 6), other);
        assert_eq!(first.amount() + second.amount(), 11);
    }
}
