//! The client's side of Streamable HTTP: one MCP endpoint, and the messages that come from it.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use doorward_content::without_half_characters;
use doorward_gate::task::{self, Load, Memory};
use doorward_value::{Value, json};
use parking_lot::Mutex;
use reqwest::ClientBuilder;
use reqwest::{Client, Request, Url, redirect};

use super::headers;
use super::upstream::ServerFault;
use super::wire::MAX_MESSAGE;
use crate::credentials::challenge_part;
use crate::sse;

/// Servers commonly close an idle connection after five seconds. A call that met that close
/// would be lost, since none is sent twice.
const IDLE_CONNECTION: Duration = Duration::from_secs(3);
const MAX_REDIRECTS: usize = 3;
const USUAL_HEADERS: usize = 10;

pub(super) struct McpEndpoint {
    url: Url,
    pub(super) client: &'static Client,
    /// Sent with every request: the credential, and what the handshake settled.
    pub(super) headers: Mutex<HeaderMap>,
}

impl McpEndpoint {
    pub(super) fn new(url: &str, is_public_only: bool) -> Result<Self, String> {
        if is_public_only {
            doorward_web::client::require_public(url)?;
        }
        let url = url.parse().map_err(|error| format!("its address is not a URL: {error}"))?;
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        Ok(Self {
            url,
            client: client(is_public_only)?,
            headers: Mutex::new(HeaderMap::from_iter([(ACCEPT, accepted)])),
        })
    }

    pub(super) fn has_session(&self) -> bool {
        self.headers.lock().contains_key(headers::SESSION)
    }

    /// `dress` adds the headers that are particular to this request.
    pub(super) async fn send(
        &self,
        method: Method,
        body: Option<Vec<u8>>,
        dress: impl FnOnce(&mut HeaderMap),
    ) -> Result<Messages, String> {
        let mut request = self.request(method, body)?;
        dress(request.headers_mut());
        execute(self.client, request).await.map_err(|fault| fault.to_string())
    }

    pub(super) fn request(&self, method: Method, body: Option<Vec<u8>>) -> Result<Request, String> {
        // The builder moves a password in the URL to a header.
        let mut request = self
            .client
            .request(method, self.url.clone())
            .build()
            .map_err(doorward_web::client::describe)?;
        let headers = request.headers_mut();
        headers.reserve(USUAL_HEADERS);
        for (name, value) in &*self.headers.lock() {
            headers.insert(name, value.clone());
        }
        if let Some(body) = body {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Some(body.into());
        }
        Ok(request)
    }

    /// Ends the session, if there is one. The server will also end it by itself in time.
    pub(super) async fn leave(&self) {
        if self.has_session() {
            let delete = self.send(Method::DELETE, None, |_| ());
            let _ = tokio::time::timeout(Duration::from_secs(1), delete).await;
        }
    }
}

fn client(is_public_only: bool) -> Result<&'static Client, String> {
    fn build(builder: ClientBuilder) -> Result<Client, String> {
        let builder = builder.retry(reqwest::retry::never()).referer(false);
        let builder = builder.redirect(redirect::Policy::custom(redirect_within_origin));
        builder.pool_idle_timeout(IDLE_CONNECTION).build().map_err(doorward_web::client::describe)
    }
    static ANY: LazyLock<Result<Client, String>> =
        LazyLock::new(|| build(doorward_web::client::builder()));
    static PUBLIC: LazyLock<Result<Client, String>> =
        LazyLock::new(|| build(doorward_web::client::public_builder()));
    if is_public_only { &PUBLIC } else { &ANY }.as_ref().map_err(String::clone)
}

/// Many servers send `/mcp` on to `/mcp/`, or back. Any other origin must not get the credential.
fn redirect_within_origin(attempt: redirect::Attempt) -> redirect::Action {
    let keeps_body =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let (earlier, origin) = (attempt.previous(), attempt.url().origin());
    if keeps_body
        && earlier.len() <= MAX_REDIRECTS
        && earlier.iter().all(|url| url.origin() == origin)
    {
        attempt.follow()
    } else {
        attempt.error("it redirects elsewhere, so the policy must give its final address")
    }
}

pub(super) async fn execute(client: &Client, request: Request) -> Result<Messages, ServerFault> {
    client.execute(request).await.map(Messages::new).map_err(|error| {
        let fault = if error.is_connect() { ServerFault::Unreachable } else { ServerFault::Failed };
        fault(doorward_web::client::describe(error))
    })
}

/// The body of an answer: one JSON message, or a stream of them as server-sent events.
pub(super) struct Messages {
    response: reqwest::Response,
    splitter: Option<sse::Splitter>,
    events: VecDeque<String>,
    whole: Vec<u8>,
    /// Of what has arrived and is not parsed yet.
    load: Load,
    memory: Memory,
    /// Where the stream can be taken up again, if the server numbers its events.
    pub(super) last_id: Option<String>,
}

impl Messages {
    fn new(response: reqwest::Response) -> Self {
        let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let streamed = kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"));
        Self {
            response,
            splitter: streamed.then(Default::default),
            events: VecDeque::new(),
            whole: Vec::new(),
            load: Load::default(),
            memory: Memory::default(),
            last_id: None,
        }
    }

    pub(super) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(super) fn is_stream(&self) -> bool {
        self.splitter.is_some() && self.status().is_success()
    }

    /// The scopes for whose lack the request was refused.
    pub(super) fn lacking_scope(&self) -> Option<String> {
        let part = |name| challenge_part(self.response.headers(), name);
        (self.status() == StatusCode::FORBIDDEN && part("error")? == "insufficient_scope")
            .then(|| part("scope").unwrap_or_default())
    }

    pub(super) fn session(&self) -> Option<HeaderValue> {
        self.response.headers().get(headers::SESSION).cloned()
    }

    /// The next message, and the memory that it takes. Nothing is lost if this is cancelled.
    #[expect(clippy::disallowed_methods, reason = "it carries whole messages, not their chunks")]
    pub(super) async fn next(&mut self) -> Result<Option<(Value, Memory)>, String> {
        loop {
            while let Some(event) = self.events.front() {
                self.memory.resize_for_json(event.as_bytes()).await;
                let event = self.events.pop_front().unwrap_or_default();
                self.last_id = sse::id(&event).map(str::to_owned).or(self.last_id.take());
                let data = sse::data(&event);
                if !data.trim().is_empty() && sse::is_message(&event) {
                    return self.message(data.as_bytes());
                }
            }
            let Some(chunk) =
                self.response.chunk().await.map_err(doorward_web::client::describe)?
            else {
                self.memory.resize_for_json(&self.whole).await;
                let whole = std::mem::take(&mut self.whole);
                return if whole.is_empty() { Ok(None) } else { self.message(&whole) };
            };
            let held = match &mut self.splitter {
                Some(splitter) => {
                    self.events.extend(splitter.push(&chunk));
                    splitter.pending_bytes()
                        + self.events.iter().map(String::len).max().unwrap_or(0)
                }
                None => {
                    self.whole.extend_from_slice(&chunk);
                    self.whole.len()
                }
            };
            if held > MAX_MESSAGE {
                return Err(too_long());
            }
            self.load = task::carry(held).await;
            self.memory.resize(3 * held).await;
        }
    }

    fn message(&mut self, bytes: &[u8]) -> Result<Option<(Value, Memory)>, String> {
        Ok(Some((parse(bytes)?, std::mem::take(&mut self.memory))))
    }
}

pub(super) fn too_long() -> String {
    format!("it sent a message of more than {} MiB", MAX_MESSAGE >> 20)
}

/// A message, which is an object.
pub(super) fn parse(bytes: &[u8]) -> Result<Value, String> {
    // The parser's own words could quote the message.
    let read = || json::parse(bytes).or_else(|_| json::parse(&without_half_characters(bytes)));
    match read() {
        Ok(message) if message.is_object() => Ok(message),
        _ => {
            Err("it sent what is not a JSON object, or one that repeats a key or nests too deep"
                .into())
        }
    }
}
