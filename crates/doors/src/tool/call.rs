//! The one decision path: whatever an agent asks of a server, in either era, comes through here.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use doorward_gate::{Decision, Error, Paused, Request, Status, Via};
use doorward_ledger::Hash;
use doorward_policy::{Code, Kind, Objection, Verdict, mandate};
use serde_json::{Map, Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use uuid::Uuid;

use super::client::Client;
use super::line::{Ending, Expectation, Line};
use super::perform::{Notes, Performance};
use super::route;
use super::wire::{self, Era, Reply, code, meta};
use super::{known_servers, own};
use crate::App;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// How long a repeated idempotency key waits for the first request to finish.
const REPEAT_PATIENCE: Duration = Duration::from_secs(30);
/// The member of a result's `_meta` that holds the gate's decision.
const DECISION: &str = "doorward/decision";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    CallTool,
    GetPrompt,
    Read,
    Subscribe,
    Complete,
}

impl Action {
    pub(super) fn of(method: &str, era: Era) -> Option<Self> {
        let all = [Self::CallTool, Self::GetPrompt, Self::Read, Self::Complete, Self::Subscribe];
        let action = all.into_iter().find(|action| action.method() == method);
        action.filter(|action| *action != Self::Subscribe || era == Era::Handshake)
    }

    pub(super) fn method(self) -> &'static str {
        match self {
            Self::CallTool => "tools/call",
            Self::GetPrompt => "prompts/get",
            Self::Read => "resources/read",
            Self::Subscribe => "resources/subscribe",
            Self::Complete => "completion/complete",
        }
    }
}

pub(super) struct Call {
    pub(super) action: Action,
    pub(super) kind: Kind,
    /// The name or the URI that the client gave.
    pub(super) target: String,
    /// What goes to the server. It holds only members that the door knows: a server that ignores
    /// the case of keys could take any other for the name or the arguments.
    pub(super) params: Value,
    /// What the policy judges, where that is not `arguments`.
    pub(super) args: Option<Value>,
    pub(super) state: Option<String>,
    pub(super) bytes: usize,
    pub(super) key: Option<String>,
    pub(super) headers: HeaderMap,
    pub(super) _room: Option<OwnedSemaphorePermit>,
}

impl Call {
    pub(super) fn read(action: Action, mut given: Value, bytes: usize) -> Result<Self, Value> {
        let invalid = |why: &str| wire::error(code::INVALID_PARAMS, why);
        let (kind, target, members): (_, _, &[_]) = match action {
            Action::CallTool => {
                (Kind::Tool, &given["name"], &["name", "arguments", "inputResponses"])
            }
            Action::GetPrompt => {
                (Kind::Prompt, &given["name"], &["name", "arguments", "inputResponses"])
            }
            Action::Read => (Kind::Resource, &given["uri"], &["uri", "inputResponses"]),
            Action::Subscribe => (Kind::Resource, &given["uri"], &["uri"]),
            Action::Complete if given["ref"]["type"] == "ref/prompt" => {
                (Kind::Prompt, &given["ref"]["name"], &["argument", "context"])
            }
            Action::Complete => (Kind::Resource, &given["ref"]["uri"], &["argument", "context"]),
        };
        let target =
            target.as_str().ok_or_else(|| invalid("the `name` or `uri` must be text"))?.to_owned();
        let mut params = Map::with_capacity(4);
        params.extend(
            members.iter().filter_map(|key| Some(((*key).into(), wire::take(&mut given, key)?))),
        );
        let args = match action {
            Action::CallTool | Action::GetPrompt => {
                let arguments = params.entry("arguments").or_insert_with(|| json!({}));
                arguments
                    .as_object()
                    .ok_or_else(|| invalid("the `arguments` must be an object"))?;
                // A mandate's id is for the gate alone.
                match mandate::split(kind, arguments).0 {
                    Cow::Owned(rest) => Some(std::mem::replace(arguments, rest)),
                    Cow::Borrowed(_) => None,
                }
            }
            Action::Read => Some(json!({"uri": target})),
            Action::Subscribe => Some(json!({"uri": target, "subscribe": true})),
            Action::Complete => Some(Value::from_iter([("complete", params.clone())])),
        };
        if let Some(Value::Object(mut passed)) = wire::take(&mut given, "_meta") {
            passed.retain(|key, _| !key.starts_with(meta::RESERVED));
            params.extend((!passed.is_empty()).then(|| ("_meta".into(), passed.into())));
        }
        let state = match wire::take(&mut given, "requestState") {
            Some(Value::String(state)) => Some(state),
            Some(_) => return Err(invalid("the `requestState` must be text")),
            None => None,
        };
        let (params, headers) = (params.into(), HeaderMap::new());
        Ok(Self {
            action,
            kind,
            target,
            params,
            args,
            state,
            bytes,
            key: None,
            headers,
            _room: None,
        })
    }

    /// Puts the server's own name for what is called in the place of the public one.
    pub(super) fn address(&mut self, target: &str) {
        match (self.action, self.kind) {
            (Action::Complete, Kind::Prompt) => {
                self.params["ref"] = json!({"type": "ref/prompt", "name": target})
            }
            (Action::Complete, _) => {
                self.params["ref"] = json!({"type": "ref/resource", "uri": target})
            }
            (_, Kind::Resource) => {}
            _ => self.params["name"] = target.into(),
        }
    }

    /// The gate's request for it, under the name that the client gave.
    pub(super) fn request<'a>(&'a self, client: &'a Client) -> Request<'a> {
        Request {
            kind: self.kind,
            name: &self.target,
            args: self.args.as_ref().unwrap_or(&self.params["arguments"]),
            bytes: self.bytes,
            agent: client.named_agent.as_deref(),
            via: Via::Door,
            idempotency_key: None,
        }
    }

    /// Says why there is no result: to the model if this is a tool, whose result has room for that.
    pub(super) fn failure(&self, code: i64, why: &str) -> Reply {
        if self.action == Action::CallTool {
            Ok(wire::tool_error(why))
        } else {
            Err(wire::error(code, why))
        }
    }

    fn refusal(&self, decision: &Decision) -> Reply {
        let reason = decision.reason.as_deref().unwrap_or_default();
        let mut reply = match (decision.code, self.kind) {
            (Some(Code::NotFound), Kind::Resource) => Err(wire::error(code::NO_RESOURCE, reason)),
            (Some(Code::NotFound), _) => Err(wire::error(code::INVALID_PARAMS, reason)),
            _ => self.failure(code::REFUSED, &refusal_text(decision)),
        };
        match &mut reply {
            Ok(result) => wire::set_meta(result, DECISION, json!(decision)),
            Err(error) => {
                error["data"] = json!({DECISION: decision});
                if self.kind == Kind::Resource {
                    error["data"]["uri"] = self.target.as_str().into();
                }
            }
        }
        reply
    }
}

fn refusal_text(decision: &Decision) -> String {
    let verdict = if decision.verdict == Verdict::Hold { "Held" } else { "Denied" };
    let code = decision.code.map_or("", Code::as_str);
    let reason = decision.reason.as_deref().unwrap_or_default();
    format!("{verdict} by Doorward ({code}): {reason}")
}

/// The result of one of Doorward's own tools that the gate refused.
pub(crate) fn refusal_of_tool(decision: &Decision) -> Value {
    let mut result = wire::tool_error(&refusal_text(decision));
    wire::set_meta(&mut result, DECISION, json!(decision));
    result
}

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
    app: Arc<App>,
    mut client: Client,
    call: Call,
    line: Line,
    mut cancellation: Cancellation,
) {
    let mut line = Some(line);
    let ending = match decide(&app, &mut client, call, &mut line, &mut cancellation).await {
        Ok(None) => return,
        Ok(Some(ending)) => ending,
        Err(Error::Invalid(why)) => Ok(Err(wire::error(code::INVALID_PARAMS, why))),
        Err(error) => Err(error.into()),
    };
    if let Some(line) = line {
        line.end(ending).await;
    }
}

/// Gives `None` if the client is to hear nothing more. `line` is that of the client's latest request.
async fn decide(
    app: &Arc<App>,
    client: &mut Client,
    mut call: Call,
    line: &mut Option<Line>,
    cancellation: &mut Cancellation,
) -> Result<Option<Ending>, Error> {
    if let Some(ticket) = call.state.take() {
        return Box::pin(resume(app, client, call, line, &ticket)).await;
    }
    let active = app.gate.known_policy().await?;
    if let Some(addition) =
        own::serving(&active.policy, client, &call.target).filter(|_| call.kind == Kind::Tool)
    {
        app.gate.door_admit(&client.caller, &client.run).await?;
        let (arguments, key) = (&call.params["arguments"], call.key.as_deref());
        let Some(line) = line else { return Ok(None) };
        return Ok(tokio::select! {
            result = addition.call(app, client, &call.target, arguments, key) => Some(result.map(Ok)),
            () = line.left(), if key.is_none() => None,
            () = cancelled(cancellation) => None,
        });
    }
    let mut hold = Hold { until: Instant::now() + active.policy.settings().hold_wait, ticks: 0 };
    let mut key = call.key.clone();
    let (decision, route) = loop {
        let route = route::find(app, client, &call).await?;
        if let Some(tool) = route.way.as_ref().ok().and_then(|way| way.tool.as_ref())
            && client.era == Era::Stateless
            && let Err(why) = tool.mirrors.verify(&call.params, &call.headers)
        {
            return Ok(Some(Ok(Err(wire::error(code::HEADER_MISMATCH, why)))));
        }
        let request =
            Request { name: &route.name, idempotency_key: key.as_deref(), ..call.request(client) };
        let hindrance = route.way.as_ref().err().cloned();
        let findings = doorward_gate::Findings { hindrance, other_args: None };
        let (decision, run) = app.gate.door_check_with(&client.caller, request, &findings).await?;
        client.run = run;
        let (Verdict::Hold, Some(approval), Some(line)) =
            (decision.verdict, decision.approval_id, &line)
        else {
            break (decision, route);
        };
        drop(route);
        // A client that has gone must not use up the approval, which its next attempt will need.
        let decided = tokio::select! {
            biased;
            () = line.left() => return Ok(None),
            () = cancelled(cancellation) => return Ok(None),
            () = app.stopping.cancelled() => false,
            decided = Box::pin(hold.wait(app, client, line, approval)) => decided?,
        };
        if !decided {
            return Ok(Some(Ok(call.refusal(&decision))));
        }
        // The key's own first answer is the hold, so what follows the approval has a key of its own.
        key = call
            .key
            .as_ref()
            .map(|key| hex::encode(Hash::of(&[approval.as_bytes(), key.as_bytes()]).0));
    };
    let Some(id) = decision.call_id.filter(|_| decision.allowed) else {
        return Ok(Some(Ok(call.refusal(&decision))));
    };
    if decision.repeated {
        return Ok(Some(Ok(Box::pin(repeat(app, client, &call, id)).await?)));
    }
    // The gate may have judged by a newer policy, in which the name leads elsewhere.
    let current = known_servers(app).await.is_ok_and(|now| Arc::ptr_eq(&now, &route.servers));
    let performance =
        Performance::new(app, client, call, id, route.name, line, Notes::after(hold.ticks));
    performance.run(route.way.ok().filter(|_| current), cancellation).await
}

struct Hold {
    until: Instant,
    /// How much progress has been reported.
    ticks: u32,
}

impl Hold {
    /// Whether the approval was decided in time.
    async fn wait(
        &mut self,
        app: &App,
        client: &Client,
        line: &Line,
        approval: Uuid,
    ) -> Result<bool, Error> {
        let mut wait = Duration::ZERO;
        while app.gate.approval(&client.caller, approval, wait).await?.status == Status::Pending {
            wait = self.until.saturating_duration_since(Instant::now()).min(PROGRESS_INTERVAL);
            if wait.is_zero() {
                return Ok(false);
            }
            if let Some(token) = &line.progress {
                let message = format!("Waiting for a person to decide approval {approval}");
                let progress =
                    json!({"progressToken": token, "progress": self.ticks, "message": message});
                line.send(wire::notification(wire::PROGRESS, progress)).await;
                self.ticks += 1;
            }
        }
        Ok(true)
    }
}

/// Takes up a call that asked its client for input. It was judged and charged when it began.
async fn resume(
    app: &Arc<App>,
    client: &mut Client,
    mut call: Call,
    line: &mut Option<Line>,
    ticket: &str,
) -> Result<Option<Ending>, Error> {
    let resumed = app.gate.resume(&client.caller, call.request(client), ticket).await;
    let (Paused { call: id, notes }, run): (Paused<(String, Option<Notes>)>, _) = match resumed {
        Err(Error::Refused(Objection { reason, .. })) => {
            return Ok(Some(Ok(call.failure(code::REFUSED, &reason))));
        }
        resumed => resumed?,
    };
    client.run = run;
    if let (name, Some(notes)) = notes {
        return Performance::new(app, client, call, id, name, line, notes)
            .run(None, &mut None)
            .await;
    }
    let answers = wire::take(&mut call.params, "inputResponses").unwrap_or_default();
    let Some(taken) = line.take() else { return Ok(None) };
    let Err((taken, _)) = app.tool_door.waiting.retries.fulfil(&id, (taken, answers)) else {
        return Ok(None);
    };
    *line = Some(taken);
    let why = "The call that asked for this input has ended, or waits on another node of Doorward.";
    Ok(Some(Ok(call.failure(code::INTERNAL, why))))
}

/// The answer to an idempotency key that has been seen: the recorded result, and no second call.
async fn repeat(app: &App, client: &Client, call: &Call, id: Uuid) -> Result<Reply, Error> {
    let record = app.gate.first_result(&client.run, id, REPEAT_PATIENCE).await?;
    let mut payload = record.and_then(|record| record.payload?.read()).unwrap_or_default();
    let missing = "This call was made before with this Idempotency-Key, and is not made again. Its result \
        is not at hand: it is still running, was too large to keep, or was erased.";
    let (output, error) = (wire::take(&mut payload, "output"), wire::take(&mut payload, "error"));
    Ok(super::perform::as_recorded(client, call, output, error)
        .unwrap_or_else(|| call.failure(code::INTERNAL, missing)))
}
