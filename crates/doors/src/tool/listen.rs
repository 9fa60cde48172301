//! Streams on which a client hears that a list or a resource has changed.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use doorward_gate::task;
use doorward_policy::Kind;
use doorward_value::{Map, Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use uuid::Uuid;

use super::channel::{self, ClientChannel};
use super::client::{Client, McpSession};
use super::request::{McpCall, McpMethod};
use super::upstream::{IDLE, within};
use super::wire::{self, Era, meta};
use super::{call, known_servers};
use crate::Doors;

/// How often a stream's key and subscriptions are looked at again.
const REVIEW: Duration = Duration::from_secs(5);
/// How long a client whose stream has broken has to open another before its own links close.
const COMEBACK: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum News {
    /// The notification's method.
    List(&'static str),
    /// `person` is set if the server told that person alone.
    Resource { server: String, person: Option<String>, uri: String },
}

struct ChangeStream {
    doors: Arc<Doors>,
    client: Client,
    session: Arc<McpSession>,
    channel: ClientChannel,
    news: Receiver<News>,
    lists: Vec<&'static str>,
    /// The id of the request that opened it, in the stateless era.
    subscription: Option<Value>,
}

/// The GET stream of a session.
pub(super) fn follow_session(doors: Arc<Doors>, client: Client) -> Response {
    let (channel, answer) = channel::open(Value::Null, Era::Handshake, None, true);
    let (news, lists) = (doors.tools.news.subscribe(), wire::LISTS.map(|(_, it)| it).into());
    if let Some(session) = client.session.clone() {
        let mut listener =
            ChangeStream { doors, client, session, channel, news, lists, subscription: None };
        task::spawn(async move {
            listener.relay().await;
            let time =
                if listener.session.ended.is_cancelled() { Duration::ZERO } else { COMEBACK };
            keep_links(&listener.doors, &listener.client, time).await;
        });
    }
    answer.into_stream()
}

/// `subscriptions/listen`.
pub(super) fn subscribe(
    doors: Arc<Doors>,
    mut client: Client,
    id: Value,
    params: Value,
) -> Response {
    const MAX_ASKED: usize = 100;
    let (channel, answer) = channel::open(id.clone(), Era::Stateless, None, true);
    let (news, session) =
        (doors.tools.news.subscribe(), client.session.insert(McpSession::new("")).clone());
    task::spawn(async move {
        let filter = &params["notifications"];
        let wanted: Vec<_> =
            wire::LISTS.into_iter().filter(|(name, _)| filter[name] == true).collect();
        let mut granted: Map = wanted.iter().map(|(name, _)| (*name, true.into())).collect();
        if let Some(uris) = filter["resourceSubscriptions"].as_array() {
            // Each is a call of its own. Those that are allowed end up in the session.
            for call in uris
                .iter()
                .take(MAX_ASKED)
                .flat_map(|uri| McpCall::read(McpMethod::Subscribe, json!({"uri": uri})))
            {
                let (unheard, _) = channel::open(Value::Null, Era::Handshake, None, false);
                call::serve(doors.clone(), client.clone(), call, unheard, None).await;
            }
            let watched = session.watched.lock().keys().cloned().collect();
            granted.insert("resourceSubscriptions", watched);
        }
        // It may be large, and the stream may last for days.
        drop(params);
        let lists = wanted.into_iter().map(|(_, changed)| changed).collect();
        let mut listener =
            ChangeStream { doors, client, session, channel, news, lists, subscription: Some(id) };
        listener
            .notify("notifications/subscriptions/acknowledged", json!({"notifications": granted}))
            .await;
        listener.relay().await;
        listener.channel.end(Ok(listener.tagged(json!({})))).await;
    });
    answer.into_stream()
}

/// Keeps the links that `client` has to itself for `time` from now.
pub(super) async fn keep_links(doors: &Arc<Doors>, client: &Client, time: Duration) {
    if let Ok(servers) = known_servers(doors, client.run.team()).await {
        servers.upstreams.iter().for_each(|upstream| upstream.keep_for(&client.name(), time));
    }
}

impl ChangeStream {
    async fn relay(&mut self) {
        let (mut review, mut accounts) = (tokio::time::interval(REVIEW), None);
        loop {
            tokio::select! {
                news = self.news.recv() => match news {
                    Ok(news) => self.tell(news).await,
                    Err(RecvError::Lagged(_)) => self.announce_all().await,
                    Err(RecvError::Closed) => return,
                },
                _ = review.tick() => {
                    let Ok(now) = self.review().await else { return };
                    if accounts.replace(now.clone()).is_some_and(|before| before != now) {
                        self.announce_all().await;
                    }
                }
                () = self.channel.left() => return,
                () = self.session.ended.cancelled() => return,
                () = self.doors.stopping.cancelled() => return,
            }
        }
    }

    async fn announce_all(&self) {
        for changed in &self.lists {
            self.notify(changed, json!({})).await;
        }
    }

    async fn tell(&self, news: News) {
        match news {
            News::List(changed) if self.lists.contains(&changed) => {
                self.notify(changed, json!({})).await
            }
            News::Resource { server, person, uri }
                if person
                    .as_ref()
                    .is_none_or(|person| *person == self.client.caller.person().name)
                    && self.session.watched.lock().get(&uri) == Some(&server) =>
            {
                self.notify(wire::RESOURCE_UPDATED, json!({"uri": uri})).await;
            }
            _ => {}
        }
    }

    async fn notify(&self, method: &str, params: Value) {
        self.channel.send(wire::notification(method, self.tagged(params))).await;
    }

    fn tagged(&self, mut object: Value) -> Value {
        if let Some(id) = &self.subscription {
            wire::set_meta(&mut object, meta::SUBSCRIPTION, id.clone());
        }
        object
    }

    /// Drops what is no longer granted, and subscribes again on links that have been replaced.
    /// Gives the person's accounts, which another node or a command may have changed.
    async fn review(&self) -> doorward_gate::Result<Vec<Uuid>> {
        let Self { doors, client, session, .. } = self;
        doors.gate.runs.confirm(&client.caller, &client.run).await?;
        keep_links(doors, client, IDLE).await;
        let (servers, watched) =
            (known_servers(doors, client.run.team()).await?, session.watched.lock().clone());
        for (uri, server) in watched {
            let upstream = servers.upstreams.iter().find(|upstream| {
                let name = format!("{}{uri}", upstream.server.prefix);
                upstream.server.name == server
                    && client.is_offered(&servers.active.policy, Kind::Resource, &name)
            });
            let Some(upstream) = upstream else {
                session.watched.lock().remove(&uri);
                continue;
            };
            if let Ok(access) = upstream.access(doors, client).await {
                let _ = within(async {
                    upstream.link(doors, client, &access).await?.watch(&uri).await
                })
                .await;
            }
        }
        if servers.upstreams.iter().all(|upstream| upstream.server.service().is_none()) {
            return Ok(Vec::new());
        }
        let accounts = doors.gate.accounts.of(&client.caller.person().name).await?;
        Ok(accounts.iter().map(|account| account.id).collect())
    }
}
