//! What a model call has reserved, and how that gives way to what it used.

use std::sync::Arc;
use std::time::Duration;

use doorward_policy::model::{Model, Reservation, Usage};
use doorward_policy::{Counter, Decimal};
use serde::Deserialize;
use uuid::Uuid;

use super::totals;
use crate::calls::results::SEALED;
use crate::database::transaction::Transaction;
use crate::installation::keyring::Sealed;
use crate::{ActivePolicy, Caller, Gate, Outcome, Result, Run};

/// What the model door needs to perform a call that was just allowed. It lives only in memory, so
/// after a crash nothing is settled and the whole reservation stays charged.
#[derive(Clone)]
pub struct Admission {
    /// The policy that allowed the call.
    pub active: Arc<ActivePolicy>,
    /// Absent if the policy grants the name but does not define it.
    pub model: Option<Arc<Model>>,
    pub(crate) call: Uuid,
    pub(crate) reservations: Vec<Reservation>,
}

impl std::fmt::Debug for Admission {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Admission").finish_non_exhaustive()
    }
}

/// A status, a media type and a body, as a door's client got them.
type Answer = (u16, String, String);

impl Gate {
    /// [`Self::record`] for a model call. In the same transaction, and only with the call's first
    /// result, `usage` replaces what it reserved. Without `usage` the reservation stays charged.
    /// `answer` is kept, sealed, for [`Self::first_answer`].
    pub async fn record_usage(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        admission: &Admission,
        outcome: Outcome,
        usage: Option<Usage>,
        answer: Option<Answer>,
    ) -> Result<()> {
        let corrections = usage.map(|usage| Corrections::of(admission, usage)).unwrap_or_default();
        let sealed = answer.map(|answer| self.keyring.seal(&place(admission.call), &answer));
        let extras = crate::calls::results::Extras { corrections, sealed, cites: None };
        self.record_with(caller, run, admission.call, outcome, extras).await.map(drop)
    }

    /// As [`Self::first_result`], for the answer that was kept with a model call's result.
    pub async fn first_answer(
        &self,
        run: &Run,
        id: Uuid,
        wait: Duration,
    ) -> Result<Option<Answer>> {
        let payload = self.first_result(run, id, wait).await?.and_then(|record| record.payload);
        let sealed = payload.and_then(|payload| Sealed::deserialize(&payload.value()[SEALED]).ok());
        sealed.map(|sealed| self.keyring.unseal(&place(id), &sealed)).transpose()
    }
}

fn place(call: Uuid) -> String {
    format!("the answer to {call}")
}

/// What to add to each total, which is usually less than zero.
#[derive(Default)]
pub(crate) struct Corrections(Vec<(Counter, Decimal)>);

impl Corrections {
    fn of(admission: &Admission, usage: Usage) -> Self {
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
            let slot = totals::slot(transaction.keyring, root, &counter);
            if let Some(total) = transaction.edit(&slot)? {
                *total = total.saturating_add(change).max(Decimal::ZERO);
            }
        }
        Ok(())
    }
}
