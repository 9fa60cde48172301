//! One request to a server, and all that comes back for it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use doorward_gate::spans::TRACE_PARENT;
use doorward_gate::task;
use doorward_value::{Value, json};
use futures_util::future::BoxFuture;
use tokio::sync::{OwnedMutexGuard, mpsc};

use super::link::Transport;
use super::switchboard::{Attention, SizedMessage};
use super::{ServerFault, ServerLink};
use crate::tool::endpoint::{self, McpEndpoint, Messages};
use crate::tool::headers::{self, Mirrors};
use crate::tool::wire::{self, Era, Reply};

const RESUME_AFTER: Duration = Duration::from_millis(200);

type PendingRequest<'a> = BoxFuture<'a, Result<Messages, ServerFault>>;

pub(in crate::tool) struct Exchange<'a> {
    link: &'a ServerLink,
    id: u64,
    /// What comes on a channel that the link's calls share. A stateless endpoint has none.
    inbox: Option<mpsc::Receiver<SizedMessage>>,
    /// What comes in the answer to this request alone.
    body: Option<Messages>,
    /// The request whose answer has not begun. A question may come on the shared channel meanwhile.
    opening: Option<PendingRequest<'a>>,
    turn: Option<OwnedMutexGuard<()>>,
    sent: bool,
}

impl<'a> Exchange<'a> {
    pub(in crate::tool) fn new(link: &'a ServerLink) -> Self {
        let id = link.next_id();
        let shared = link.era == Era::Handshake || link.confinement().is_some();
        let inbox = shared.then(|| link.board.connect(id));
        Self { link, id, inbox, body: None, opening: None, turn: None, sent: false }
    }

    /// Starts to take the messages that name no call. A call is `anonymous` if its client cannot be
    /// told from others on the link. Where the server asks blindly, such calls run one at a time.
    pub(in crate::tool) async fn attend(&mut self, anonymous: bool) {
        let ServerLink { board, turn, .. } = self.link;
        if anonymous
            && (self.link.confinement().is_some() || board.asks_blindly.load(Ordering::Relaxed))
        {
            self.turn = Some(turn.clone().lock_owned().await);
        }
        if self.inbox.is_some() {
            self.link.board.attend(self.id, Attention::Present, anonymous);
        }
    }

    pub(in crate::tool) fn is_sent(&self) -> bool {
        self.sent
    }

    /// Lets other calls have their turn while this one waits for its client.
    pub(in crate::tool) fn step_away(&mut self, anonymous: bool) {
        self.link.board.attend(self.id, Attention::Away, anonymous);
        self.turn = None;
    }

    pub(in crate::tool) async fn send(
        &mut self,
        method: &str,
        params: &mut Value,
        capabilities: &Value,
        mirrors: &Mirrors,
    ) -> Result<(), ServerFault> {
        // Two clients may choose the same token.
        if let Some(token) = params.get_mut("_meta").and_then(|meta| meta.get_mut("progressToken"))
        {
            *token = self.id.into();
        }
        let (link, request) = (self.link, self.link.encode(self.id, method, params, capabilities));
        self.sent = true;
        let endpoint = match &link.transport {
            Transport::Http(endpoint) => endpoint,
            Transport::Stdio(pipes) => {
                return pipes.send(request).await.map_err(|_| ServerFault::Gone);
            }
        };
        let mut request = endpoint.request(Method::POST, Some(request))?;
        // A server's HTTP layer may be traced where its MCP is not.
        let parent = params["_meta"][TRACE_PARENT].as_str().and_then(|it| it.parse().ok());
        request.headers_mut().extend(parent.map(|it| (HeaderName::from_static(TRACE_PARENT), it)));
        if link.era == Era::Stateless {
            mirrors.write(method, params, request.headers_mut());
        }
        let client = endpoint.client;
        let is_handshake = method == "initialize";
        self.opening = Some(Box::pin(async move {
            let body = endpoint::execute(client, request).await?;
            if body.status() == StatusCode::UNAUTHORIZED {
                return Err(ServerFault::Unauthorized);
            }
            if let Some(scope) = body.lacking_scope() {
                return Err(ServerFault::LacksScope(scope));
            }
            if is_refusal(&body) && Box::pin(has_forgotten(endpoint)).await {
                link.closed.cancel();
                return Err(ServerFault::Gone);
            }
            if is_handshake {
                endpoint.headers.lock().extend(body.session().map(|id| (headers::SESSION, id)));
            }
            Ok(body)
        }));
        Ok(())
    }

    /// The next message for this call: a notification, a question or, at last, the response.
    pub(in crate::tool) async fn next(&mut self) -> Result<Value, ServerFault> {
        loop {
            let Self { link, id, inbox, body, opening, .. } = self;
            let shared = inbox.is_some();
            let message = tokio::select! {
                biased;
                message = async { inbox.as_mut()?.recv().await }, if shared => message,
                message = Self::read(link, body, opening) => Some(message?),
            };
            let (message, memory) = message.ok_or_else(|| "its process ended".to_owned())?;
            let ours = match message["method"].as_str() {
                Some(method) => !link.board.announce(method, &message["params"]),
                // An endpoint that could not read the request answers without its id.
                None => message["id"] == *id || message["id"].is_null(),
            };
            if ours {
                task::carry(memory.bytes() / 4).await.keep();
                memory.keep();
                return Ok(message);
            }
        }
    }

    async fn read(
        link: &'a ServerLink,
        body: &mut Option<Messages>,
        opening: &mut Option<PendingRequest<'a>>,
    ) -> Result<SizedMessage, ServerFault> {
        loop {
            if let Some(request) = opening {
                let opened = request.await;
                *opening = None;
                *body = Some(opened?);
            }
            let (Some(body), Transport::Http(endpoint)) = (&mut *body, &link.transport) else {
                return std::future::pending().await;
            };
            let (status, next) = (body.status(), body.next().await);
            match next {
                Ok(Some(message))
                    if status.is_success() || message.0["error"]["code"].as_i64().is_some() =>
                {
                    return Ok(message);
                }
                _ if !status.is_success() => return Err(format!("it answered {status}").into()),
                ended => {
                    ended?;
                    let last = body.last_id.take().filter(|_| link.era == Era::Handshake);
                    let last = last.ok_or_else(|| "it ended its answer early".to_owned())?;
                    *opening = Some(Box::pin(async move {
                        tokio::time::sleep(RESUME_AFTER).await;
                        let from = |all: &mut HeaderMap| {
                            drop(all.insert("last-event-id", headers::encode(&last)))
                        };
                        Ok(endpoint.send(Method::GET, None, from).await?)
                    }));
                }
            }
        }
    }

    /// Answers the server's request `id`.
    pub(in crate::tool) async fn answer(
        &mut self,
        id: &Value,
        reply: &Reply,
    ) -> Result<(), ServerFault> {
        self.link.tell(wire::encode(&wire::response(id, reply))).await
    }

    /// Tells the server to stop. For a stateless endpoint, closing the connection says that.
    pub(in crate::tool) fn cancel(&mut self) -> impl Future<Output = ()> + use<'a> {
        let notice = wire::notification(wire::CANCELLED, json!({"requestId": self.id}));
        let (link, needed, notice) =
            (self.link, self.sent && self.inbox.is_some(), wire::encode(&notice));
        async move {
            if needed {
                let _ = tokio::time::timeout(Duration::from_secs(2), link.tell(notice)).await;
            }
        }
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if self.inbox.is_some() {
            self.link.board.disconnect(self.id);
        }
    }
}

/// The protocol answers an unknown session with 404, and many servers with 400.
fn is_refusal(answer: &Messages) -> bool {
    matches!(answer.status(), StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
}

/// Tells a lost session from a request that was refused for its own sake.
async fn has_forgotten(endpoint: &McpEndpoint) -> bool {
    let ping = wire::encode(&wire::request("ping", "ping", &json!({})));
    endpoint.has_session()
        && endpoint.send(Method::POST, Some(ping), |_| ()).await.is_ok_and(|it| is_refusal(&it))
}
