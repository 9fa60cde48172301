//! The model door: the providers' own routes, with the gate and the redactor in between.

mod call;
mod list;
mod mask;
mod provider;
mod refusal;
mod report;
mod spelling;
mod stream;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method};
use axum::response::Response;
use doorward_policy::model::Endpoint;
use serde_json::{Map, Value};

use self::refusal::Refusal;
use crate::auth::Actor;
use crate::extract::{IdempotencyKey, MAX_BODY};
use crate::{App, agent_header, openapi};

pub(crate) fn routes(api: openapi::Api) -> openapi::Api {
    const POST: Method = Method::POST;
    let describe = |api: openapi::Api| {
        api.header(agent_header::NAME, agent_header::HELP)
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
    let api = describe(api.route(
        POST,
        "/v1/messages/count_tokens",
        count_tokens,
        "Anthropic's token count",
    ));
    let describe = |api: openapi::Api| {
        api.header(agent_header::NAME, agent_header::HELP)
            .answers_in("application/json")
            .fails_in("application/json")
    };
    let api = describe(api.route(Method::GET, "/v1/models", list::all, "List the agent's models"));
    describe(api.route(Method::GET, "/v1/models/{model}", list::one, "Read one of those models"))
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
        tokio::spawn(doorward_gate::considerate(arrival.answer()))
            .await
            .map_err(|_| Refusal::new(500, "internal", "the call failed"))?
    };
    answer.await.unwrap_or_else(|refusal: Refusal| refusal.response(endpoint.api()))
}

/// Anthropic's SDK sends its key in a header of its own.
fn accept_anthropic_key(head: &mut Parts) {
    if let Some(key) = head.headers.remove("x-api-key")
        && let Ok(bearer) = HeaderValue::from_bytes(&[b"Bearer ", key.as_bytes()].concat())
    {
        head.headers.entry(AUTHORIZATION).or_insert(bearer);
    }
}
