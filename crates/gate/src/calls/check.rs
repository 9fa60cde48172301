//! The gate itself. Every way in builds a [`Request`] and calls [`Gate::check`].

use std::sync::Arc;

use chrono::Utc;
use doorward_ledger::{Event, EventType, Via};
use doorward_policy::{Call, Judgement, Kind, Layer, Verdict, json, mandate};
use serde::Serialize;
use serde_json::Value;

use super::idempotency::Idempotency;
use super::settle::{Judged, Settled};
use crate::approvals::Ask;
use crate::database::sequencer::Priority;
use crate::database::transaction::Attachment;
use crate::installation::keyring::Sealed;
use crate::limits::totals::Totals;
use crate::mandates::Presented;
use crate::{ActivePolicy, Caller, Decision, Error, Findings, Gate, Result, Run, name, sized};

/// One attempted action.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub kind: Kind,
    pub name: &'a str,
    /// A JSON object. A tool's may hold `mandateId`, which a door does not pass on.
    pub args: &'a Value,
    /// About how many bytes the arguments took.
    pub bytes: usize,
    /// By default, the run's.
    pub agent: Option<&'a str>,
    pub via: Via,
    pub idempotency_key: Option<&'a str>,
}

impl Gate {
    /// Judges a call and records the verdict. It is durable by the time that this returns.
    pub async fn check(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        request: Request<'_>,
    ) -> Result<Decision> {
        self.check_with(caller, run, request, &Findings::default()).await
    }

    pub(crate) async fn check_with(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        request: Request<'_>,
        findings: &Findings,
    ) -> Result<Decision> {
        if !caller.acts_in(&run.opening) {
            return Err(Error::NotFound("run"));
        }
        let agent = request
            .agent
            .or(run.agent())
            .ok_or_else(|| Error::Invalid("the call must name its `agent`".into()))?;
        name::check("the agent", agent)?;
        name::check("the name of what is called", request.name)?;
        request
            .idempotency_key
            .iter()
            .try_for_each(|key| name::check("the Idempotency-Key", key))?;
        if !request.args.is_object() {
            return Err(Error::Invalid("the arguments must be a JSON object".into()));
        }
        let mut active = self.known_policy().await?;
        let (mut decision, allowed, demands) = loop {
            caller.require_trusted(&active)?;
            let (settled, demands) = sized(request.bytes, || {
                let judged = self.judge(caller, run, agent, request, findings, active.clone());
                let demands = judged.presented.as_ref().map(|it| it.demands.clone());
                let priority = Priority::Agent(judged.attachment.len());
                let reads = self.sequencer.reads(|| judged.reads());
                (
                    self.sequencer.run(priority, reads, |transaction| judged.settle(transaction)),
                    demands,
                )
            });
            match settled.await? {
                Settled::Decided(decision, allowed) => break (decision, allowed, demands),
                Settled::StalePolicy => active = self.active_policy().await?,
                Settled::StaleHistory(history) => *run.history.lock() = history,
            }
        };
        if let Some((id, allowed)) = decision.call_id.zip(allowed) {
            self.calls.insert(id, Arc::new(allowed));
        }
        if !decision.repeated {
            self.metrics.judged(decision.verdict);
        }
        if let Some(demands) = demands {
            decision.teach(&active.policy, &demands, agent);
        }
        if decision.verdict == Verdict::Deny {
            self.explain_rejection(&mut decision).await;
        }
        Ok(decision)
    }

    /// All that needs no history, done before the call joins the sequencer's queue.
    fn judge(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        agent: &str,
        request: Request,
        findings: &Findings,
        active: Arc<ActivePolicy>,
    ) -> Judged {
        let Request { kind, name, via, .. } = request;
        let (args, named) = mandate::split(kind, request.args);
        let args = &*args;
        let (person, history) = (&run.opening.person, run.history.lock().clone());
        let revealed = history.revealed(|fingerprint, sealed| {
            self.keyring.unseal(fingerprint, &Sealed(sealed.to_owned())).ok()
        });
        let whole = revealed.as_ref().unwrap_or(&history);
        let first_hand = (via == Via::Door).then(|| whole.without_reported()).flatten();
        let call = Call {
            kind,
            name,
            args,
            agent,
            person,
            run: &run.facts,
            history: first_hand.as_ref().unwrap_or(whole),
            now: Utc::now(),
        };
        let mut judgement = active.policy.judge(&call);
        if judgement.denial.as_ref().is_none_or(|denial| denial.layer != Layer::Identity)
            && let Err(objection) = caller.speaks_for(agent)
        {
            judgement = Judgement { denial: Some(objection), ..Judgement::default() };
        }
        if via == Via::Door {
            findings.weigh(&active.policy, &call, &mut judgement);
        }
        if let Some(hindrance) = &findings.hindrance
            && judgement.denial.as_ref().is_none_or(|denial| hindrance.layer <= denial.layer)
        {
            let (denial, role) = (Some(hindrance.clone()), judgement.role);
            judgement = Judgement { denial, role, ..Judgement::default() };
        }

        let fingerprint = |args| {
            let parts = [&person.name, agent, kind.as_str(), name, &json::canonical(args)];
            self.keyring.fingerprint("call", &parts.map(str::as_bytes))
        };
        let needs_approval = judgement.denial.is_none() && !judgement.approvals.is_empty();
        let ask = needs_approval.then(|| Ask::new(&self.keyring, &fingerprint(args), args));
        let idempotency = request.idempotency_key.map(|key| (key, fingerprint(request.args)));
        let demands = std::mem::take(&mut judgement.mandates);
        let presented =
            (!demands.is_empty()).then(|| Presented::new(demands, named, &person.name, agent, via));

        let redactor = &active.redactor;
        // What an objection is about may lie anywhere in the conversation.
        let is_routine =
            judgement.denial.is_none() && judgement.observed.is_none() && !needs_approval;
        let model = judgement.model.as_ref().filter(|_| is_routine && judgement.tags.is_empty());
        let turn = model.and_then(|model| model.abridge(args));
        let args = turn.as_ref().unwrap_or(args);
        let masked = active.masked(args);
        let event = Event {
            agent: Some(active.recorded_agent(agent)),
            role: judgement.role.as_deref().map(Into::into),
            policy: Some(active.policy.hash().into()),
            kind: Some(kind),
            name: Some(redactor.mask(name).into()),
            via: Some(via),
            ..Event::new(EventType::Call)
        };
        Judged {
            attachment: Attachment::new(&Arguments {
                args: masked.as_ref().unwrap_or(args),
                masked: masked.is_some(),
                mandate: named.map(|it| active.masked(it).unwrap_or_else(|| it.clone())),
            }),
            idempotency: idempotency
                .map(|(key, request)| Idempotency::new(&self.keyring, run.id(), key, request)),
            key: caller.key_slot(),
            starts_child: kind == Kind::Spawn && via == Via::Door,
            run: run.clone(),
            agent: agent.into(),
            kind,
            name: name.into(),
            uses_provider_tools: call.uses_provider_tools(),
            totals: Totals::of(&self.keyring, run.opening.root(), &judgement, call.now),
            active,
            history,
            judgement,
            ask,
            presented,
            event,
        }
    }
}

/// A call event's payload.
#[derive(Serialize)]
struct Arguments<'a> {
    args: &'a Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    masked: bool,
    /// What the call gave as its `mandateId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    mandate: Option<Value>,
}
