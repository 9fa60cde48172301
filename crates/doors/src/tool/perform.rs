//! Makes an allowed call, carries its progress and its questions, and records what came of it.

mod dialogue;

use std::sync::Arc;
use std::time::Duration;

use doorward_gate::spans::TRACE_PARENT;
use doorward_gate::{Outcome, Permit, Recorded};
use doorward_policy::{Address, Setback};
use doorward_value::{Map, Value, json};
use serde::{Deserialize, Serialize};

use super::call::{Arrival, Cancellation, cancelled};
use super::channel::{ClientChannel, NoResult, RequestEnd};
use super::client::Client;
use super::headers::Mirrors;
use super::request::{McpCall, McpMethod};
use super::route::{self, Destination};
use super::upstream::{Exchange, ServerFault};
use super::wire::{self, Era, Reply, code, meta};
use super::{blobs, lists};
use crate::Doors;
use crate::credentials::Credential;

const MAX_ROUNDS: usize = 100;
const MAX_WATCHED: usize = 100;
/// The member of a recorded result's `_meta` that holds what the client answered in mid-call.
const INPUTS: &str = "doorward/inputs";

/// What a call carries from one round to the next.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CallNotes {
    /// The server's own `requestState`.
    state: Option<Value>,
    inputs: Vec<Value>,
    /// Progress that was reported while the call was held. A client expects it never to fall.
    head_start: u32,
    /// Whether a server may have taken the call.
    #[serde(default)]
    is_started: bool,
}

impl CallNotes {
    pub(super) fn after(head_start: u32) -> Self {
        Self { head_start, ..Self::default() }
    }
}

/// Why a call has no reply from its server.
enum Stop {
    Fault(ServerFault),
    Cancelled,
    /// The words for the model.
    Ended(String),
    /// A stateless server needs input from a stateless client, which is to call again.
    InputRequired(Value),
}

impl From<ServerFault> for Stop {
    fn from(fault: ServerFault) -> Self {
        Self::Fault(fault)
    }
}

struct RunningCall<'a> {
    doors: &'a Arc<Doors>,
    client: &'a Client,
    call: McpCall,
    permit: Permit,
    /// The name under which the gate allowed it.
    name: String,
    /// Absent while a stateless client is away with a question.
    channel: &'a mut Option<ClientChannel>,
    notes: CallNotes,
}

/// Makes the call that `permit` allows under `name`. Without a `destination`, one is found first.
pub(super) async fn run(
    arrival: &mut Arrival,
    permit: Permit,
    mut call: McpCall,
    name: String,
    notes: CallNotes,
    destination: Option<Destination>,
) -> RequestEnd {
    call.restore(&permit);
    if let Some(parent) = permit.trace_parent() {
        wire::set_meta(&mut call.params, TRACE_PARENT, parent.into());
    }
    let Arrival { doors, client, channel, cancellation } = arrival;
    RunningCall { doors, client, call, permit, name, channel, notes }
        .run(destination, cancellation)
        .await
}

impl RunningCall<'_> {
    async fn run(
        mut self,
        destination: Option<Destination>,
        cancellation: &mut Cancellation,
    ) -> RequestEnd {
        let mut destination = match destination {
            Some(destination) => Ok(destination),
            None => Box::pin(self.find_destination()).await,
        };
        let mut attempts = 0;
        let (outcome, detail) = loop {
            let open = match destination {
                Ok(open) => open,
                Err(stop) => break (Err(stop), Map::new()),
            };
            self.conceal(open.access.credential.as_ref());
            let mut outcome = self.attempt(&open, cancellation).await;
            attempts += 1;
            if let Err(Stop::Fault(fault)) = &outcome {
                open.upstream.note(self.doors, open.access.credential.as_ref(), fault);
                if attempts == 1 && open.upstream.may_pass_next_time(fault) {
                    if matches!(fault, ServerFault::Gone) {
                        open.upstream.retire(&open.link);
                    }
                    destination = Box::pin(self.find_destination()).await;
                    continue;
                }
                if let Some(asking) =
                    Box::pin(open.upstream.ask_person(self.doors, self.client, fault)).await
                {
                    outcome = Err(Stop::Ended(asking.to_string()));
                }
            }
            if let Ok(Ok(result)) = &mut outcome {
                blobs::decode(result);
            }

            break (outcome, facts(&open));
        };
        self.conclude(outcome, detail).await
    }

    fn conceal(&mut self, credential: Option<&Credential>) {
        credential.into_iter().flat_map(Credential::secrets).for_each(|it| self.permit.conceal(it));
    }

    async fn find_destination(&self) -> Result<Destination, Stop> {
        let route =
            route::find(self.doors, self.client, &self.call).await.map_err(ServerFault::from)?;
        if route.name != self.name {
            return Err(Stop::Ended("Another server holds this now. Make the call afresh.".into()));
        }
        route.destination.map_err(|objection| Stop::Ended(objection.reason.to_string()))
    }

    /// Sends the call, and then again only where the server itself asks for another round.
    async fn attempt(
        &mut self,
        destination: &Destination,
        cancellation: &mut Cancellation,
    ) -> Result<Reply, Stop> {
        let doors = self.doors;
        if self.call.action == McpMethod::Subscribe {
            self.notes.is_started = true;
            return Box::pin(self.subscribe(destination)).await;
        }
        let deadline = tokio::time::Instant::now() + destination.upstream.server.timeout;
        self.call.address(&destination.target);
        for _ in 0..MAX_ROUNDS {
            let mut exchange = Exchange::new(&destination.link);
            let unknown = "It may or may not have taken effect.";
            let suspended = self.permit.suspended();
            let outcome = tokio::select! {
                biased;
                outcome = self.round(destination, &mut exchange) => outcome,
                () = cancelled(cancellation) => Err(Stop::Cancelled),
                objection = suspended => Err(Stop::Ended(format!("{} {unknown}", objection.reason))),
                () = tokio::time::sleep_until(deadline) => Err(Stop::Ended(format!("The call took too long, and was cancelled. {unknown}"))),
                () = doors.tools.closed.cancelled() => Err(Stop::Ended(format!("Doorward stopped during the call. {unknown}"))),
            };
            let is_untaken = matches!(
                outcome,
                Err(Stop::Fault(
                    ServerFault::Gone
                        | ServerFault::Unreachable(_)
                        | ServerFault::Unauthorized
                        | ServerFault::LacksScope(_)
                ))
            );
            self.notes.is_started |= exchange.is_sent() && !is_untaken;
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
        Err(ServerFault::from(format!("it asked for input more than {MAX_ROUNDS} times")).into())
    }

    /// Gives `None` if the server wants the call again, with the input that it now has.
    async fn round(
        &mut self,
        destination: &Destination,
        exchange: &mut Exchange<'_>,
    ) -> Result<Option<Reply>, Stop> {
        let (client, params) = (self.client, &mut self.call.params);
        if destination.link.era == Era::Handshake {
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
        let mut reply = self.converse(destination, exchange).await?;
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
            let answer = Box::pin(self.ask(question.clone())).await;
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

    async fn converse(
        &mut self,
        destination: &Destination,
        exchange: &mut Exchange<'_>,
    ) -> Result<Reply, Stop> {
        let client = self.client;
        // Stateless clients with one key look alike.
        let anonymous = client.era == Era::Stateless
            && client.takes_questions()
            && destination.link.era == Era::Handshake;
        // Leaving is a stateless client's way to cancel. One with a key may come back for the result.
        let leaving_cancels = client.era == Era::Stateless && self.call.key.is_none();
        let plain = Mirrors::default();
        let mirrors = destination.tool.as_ref().map_or(&plain, |tool| &tool.mirrors);
        let send = async {
            exchange.attend(anonymous).await;
            let McpCall { action, params, .. } = &mut self.call;
            exchange.send(action.method(), params, &client.capabilities, mirrors).await
        };
        unless_left(self.channel.as_ref().filter(|_| leaving_cancels), send).await?;
        // Another call may have given the link a newer token.
        self.conceal(destination.link.credential().as_ref());
        loop {
            let channel = self.channel.as_ref().filter(|_| leaving_cancels);
            let message = unless_left(channel, exchange.next()).await?;
            match (message["method"].as_str(), message.get("id").cloned()) {
                (None, _) => return Ok(wire::reply_in(message)),
                (Some(_), None) => Box::pin(self.notify(message)).await,
                (Some(method), Some(id)) => {
                    let reply = match method {
                        "ping" => Ok(json!({})),
                        "elicitation/create" | "sampling/createMessage" => {
                            exchange.step_away(anonymous);
                            let reply = Box::pin(self.ask(message)).await;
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

    async fn subscribe(&self, destination: &Destination) -> Result<Reply, Stop> {
        let session =
            self.client.session.as_ref().filter(|it| it.watched.lock().len() < MAX_WATCHED);
        let session = session.ok_or_else(|| {
            Stop::Ended(format!("This needs a session, which may watch {MAX_WATCHED} resources."))
        })?;
        super::upstream::within(destination.link.watch(&destination.target)).await?;
        session
            .watched
            .lock()
            .insert(destination.target.clone(), destination.upstream.server.name.clone());
        Ok(Ok(json!({})))
    }

    async fn conclude(mut self, outcome: Result<Reply, Stop>, mut detail: Map) -> RequestEnd {
        let is_unwanted = matches!(outcome, Err(Stop::Cancelled));
        let setback = match &outcome {
            Ok(Ok(result)) if result["isError"] != true => None,
            Ok(Err(error)) if wire::is_lost(error) => None,
            Ok(_) => Some(Setback::FailedUpstream),
            Err(_) => (!self.notes.is_started).then_some(Setback::NotStarted),
        };
        let reply = match outcome {
            Ok(reply) => reply,
            Err(Stop::InputRequired(mut asking)) => {
                if self.permit.screen(&mut asking) {
                    asking["requestState"] = self.ticket(Some(&self.notes)).into();
                    return Ok(asking);
                }
                self.call
                    .failure(code::REFUSED, "The server asked a question that a rule withholds.")
            }
            Err(Stop::Cancelled) => {
                detail.insert("cancelled", true.into());
                self.call.failure(code::INTERNAL, "The client cancelled the call.")
            }
            Err(Stop::Ended(why)) => self.call.failure(code::INTERNAL, &why),
            Err(Stop::Fault(fault)) if setback.is_some() => {
                let why = format!(
                    "The server is unavailable: {fault}. Nothing was done. Try again shortly."
                );
                self.call.failure(code::INTERNAL, &why)
            }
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
        let recorded = self
            .permit
            .finish(Outcome { output, error, detail, setback, ..Outcome::default() })
            .await?;
        let reply = as_recorded(self.client, &self.call, recorded).filter(|_| !is_unwanted);
        reply.ok_or(NoResult::Unwanted)?.map_err(NoResult::Rpc)
    }
}

async fn unless_left<T>(
    channel: Option<&ClientChannel>,
    work: impl Future<Output = Result<T, ServerFault>>,
) -> Result<T, Stop> {
    let Some(channel) = channel else { return Ok(work.await?) };
    tokio::select! {
        biased;
        done = work => Ok(done?),
        () = channel.left() => Err(Stop::Cancelled),
    }
}

/// The reply that a recorded output or error stands for.
pub(super) fn as_recorded(
    client: &Client,
    call: &McpCall,
    Recorded { output, error, .. }: Recorded,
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
    if call.action == McpMethod::Read {
        lists::mark_uncacheable(client.era, &mut result);
    }
    Some(Ok(result))
}

/// What the result's event says of how the call was made.
fn facts(destination: &Destination) -> Map {
    let mut facts = Map::new();
    facts.insert("server", destination.upstream.server.name.as_str().into());
    facts.extend(destination.access.credential.as_ref().map(|it| ("auth", it.mode().into())));
    if let Address::Stdio(program) = &destination.upstream.server.address {
        let redactor = doorward_gate::latest_redactor();
        let mask = |word: &String| redactor.mask(word).into_owned();
        facts.insert("command", program.command.iter().map(mask).collect());
        facts.insert("pid", destination.link.pid().into());
        facts.insert("confinement", doorward_value::json!(destination.link.confinement()));
    }
    facts
}
