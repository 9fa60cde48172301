//! The mandate layer, from the mandates that the gate looked up when the call was made.

use doorward_ledger::EventType;
use doorward_policy::mandate::Demand;
use doorward_policy::{Call, Code, Doubt, Gaps, Layer, Objection};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::call::Rejudged;
use super::{Replayer, UnknownCause};
use crate::Result;
use crate::feed::RunEvent;

/// These refusals are about a mandate's state, which no draft changes.
const OF_STATE: [Code; 6] = [
    Code::MandateNotFound,
    Code::MandateNotYours,
    Code::MandateWrongContract,
    Code::MandateUsed,
    Code::MandateExpired,
    Code::MandateCancelled,
];

impl Replayer<'_> {
    /// `None` if the call meets `demand`.
    pub(super) fn demand(
        &mut self,
        event: &RunEvent,
        call: &Call,
        demand: &Demand,
    ) -> Result<Option<Rejudged>> {
        #[derive(Default, Deserialize)]
        struct Stored {
            mandate: Option<IgnoredAny>,
        }
        #[derive(Default, Deserialize)]
        struct Detail {
            observed: Option<Objection>,
        }
        let unknown = |cause| Ok(Some(Rejudged::Unknown(cause, Doubt::default())));
        let recorded = |code: Option<Code>| {
            let code = code.filter(|code| OF_STATE.contains(code))?;
            Some(Rejudged::Refused(demand.refuse(code, "")))
        };
        if event.payload::<Stored>()?.mandate.is_none() {
            return Ok(Some(Rejudged::Refused(demand.unmet())));
        }
        let observed = event.detail::<Detail>()?.observed.filter(|it| it.layer == Layer::Mandate);
        let code = observed.map(|observed| observed.code).or(event.code);
        if let Some(refusal) = recorded(code) {
            return Ok(Some(refusal));
        }
        if code == Some(Code::ReceiptOwed) && demand.receipt_first() {
            return Ok(Some(Rejudged::Refused(demand.object(Code::ReceiptOwed, String::new()))));
        }
        let mut created = self.cited(event, EventType::MandateCreated)?.into_iter();
        let created = created.find(|it| it.event.text("contract") == Some(&demand.contract().name));
        let Some(created) = created else { return unknown(UnknownCause::State) };
        let Some(criteria) = created.member("criteria") else {
            return unknown(UnknownCause::Erased);
        };
        if !Gaps::in_arguments(Some(criteria)).is_empty() {
            return unknown(UnknownCause::Masked);
        }
        if let Err(misfit) = demand.fit(criteria) {
            return Ok(Some(Rejudged::Refused(misfit)));
        }
        // The record shows that no receipt was owed only if the gate asked.
        if demand.receipt_first() {
            let demands = self.recorded_policy(event)?.judge(call).mandates;
            if !demands.iter().any(Demand::receipt_first) {
                return unknown(UnknownCause::State);
            }
        }
        Ok(None)
    }
}
