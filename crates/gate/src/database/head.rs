//! The log's head, which only a holder of the signing key can write.
//!
//! Without its tag, the database's owner could append events, and the next checkpoint would vouch
//! for them. Without its digest of the state, they could change a key, a total or an approval unseen.

use doorward_ledger::{Damage, Frontier};
use doorward_store::{Connection, Head, Order, Row};

use crate::installation::keyring::Keyring;
use crate::{Error, Result};

const ROWS_AT_ONCE: u32 = 256;

/// Tags `head`, whose other members are final.
pub(crate) fn tagged(keyring: &Keyring, head: Head) -> Head {
    let Head { size, generation, time, frontier, state, .. } = &head;
    let parts: [&[u8]; 5] =
        [&size.to_be_bytes(), &generation.to_be_bytes(), &time.to_be_bytes(), frontier, state];
    Head { tag: keyring.tag("head", &parts).to_vec(), ..head }
}

/// The tree that a stored head describes. With a keyring, the head's tag is checked too.
pub(crate) fn frontier(head: &Head, keyring: Option<&Keyring>) -> Result<Frontier, Damage> {
    let genuine = keyring
        .is_none_or(|keyring| *head == Head::default() || tagged(keyring, head.clone()) == *head);
    let frontier = Frontier::from_bytes(head.size, &head.frontier).filter(|_| genuine);
    frontier.ok_or_else(|| {
        Damage::overall("the log's head was not written by a holder of the signing key")
    })
}

/// The sum of a keyed digest of each row, so that a commit updates it from its own rows alone.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct StateDigest(u128);

impl StateDigest {
    pub(crate) fn of_row(keyring: &Keyring, row: &Row) -> Self {
        let due = row.due.map(i64::to_be_bytes);
        let tag = keyring
            .tag("row", &[row.key.as_bytes(), due.as_ref().map_or(&[], |due| due), &row.value]);
        Self(u128::from_be_bytes(std::array::from_fn(|i| tag[i])))
    }

    pub(crate) fn of_head(head: &Head) -> Self {
        Self(head.state.as_slice().try_into().map_or(0, u128::from_be_bytes))
    }

    /// Takes one row's digest out and puts another's in. An absent row's is the default.
    pub(crate) fn replace(&mut self, old: Self, new: Self) {
        self.0 = self.0.wrapping_sub(old.0).wrapping_add(new.0);
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        self.0.to_be_bytes().into()
    }
}

/// Shows all of a snapshot's state to `seen`, and fails unless it is what the head says.
pub fn verify_state(
    connection: &mut dyn Connection,
    keyring: &Keyring,
    mut seen: impl FnMut(Vec<Row>) -> Result<()>,
) -> Result<()> {
    let (mut digest, mut from) = (StateDigest::default(), String::new());
    loop {
        let rows = connection.scan(&from.."\u{10ffff}", Order::Ascending, ROWS_AT_ONCE)?;
        let Some(last) = rows.last() else { break };
        from = format!("{}\x01", last.key);
        rows.iter().for_each(|row| {
            digest.replace(StateDigest::default(), StateDigest::of_row(keyring, row))
        });
        seen(rows)?;
    }
    let altered = || {
        Error::damaged(
            "the events are intact, but the state beside them (keys, runs, totals, approvals) was changed by something other than Doorward",
        )
    };
    (digest == StateDigest::of_head(&connection.head()?)).then_some(()).ok_or_else(altered)
}
