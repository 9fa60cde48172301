//! The model door: the providers' own routes, with the gate and the redactor in between.

mod call;
mod mask;
mod provider;
mod refusal;
mod report;
mod spelling;
mod stream;

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::response::{IntoResponse, Response};
use doorward_policy::model::{Api, Endpoint};
use serde_json::{Map, Value, json};

use self::refusal::Refusal;
use crate::auth::{Actor, Bearer};
use crate::extract::{IdempotencyKey, MAX_BODY};
use crate::{App, Problem, openapi};

pub(crate) const AGENT: &str = "Doorward-Agent";
pub(crate) const AGENT_HELP: &str = "Which of a key's agents calls, where it has several";

pub(crate) fn routes(api: openapi::Api) -> openapi::Api {
    const POST: Method = Method::POST;
    let describe = |api: openapi::Api| {
        api.header(AGENT, AGENT_HELP)
            .header("Idempotency-Key", "A repeat gets the first answer; another body gets 409")
            .body::<Map<String, Value>>()
            .answers_in("application/json")
            .answers_in("text/event-stream")
            .fails_in("application/json")
    };
    let api = describe(api.route(POST, "/v1/chat/completions", chat, "OpenAI's chat completions"));
    let api = describe(api.route(POST, "/v1/responses", responses, "OpenAI's responses"));
    let api = describe(api.route(POST, "/v1/embeddings", embeddings, "OpenAI's embeddings"));
    let api = describe(api.route(POST, "/v1/messages", messages, "Anthropic's messages"));
    describe(api.route(POST, "/v1/messages/count_tokens", count_tokens, "Anthropic's token count"))
        .route(
            Method::GET,
            "/v1/models",
            list,
            "List the models that the caller's agent is granted",
        )
        .header(AGENT, AGENT_HELP)
        .answers_in("application/json")
        .fails_in("application/json")
}

async fn chat(State(app): State<Arc<App>>, request: Request) -> Response {
    enter(app, Endpoint::Chat, request).await
}

async fn responses(State(app): State<Arc<App>>, request: Request) -> Response {
    enter(app, Endpoint::Responses, request).await
}

async fn embeddings(State(app): State<Arc<App>>, request: Request) -> Response {
    enter(app, Endpoint::Embeddings, request).await
}

async fn messages(State(app): State<Arc<App>>, request: Request) -> Response {
    enter(app, Endpoint::Messages, request).await
}

async fn count_tokens(State(app): State<Arc<App>>, request: Request) -> Response {
    enter(app, Endpoint::CountTokens, request).await
}

async fn enter(app: Arc<App>, endpoint: Endpoint, request: Request) -> Response {
    let answer = async {
        let (mut head, body) = request.into_parts();
        accept_anthropic_key(&mut head);
        let Actor(caller) = Actor::from_request_parts(&mut head, &app).await?;
        let IdempotencyKey(key) = IdempotencyKey::from_request_parts(&mut head, &app).await?;
        let (body, room) = app.bodies.read(body, MAX_BODY).await?;
        let arrival =
            call::Arrival { app, endpoint, caller, head, idempotency_key: key, body, room };
        // A task of its own outlives a client that leaves, so the result is always recorded.
        tokio::spawn(arrival.answer())
            .await
            .map_err(|_| Refusal::new(500, "internal", "the call failed"))?
    };
    answer.await.unwrap_or_else(|refusal: Refusal| refusal.response(endpoint.api()))
}

/// One shape that both SDKs read. Each is shown only the models that it can call.
async fn list(State(app): State<Arc<App>>, request: Request) -> Response {
    let (mut head, _) = request.into_parts();
    let is_anthropic = head.headers.contains_key("anthropic-version");
    let api = if is_anthropic { Api::Anthropic } else { Api::OpenAi };
    let answer = async {
        accept_anthropic_key(&mut head);
        let Bearer(caller) = Bearer::from_request_parts(&mut head, &app).await?;
        let agent = named_agent(&head.headers)?.or(caller.only_agent());
        let agent = agent
            .ok_or_else(|| Problem::invalid(format!("name an agent in the header `{AGENT}`")))?;
        let policy = &app.gate.active_policy().await?.policy;
        let admitted =
            caller.speaks_for(agent).and_then(|()| policy.admits(agent, caller.person()));
        admitted.map_err(|objection| Refusal::new(403, &objection.code, &*objection.reason))?;
        let names =
            policy.models_of(agent).filter(|(_, model)| model.api == api).map(|(name, _)| name);
        let names: Vec<_> = names.collect();
        let entry = |name| {
            json!({
                "id": name, "object": "model", "created": 0, "owned_by": "doorward",
                "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z",
            })
        };
        Ok(Json(json!({
            "object": "list", "data": names.iter().map(entry).collect::<Vec<_>>(),
            "has_more": false, "first_id": names.first(), "last_id": names.last(),
        })))
    };
    answer.await.map_err(|refusal: Refusal| refusal.response(api)).into_response()
}

/// Anthropic's SDK sends its key in a header of its own.
fn accept_anthropic_key(head: &mut Parts) {
    if let Some(key) = head.headers.remove("x-api-key")
        && let Ok(bearer) = HeaderValue::from_bytes(&[b"Bearer ", key.as_bytes()].concat())
    {
        head.headers.entry(AUTHORIZATION).or_insert(bearer);
    }
}

pub(crate) fn named_agent(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let agent = headers.get(AGENT).map(|agent| str::from_utf8(agent.as_bytes())).transpose();
    agent.map_err(|_| Problem::invalid(format!("the header `{AGENT}` must be UTF-8")))
}
