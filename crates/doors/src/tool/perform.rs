//! Makes an allowed call, carries its progress and its questions, and records what came of it.

mod dialogue;

use std::sync::Arc;
use std::time::Duration;

use doorward_gate::{Error, Outcome, Via, sized};
use doorward_policy::Address;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::call::{Action, Call, Cancellation, cancelled};
use super::client::Client;
use super::headers::Mirrors;
use super::line::{Ending, Line};
use super::route::{self, Way};
use super::upstream::{Exchange, Fault};
use super::wire::{self, Era, Reply, code, meta};
use super::{blobs, lists};
use crate::App;

const MAX_ROUNDS: usize = 100;
const MAX_WATCHED: usize = 100;
/// The member of a recorded result's `_meta` that holds what the client answered in mid-call.
const INPUTS: &str = "doorward/inputs";

/// What a call carries from one round to the next.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes {
    /// The server's own `requestState`.
    state: Option<Value>,
    inputs: Vec<Value>,
    /// Progress that was reported while the call was held. A client expects it never to fall.
    head_start: u32,
}

impl Notes {
    pub(super) fn after(head_start: u32) -> Self {
        Self { head_start, ..Self::default() }
    }
}

/// Why a call has no reply from its server.
enum Stop {
    Fault(Fault),
    Cancelled,
    /// The words for the model.
    Ended(String),
    /// A stateless server needs input from a stateless client, which is to call again.
    InputRequired(Value),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub(super) struct Performance<'a> {
    app: &'a Arc<App>,
    client: &'a Client,
    call: Call,
    id: Uuid,
    /// The name under which the gate allowed it.
    name: String,
    /// Absent while a stateless client is away with a question.
    line: &'a mut Option<Line>,
    notes: Notes,
    /// The size of the server's last message.
    bytes: usize,
}

impl<'a> Performance<'a> {
    pub(super) fn new(
        app: &'a Arc<App>,
        client: &'a Client,
        call: Call,
        id: Uuid,
        name: String,
        line: &'a mut Option<Line>,
        notes: Notes,
    ) -> Self {
        Self { app, client, call, id, name, line, notes, bytes: 0 }
    }

    /// Without a `way`, one is found first.
    pub(super) async fn run(
        mut self,
        way: Option<Way>,
        cancellation: &mut Cancellation,
    ) -> Result<Option<Ending>, Error> {
        let mut way = match way {
            Some(way) => Ok(way),
            None => Box::pin(self.find_way()).await,
        };
        let mut attempts = 0;
        let (outcome, detail) = loop {
            let open = match way {
                Ok(open) => open,
                Err(stop) => break (Err(stop), Map::new()),
            };
            let mut outcome = self.attempt(&open, cancellation).await;
            if let Err(Stop::Fault(fault)) = &outcome {
                open.upstream.note(self.app, &open.link, fault);
            }
            attempts += 1;
            if matches!(outcome, Err(Stop::Fault(Fault::Gone))) && attempts == 1 {
                open.upstream.retire(&open.link);
                way = Box::pin(self.find_way()).await;
                continue;
            }
            if let Ok(Ok(result)) = &mut outcome {
                sized(self.bytes, || blobs::decode(result));
            }
            if let Ok(Ok(value) | Err(value)) | Err(Stop::InputRequired(value)) = &mut outcome {
                open.hide_credential(value);
            }
            break (outcome, facts(&open, self.app).await);
        };
        self.conclude(outcome, detail).await
    }

    async fn find_way(&self) -> Result<Way, Stop> {
        let route = route::find(self.app, self.client, &self.call).await.map_err(Fault::from)?;
        if route.name != self.name {
            return Err(Stop::Ended("Another server holds this now. Make the call afresh.".into()));
        }
        route.way.map_err(|objection| Stop::Ended(objection.reason.to_string()))
    }

    /// Sends the call, and then again only where the server itself asks for another round.
    async fn attempt(&mut self, way: &Way, cancellation: &mut Cancellation) -> Result<Reply, Stop> {
        let (app, client) = (self.app, self.client);
        if self.call.action == Action::Subscribe {
            return Box::pin(self.subscribe(way)).await;
        }
        let deadline = tokio::time::Instant::now() + way.upstream.server.timeout;
        self.call.address(&way.target);
        for _ in 0..MAX_ROUNDS {
            let mut exchange = Exchange::new(&way.link);
            let unknown = "It may or may not have taken effect.";
            let outcome = tokio::select! {
                biased;
                outcome = self.round(way, &mut exchange) => outcome,
                () = cancelled(cancellation) => Err(Stop::Cancelled),
                reason = app.gate.suspension_of(&client.run) => Err(Stop::Ended(format!("{reason} {unknown}"))),
                () = tokio::time::sleep_until(deadline) => Err(Stop::Ended(format!("The call took too long, and was cancelled. {unknown}"))),
                () = app.tool_door.closed.cancelled() => Err(Stop::Ended(format!("Doorward stopped during the call. {unknown}"))),
            };
            match outcome {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => {}
                Err(stop) => {
                    if matches!(stop, Stop::Cancelled | Stop::Ended(_)) {
                        Box::pin(exchange.cancel()).await;
                    }
                    return Err(stop);
                }
            }
        }
        Err(Fault::from(format!("it asked for input more than {MAX_ROUNDS} times")).into())
    }

    /// Gives `None` if the server wants the call again, with the input that it now has.
    async fn round(
        &mut self,
        way: &Way,
        exchange: &mut Exchange<'_>,
    ) -> Result<Option<Reply>, Stop> {
        let (client, params) = (self.client, &mut self.call.params);
        if way.link.era == Era::Handshake {
            wire::take(params, "inputResponses");
        } else {
            self.notes.inputs.extend(params.get("inputResponses").cloned());
            wire::take(params, "requestState");
            if let Some(state) = &self.notes.state {
                params["requestState"] = state.clone();
            }
            if let Some(level) = client.log_level {
                wire::set_meta(params, meta::LOG_LEVEL, level.into());
            }
        }
        let mut reply = self.converse(way, exchange).await?;
        let asking = match &mut reply {
            Ok(result) if result["resultType"] == "input_required" => result,
            _ => return Ok(Some(reply)),
        };
        self.notes.state = wire::take(asking, "requestState");
        if client.era == Era::Stateless {
            return Err(Stop::InputRequired(asking.take()));
        }
        let (questions, mut answers) =
            (wire::take(asking, "inputRequests").unwrap_or_default(), Map::new());
        for (key, question) in questions.as_object().into_iter().flatten() {
            let answer = Box::pin(self.ask(way, question.clone())).await;
            let unanswered =
                |_| Stop::Ended("The server needs input that the client did not give.".into());
            answers.insert(key.clone(), answer.map_err(unanswered)?);
        }
        if answers.is_empty() {
            // State alone means "ask me again".
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        self.call.params["inputResponses"] = answers.into();
        Ok(None)
    }

    async fn converse(&mut self, way: &Way, exchange: &mut Exchange<'_>) -> Result<Reply, Stop> {
        let client = self.client;
        // Stateless clients with one key look alike.
        let anonymous = client.era == Era::Stateless
            && client.takes_questions()
            && way.link.era == Era::Handshake;
        // Leaving is a stateless client's way to cancel. One with a key may come back for the result.
        let leaving_cancels = client.era == Era::Stateless && self.call.key.is_none();
        let plain = Mirrors::default();
        let mirrors = way.tool.as_ref().map_or(&plain, |tool| &tool.mirrors);
        let send = async {
            exchange.attend(anonymous).await;
            let Call { action, params, .. } = &mut self.call;
            exchange.send(action.method(), params, &client.capabilities, mirrors).await
        };
        unless_left(self.line.as_ref().filter(|_| leaving_cancels), send).await?;
        loop {
            let line = self.line.as_ref().filter(|_| leaving_cancels);
            let (message, bytes) = unless_left(line, exchange.next()).await?;
            self.bytes = bytes;
            match (message["method"].as_str(), message.get("id").cloned()) {
                (None, _) => return Ok(wire::reply_in(message)),
                (Some(_), None) => Box::pin(self.notify(way, message)).await,
                (Some(method), Some(id)) => {
                    let reply = match method {
                        "ping" => Ok(json!({})),
                        "elicitation/create" | "sampling/createMessage" => {
                            exchange.step_away(anonymous);
                            let reply = Box::pin(self.ask(way, message)).await;
                            self.notes.inputs.extend(reply.as_ref().ok().cloned());
                            exchange.attend(anonymous).await;
                            reply
                        }
                        _ => Err(wire::error(code::NO_METHOD, "no such method")),
                    };
                    Box::pin(exchange.answer(&id, &reply)).await?;
                }
            }
        }
    }

    async fn subscribe(&self, way: &Way) -> Result<Reply, Stop> {
        let session =
            self.client.session.as_ref().filter(|it| it.watched.lock().len() < MAX_WATCHED);
        let session = session.ok_or_else(|| {
            Stop::Ended(format!("This needs a session, which may watch {MAX_WATCHED} resources."))
        })?;
        super::upstream::within(way.link.watch(&way.target)).await?;
        session.watched.lock().insert(way.target.clone(), way.upstream.server.name.clone());
        Ok(Ok(json!({})))
    }

    async fn conclude(
        mut self,
        outcome: Result<Reply, Stop>,
        mut detail: Map<String, Value>,
    ) -> Result<Option<Ending>, Error> {
        let (app, client, silent) =
            (self.app, self.client, matches!(outcome, Err(Stop::Cancelled)));
        let reply = match outcome {
            Ok(reply) => reply,
            Err(Stop::InputRequired(mut asking)) => {
                if self.pass_content(&mut asking).await {
                    asking["requestState"] = self.ticket(Some(&self.notes)).into();
                    return Ok(Some(Ok(Ok(asking))));
                }
                self.call
                    .failure(code::REFUSED, "The server asked a question that a rule withholds.")
            }
            Err(Stop::Cancelled) => {
                detail.insert("cancelled".into(), true.into());
                self.call.failure(code::INTERNAL, "The client cancelled the call.")
            }
            Err(Stop::Ended(why)) => self.call.failure(code::INTERNAL, &why),
            Err(Stop::Fault(fault)) => {
                let why = format!(
                    "The server failed: {fault}. The call may or may not have taken effect, and was not repeated."
                );
                self.call.failure(code::INTERNAL, &why)
            }
        };
        let (mut output, mut error) = match reply {
            Ok(result) if result["isError"] == true => {
                (Some(result), Some(json!("the tool failed")))
            }
            Ok(result) => (Some(result), None),
            Err(error) => (None, Some(error)),
        };
        if let Some(recorded) =
            output.as_mut().or(error.as_mut()).filter(|_| !self.notes.inputs.is_empty())
        {
            wire::set_meta(recorded, INPUTS, std::mem::take(&mut self.notes.inputs).into());
        }
        let outcome = Outcome { via: Via::Door, output, error, bytes: self.bytes, detail };
        let recorded = app.gate.record(&client.caller, &client.run, self.id, outcome).await?;
        let reply = as_recorded(client, &self.call, recorded.output, recorded.error);
        Ok(reply.filter(|_| !silent).map(Ok))
    }
}

async fn unless_left<T>(
    line: Option<&Line>,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Stop> {
    let Some(line) = line else { return Ok(work.await?) };
    tokio::select! {
        biased;
        done = work => Ok(done?),
        () = line.left() => Err(Stop::Cancelled),
    }
}

/// The reply that a recorded output or error stands for.
pub(super) fn as_recorded(
    client: &Client,
    call: &Call,
    output: Option<Value>,
    error: Option<Value>,
) -> Option<Reply> {
    let mut result = match output {
        Some(result @ Value::Object(_)) => result,
        // A rule withholds the result, and this is its reason.
        Some(reason) => return Some(call.failure(code::REFUSED, reason.as_str()?)),
        None => {
            let mut error = error.filter(Value::is_object)?;
            wire::take(&mut error, "_meta");
            return Some(Err(error));
        }
    };
    result.get_mut("_meta").and_then(|meta| wire::take(meta, INPUTS));
    blobs::encode(&mut result);
    if call.action == Action::Read {
        lists::mark_uncacheable(client.era, &mut result);
    }
    Some(Ok(result))
}

/// What the result's event says of how the call was made.
async fn facts(way: &Way, app: &App) -> Map<String, Value> {
    let mut facts = Map::new();
    facts.insert("server".into(), way.upstream.server.name.as_str().into());
    facts.extend(way.access.credential.as_ref().map(|it| ("auth".into(), it.mode().into())));
    if let Address::Stdio(program) = &way.upstream.server.address
        && let Ok(active) = app.gate.known_policy().await
    {
        let mask = |word: &String| active.redactor.mask(word).into_owned();
        facts.insert("command".into(), program.command.iter().map(mask).collect());
        facts.insert("pid".into(), way.link.pid().into());
        facts.insert("confinement".into(), serde_json::json!(way.link.confinement()));
    }
    facts
}
