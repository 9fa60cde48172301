//! The model door: the providers' own routes, with the gate and the redactor in between.

mod call;
mod credentials;
mod format;
mod in_flight;
mod list;
mod mask;
mod places;
mod program;
mod provider;
mod refusal;
mod repeats;
mod report;
mod request;
mod route;
mod spelling;
mod stored;
mod stream;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use doorward_policy::model::{Api, Endpoint};
use doorward_value::Map;
use doorward_web::auth::Actor;
use doorward_web::extract::{IdempotencyKey, MAX_BODY};
use doorward_web::{Routes, agent_header};
use tokio_util::sync::CancellationToken;

pub(crate) use self::credentials::DOORWARD_KEY;
use self::credentials::OwnCredential;
pub(crate) use self::in_flight::CallsInFlight;
use self::program::{CONVERSATION, ModelClient};
use self::refusal::ModelError;
pub(crate) use self::repeats::SeenParts;
use self::route::ModelRoute;
use crate::Doors;

pub(crate) fn routes(api: Routes<Arc<Doors>>) -> Routes<Arc<Doors>> {
    const POST: Method = Method::POST;
    let describe = |api: Routes<Arc<Doors>>| {
        api.header(agent_header::NAME, agent_header::HELP)
            .header(
                DOORWARD_KEY,
                "The Doorward key, where the usual header has a credential for the provider",
            )
            .header(CONVERSATION, "With a key: the conversation in whose run the call belongs")
            .header(program::RUN, "With a key: a run that it has opened, in which the call belongs")
            .header("Idempotency-Key", "A repeat gets the first answer; another body gets 409")
            .body::<Map>()
            .answers_in("application/json")
            .answers_in("text/event-stream")
            .fails_in("application/json")
    };
    let api = describe(api.route(POST, "/v1/chat/completions", chat, "OpenAI's chat completions"));
    let api = describe(api.route(POST, "/v1/responses", responses, "OpenAI's responses"));
    let api = describe(api.route(POST, "/v1/responses/compact", compact, "OpenAI's compaction"));
    let api = describe(api.route(
        POST,
        "/v1/responses/input_tokens",
        input_tokens,
        "OpenAI's token count",
    ));
    let by_path = [
        "/v1/responses/{*rest}",
        "/v1/conversations",
        "/v1/conversations/{*rest}",
        "/openai/{*rest}",
    ];
    let api = by_path.into_iter().fold(api, |api, path| api.foreign(path, read_route));
    let api = describe(api.route(POST, "/v1/embeddings", embeddings, "OpenAI's embeddings"));
    let api = describe(api.route(POST, "/v1/messages", messages, "Anthropic's messages"));
    let api = describe(api.route(
        POST,
        "/v1/messages/count_tokens",
        count_tokens,
        "Anthropic's token count",
    ));
    let describe = |api: Routes<Arc<Doors>>| {
        api.header(agent_header::NAME, agent_header::HELP)
            .answers_in("application/json")
            .fails_in("application/json")
    };
    let api = api
        .route(Method::GET, "/v1/responses", no_socket, "Decline a WebSocket, with 426")
        .public()
        .fails_in("application/json");
    let api = describe(api.route(Method::GET, "/v1/models", list::all, "List the agent's models"));
    describe(api.route(Method::GET, "/v1/models/{model}", list::one, "Read one of those models"))
}

async fn chat(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    enter(doors, Endpoint::Chat, request).await
}

async fn responses(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    enter(doors, Endpoint::Responses, request).await
}

/// On any other status, Codex tries a WebSocket for six seconds before it turns to HTTP.
async fn no_socket() -> Response {
    let why = "the model door takes no WebSocket; send the request with POST";
    ModelError::new(426, "websocket_not_served", why).response(Api::OpenAi)
}

async fn compact(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    enter(doors, Endpoint::Compact, request).await
}

async fn input_tokens(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    enter(doors, Endpoint::InputTokens, request).await
}

async fn embeddings(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    enter(doors, Endpoint::Embeddings, request).await
}

async fn messages(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    enter(doors, Endpoint::Messages, request).await
}

async fn count_tokens(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    enter(doors, Endpoint::CountTokens, request).await
}

async fn enter(doors: Arc<Doors>, endpoint: Endpoint, request: Request) -> Response {
    let (head, body) = request.into_parts();
    follow(doors, ModelRoute::to(endpoint, &head), head, body).await
}

async fn read_route(State(doors): State<Arc<Doors>>, head: Parts, body: Body) -> Response {
    match ModelRoute::read(&head) {
        Ok(route) => follow(doors, route, head, body).await,
        Err(refusal) => refusal.response(Api::OpenAi),
    }
}

async fn follow(doors: Arc<Doors>, route: ModelRoute, mut head: Parts, body: Body) -> Response {
    let (program, api) = (ModelClient::of(&head.headers), route.endpoint.api());
    let client_left = CancellationToken::new();
    let _connected = client_left.clone().drop_guard();
    let answer = async {
        let own = OwnCredential::take_from(&mut head);
        let Actor(caller) = Actor::from_request_parts(&mut head, &doors).await?;
        let IdempotencyKey(key) = IdempotencyKey::from_request_parts(&mut head, &doors).await?;
        let (body, room) = doors.bodies.read_unpacked(&head.headers, body, MAX_BODY).await?;
        let arrival = request::ModelRequest {
            doors: doors.clone(),
            route,
            caller,
            head,
            own,
            idempotency_key: key,
            body,
            room,
            client_left,
        };
        doors
            .see_through(arrival.answer())
            .await
            .map_err(|_| ModelError::new(500, "internal", "the call failed"))?
    };
    answer.await.unwrap_or_else(|refusal: ModelError| program.refuse(refusal, api))
}
