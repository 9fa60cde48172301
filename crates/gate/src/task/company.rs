//! Whether a party has the node to itself. Alone it may keep every core busy, and in company half.
//!
//! Small requests take no turn on a core, so nothing else would show that they are waiting for one.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Party;

const REMEMBERED_FOR: Duration = Duration::from_secs(1);

/// The party of the newest request, and when another's last came before one of its own.
static NEWEST: Mutex<(Party, Option<Instant>)> = Mutex::new((Party::NODE, None));

pub(super) fn note(party: Party) {
    if party != Party::STRANGERS {
        let mut newest = NEWEST.lock();
        if newest.0 != party {
            *newest = (party, Some(Instant::now()));
        }
    }
}

/// Whether the present party has to leave cores to others.
pub(crate) fn has_company() -> bool {
    let ((newest, changed), party) = (*NEWEST.lock(), super::party());
    let is_alone = newest == party && changed.is_none_or(|it| it.elapsed() > REMEMBERED_FOR);
    // A person keeps a second turn, so that their export does not hold up their console.
    !is_alone && !party.is_person
}
