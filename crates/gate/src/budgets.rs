//! What a model call has reserved, and how that gives way to what it used.

use std::sync::Arc;

use doorward_policy::model::{Model, Reservation, Usage};
use doorward_policy::{Counter, Decimal};
use uuid::Uuid;

use crate::transaction::Transaction;
use crate::{ActivePolicy, Result, claims};

/// What the model door needs to perform a call that was just allowed. It lives only in memory, so
/// after a crash nothing is settled and the whole reservation stays charged.
#[derive(Clone)]
pub struct Admission {
    /// The policy that allowed the call.
    pub active: Arc<ActivePolicy>,
    /// Absent if the policy grants the name but does not define it.
    pub model: Option<Arc<Model>>,
    pub(crate) reservations: Vec<Reservation>,
}

impl std::fmt::Debug for Admission {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Admission").finish_non_exhaustive()
    }
}

/// What to add to each total, which is usually less than zero.
#[derive(Clone, Default)]
pub(crate) struct Corrections(Vec<(Counter, Decimal)>);

impl Corrections {
    pub(crate) fn of(admission: &Admission, usage: Usage) -> Self {
        let corrections = admission.reservations.iter().filter_map(|reserved| {
            let used = admission.model.as_ref()?.measure(reserved.meter, usage)?;
            Some((reserved.counter.clone(), used - reserved.amount))
        });
        Self(corrections.collect())
    }

    /// Corrects the totals of the windows in which the call was allowed. One that has been cleared
    /// away since is not brought back.
    pub(crate) fn apply(self, transaction: &mut Transaction, root: Uuid) -> Result<()> {
        for (counter, change) in self.0 {
            let slot = claims::slot(transaction.keyring, root, &counter);
            if let Some(total) = transaction.edit(&slot)? {
                *total = total.saturating_add(change).max(Decimal::ZERO);
            }
        }
        Ok(())
    }
}
