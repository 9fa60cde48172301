//! What came of an allowed call.

use std::sync::Arc;

use doorward_ledger::{Event, EventType, Hash, SmolStr};
use doorward_policy::{Kind, Objection, Screening, Verdict, Vouched};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::decision::call_number;
use super::filing::{Filed, Filing, Screened};
use crate::database::sequencer::Priority;
use crate::database::transaction::{Attachment, Transaction};
use crate::installation::keyring::Sealed;
use crate::limits::budgets::Corrections;
use crate::mandates::{Delivery, MandateRef};
use crate::runs::positions::CallPosition;
use crate::{ActivePolicy, Caller, Conflict, Error, Gate, Record, Result, Run, Via, sized};

/// A larger result is recorded by its digest and size.
const MAX_STORED_BYTES: usize = 1 << 20;

/// The member of a payload that holds a sealed answer.
pub(crate) const SEALED: &str = "sealed";

/// Recently allowed calls by id, which saves most results a read.
pub(crate) type Cache = quick_cache::sync::Cache<Uuid, Arc<Allowed>>;

pub(crate) fn cache() -> Cache {
    Cache::new(4096)
}

/// What a result repeats from its call.
pub(crate) struct Allowed {
    pub(crate) seq: u64,
    pub(crate) n: u64,
    agent: Option<SmolStr>,
    kind: Option<Kind>,
    name: Option<SmolStr>,
    through_door: bool,
    mandates: Vec<MandateRef>,
}

impl Allowed {
    pub(crate) fn of(call: &Event) -> Self {
        let (agent, kind, name) = (call.agent.clone(), call.kind, call.name.clone());
        let through_door = call.via == Some(Via::Door);
        let mandates = call.detail.get("mandates").and_then(|it| Vec::deserialize(it).ok());
        let mandates = mandates.unwrap_or_default();
        Self {
            seq: call.seq,
            n: call.n.unwrap_or_default(),
            agent,
            kind,
            name,
            through_door,
            mandates,
        }
    }

    /// What the tool vouches for, in the output as the agent sees it.
    fn vouched(&self, active: &ActivePolicy, run: &Run, payload: &Value) -> Vec<Vouched> {
        let failed = payload.get("error").is_some() || payload["output"]["isError"] == true;
        if failed || self.kind != Some(Kind::Tool) {
            return Vec::new();
        }
        let (name, agent) =
            (self.name.as_deref().unwrap_or_default(), self.agent.as_deref().unwrap_or_default());
        active.policy.vouched(name, agent, &run.opening.person, &run.facts, &payload["output"])
    }

    /// What the rules say of this call's result. A model's answer is only masked.
    fn screen(&self, active: &ActivePolicy, payload: &Value) -> Screening {
        let is = |kind: Kind| self.kind == Some(kind);
        if is(Kind::Model) {
            return Screening::default();
        }
        let (agent, tool) =
            (self.agent.as_deref(), self.name.as_deref().filter(|_| is(Kind::Tool)));
        active.policy.screen(
            agent.unwrap_or_default(),
            tool,
            &[&payload["output"], &payload["error"]],
        )
    }
}

/// The end of a call.
pub struct Outcome {
    pub via: Via,
    pub output: Option<Value>,
    /// Present if the call failed.
    pub error: Option<Value>,
    /// About how many bytes those took.
    pub bytes: usize,
    /// Facts for the event's `detail`, which cannot be erased. Only a door adds any.
    pub detail: Map<String, Value>,
}

impl Outcome {
    /// What a caller says came of a call that it performed.
    pub fn reported(output: Option<Value>, error: Option<Value>, bytes: usize) -> Self {
        Self { via: Via::Check, output, error, bytes, detail: Map::new() }
    }
}

/// What is recorded together with some outcomes.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) corrections: Corrections,
    /// It joins the payload as it is, since a mask would only damage it.
    pub(crate) sealed: Option<Sealed>,
    pub(crate) cites: Option<u64>,
}

/// A recorded outcome.
pub struct Recorded {
    /// The output, as the agent may see it.
    pub output: Option<Value>,
    /// The error, likewise.
    pub error: Option<Value>,
    /// Another outcome was recorded first. That one stands, and this one is on record as a conflict.
    pub conflicts: bool,
    /// A rule withholds the result. `output` is then the reason, as text, and no error may be shown.
    pub denial: Option<Objection>,
}

impl Gate {
    /// Records the outcome of the call `id`. It may come after the run has closed.
    pub async fn record(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        id: Uuid,
        outcome: Outcome,
    ) -> Result<Recorded> {
        self.record_with(caller, run, id, outcome, Extras::default()).await
    }

    /// As [`Self::record`], for an outcome that rests on an earlier event, such as a child's close.
    pub async fn record_citing(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        id: Uuid,
        outcome: Outcome,
        cites: Option<u64>,
    ) -> Result<Recorded> {
        self.record_with(caller, run, id, outcome, Extras { cites, ..Extras::default() }).await
    }

    pub(crate) async fn record_with(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        id: Uuid,
        outcome: Outcome,
        Extras { corrections, sealed, cites }: Extras,
    ) -> Result<Recorded> {
        if !caller.acts_in(&run.opening) {
            return Err(Error::NotFound("run"));
        }
        let call = self.allowed_call(run.id(), id).await?;
        if call.through_door != (outcome.via == Via::Door) {
            return Err(Error::conflict(
                Conflict::CallNotYours,
                "the call went through a door, which records its result",
            ));
        }
        let Outcome { via, output, error, bytes, detail } = outcome;
        let event = Event {
            agent: call.agent.clone(),
            kind: call.kind,
            name: call.name.clone(),
            via: Some(via),
            cites: cites.into_iter().collect(),
            detail,
            ..Event::new(EventType::Result)
        };
        let mut event = event.with("call", call.n);
        // A door may know better, as when a provider refused.
        let outcome = if error.is_some() { "failed" } else { "succeeded" };
        event.detail.entry("outcome").or_insert_with(|| outcome.into());
        let failed = event.text("outcome") != Some("succeeded");
        let mut filing = Box::new(Filing {
            run: run.clone(),
            // A door's result is first-hand, so it is recorded even if the key was revoked meanwhile.
            key: (via == Via::Check).then(|| caller.key_slot()).flatten(),
            call: CallPosition { run: run.id(), n: call.n, seq: call.seq },
            via,
            ends_child: call.kind == Some(Kind::Spawn),
            event,
            corrections,
            delivery: Delivery::of(&call.mandates, output.as_ref(), failed),
            conflicts: false,
        });
        let mut active = self.known_policy().await?;
        let mut members = Map::new();
        members.extend(output.map(|output| ("output".to_owned(), output)));
        members.extend(error.map(|error| ("error".to_owned(), error)));
        let mut payload = Value::Object(members);

        let (mut conflicts, mut screening) = (false, Screening::default());
        loop {
            let (screened, summary) = sized(bytes, || {
                if screening.denial.is_none() && !conflicts {
                    screening = call.screen(&active, &payload);
                }
                // What is withheld is not kept, since the agent may read its own run's events.
                if let Some(denial) = &screening.denial {
                    payload = json!({"output": denial.reason});
                }
                for member in payload.as_object_mut().into_iter().flat_map(Map::values_mut) {
                    active.redactor.mask_json(member);
                }
                if let Some(sealed) = &sealed {
                    payload[SEALED] = json!(sealed);
                }
                let summary = summarise(&payload, bytes);
                let screened = Screened {
                    active: active.clone(),
                    screening: screening.clone(),
                    vouched: call.vouched(&active, run, &payload),
                    attachment: Attachment::new(summary.as_ref().unwrap_or(&payload)),
                };
                (screened, summary)
            });
            let weight = screened.attachment.len();
            let priority =
                if via == Via::Door { Priority::Control } else { Priority::Agent(weight) };
            let reads = self.sequencer.reads(|| filing.reads());
            let step = |transaction: &mut Transaction| filing.file(transaction, screened);
            filing = match self.sequencer.run(priority, reads, step).await? {
                Filed::Done => break,
                Filed::StalePolicy(filing) => {
                    active = self.active_policy().await?;
                    filing
                }
                Filed::Answered(mut filing, first) => {
                    let first =
                        self.read(move |connection| Record::read(connection, first)).await?;
                    conflicts = first.payload.as_ref().map(crate::Contents::value)
                        != Some(summary.as_ref().unwrap_or(&payload));
                    if !conflicts {
                        break;
                    }
                    filing.conflicts = true;
                    filing
                }
            };
        }
        // While it is still in the processor's cache, which its eviction would not be.
        self.calls.remove(&id);
        let [output, error] = ["output", "error"].map(|it| payload.get_mut(it).map(Value::take));
        Ok(Recorded { output, error, conflicts, denial: screening.denial })
    }

    pub(crate) async fn allowed_call(&self, run: Uuid, id: Uuid) -> Result<Arc<Allowed>> {
        let n = call_number(run, id).ok_or(Error::NotFound("call"))?;
        if let Some(call) = self.calls.get(&id) {
            return Ok(call);
        }
        let call = self.read(move |connection| Record::read_in_run(connection, run, n)).await?;
        match call
            .as_ref()
            .map(|record| &record.event)
            .filter(|event| event.r#type == EventType::Call)
        {
            Some(call) if call.is_call_with(Verdict::Allow) => Ok(Arc::new(Allowed::of(call))),
            Some(_) => Err(Error::conflict(
                Conflict::CallNotAllowed,
                "the call was not allowed, so it has no result",
            )),
            None => Err(Error::NotFound("call")),
        }
    }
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

/// The digest and size that stand for a payload too large to keep.
pub(crate) fn summarise(payload: &Value, bytes: usize) -> Option<Value> {
    // Masks and escapes can make it longer than it came, but not by this much.
    let text = (bytes > MAX_STORED_BYTES / 16)
        .then(|| payload.to_string())
        .filter(|it| it.len() > MAX_STORED_BYTES)?;
    Some(
        json!({"omitted": {"bytes": text.len(), "sha256": hex::encode(Hash::of(&[text.as_bytes()]).0)}}),
    )
}
