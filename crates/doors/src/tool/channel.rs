//! The channel between the task that serves a request and the HTTP answer that carries its messages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use doorward_value::{Value, json};
use doorward_web::Problem;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::wire::{self, Era, Reply, code, meta};

/// A silent answer sends a comment this often, so that no proxy takes it for dead.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// How a request ends.
pub(super) type RequestEnd = Result<Value, NoResult>;

/// Why a request has no result.
pub(super) enum NoResult {
    /// A JSON-RPC error.
    Rpc(Value),
    /// An HTTP error, unless the answer has begun.
    Http(Problem),
    /// The client has left or has cancelled, and is to hear nothing more.
    Unwanted,
}

impl NoResult {
    pub(super) fn rpc(code: i64, message: impl Into<String>) -> Self {
        Self::Rpc(wire::error(code, message))
    }
}

impl<T: Into<Problem>> From<T> for NoResult {
    fn from(problem: T) -> Self {
        Self::Http(problem.into())
    }
}

enum Outgoing {
    Message(Value),
    End(RequestEnd),
}

/// The task's end.
pub(super) struct ClientChannel {
    out: mpsc::Sender<Outgoing>,
    /// The client's token, if it asked for progress.
    pub(super) progress: Option<Value>,
    /// Whether the client takes a stream, and so anything but the response.
    pub(super) streams: bool,
}

/// The HTTP handler's end.
pub(super) struct PendingResponse {
    messages: mpsc::Receiver<Outgoing>,
    id: Value,
    era: Era,
}

pub(super) fn open(
    id: Value,
    era: Era,
    progress: Option<Value>,
    streams: bool,
) -> (ClientChannel, PendingResponse) {
    let (out, messages) = mpsc::channel(16);
    (ClientChannel { out, progress, streams }, PendingResponse { messages, id, era })
}

impl ClientChannel {
    pub(super) async fn send(&self, message: Value) {
        if self.streams {
            let _ = self.out.send(Outgoing::Message(message)).await;
        }
    }

    pub(super) async fn end(&self, ending: RequestEnd) {
        if matches!(ending, Err(NoResult::Unwanted)) {
            return;
        }
        // A client that has stopped reading must not keep the task.
        let _ = self.out.send_timeout(Outgoing::End(ending), 6 * KEEP_ALIVE).await;
    }

    /// Completes when the client has left.
    pub(super) async fn left(&self) {
        self.out.closed().await;
    }
}

impl PendingResponse {
    /// Plain JSON if the response comes first and soon, and otherwise a stream.
    pub(super) async fn into_response(mut self) -> Response {
        match tokio::time::timeout(KEEP_ALIVE, self.messages.recv()).await {
            Ok(Some(Outgoing::End(ending))) => respond(&self.id, self.era, ending),
            first => self.stream(first.ok().flatten()),
        }
    }

    /// For a client that takes no stream.
    pub(super) async fn into_json(mut self) -> Response {
        match self.messages.recv().await {
            Some(Outgoing::End(ending)) => respond(&self.id, self.era, ending),
            _ => StatusCode::NO_CONTENT.into_response(),
        }
    }

    pub(super) fn into_stream(self) -> Response {
        self.stream(None)
    }

    fn stream(self, first: Option<Outgoing>) -> Response {
        use futures_util::StreamExt;
        let first = self.event(first);
        let rest = futures_util::stream::unfold(self, async |mut answer| {
            let next = tokio::time::timeout(KEEP_ALIVE, answer.messages.recv()).await;
            let next = next.map_or(Some(None), |next| next.map(Some))?;
            if matches!(next, Some(Outgoing::End(_))) {
                answer.messages.close();
            }
            Some((answer.event(next), answer))
        });
        let events = futures_util::stream::iter([first]).chain(rest).map(Ok::<_, Infallible>);
        let unbuffered = (HeaderName::from_static("x-accel-buffering"), "no");
        let headers =
            [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache"), unbuffered];
        (headers, Body::from_stream(events)).into_response()
    }

    fn event(&self, out: Option<Outgoing>) -> Vec<u8> {
        let data = match out {
            None => return b":\n\n".into(),
            Some(Outgoing::Message(message)) => wire::encode(&message),
            Some(Outgoing::End(ending)) => {
                let reply = ending.map_err(|why| match why {
                    NoResult::Rpc(error) => error,
                    NoResult::Http(problem) => wire::error(code::INTERNAL, problem.detail),
                    NoResult::Unwanted => wire::error(code::INTERNAL, "the request was cancelled"),
                });
                encode(&self.id, self.era, reply)
            }
        };
        [b"event: message\ndata: ", &data[..], b"\n\n"].concat()
    }
}

/// The whole HTTP answer to a request.
pub(super) fn respond(id: &Value, era: Era, ending: RequestEnd) -> Response {
    let reply = match ending {
        Ok(result) => Ok(result),
        Err(NoResult::Rpc(error)) => Err(error),
        Err(NoResult::Http(problem)) => return problem.into_response(),
        Err(NoResult::Unwanted) => return StatusCode::NO_CONTENT.into_response(),
    };
    let status = match (era, reply.as_ref().err().and_then(|error| error["code"].as_i64())) {
        (Era::Stateless, Some(code::NO_METHOD)) => StatusCode::NOT_FOUND,
        (Era::Stateless, Some(code::HEADER_MISMATCH | code::NO_CAPABILITY)) => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    };
    json_response(status, encode(id, era, reply))
}

pub(super) fn bad_request(id: &Value, error: Value) -> Response {
    json_response(StatusCode::BAD_REQUEST, wire::encode(&wire::response(id, &Err(error))))
}

fn json_response(status: StatusCode, body: Vec<u8>) -> Response {
    let headers = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    (status, headers, Body::from(body)).into_response()
}

/// Writes a reply, which may be from a server of the other era, in the client's.
fn encode(id: &Value, era: Era, mut reply: Reply) -> Vec<u8> {
    match (era, &mut reply) {
        (Era::Stateless, Ok(result)) if result["resultType"].is_null() => {
            result["resultType"] = json!("complete");
        }
        (Era::Stateless, Err(error)) if error["code"] == code::NO_RESOURCE => {
            error["code"] = code::INVALID_PARAMS.into();
        }
        (Era::Handshake, Ok(result)) => {
            wire::take(result, "resultType");
            if !result["structuredContent"].is_object() {
                wire::take(result, "structuredContent");
            }
        }
        _ => {}
    }
    let server = [(meta::SERVER, &*wire::IDENTITY)];
    let stamps = if era == Era::Stateless { &server[..] } else { &[] };
    wire::encode(&wire::stamped_response(id, &reply, stamps))
}

/// The tasks on this node that wait for a further request from their client.
#[derive(Default)]
pub(super) struct WaitingTasks {
    /// For a cancellation, by the client's name and the request's id.
    pub(super) cancellations: Expected<(String, String), ()>,
    /// For a response, by the client's name and the question's id.
    pub(super) answers: Expected<(String, String), Reply>,
    /// For a stateless client to repeat its call with `inputResponses`, by the call's id.
    pub(super) retries: Expected<Uuid, (ClientChannel, Value)>,
}

pub(super) struct Expected<K, V>(Arc<Mutex<HashMap<K, oneshot::Sender<V>>>>);

impl<K, V> Default for Expected<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash, V> Expected<K, V> {
    pub(super) fn expect(&self, key: K) -> Expectation<K, V> {
        let (sender, value) = oneshot::channel();
        self.0.lock().insert(key.clone(), sender);
        Expectation { all: Self(self.0.clone()), key, value }
    }

    /// Gives `value` back if nothing waits for it.
    pub(super) fn fulfil(&self, key: &K, value: V) -> Result<(), V> {
        let sender = self.0.lock().remove(key);
        match sender {
            Some(sender) => sender.send(value),
            None => Err(value),
        }
    }
}

/// Withdrawn when it is dropped.
pub(super) struct Expectation<K: Eq + Hash, V> {
    all: Expected<K, V>,
    key: K,
    value: oneshot::Receiver<V>,
}

impl<K: Eq + Hash, V> Expectation<K, V> {
    /// Never completes if a later expectation took the key, or if it has completed before.
    pub(super) async fn met(&mut self) -> V {
        if !self.value.is_terminated()
            && let Ok(value) = (&mut self.value).await
        {
            return value;
        }
        std::future::pending().await
    }
}

impl<K: Eq + Hash, V> Drop for Expectation<K, V> {
    fn drop(&mut self) {
        self.value.close();
        let mut all = self.all.0.lock();
        if all.get(&self.key).is_some_and(oneshot::Sender::is_closed) {
            all.remove(&self.key);
        }
    }
}
