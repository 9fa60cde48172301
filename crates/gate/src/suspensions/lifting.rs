//! Whether lifting a suspension needs a second person. Undoing one's own only goes back to what two
//! people had allowed. Undoing another's overrules them.

use std::collections::BTreeSet;

use doorward_value::json;
use serde::{Deserialize, Serialize};

use super::SuspensionTarget;
use crate::changes::Proposal;
use crate::changes::holders::Holders;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::{Caller, ChangeDetails, ChangeKind, Result};

/// Who stands behind a suspension.
#[derive(Default, Serialize, Deserialize)]
struct Suspenders {
    /// An empty one is someone from before this was kept.
    by: BTreeSet<Holders>,
    /// The size of the log when the last of them joined.
    since: u64,
}

fn slot(target: &SuspensionTarget) -> Slot<Suspenders> {
    Slot::new(format!("suspended-by/{}", json!(target)))
}

/// Notes who suspends `target`, or forgets them all. Says whether they joined someone else.
pub(super) fn note(
    transaction: &mut Transaction,
    target: &SuspensionTarget,
    by: Option<Holders>,
    was_suspended: bool,
) -> Result<bool> {
    let (slot, since) = (slot(target), transaction.log_size());
    let known = transaction.get(&slot)?.map(|it| it.by.clone());
    let Some(by) = by else {
        known.iter().for_each(|_| transaction.remove(&slot));
        return Ok(false);
    };
    let mut all = match was_suspended {
        true => known.unwrap_or([Holders::new()].into()),
        false => BTreeSet::new(),
    };
    let is_new = all.insert(by);
    if is_new {
        transaction.put(&slot, Suspenders { by: all, since });
    }
    Ok(is_new && was_suspended)
}

/// An approval lifts the suspension that stood when it was asked for, and no later one.
pub(super) fn proposal(
    caller: &Caller,
    is_admin: bool,
    target: &SuspensionTarget,
) -> (Proposal, ChangeDetails) {
    let (own, lifted) = (BTreeSet::from([caller.holders()]), target.clone());
    let proposal = Proposal::new(ChangeKind::Resume, target).based_on(move |transaction| {
        let mut suspensions = transaction.get(super::slot())?.cloned().unwrap_or_default();
        let suspenders = transaction.get(&slot(&lifted))?;
        let is_own = suspenders.is_some_and(|it| it.by == own);
        Ok((suspensions.set_by(is_admin, &lifted, false)? && !is_own)
            .then(|| json!(suspenders).to_string()))
    });
    (
        proposal,
        ChangeDetails::saying(format!("Lift the suspension of {target}, which someone else made.")),
    )
}
