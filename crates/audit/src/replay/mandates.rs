//! The mandate layer, from the mandates that the gate looked up when the call was made.

use doorward_ledger::EventType;
use doorward_policy::Code;
use doorward_policy::mandate::Demand;
use doorward_policy::{Call, Doubt, Gaps, Layer, Objection};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::call::Ruling;
use super::{Cause, Replayer};
use crate::Result;
use crate::audit::feed::Line;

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
        line: &Line,
        call: &Call,
        demand: &Demand,
    ) -> Result<Option<Ruling>> {
        #[derive(Default, Deserialize)]
        struct Stored {
            mandate: Option<IgnoredAny>,
        }
        #[derive(Default, Deserialize)]
        struct Detail {
            observed: Option<Objection>,
        }
        let unknown = |cause| Ok(Some(Ruling::Unknown(cause, Doubt::default())));
        let recorded = |code: Option<Code>| {
            let code = code.filter(|code| OF_STATE.contains(code))?;
            Some(Ruling::Refused(demand.refuse(code, "")))
        };
        if line.payload::<Stored>()?.mandate.is_none() {
            return Ok(Some(Ruling::Refused(demand.unmet())));
        }
        let observed = line.detail::<Detail>()?.observed.filter(|it| it.layer == Layer::Mandate);
        let code = observed.map(|observed| observed.code).or(line.code);
        if let Some(refusal) = recorded(code) {
            return Ok(Some(refusal));
        }
        if code == Some(Code::ReceiptOwed) && demand.receipt_first() {
            return Ok(Some(Ruling::Refused(demand.object(Code::ReceiptOwed, String::new()))));
        }
        let mut created = self.cited(line, EventType::MandateCreated)?.into_iter();
        let created = created.find(|it| it.event.text("contract") == Some(&demand.contract().name));
        let Some(created) = created else { return unknown(Cause::State) };
        let Some(criteria) = created.member("criteria") else { return unknown(Cause::Erased) };
        if !Gaps::in_arguments(Some(criteria)).is_empty() {
            return unknown(Cause::Masked);
        }
        if let Err(misfit) = demand.fit(criteria) {
            return Ok(Some(Ruling::Refused(misfit)));
        }
        // The record shows that no receipt was owed only if the gate asked.
        if demand.receipt_first() {
            let demands = self.recorded_policy(line)?.judge(call).mandates;
            if !demands.iter().any(Demand::receipt_first) {
                return unknown(Cause::State);
            }
        }
        Ok(None)
    }
}
