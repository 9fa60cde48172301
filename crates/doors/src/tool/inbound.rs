//! `/mcp`: reads a request in either era, and hands it to the one place that serves its method.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::header::{ACCEPT, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use doorward_value::{Value, json};
use doorward_web::auth::Actor;
use doorward_web::extract::{IdempotencyKey, MAX_BODY};
use doorward_web::{Problem, agent_header};

use super::channel::{NoResult, RequestEnd};
use super::client::{self, Client};
use super::request::{McpCall, McpMethod};
use super::wire::{Era, code, meta};
use super::{call, channel, headers, listen, lists, wire};
use crate::Doors;

/// A stream keeps its id for as long as it lasts, and repeats it in each message.
const MAX_ID_BYTES: usize = 256;

pub fn routes() -> Router<Arc<Doors>> {
    Router::new().route("/mcp", post(receive).get(open_stream).delete(end_session))
}

/// A client whose key may have been revoked, and whose era is not known yet.
impl FromRequestParts<Arc<Doors>> for Client {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, doors: &Arc<Doors>) -> Result<Self, Problem> {
        if let Some(origin) = parts.headers.get(ORIGIN)
            && !origin.to_str().is_ok_and(|it| is_own(doors, it))
        {
            return Err(Problem::new(
                403,
                "foreign_origin",
                "pages of this origin may not call here",
            ));
        }
        let Actor(caller) = Actor::from_request_parts(parts, doors).await?;
        let named_agent = agent_header::read(&parts.headers)?;
        let mut client = Self {
            run: doors.gate.runs.for_door(&caller, named_agent).await?,
            caller,
            named_agent: named_agent.map(str::to_owned),
            era: Era::Handshake,
            capabilities: json!({}),
            session: None,
            log_level: None,
        };
        if let Some(id) = parts.headers.get(headers::SESSION) {
            let unknown =
                || Problem::new(404, "session_not_found", "no such session; initialize a new one");
            id.to_str().ok().and_then(|id| client.join_session(doors, id)).ok_or_else(unknown)?;
        }
        Ok(client)
    }
}

fn is_own(doors: &Doors, origin: &str) -> bool {
    let [Ok(origin), Ok(own)] = [origin, &doors.public_url].map(reqwest::Url::parse) else {
        return false;
    };
    origin.origin() == own.origin()
        || matches!(origin.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

async fn receive(
    State(doors): State<Arc<Doors>>,
    mut client: Client,
    IdempotencyKey(key): IdempotencyKey,
    request: axum::extract::Request,
) -> Result<Response, Problem> {
    let (Parts { headers, .. }, body): (_, Body) = request.into_parts();
    let (bytes, room) = doors.bodies.read(body, MAX_BODY).await?;
    let refuse = |id: &Value, error| Ok(channel::bad_request(id, error));
    let mut message = match json::parse(&bytes) {
        Ok(message) => message,
        Err(error) => return refuse(&Value::Null, wire::error(code::PARSE, error.to_string())),
    };
    let is_rpc = message["jsonrpc"] == "2.0";
    let (id, method) = (wire::take(&mut message, "id"), wire::take(&mut message, "method"));
    let params = wire::take(&mut message, "params").unwrap_or_else(|| json!({}));
    if id.as_ref().and_then(written).is_some_and(|id| id.len() > MAX_ID_BYTES) {
        let why = format!("an `id` is limited to {MAX_ID_BYTES} bytes");
        return refuse(&Value::Null, wire::error(code::INVALID_REQUEST, why));
    }
    let (id, method) = match (id.filter(|id| written(id).is_some()), method) {
        (Some(id), Some(Value::String(method))) if is_rpc && params.is_object() => (id, method),
        (Some(id), None) if is_rpc => {
            doors.gate.runs.confirm(&client.caller, &client.run).await?;
            let question = (client.name(), id.to_string());
            let _ = doors.tools.waiting.answers.fulfil(&question, wire::reply_in(message));
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        (None, Some(Value::String(method))) if is_rpc && method.starts_with("notifications/") => {
            if method == wire::CANCELLED {
                let request = (client.name(), params["requestId"].to_string());
                let _ = doors.tools.waiting.cancellations.fulfil(&request, ());
            }
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        (id, _) => {
            let why = "expected one JSON-RPC 2.0 message, whose `params` are an object";
            return refuse(&id.unwrap_or_default(), wire::error(code::INVALID_REQUEST, why));
        }
    };
    if let Err(error) = settle_era(&mut client, &method, &params, &headers) {
        return refuse(&id, error);
    }

    let era = client.era;
    let streams = headers.get(ACCEPT).is_none_or(|accepted| {
        accepted.to_str().is_ok_and(|it| it.contains("text/event-stream") || it.contains("*/*"))
    });
    let progress = params["_meta"].get("progressToken").cloned();
    if let Some(action) = McpMethod::of(&method, era) {
        let call = match McpCall::read(action, params) {
            Ok(call) => McpCall { key, headers, _room: room, ..call },
            Err(error) => return Ok(channel::respond(&id, era, Err(NoResult::Rpc(error)))),
        };
        let cancellations = &doors.tools.waiting.cancellations;
        let cancellation =
            (era == Era::Handshake).then(|| cancellations.expect((client.name(), id.to_string())));
        let (channel, answer) = channel::open(id, era, progress, streams);
        doors.see_through(call::serve(doors.clone(), client, call, channel, cancellation));
        return Ok(if streams { answer.into_response().await } else { answer.into_json().await });
    }
    doors.gate.runs.confirm(&client.caller, &client.run).await?;
    match (era, method.as_str()) {
        (Era::Handshake, "initialize") => Ok(initialize(&doors, client, &id, &params)),
        (Era::Stateless, "subscriptions/listen") => {
            Ok(listen::subscribe(doors, client, id, params))
        }
        _ => {
            Ok(channel::respond(&id, era, Box::pin(serve(&doors, &client, &method, &params)).await))
        }
    }
}

/// The text or the digits of an id. Nothing else is one.
fn written(id: &Value) -> Option<&str> {
    id.as_str().or_else(|| Some(id.as_number()?.as_str()))
}

/// Tells the era from the request, and checks all that the stateless one demands.
fn settle_era(
    client: &mut Client,
    method: &str,
    params: &Value,
    headers: &HeaderMap,
) -> Result<(), Value> {
    let stated = params["_meta"].get(meta::VERSION);
    let header = headers.get(headers::VERSION).map(|it| it.to_str().unwrap_or_default());
    let is_handshake = |version: &str| wire::VERSIONS[1..].contains(&version);
    let unsupported = |version: &str| {
        let mut error = wire::error(code::NO_VERSION, "this revision of MCP is not supported");
        error["data"] = json!({"supported": wire::VERSIONS, "requested": version});
        Err(error)
    };
    if stated.is_none_or(|stated| stated.as_str().is_some_and(is_handshake)) {
        match header {
            Some(wire::STATELESS) => {}
            Some(version) if !is_handshake(version) && method != "initialize" => {
                return unsupported(version);
            }
            _ => return Ok(()),
        }
    }
    let capabilities = params["_meta"].get(meta::CAPABILITIES).filter(|it| it.is_object());
    let Some((version, capabilities)) = stated.and_then(Value::as_str).zip(capabilities) else {
        let why = format!("`_meta` must hold `{}` and `{}`", meta::VERSION, meta::CAPABILITIES);
        return Err(wire::error(code::INVALID_PARAMS, why));
    };
    if header != Some(version) {
        return Err(wire::error(code::HEADER_MISMATCH, headers::mismatch(&headers::VERSION)));
    } else if version != wire::STATELESS {
        return unsupported(version);
    }
    headers::verify(method, params, headers)
        .map_err(|why| wire::error(code::HEADER_MISMATCH, why))?;
    (client.era, client.session) = (Era::Stateless, None);
    client.log_level = client::log_level(&params["_meta"][meta::LOG_LEVEL]);
    client.declare(capabilities);
    Ok(())
}

/// The same whatever the servers offer now, since a policy can add one at any time.
fn capabilities() -> Value {
    json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    })
}

fn initialize(doors: &Doors, mut client: Client, id: &Value, params: &Value) -> Response {
    client.declare(&params["capabilities"]);
    let known = &wire::VERSIONS[1..];
    let version = known.iter().find(|it| params["protocolVersion"] == **it).unwrap_or(&known[0]);
    let result = json!({"protocolVersion": version, "capabilities": capabilities(), "serverInfo": *wire::IDENTITY});
    let session = [(headers::SESSION, client.begin_session(doors))];
    (session, channel::respond(id, Era::Handshake, Ok(result))).into_response()
}

/// The methods that are answered at once, and are no calls.
async fn serve(doors: &Arc<Doors>, client: &Client, method: &str, params: &Value) -> RequestEnd {
    let mut result = match (client.era, method) {
        (Era::Handshake, "ping") => json!({}),
        (Era::Handshake, "logging/setLevel") => {
            let Some(level) = client::log_level(&params["level"]) else {
                return Err(NoResult::rpc(
                    code::INVALID_PARAMS,
                    "`level` is not a level of logging",
                ));
            };
            client.session().inspect(|session| *session.log_level.lock() = Some(level));
            json!({})
        }
        (Era::Handshake, "resources/unsubscribe") => {
            let uri = params["uri"].as_str().unwrap_or_default();
            client.session().inspect(|session| drop(session.watched.lock().remove(uri)));
            json!({})
        }
        (Era::Stateless, "server/discover") => {
            json!({"supportedVersions": wire::VERSIONS, "capabilities": capabilities()})
        }
        (_, "tools/list") => lists::tools(doors, client).await?,
        _ => match lists::ListKind::of(method) {
            Some(list) => list.gather(doors, client).await?,
            None => return Err(NoResult::rpc(code::NO_METHOD, "no such method")),
        },
    };
    lists::mark_uncacheable(client.era, &mut result);
    Ok(result)
}

fn session_needed() -> Problem {
    Problem::new(405, "method_not_allowed", "this needs a session; send requests with POST")
}

async fn open_stream(State(doors): State<Arc<Doors>>, client: Client) -> Result<Response, Problem> {
    client.session().ok_or_else(session_needed)?;
    doors.gate.runs.confirm(&client.caller, &client.run).await?;
    Ok(listen::follow_session(doors, client))
}

async fn end_session(
    State(doors): State<Arc<Doors>>,
    client: Client,
) -> Result<StatusCode, Problem> {
    client.session().ok_or_else(session_needed)?.ended.cancel();
    listen::keep_links(&doors, &client, std::time::Duration::ZERO).await;
    Ok(StatusCode::NO_CONTENT)
}
