//! The gate itself. Every way in builds a [`CallRequest`] and calls [`Calls::decide`].

use std::collections::BTreeMap;
use std::sync::Arc;

use doorward_ledger::{Event, EventType, Via};
use doorward_policy::{Call, Judgement, Kind, Layer, ToolEffect, Verdict, mandate};
use doorward_value::{Value, json};
use parking_lot::Mutex;
use serde::Serialize;

use super::Calls;
use super::allowed::AllowedCall;
use super::idempotency::Idempotency;
use super::sent::{Abridged, EarlierMember, KnownParts, abridge};
use super::settle::{Judged, Settled};
use crate::approvals::{Ask, explain_rejection, workers};
use crate::database::sequencer::Priority;
use crate::limits::totals::Totals;
use crate::log::attachment::Attachment;
use crate::mandates::Presented;
use crate::masks::lookup::Lookup;
use crate::masks::masking::Masking;
use crate::masks::restoration::Restoration;
use crate::masks::source::ValueSource;
use crate::runs::prompts::revealed;
use crate::spans::{self, CallSpan, TracedCall};
use crate::{ActivePolicy, Caller, Decision, Error, Findings, Result, Run, name};

/// One attempted action.
#[derive(Clone, Copy)]
pub struct CallRequest<'a> {
    pub kind: Kind,
    pub name: &'a str,
    /// A JSON object. A tool's may hold `mandateId`, which a door does not pass on.
    pub args: &'a Value,

    /// By default, the run's.
    pub agent: Option<&'a str>,

    pub idempotency_key: Option<&'a str>,
}

/// A verdict that is on record.
pub(crate) struct Decided {
    pub(crate) decision: Decision,
    /// Present if the call was just allowed.
    pub(crate) allowed: Option<AllowedCall>,
    /// The policy that judged it.
    pub(crate) active: Arc<ActivePolicy>,
    pub(crate) masking: Masking,
    pub(crate) span: Option<CallSpan>,
}

/// Who makes a call once it may run.
#[derive(Clone, Copy)]
pub(crate) enum Performer<'a> {
    Door(&'a Findings),
    Caller(HostWord),
}

/// What the program that runs an agent's tools adds to a check.
#[derive(Clone, Copy, Default)]
pub struct HostWord {
    /// It can put a question to the run's person, so a hold that they may settle alone is left to it.
    pub can_ask: bool,
    /// The tool is one of its own that changes nothing outside the conversation.
    pub only_reads: bool,
}

/// A call as it is to be judged.
struct Asked<'a> {
    request: CallRequest<'a>,
    agent: &'a str,
    findings: Option<&'a Findings>,
    can_ask: bool,
    effect: Option<ToolEffect>,
    masking: &'a Masking,
    restoration: &'a Restoration,
}

impl Calls {
    /// Judges a call that the caller is to perform, and records the verdict.
    pub async fn check(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        request: CallRequest<'_>,
    ) -> Result<Decision> {
        self.check_for_host(HostWord::default(), caller, run, request).await
    }

    /// As [`Self::check`], with what the caller says of itself and of the tool.
    pub async fn check_for_host(
        &self,
        word: HostWord,
        caller: &Caller,
        run: &Arc<Run>,
        request: CallRequest<'_>,
    ) -> Result<Decision> {
        let Decided { decision, allowed, .. } =
            self.decide(caller, run, request, Performer::Caller(word)).await?;
        if let Some((id, allowed)) = decision.call_id.zip(allowed) {
            self.allowed.insert(id, Arc::new(allowed));
        }
        Ok(decision)
    }

    /// Judges a call and records the verdict, which is durable by the time that this returns.
    pub(crate) async fn decide(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        request: CallRequest<'_>,
        performer: Performer<'_>,
    ) -> Result<Decided> {
        let arrival = spans::arrival();
        let (findings, effect) = match performer {
            Performer::Door(findings) => (Some(findings), findings.effect),
            Performer::Caller(word) => (None, word.only_reads.then_some(ToolEffect::Read)),
        };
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
        let mut active = self.policies.known_in(run.team()).await?;
        let known = (request.kind == Kind::Model).then(|| self.known_parts.of(run.id()));
        let source = match findings {
            Some(door) => {
                ValueSource::of_door(run.id(), request.kind, request.name, door.server.as_deref())
            }
            None => ValueSource::of_check(run.id(), request.name),
        };
        let mut masking = self.masking(run, source);
        let (mut decision, mut allowed, demands, restoration) = loop {
            let amendment = findings
                .filter(|_| request.kind == Kind::Model)
                .map(|door| active.policy.amend(agent, request.args, door.may_drop_search))
                .unwrap_or_default();
            let amended = amendment.applied_to(request.args);
            let request = CallRequest { args: amended.as_ref().unwrap_or(request.args), ..request };
            let restoration = Restoration::of(&masking, request.kind, request.args);
            caller.require_trusted(&active, &self.db.clock)?;
            let (settled, demands) = {
                let run = (run, known.as_deref());
                let asked = Asked {
                    request,
                    agent,
                    findings,
                    can_ask: matches!(performer, Performer::Caller(word) if word.can_ask),
                    effect,
                    masking: &masking,
                    restoration: &restoration,
                };
                let mut judged = self.judge(caller, run, asked, active.clone());
                judged.judgement.amendment = amendment;
                let demands = judged.presented.as_ref().map(|it| it.demands.clone());
                let priority = Priority::Agent(judged.attachment.len());
                let reads = self.db.sequencer.reads(|| judged.reads(&self.db.keyring));
                (
                    self.db
                        .sequencer
                        .run(priority, reads, |transaction| judged.settle(transaction)),
                    demands,
                )
            };
            let (settled, news) = settled.await?;
            if let Some((known, news)) = known.as_ref().zip(news) {
                self.known_parts.learn(run.id(), known, news);
            }
            match settled {
                Settled::Decided(decision, allowed) => {
                    break (decision, allowed, demands, restoration);
                }
                Settled::StaleMasks(tally) => {
                    masking.refresh(self.vaults.catch_up(run.opening.root(), tally).await?)
                }
                Settled::StalePolicy => active = self.policies.active_in(run.team()).await?,
                Settled::StaleHistory(history) => *run.history.lock() = history,
                Settled::StaleParts => {}
            }
        };

        if !decision.repeated {
            self.db.metrics.judged(active.policy.agent(agent).map(|_| agent), &decision);
        }
        if let Some(demands) = demands {
            decision.teach(&active.policy, &demands, agent);
        }
        if decision.verdict == Verdict::Deny {
            explain_rejection(&self.db, &mut decision).await;
        }
        if decision.may_run() && findings.is_none() {
            decision.args = restoration.args;
        }
        let masking = masking.after(&restoration.originals);
        if let Some(allowed) = &mut allowed {
            allowed.restored = restoration.originals;
        }
        let span = arrival.and_then(|arrival| {
            let budgets = allowed.as_ref().and_then(|call| call.budgets.as_ref());
            let call = TracedCall {
                request,
                name: &active.redactor.mask(request.name),
                agent: &active.recorded_agent(agent),
                run: run.id(),
                team: run.team(),
                via: if findings.is_some() { Via::Door } else { Via::Check },
                model: budgets.map(|budgets| &*budgets.model),
                decision: &decision,
            };
            call.span(arrival)
        });
        Ok(Decided { decision, allowed, active, masking, span })
    }

    /// All that needs no history, done before the call joins the sequencer's queue.
    fn judge(
        &self,
        caller: &Caller,
        (run, known): (&Arc<Run>, Option<&Mutex<KnownParts>>),
        Asked { request, agent, findings, can_ask, effect, masking, restoration }: Asked,
        active: Arc<ActivePolicy>,
    ) -> Judged {
        let CallRequest { kind, name, .. } = request;
        let via = if findings.is_some() { Via::Door } else { Via::Check };
        let (written, named) = mandate::split(kind, request.args);
        let restored = restoration.args.as_ref().map(|args| mandate::split(kind, args).0);
        let args = &**restored.as_ref().unwrap_or(&written);
        let restored_findings =
            findings.filter(|_| restored.is_some()).map(|it| it.restored(&restoration.originals));
        let findings = restored_findings.as_ref().or(findings);
        let (person, history) = (&run.opening.person, run.history.lock().clone());
        let revealed = revealed(&self.db.keyring, &history);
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
            now: self.db.clock.now(),
        };
        let mut judgement = active.policy.judge_knowing(&call, effect);
        if judgement.denial.as_ref().is_none_or(|denial| denial.layer != Layer::Identity)
            && let Err(objection) = caller.speaks_for(agent)
        {
            judgement = Judgement { denial: Some(objection), ..Judgement::default() };
        }
        findings.inspect(|findings| findings.weigh(&active.policy, &call, &mut judgement));

        let fingerprint = |args: &Value| {
            let parts = [&person.name, agent, kind.as_str(), name, &json::canonical(args)];
            self.db.keyring.fingerprint("call", &parts.map(str::as_bytes))
        };
        let needs_approval = judgement.denial.is_none() && !judgement.approvals.is_empty();
        let ask = needs_approval.then(|| {
            Ask::new(
                &self.db.keyring,
                run,
                fingerprint(&active.policy.bound_arguments(&call)),
                &call,
                (findings, effect),
                &judgement,
            )
        });
        let idempotency = request.idempotency_key.map(|key| (key, fingerprint(request.args)));
        let mut demands = std::mem::take(&mut judgement.mandates);
        if restored.is_some() {
            // The agent commits to a stand-in, and a refusal must not tell it the value.
            active.policy.restate(&mut demands, &Call { args: &written, ..call });
        }
        let presented =
            (!demands.is_empty()).then(|| Presented::new(demands, named, run, agent, via));

        let (redactor, args) = (&active.redactor, &*written);
        let known = known.filter(|_| judgement.model.as_ref().is_some_and(|it| it.is_abridged()));
        let (stored, masked, earlier, new_parts) = match known.zip(args.as_object()) {
            Some((known, request)) => {
                // Whoever reads of a refusal or an approval needs all that it was about.
                let keep_all = judgement.denial.is_some() || needs_approval;
                let recording = masking.recording(redactor);
                let mask = |value: &mut Value| masking.record(&recording, value);
                let Abridged { args, is_masked, earlier, new } =
                    abridge((&self.db.keyring, run.id()), known, request, keep_all, &mask);
                (Some(args), is_masked, earlier, Some(new))
            }
            None => {
                let stored = masking.for_ledger(&active, args);
                let masked = stored.is_some() || restored.is_some();
                (stored, masked, BTreeMap::new(), None)
            }
        };
        let event = Event {
            agent: Some(active.recorded_agent(agent)),
            role: judgement.role.as_deref().map(Into::into),

            kind: Some(kind),
            name: Some(redactor.mask(name).into()),
            via: Some(via),
            ..active.stamp(Event::new(EventType::Call).with("effect", effect))
        };
        // A no would waste a mandate, and a history keeps no question about a name with a secret.
        let can_ask = can_ask && presented.is_none() && event.name.as_deref() == Some(name);
        Judged {
            new_parts,
            attachment: Attachment::new(&CallPayload {
                args: stored.as_ref().unwrap_or(args),
                earlier,
                masked,
                lookup: masking.lookup(|| hex::encode(rand::random::<[u8; 8]>())),
                mandate: named.map(|it| active.masked(it).unwrap_or_else(|| it.clone())),
            }),
            idempotency: idempotency
                .map(|(key, request)| Idempotency::new(&self.db.keyring, run.id(), key, request)),
            key: caller.key_slot(),
            masks_seen: masking.claim(),
            leftover_masks: restoration.leftovers.clone(),
            via,
            time: call.now,
            run: run.clone(),
            agent: agent.into(),
            kind,
            name: name.into(),
            uses_provider_tools: call.uses_provider_tools(),
            works_on: workers::fingerprints(&self.db.keyring, &judgement.works_on),
            totals: Totals::of(&self.db.keyring, run.opening.root(), &judgement, call.now),
            active,
            history,
            judgement,
            ask: ask.map(|ask| ask.with_host(can_ask)),
            presented,
            event,
        }
    }
}

/// A call event's payload.
#[derive(Serialize)]
struct CallPayload<'a> {
    args: &'a Value,
    /// Where the rest of a request to a model is.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    earlier: BTreeMap<String, EarlierMember>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    masked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    lookup: Option<Lookup>,
    /// What the call gave as its `mandateId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    mandate: Option<Value>,
}
