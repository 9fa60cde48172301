//! The doors of a sandbox whose gate is a server elsewhere. Nothing is judged or kept here.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use doorward_gate::task;
use doorward_value::json;
use doorward_web::{Problem, client};
use futures_util::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::{Client, RequestBuilder, Url};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};
use tokio_tungstenite::tungstenite::protocol::Role;
use uuid::Uuid;

use super::{headers, tunnel, websocket};

/// How long a request waits for a server that is restarting. A hook gives up a little later.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(200);
/// Shorter than the server's and a load balancer's, so that this end closes first.
const IDLE_TIME: Duration = Duration::from_secs(50);

pub(crate) struct Relay {
    client: Client,
    server: Url,
    run: Uuid,
    secret: String,
    has_warned: AtomicBool,
}

impl Relay {
    pub(crate) fn new(server: &str, run: Uuid, secret: String) -> Result<Arc<Self>, String> {
        let server: Url = server.parse().map_err(|error| format!("{server}: {error}"))?;
        // Only HTTP/1.1 has upgrades.
        let client = client::builder().http1_only().pool_idle_timeout(IDLE_TIME);
        // The system's certificates take long to load.
        let client = if server.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let client = client.build().map_err(client::describe)?;
        Ok(Arc::new(Self { client, server, run, secret, has_warned: false.into() }))
    }

    /// Passes every request on as it is, with its own credential.
    pub(crate) fn router(self: &Arc<Self>) -> Router {
        let answer = async |State(relay): State<Arc<Self>>, request: Request| {
            relay.forward(request).await.unwrap_or_else(for_any_client)
        };
        Router::new().fallback(answer).with_state(self.clone())
    }

    async fn forward(&self, request: Request) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        let url = self.url(head.uri.path(), head.uri.query())?;
        let offer = websocket::take_offer(&mut head);
        headers::remove_for_one_hop(&mut head.headers);
        headers::remove_where(&mut head.headers, |name, _| name == "host" || name == "expect");
        if offer.is_some() {
            websocket::announce(&mut head.headers);
        }
        let (has_body, unread) = (!body.is_end_stream(), Arc::new(Mutex::new(Some(body))));
        let attempt = || {
            let request = self.client.request(head.method.clone(), url.clone());
            let request = request.headers(head.headers.clone());
            // The body is taken only once there is a connection, so a failure to connect leaves it.
            let unread = unread.clone();
            let body = stream::once(async move { unread.lock().take().unwrap_or_default() });
            let body = reqwest::Body::wrap_stream(body.flat_map(Body::into_data_stream));
            if has_body { request.body(body) } else { request }
        };
        let answer = send(attempt).await.map_err(unreachable)?;

        let mut response = match offer {
            Some(agent) if answer.status() == StatusCode::SWITCHING_PROTOCOLS => {
                let response = (answer.status(), answer.headers().clone()).into_response();
                task::spawn(async move {
                    if let (Ok(agent), Ok(mut server)) = tokio::join!(agent, answer.upgrade()) {
                        let mut agent = TokioIo::new(agent);
                        let _ = tokio::io::copy_bidirectional(&mut agent, &mut server).await;
                    }
                });
                return Ok(response);
            }
            _ => axum::http::Response::from(answer).map(Body::new),
        };
        headers::clean_answer(response.headers_mut());
        Ok(response)
    }

    /// Refuses a path that would arrive as another, such as one with `..`.
    fn url(&self, path: &str, query: Option<&str>) -> Result<Url, Problem> {
        let path = format!("{}{path}", self.server.path().trim_end_matches('/'));
        let mut url = self.server.clone();
        url.set_path(&path);
        url.set_query(query);
        let is_same = percent_decode_str(url.path()).eq(percent_decode_str(&path));
        is_same
            .then_some(url)
            .ok_or_else(|| Problem::invalid("write the path with no `.`, `..` or `\\`"))
    }

    /// Carries a connection that was made to the HTTP door's `port`, until it ends.
    pub(super) async fn carry(&self, stream: TcpStream, port: u16) {
        match self.open_tunnel(port).await {
            Ok(carrier) => {
                self.has_warned.store(false, Relaxed);
                tunnel::splice(carrier, Role::Client, stream).await;
            }
            // The agent sees only a closed connection, so the person is told why.
            Err(error) if !self.has_warned.swap(true, Relaxed) => {
                tracing::warn!(error, "cannot open a WebSocket to the server for the HTTP door");
            }
            Err(_) => {}
        }
    }

    async fn open_tunnel(&self, port: u16) -> Result<reqwest::Upgraded, String> {
        let path = format!("/v1/remote-runs/{}/tunnel", self.run);
        let url = self.url(&path, Some(&format!("port={port}"))).map_err(|it| it.detail)?;
        let attempt = || {
            let mut offer = header::HeaderMap::new();
            websocket::announce(&mut offer);
            let request = self.client.get(url.clone()).headers(offer).bearer_auth(&self.secret);
            request.header(header::SEC_WEBSOCKET_VERSION, "13").header(
                header::SEC_WEBSOCKET_KEY,
                BASE64_STANDARD.encode(rand::random::<[u8; 16]>()),
            )
        };
        let answer = send(attempt).await?;
        match answer.status() {
            StatusCode::SWITCHING_PROTOCOLS => answer.upgrade().await.map_err(client::describe),
            status => Err(format!("it answered {status}")),
        }
    }
}

/// Tries again only while no connection is made, so no request arrives twice.
async fn send(attempt: impl Fn() -> RequestBuilder) -> Result<reqwest::Response, String> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().send().await {
            Err(error) if error.is_connect() && Instant::now() < deadline => sleep(PAUSE).await,
            sent => return sent.map_err(client::describe),
        }
    }
}

fn unreachable(error: String) -> Problem {
    tracing::debug!(error, "cannot reach the server");
    let why =
        "Doorward's server did not answer, and nothing is allowed without it. Try again shortly.";
    Problem::new(503, "server_unreachable", why)
}

/// A problem, with the `error` that the SDKs of models show.
fn for_any_client(problem: Problem) -> Response {
    let mut body = json!(problem);
    body["error"] = json!({"type": "api_error", "code": problem.code, "message": problem.detail});
    problem.into_response().map(|_| body.to_string().into())
}
