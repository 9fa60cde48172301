//! One connection to a server: a process, an HTTP session, or a stateless endpoint.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use doorward_gate::{Concealed, task};
use doorward_policy::{Address, Server};
use doorward_value::{Value, json};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::catalog::Catalog;
use super::stdio::ServerPipes;
use super::switchboard::Switchboard;
use super::{Exchange, Lane, ServerFault};
use crate::Doors;
use crate::credentials::Credential;
use crate::tool::endpoint::{McpEndpoint, Messages};
use crate::tool::headers::{self, Mirrors};
use crate::tool::wire::{self, Era, meta};

const MAX_WATCHED: usize = 1000;
/// How long a link waits for the server's own stream, on which its first question may come.
const STREAM_PATIENCE: Duration = Duration::from_millis(500);

pub(in crate::tool) struct ServerLink {
    pub(in crate::tool) era: Era,
    /// What the server says that it can do.
    pub(in crate::tool) capabilities: Value,
    pub(super) transport: Transport,
    pub(super) board: Arc<Switchboard>,
    /// The tools as this link last saw them.
    pub(super) catalog: tokio::sync::Mutex<Option<Arc<Catalog>>>,
    /// Held by the one call to which a question can be put down, where calls cannot be told apart.
    pub(super) turn: Arc<tokio::sync::Mutex<()>>,
    pub(super) closed: CancellationToken,
    credential: Mutex<Option<Credential>>,
    watched: Mutex<HashSet<String>>,
    next_id: AtomicU64,
    _closer: DropGuard,
}

pub(super) enum Transport {
    Http(Arc<McpEndpoint>),
    Stdio(ServerPipes),
}

impl ServerLink {
    pub(super) async fn open(
        doors: &Arc<Doors>,
        server: &Server,
        lane: &Lane,
        credential: Option<&Credential>,
    ) -> Result<Arc<Self>, ServerFault> {
        let (door, closed) = (&doors.tools, doors.tools.closed.child_token());
        let board = Arc::new(Switchboard::new(&server.name, lane, door.news.clone()));
        let transport = match &server.address {
            Address::Http(url) => {
                let policies = &doors.gate.policies;
                let endpoint =
                    Arc::new(McpEndpoint::new(&policies.hand_out(url)?, server.team.is_some())?);
                for (name, value) in &server.headers {
                    let unfit = || format!("its header `{name}` cannot be sent");
                    let value = HeaderValue::try_from(policies.hand_out(value)?).ok();
                    let (name, value) =
                        HeaderName::try_from(name).ok().zip(value).ok_or_else(unfit)?;
                    endpoint.headers.lock().insert(name, value);
                }
                endpoint.headers.lock().extend(credential.map(Credential::header));
                let (leaving, closed) = (endpoint.clone(), closed.clone());
                task::spawn(doors.tasks.track_future(async move {
                    closed.cancelled().await;
                    leaving.leave().await;
                }));
                Transport::Http(endpoint)
            }
            Address::Stdio(program) => {
                let token = credential.map(Credential::token);
                Transport::Stdio(
                    ServerPipes::open(
                        doors,
                        (server, program),
                        token,
                        board.clone(),
                        closed.clone(),
                    )
                    .await?,
                )
            }
        };
        let mut link = Self {
            era: lane.era,
            capabilities: Value::Null,
            transport,
            board,
            catalog: Default::default(),
            turn: Arc::default(),
            credential: Mutex::new(credential.cloned()),
            watched: Mutex::default(),
            next_id: 1.into(),
            _closer: closed.clone().drop_guard(),
            closed,
        };
        link.capabilities = match lane.era {
            Era::Stateless => link.discover().await?,
            Era::Handshake => link.shake_hands().await?,
        };
        Ok(Arc::new(link))
    }

    async fn discover(&self) -> Result<Value, ServerFault> {
        self.settle_version(wire::STATELESS);
        let mut found = self.ask("server/discover", json!({})).await?;
        let versions = found["supportedVersions"].as_array();
        if !versions.is_some_and(|versions| versions.contains(&wire::STATELESS.into())) {
            return Err(format!("it does not speak revision {}", wire::STATELESS).into());
        }
        let changing = ["tools", "prompts", "resources"].into_iter().zip(wire::LISTS);
        let filter: doorward_value::Map = changing
            .filter(|(list, _)| found["capabilities"][list]["listChanged"] == true)
            .map(|(_, (wanted, _))| (wanted.to_owned(), true.into()))
            .collect();
        if !filter.is_empty() {
            self.listen(Some(filter.into())).await;
        }
        Ok(found["capabilities"].take())
    }

    async fn shake_hands(&self) -> Result<Value, ServerFault> {
        // Every link declares the same, since a server may choose its tools by it.
        let capabilities = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}});
        let hello = json!({"protocolVersion": wire::VERSIONS[1], "capabilities": capabilities, "clientInfo": *wire::IDENTITY});
        let mut found = self.ask("initialize", hello).await?;
        let version = wire::VERSIONS[1..].iter().find(|known| found["protocolVersion"] == **known);
        self.settle_version(
            version.ok_or_else(|| "it speaks no known revision of MCP".to_owned())?,
        );
        self.tell(wire::encode(&wire::notification("notifications/initialized", json!({}))))
            .await?;
        if matches!(&self.transport, Transport::Http(endpoint) if endpoint.has_session()) {
            self.listen(None).await;
        }
        Ok(found["capabilities"].take())
    }

    fn settle_version(&self, version: &str) {
        if let Transport::Http(endpoint) = &self.transport {
            endpoint.headers.lock().insert(headers::VERSION, headers::encode(version));
        }
    }

    /// Whether the link can serve a caller with `credential`. A process keeps the one that it got.
    pub(super) fn serves(&self, credential: Option<&Credential>) -> bool {
        let mut held = self.credential.lock();
        // A session belongs to the account that began it.
        if held.as_ref().and_then(Credential::account) != credential.and_then(Credential::account) {
            return false;
        }
        if held.as_ref().map(Credential::token) != credential.map(Credential::token) {
            let Transport::Http(endpoint) = &self.transport else { return false };
            if let Some((name, value)) = credential.map(Credential::header) {
                endpoint.headers.lock().insert(name, value);
            }
            *held = credential.cloned();
        }
        !self.closed.is_cancelled()
    }

    pub(in crate::tool) fn credential(&self) -> Option<Credential> {
        self.credential.lock().clone()
    }

    /// Present exactly when the server is a process of Doorward's.
    pub(in crate::tool) fn confinement(&self) -> Option<doorward_sandbox::Confinement> {
        match &self.transport {
            Transport::Http(_) => None,
            Transport::Stdio(pipes) => Some(pipes.confinement),
        }
    }

    pub(in crate::tool) fn pid(&self) -> Option<u32> {
        match &self.transport {
            Transport::Http(_) => None,
            Transport::Stdio(pipes) => pipes.pid,
        }
    }

    pub(super) fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Writes a request, with what the stateless era wants in each.
    pub(super) fn encode(
        &self,
        id: u64,
        method: &str,
        params: &Value,
        capabilities: &Value,
    ) -> Vec<u8> {
        let stamps = [
            (meta::VERSION, &wire::STATELESS.into()),
            (meta::CLIENT, &*wire::IDENTITY),
            (meta::CAPABILITIES, capabilities),
        ];
        let stamps = if self.era == Era::Stateless { &stamps[..] } else { &[] };
        wire::encode(&wire::request(id, method, wire::Stamped(params, stamps)))
    }

    /// Sends a notification or a response.
    pub(super) async fn tell(&self, message: Vec<u8>) -> Result<(), ServerFault> {
        match &self.transport {
            Transport::Http(endpoint) => {
                drop(endpoint.send(Method::POST, Some(message), |_| ()).await?)
            }
            Transport::Stdio(pipes) => pipes.send(message).await?,
        }
        Ok(())
    }

    /// A request of Doorward's own, and its result.
    pub(super) async fn ask(&self, method: &str, mut params: Value) -> Result<Value, ServerFault> {
        let (mut exchange, before) = (Exchange::new(self), self.credential());
        exchange.send(method, &mut params, &json!({}), &Mirrors::default()).await?;
        let mut result = loop {
            let message = exchange.next().await?;
            if message.get("method").is_none() {
                // The server's words could hold a secret, and these are logged.
                let refused =
                    |error: Value| format!("it refused `{method}` with the code {}", error["code"]);
                break wire::reply_in(message).map_err(refused)?;
            }
        };
        let mut concealed = Concealed::default();
        let credentials = [before, self.credential()];
        credentials.iter().flatten().flat_map(Credential::secrets).for_each(|it| concealed.add(it));
        concealed.hide_in(&mut result);
        Ok(result)
    }

    /// All pages of a list, whose items are under `key`.
    pub(in crate::tool) async fn list(
        &self,
        method: &str,
        key: &str,
    ) -> Result<Vec<Value>, ServerFault> {
        const MAX_ITEMS: usize = 10_000;
        let (mut items, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_ITEMS {
            let mut page = self.ask(method, params).await?;
            let Some(Value::Array(more)) = wire::take(&mut page, key) else {
                return Err(format!("its answer to `{method}` has no `{key}`").into());
            };
            items.extend(more.into_iter().filter(Value::is_object));
            match wire::take(&mut page, "nextCursor").filter(|cursor| cursor != "") {
                _ if items.len() > MAX_ITEMS => break,
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(items),
            }
        }
        Err(format!("it lists more than {MAX_ITEMS} {key}").into())
    }

    /// Has the server announce changes to a resource for as long as the link lasts.
    pub(in crate::tool) async fn watch(&self, uri: &str) -> Result<(), ServerFault> {
        match self.watched.lock() {
            watched if watched.contains(uri) => return Ok(()),
            watched if watched.len() >= MAX_WATCHED => {
                return Err(format!("{MAX_WATCHED} of its resources are watched already").into());
            }
            _ => {}
        }
        match self.era {
            Era::Stateless => self.listen(Some(json!({"resourceSubscriptions": [uri]}))).await,
            Era::Handshake => drop(self.ask("resources/subscribe", json!({"uri": uri})).await?),
        }
        self.watched.lock().insert(uri.to_owned());
        Ok(())
    }

    /// Opens a stream of what the server sends unasked: by a subscription with `filter`, or else
    /// by a session's GET.
    async fn listen(&self, filter: Option<Value>) {
        const LISTEN: &str = "subscriptions/listen";
        let subscription = filter.map(|filter| {
            self.encode(self.next_id(), LISTEN, &json!({"notifications": filter}), &json!({}))
        });
        let Transport::Http(endpoint) = &self.transport else {
            return drop(self.tell(subscription.unwrap_or_default()).await);
        };
        let (endpoint, board) = (endpoint.clone(), self.board.clone());
        let (opened, first) = tokio::sync::oneshot::channel::<()>();
        task::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            let mut opened = Some(opened);
            loop {
                let dress = |headers: &mut HeaderMap| {
                    Mirrors::default().write(LISTEN, &Value::Null, headers)
                };
                let stream = match subscription.clone() {
                    Some(body) => endpoint.send(Method::POST, Some(body), dress).await,
                    None => endpoint.send(Method::GET, None, |_| ()).await,
                };
                opened.take();
                match stream {
                    Ok(stream) if stream.is_stream() => relay(stream, &endpoint, &board).await,
                    Ok(_) => return,
                    Err(_) => {}
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
                // Whatever was announced meanwhile is lost.
                board.tools_changed.store(true, Ordering::SeqCst);
            }
        }));
        let _ = tokio::time::timeout(STREAM_PATIENCE, first).await;
    }
}

async fn relay(mut stream: Messages, endpoint: &McpEndpoint, board: &Switchboard) {
    while let Ok(Some(message)) = stream.next().await {
        if let Some(reply) = board.deliver(message) {
            let _ = endpoint.send(Method::POST, Some(reply), |_| ()).await;
        }
    }
}
