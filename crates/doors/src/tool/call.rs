//! The one path of a call: whatever an agent asks of a server, in either era, comes through here.

use std::sync::Arc;
use std::time::Duration;

use doorward_gate::{
    Admission, ApprovalStatus, CallRequest, Error, Findings, NoAnswer, Permit, Repeat, spans,
};
use doorward_ledger::Hash;
use doorward_policy::{Kind, ToolEffect, Verdict};
use doorward_value::json;
use tokio::time::Instant;
use uuid::Uuid;

use super::channel::{ClientChannel, Expectation, NoResult, RequestEnd};
use super::client::Client;
use super::perform::CallNotes;
use super::request::McpCall;
use super::route::{self, Route};
use super::wire::{self, Era, code};
use super::{OwnTools, known_servers, own, perform};
use crate::Doors;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Word from a client of the handshake era that it no longer wants an answer.
pub(super) type Cancellation = Option<Expectation<(String, String), ()>>;

pub(super) async fn cancelled(cancellation: &mut Cancellation) {
    match cancellation {
        Some(cancellation) => cancellation.met().await,
        None => std::future::pending().await,
    }
}

/// Takes a call from its arrival to its answer.
pub(super) async fn serve(
    doors: Arc<Doors>,
    client: Client,
    call: McpCall,
    channel: ClientChannel,
    cancellation: Cancellation,
) {
    let mut arrival = Arrival { doors, client, channel: Some(channel), cancellation };
    let ending = match arrival.answer(call).await {
        Err(NoResult::Http(problem)) if problem.status == 400 => {
            Err(NoResult::rpc(code::INVALID_PARAMS, problem.detail))
        }
        ending => ending,
    };
    if let Some(channel) = arrival.channel {
        channel.end(ending).await;
    }
}

/// A client that waits for the answer to a call.
pub(super) struct Arrival {
    pub(super) doors: Arc<Doors>,
    pub(super) client: Client,
    /// That of its latest request. Absent while a stateless client is away with a question.
    pub(super) channel: Option<ClientChannel>,
    pub(super) cancellation: Cancellation,
}

impl Arrival {
    async fn answer(&mut self, mut call: McpCall) -> RequestEnd {
        spans::caller_of(|name| call.params["_meta"][name].as_str())
            .into_iter()
            .for_each(spans::join);
        if let Some(ticket) = call.state.take() {
            return Box::pin(self.resume(call, &ticket)).await;
        }
        let active = self.doors.gate.policies.known_in(self.client.run.team()).await?;
        if call.kind == Kind::Tool
            && let Some(tools) = own::serving(&active.policy, &self.client, &call.target)
        {
            return Box::pin(self.call_own_tool(tools, &call)).await;
        }
        let mut hold =
            HoldWait { until: Instant::now() + active.policy.settings().hold_wait, ticks: 0 };
        let mut key = call.key.clone();
        loop {
            let (admission, route) = self.admit(&call, key.as_deref()).await?;
            let decision = match admission {
                Admission::Permitted(permit) => {
                    return self.perform(permit, call, route, hold.ticks).await;
                }
                Admission::Repeat(repeat) => return Box::pin(self.repeat(&call, repeat)).await,
                Admission::Refused(decision) => decision,
            };
            drop(route);
            match decision.approval_id.filter(|_| decision.verdict == Verdict::Hold) {
                Some(approval)
                    if Box::pin(self.is_decided_in_time(approval, &mut hold)).await? =>
                {
                    // The key's own first answer is the hold, so what follows has a key of its own.
                    let derive = |key: &String| Hash::of(&[approval.as_bytes(), key.as_bytes()]);
                    key = call.key.as_ref().map(|key| hex::encode(derive(key).0));
                }
                _ => return call.refusal(&decision).map_err(NoResult::Rpc),
            }
        }
    }

    async fn admit(
        &self,
        call: &McpCall,
        idempotency_key: Option<&str>,
    ) -> Result<(Admission, Route), NoResult> {
        let Self { doors, client, .. } = self;
        let route = route::find(doors, client, call).await?;
        let tool = route.destination.as_ref().ok().and_then(|it| it.tool.as_ref());
        if let Some(tool) = tool
            && client.era == Era::Stateless
            && let Err(why) = tool.mirrors.verify(&call.params, &call.headers)
        {
            return Err(NoResult::rpc(code::HEADER_MISMATCH, why));
        }
        let request = CallRequest { name: &route.name, idempotency_key, ..call.request(client) };
        let findings = Findings {
            obstacle: route.destination.as_ref().err().cloned(),
            server: route.destination.as_ref().ok().map(|it| it.upstream.server.name.to_string()),
            effect: tool.and_then(|it| ToolEffect::annotated_in(&it.definition)),
            ..Findings::default()
        };
        Ok((doors.gate.permits.admit(&client.caller, request, &findings).await?, route))
    }

    async fn perform(
        &mut self,
        permit: Permit,
        call: McpCall,
        route: Route,
        ticks: u32,
    ) -> RequestEnd {
        self.client.run = permit.run().clone();
        // The gate may have judged by a newer policy, in which the name leads elsewhere.
        let is_current = known_servers(&self.doors, self.client.run.team())
            .await
            .is_ok_and(|now| Arc::ptr_eq(&now, &route.servers));
        let destination = route.destination.ok().filter(|_| is_current);
        perform::run(self, permit, call, route.name, CallNotes::after(ticks), destination).await
    }

    /// The answer to an idempotency key that has been seen: the recorded result, and no second call.
    async fn repeat(&self, call: &McpCall, repeat: Repeat) -> RequestEnd {
        let first = repeat.first_answer().await?;
        let reply = first.and_then(|first| {
            perform::as_recorded(&self.client, call, first).ok_or(NoAnswer::NotKept)
        });
        let missing = |why| {
            let why = format!(
                "This call was made before with this Idempotency-Key. It is not made again, and {why}."
            );
            call.failure(code::INTERNAL, &why)
        };
        reply.unwrap_or_else(missing).map_err(NoResult::Rpc)
    }

    /// Takes up a call that asked its client for input. It was judged and charged when it began.
    async fn resume(&mut self, mut call: McpCall, ticket: &str) -> RequestEnd {
        let permits = &self.doors.gate.permits;
        let (permit, (name, notes)) =
            match permits.resume(&self.client.caller, call.request(&self.client), ticket).await {
                Err(Error::Refused(objection)) => {
                    return call.failure(code::REFUSED, &objection.reason).map_err(NoResult::Rpc);
                }
                resumed => resumed?,
            };
        self.client.run = permit.run().clone();
        if let Some(notes) = notes {
            self.cancellation = None;
            return perform::run(self, permit, call, name, notes, None).await;
        }
        // The first request's task is still waiting, and answers on this request's channel.
        let answers = wire::take(&mut call.params, "inputResponses").unwrap_or_default();
        let channel = self.channel.take().ok_or(NoResult::Unwanted)?;
        let handed_over = self.doors.tools.waiting.retries.fulfil(&permit.id(), (channel, answers));
        self.channel = Some(handed_over.err().ok_or(NoResult::Unwanted)?.0);
        let why =
            "The call that asked for this input has ended, or waits on another node of Doorward.";
        call.failure(code::INTERNAL, why).map_err(NoResult::Rpc)
    }

    async fn call_own_tool(&mut self, tools: &dyn OwnTools, call: &McpCall) -> RequestEnd {
        let Self { doors, client, channel, cancellation } = self;
        doors.gate.runs.confirm(&client.caller, &client.run).await?;
        let (arguments, key) = (&call.params["arguments"], call.key.as_deref());
        let channel = channel.as_ref().ok_or(NoResult::Unwanted)?;
        tokio::select! {
            result = tools.call(doors, client, &call.target, arguments, key) => Ok(result?),
            () = channel.left(), if key.is_none() => Err(NoResult::Unwanted),
            () = cancelled(cancellation) => Err(NoResult::Unwanted),
        }
    }

    async fn is_decided_in_time(
        &mut self,
        approval: Uuid,
        hold: &mut HoldWait,
    ) -> Result<bool, NoResult> {
        let Self { doors, client, channel, cancellation } = self;
        let channel = channel.as_ref().ok_or(NoResult::Unwanted)?;
        // A client that has gone must not use up the approval, which its next attempt will need.
        tokio::select! {
            biased;
            () = channel.left() => Err(NoResult::Unwanted),
            () = cancelled(cancellation) => Err(NoResult::Unwanted),
            () = doors.stopping.cancelled() => Ok(false),
            decided = hold.wait(doors, client, channel, approval) => Ok(decided?),
        }
    }
}

struct HoldWait {
    until: Instant,
    /// How much progress has been reported.
    ticks: u32,
}

impl HoldWait {
    /// Whether the approval was decided in time.
    async fn wait(
        &mut self,
        doors: &Doors,
        client: &Client,
        channel: &ClientChannel,
        approval: Uuid,
    ) -> Result<bool, Error> {
        let mut wait = Duration::ZERO;
        while doors.gate.approvals.get(&client.caller, approval, wait).await?.status
            == ApprovalStatus::Pending
        {
            wait = self.until.saturating_duration_since(Instant::now()).min(PROGRESS_INTERVAL);
            if wait.is_zero() {
                return Ok(false);
            }
            if let Some(token) = &channel.progress {
                let message = format!("Waiting for a person to decide approval {approval}");
                let progress =
                    json!({"progressToken": token, "progress": self.ticks, "message": message});
                channel.send(wire::notification(wire::PROGRESS, progress)).await;
                self.ticks += 1;
            }
        }
        Ok(true)
    }
}
