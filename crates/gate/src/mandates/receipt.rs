//! Receipts: the agent's report of what it delivered, or a door's own account.

use std::sync::Arc;

use doorward_ledger::{Event, EventType, Via};
use doorward_policy::Topic;
use doorward_policy::mandate::{CheckResult, Contract, Mapping};
use doorward_value::{Value, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Mandate, MandateRef, MandateStatus, MandateView, Mandates, measure};
use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::identity::caller;
use crate::log::attachment::Attachment;
use crate::outbox::alerts::Subscribers;
use crate::{ActivePolicy, Caller, Conflict, Error, PolicyVersion, Result};

/// What came of the call that used a mandate.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// As the contract type's schema describes it.
    #[serde(default, deserialize_with = "json::value", skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Value>,
    /// In place of evidence, why nothing was delivered. The mandate then fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Receipt {
    /// A body that would be accepted.
    pub fn example(contract: &Contract) -> Value {
        json!({"evidence": contract.evidence.example})
    }

    /// The checks' results, or why the evidence cannot be checked.
    fn verify(
        &self,
        transaction: &Transaction,
        contract: &Contract,
        criteria: &Value,
    ) -> Result<Vec<CheckResult>, String> {
        if self.evidence.is_none() && self.error.is_some() {
            return Ok(Vec::new());
        }
        let evidence = contract.evidence.read(self.evidence.as_ref().unwrap_or(&Value::Null))?;
        Ok(contract.verify(criteria, &evidence, transaction.now))
    }
}

impl Mandates {
    /// Files the agent's receipt for a used mandate, which that ends. Its run may have closed.
    pub async fn file_receipt(
        &self,
        caller: &Caller,
        id: Uuid,
        receipt: Receipt,
    ) -> Result<MandateView> {
        let bytes = measure("evidence", &receipt)?;
        let (receipt, mut active) =
            (Arc::new(receipt), self.policies.known_in(caller.team_for(None)).await?);
        loop {
            let (key, policy, slot) =
                (caller.key_slot(), PolicyVersion::active(), Mandate::slot(id));
            let reads = key.iter().map(Slot::key).chain([policy.key(), slot.key()]);
            let reads = reads.cloned().collect();
            let (caller, receipt, clock) = (caller.clone(), receipt.clone(), self.db.clock.clone());
            let step = move |transaction: &mut Transaction| {
                caller::require_live(transaction, key.as_ref())?;

                let mandate = transaction.get(&slot)?.filter(|it| it.belongs_to(&caller));
                let mandate = mandate.cloned().ok_or(Error::NotFound("mandate"))?;
                if !active.is_active(transaction)? || !active.governs(&mandate.agent) {
                    return Ok(Err(mandate.agent));
                }
                caller.require_trusted(&active, &clock)?;
                mandate.take_report(transaction, &active, &caller, &receipt).map(Ok)
            };
            match self.db.sequencer.run(Priority::Agent(bytes), reads, step).await? {
                Ok(mandate) => return Ok(mandate),
                Err(agent) => active = self.policies.active_for(&agent).await?,
            }
        }
    }
}

impl Mandate {
    fn take_report(
        self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        caller: &Caller,
        receipt: &Receipt,
    ) -> Result<MandateView> {
        match self.status_at(transaction.now) {
            MandateStatus::Used if MandateRef::to(&self).first_hand => {
                let why = "the call went through a door, which files its receipt";
                return Err(Error::conflict(Conflict::ReceiptNotYours, why));
            }
            MandateStatus::Used => {}
            MandateStatus::Active => {
                let why = "a receipt needs a used mandate; first make the call, with this id as \
                           its argument `mandateId`";
                return Err(Error::conflict(Conflict::MandateNotUsed, why));
            }
            status => return Err(super::end::ended(status)),
        }
        let contract = active.policy.contract(&self.contract).ok_or_else(|| {
            let why = format!("the policy no longer has the contract type `{}`", self.contract);
            Error::conflict(Conflict::ContractWithdrawn, why)
        })?;
        let criteria = self.criteria(transaction.keyring)?;
        let checks = receipt.verify(transaction, contract, &criteria).map_err(Error::Invalid)?;
        let event = Event { via: Some(Via::Check), ..self.event(EventType::Receipt) };
        let event = event.with("identity", caller.identity());
        self.conclude(transaction, active, event, criteria, receipt.clone(), checks)
    }

    /// The receipt's event holds the criteria too, so that it shows both sides by itself.
    fn conclude(
        mut self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        event: Event,
        criteria: Value,
        receipt: Receipt,
        checks: Vec<CheckResult>,
    ) -> Result<MandateView> {
        let fulfilled = receipt.error.is_none() && checks.iter().all(|check| check.passed);
        let status = if fulfilled { MandateStatus::Fulfilled } else { MandateStatus::Failed };
        let sides = [
            ("criteria", Some(criteria)),
            ("evidence", receipt.evidence),
            ("error", receipt.error.map(Value::from)),
        ];
        let sides = sides.into_iter().filter_map(|(name, side)| Some((name, side?)));
        let mut payload: Value =
            sides.map(|(name, side)| (name, active.masked(&side).unwrap_or(side))).collect();
        let event = active.stamp(event);
        let event = event.with("status", status).with("checks", &checks);
        let first_hand = event.via == Some(Via::Door);
        self.end(transaction, status, event, Some(Attachment::new(&payload)))?;
        if !fulfilled {
            Subscribers::to(Topic::Receipts, [&*active.policy])
                .tell(transaction, || self.alert("failed"))?;
        }
        let view = MandateView::new(self, Some(payload["criteria"].take()), transaction.now);
        Ok(view.with_receipt(payload, checks, first_hand))
    }
}

/// What a door saw of a call whose receipts it has to file.
pub(crate) struct Delivery {
    mandates: Vec<Uuid>,
    /// Absent if the call failed.
    result: Option<Value>,
}

impl Delivery {
    /// `None` unless the call used mandates whose evidence comes from its result.
    pub(crate) fn of(used: &[MandateRef], output: Option<&Value>, failed: bool) -> Option<Self> {
        let mandates: Vec<_> = used.iter().filter(|it| it.first_hand).map(|it| it.id).collect();
        (!mandates.is_empty())
            .then(|| Self { mandates, result: output.filter(|_| !failed).map(substance) })
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = Arc<str>> {
        self.mandates.iter().copied().map(super::key)
    }

    /// Files the receipts. `result` is the event that was just recorded. With `withheld`, a rule
    /// keeps the result from the agent, and so the evidence is checked but not kept.
    pub(crate) fn file(
        &self,
        transaction: &mut Transaction,
        active: &ActivePolicy,
        result: u64,
        withheld: bool,
    ) -> Result<()> {
        for slot in self.mandates.iter().map(|&id| Mandate::slot(id)) {
            let Some(mandate) = transaction.get(&slot)?.cloned() else { continue };
            let sealed = mandate.used.as_ref().and_then(|used| used.mapping.as_ref());
            // It was given back, or cancelled while the call ran.
            let Some(sealed) = sealed else { continue };
            let mapping: Mapping = transaction.keyring.unseal(slot.key(), sealed)?;
            let criteria = mandate.criteria(transaction.keyring)?;
            let evidence = self.result.as_ref().map(|result| mapping.evidence(result));
            let mut receipt = Receipt { evidence, error: None };
            let verified = match active.policy.contract(&mandate.contract) {
                _ if self.result.is_none() => Err("the call failed, or gave no result".to_owned()),
                Some(contract) => (receipt.verify(transaction, contract, &criteria))
                    .map_err(|why| format!("the result is not valid evidence: {why}")),
                None => Err("the policy no longer has the contract type".to_owned()),
            };
            let checks = verified.map_err(|why| receipt.error = Some(why)).unwrap_or_default();
            receipt.evidence.take_if(|_| withheld);
            let mut event = mandate.event(EventType::Receipt);
            event.via = Some(Via::Door);
            event.cites.push(result);
            mandate.conclude(transaction, active, event, criteria, receipt, checks)?;
        }
        Ok(())
    }
}

/// What an MCP result says: its structured content, or else its first text, as JSON if it is that.
fn substance(output: &Value) -> Value {
    let mut content = output["content"].as_array().into_iter().flatten();
    match (output.get("structuredContent"), content.find_map(|block| block["text"].as_str())) {
        (Some(structured), _) => structured.clone(),
        (None, Some(text)) => json::parse(text.as_bytes()).unwrap_or_else(|_| text.into()),
        (None, None) => output.clone(),
    }
}
