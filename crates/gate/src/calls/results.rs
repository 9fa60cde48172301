//! What came of an allowed call.

use std::sync::Arc;

use doorward_content::Audience;
use doorward_ledger::{ASKED_BY_HOST, Event, EventType, Via};
use doorward_policy::model::Usage;
use doorward_policy::{History, Kind, Objection, Screening, Setback, Verdict};
use doorward_value::{Map, Value, json};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Calls;
use super::allowed::AllowedCall;
use super::decision::{call_id, call_number};
use super::filing::{Filed, Filing, Screened};
use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::limits::budgets::Corrections;
use crate::log::attachment::Attachment;
use crate::mandates::Delivery;
use crate::masks::lookup::Lookup;
use crate::masks::masking::{MaskedResult, Masking};
use crate::masks::source::ValueSource;
use crate::permits::provider_objects::NewObject;
use crate::runs::positions::CallPosition;
use crate::runs::prompts;
use crate::{Caller, Conflict, Error, Key, PayloadJson, Record, Result, Run, Sealed};

/// The member of a payload that holds a sealed answer.
pub(crate) const SEALED: &str = "sealed";
/// The member that holds, sealed, a result as the agent saw it, where the ledger's copy has more masks.
pub(crate) const SHOWN: &str = "shown";

/// A result event's payload.
#[derive(Serialize)]
struct ResultPayload<'a> {
    #[serde(flatten)]
    members: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    sealed: Option<&'a Sealed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shown: Option<Sealed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lookup: Option<Lookup>,
}

/// How a result reaches the agent.
pub(crate) struct Handover {
    pub(crate) masking: Masking,
    pub(crate) reporter: Reporter,
    /// It may be asked for again.
    pub(crate) is_repeatable: bool,
}

/// What whoever brings a result does with the answer.
#[derive(Clone, Copy, Default)]
pub struct Reporter {
    /// It hands the answer straight to a model, so what is kept from models is masked too.
    pub is_for_model: bool,
    pub can: Remedy,
}

/// The most that the caller can still do to a result. The record claims no more.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Remedy {
    #[default]
    Mask,
    /// It passes the result on as it is, unless a rule withholds it.
    Withhold,
    Nothing,
}

/// The end of a call.
#[derive(Default)]
pub struct Outcome {
    pub output: Option<Value>,
    /// Present if the call failed.
    pub error: Option<Value>,

    /// Facts for the event's `detail`, which cannot be erased.
    pub detail: Map,
    /// An earlier event that it rests on, such as a child's close.
    pub cites: Option<u64>,
    /// Present if the call is known to have come to nothing, which may give back what it used up.
    pub setback: Option<Setback>,
    /// What a model call used. Without this, all that it reserved stays charged.
    pub usage: Option<Usage>,
    /// The id of a response or a conversation that the provider now holds.
    pub made: Option<String>,
    /// The answer as the client got it, where `output` is not that. It is sealed, for a repeat.
    pub reply: Option<Value>,
    /// The agent gets the answer itself and not `output`, so no rule can withhold it.
    pub is_passed_on: bool,
}

/// A recorded outcome.
#[derive(Default)]
pub struct Recorded {
    /// The output, as the agent may see it.
    pub output: Option<Value>,
    /// The error, likewise.
    pub error: Option<Value>,
    /// Another outcome was recorded first. That one stands, and this one is on record as a conflict.
    pub conflicts: bool,
    /// A rule withholds the result. `output` is then the reason, as text, and no error may be shown.
    pub denial: Option<Objection>,
    /// For a repeat, the `reply` that was kept.
    pub reply: Option<Value>,
}

impl Calls {
    /// Records what the caller says came of the call `id`. It may come after the run has closed.
    pub async fn report(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        id: Uuid,
        output: Option<Value>,
        error: Option<Value>,
        reporter: Reporter,
    ) -> Result<Recorded> {
        if !caller.acts_in(&run.opening) {
            return Err(Error::NotFound("run"));
        }
        let call = self.allowed_call(run.id(), id).await?;
        if call.through_door {
            return Err(Error::conflict(
                Conflict::CallNotYours,
                "the call went through a door, which records its result",
            ));
        }
        let outcome = Outcome { output, error, ..Outcome::default() };
        let source = ValueSource::of_check(run.id(), call.name.as_deref().unwrap_or_default());
        let masking = self.masking(run, source).after(&call.restored);
        let handover = Handover { masking, reporter, is_repeatable: false };
        let recorded = self.record(caller.key_slot(), run, &call, outcome, handover).await?;
        // While it is still in the processor's cache, which its eviction would not be.
        self.allowed.remove(&id);
        Ok(recorded)
    }

    /// Screens, masks and records the outcome of `call`, unless `key` has been revoked.
    pub(crate) async fn record(
        &self,
        key: Option<Slot<Key>>,
        run: &Arc<Run>,
        call: &AllowedCall,
        outcome: Outcome,
        Handover { mut masking, reporter, is_repeatable }: Handover,
    ) -> Result<Recorded> {
        let Outcome { output, error, mut detail, cites, setback, usage, made, reply, is_passed_on } =
            outcome;
        let give_back = call.spent.clone().zip(setback);
        detail.extend(give_back.as_ref().map(|(_, it)| (it.key().to_owned(), true.into())));
        let via = if call.through_door { Via::Door } else { Via::Check };
        let corrections = call
            .budgets
            .as_ref()
            .zip(usage)
            .map(|(budgets, usage)| Corrections::of(budgets, usage));
        let sealed = reply
            .map(|reply| self.db.keyring.seal(&reply_place(call_id(run.id(), call.n)), &reply));
        let event = Event {
            agent: call.agent.clone(),
            kind: call.kind,
            name: call.name.clone(),
            via: Some(via),
            cites: cites.into_iter().collect(),
            detail,
            ..Event::new(EventType::Result)
        };
        let mut event =
            event.with("call", call.n).with(ASKED_BY_HOST, call.is_asked_by_host.then_some(true));
        // A door may know better, as when a provider refused.
        let outcome = if error.is_some() { "failed" } else { "succeeded" };
        event.detail.get_or_insert("outcome", || outcome.into());
        let failed = event.text("outcome") != Some("succeeded");
        let mut filing = Box::new(Filing {
            run: run.clone(),
            key,
            call: CallPosition { run: run.id(), n: call.n, seq: call.seq },
            via,
            ends_child: call.kind == Some(Kind::Spawn),
            event,
            give_back,
            corrections: corrections.unwrap_or_default(),
            delivery: Delivery::of(&call.mandates, output.as_ref(), failed),
            awaited: call
                .is_awaited
                .then(|| !failed && output.as_ref().is_none_or(|it| it["isError"] != true)),
            made: made.map(|id| NewObject::new(&self.db.keyring, run, call, &id)),
            conflicts: false,
        });
        let mut active = self.policies.known_in(run.team()).await?;
        let lends = |(kind, name)| active.policy.lends_ids(kind, name);
        // If the history cannot be read, fewer ids are lent, which is no reason to lose a result.
        let history = match call.kind.zip(call.name.as_deref()).is_some_and(lends) {
            true => Box::pin(prompts::history(&self.db, run)).await.unwrap_or_default(),
            false => History::default(),
        };
        let mut members = Map::new();
        members.extend(output.map(|output| ("output".to_owned(), output)));
        members.extend(error.map(|error| ("error".to_owned(), error)));
        let mut payload = Value::Object(members);

        let (mut conflicts, mut screening) = (false, Screening::default());
        let shown = loop {
            if screening.denial.is_none() && !conflicts && !is_passed_on {
                screening = call.screen(&active, &payload);
                if reporter.can == Remedy::Nothing {
                    screening.observed = screening.denial.take().or(screening.observed);
                }
            }
            // What is withheld is not kept, since the agent may read its own run's events.
            if let Some(denial) = &screening.denial {
                payload = json!({"output": denial.reason});
            }
            let for_model = reporter
                .is_for_model
                .then(|| active.redactor.toward(&[Audience::Agent, Audience::Model]));
            let reader = for_model.as_ref().unwrap_or(&active.for_agent);
            let is_unmasked = reporter.can != Remedy::Mask && screening.denial.is_none();
            let MaskedResult { shown, recorded } = match is_passed_on || is_unmasked {
                true => {
                    MaskedResult { shown: None, recorded: masking.for_ledger(&active, &payload) }
                }
                false => masking.result(&active, reader, &payload),
            };
            if is_unmasked && (recorded.is_some() || screening.observed.is_some()) {
                filing.event.detail.insert("passedOn", true.into());
            }
            let as_shown = shown.as_ref().unwrap_or(&payload);
            if !call.restored.is_empty() {
                // The mandate has stand-ins where the call had them.
                filing.delivery = Delivery::of(&call.mandates, as_shown.get("output"), failed);
            }
            let seal = || self.db.keyring.seal(&reply_place(call_id(run.id(), call.n)), as_shown);
            let stored = ResultPayload {
                members: recorded.as_ref().unwrap_or(as_shown),
                sealed: sealed.as_ref(),
                shown: (is_repeatable && recorded.is_some() && call.kind != Some(Kind::Model))
                    .then(seal),
                lookup: masking.lookup(|| call_id(run.id(), call.n).simple().to_string()),
            };
            let screened = Screened {
                active: active.clone(),
                screening: screening.clone(),
                vouched: call.vouched(&active, run, &history, &payload),
                attachment: Attachment::bounded(&stored),
                masks_seen: masking.claim(),
                deposit: masking.deposit(),
            };
            let weight = screened.attachment.len() + screened.deposit.len();
            let priority =
                if via == Via::Door { Priority::Control } else { Priority::Agent(weight) };
            let reads = self.db.sequencer.reads(|| filing.reads(&self.db.keyring));
            let step = |transaction: &mut Transaction| filing.file(transaction, screened);
            filing = match self.db.sequencer.run(priority, reads, step).await? {
                Filed::Done => break shown,
                Filed::StaleMasks(filing, tally) => {
                    masking.refresh(self.vaults.catch_up(run.opening.root(), tally).await?);
                    filing
                }
                Filed::StalePolicy(filing) => {
                    active = self.policies.active_in(run.team()).await?;
                    filing
                }
                Filed::Answered(mut filing, first) => {
                    let first =
                        self.db.read(move |connection| Record::read(connection, first)).await?;
                    let again =
                        doorward_value::json::parse(Attachment::bounded(&stored).json()).ok();
                    conflicts = first.payload.as_ref().map(PayloadJson::value) != again.as_ref();
                    if !conflicts {
                        break shown;
                    }
                    filing.conflicts = true;
                    filing
                }
            };
        };

        let mut payload = shown.unwrap_or(payload);
        let [output, error] = ["output", "error"].map(|it| payload.get_mut(it).map(Value::take));
        Ok(Recorded { output, error, conflicts, denial: screening.denial, reply: None })
    }

    pub(crate) async fn allowed_call(&self, run: Uuid, id: Uuid) -> Result<Arc<AllowedCall>> {
        let n = call_number(run, id).ok_or(Error::NotFound("call"))?;
        if let Some(call) = self.allowed.get(&id) {
            return Ok(call);
        }
        let call = self.db.read(move |connection| Record::read_in_run(connection, run, n)).await?;
        match call
            .as_ref()
            .map(|record| &record.event)
            .filter(|event| event.r#type == EventType::Call)
        {
            Some(call) if call.is_call_with(Verdict::Allow) || call.is_asked_by_host() => {
                Ok(Arc::new(AllowedCall::of(call)))
            }
            Some(_) => Err(Error::conflict(
                Conflict::CallNotAllowed,
                "the call was not allowed, so it has no result",
            )),
            None => Err(Error::NotFound("call")),
        }
    }
}

pub(crate) fn reply_place(call: Uuid) -> String {
    format!("the answer to {call}")
}

/// `event`, marked with the denial of its content if there is one.
pub(crate) fn denied(event: Event, denial: Option<&Objection>) -> Event {
    let Some(denial) = denial else { return event };
    let event = Event {
        verdict: Some(denial.verdict.into()),
        code: Some(denial.code),
        layer: Some(denial.layer),
        rule: denial.rule.as_deref().map(Into::into),
        ..event
    };
    event.with("reason", &denial.reason)
}
