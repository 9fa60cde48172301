//! The tool door: an MCP server to agents, and an MCP client to the servers in the policy.
//!
//! `inbound` reads a request in either era. `lists` and `listen` answer from what the policy
//! grants. Everything else is a `call`: it finds its `route`, passes the gate, and is `perform`ed
//! on a link to an `upstream`.

mod blobs;
mod call;
mod channel;
mod client;
mod endpoint;
mod headers;
mod inbound;
mod listen;
mod lists;
mod mandates;
mod own;
mod perform;
pub mod relay;
mod request;
mod route;
mod upstream;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use doorward_gate::{ActivePolicy, Result, task};
use parking_lot::RwLock;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

pub(crate) use self::client::Client;
pub use self::inbound::routes;
use self::listen::News;
pub(crate) use self::own::OwnTools;
pub(crate) use self::request::refusal_of_tool;
use self::upstream::Upstream;
pub(crate) use self::wire::tool_error;
use crate::Doors;

/// How soon a policy that was applied elsewhere starts and stops servers here.
const POLICY_POLL: Duration = Duration::from_millis(500);

pub(crate) struct ToolDoor {
    servers: RwLock<Option<Arc<Servers>>>,
    sessions: client::McpSessions,
    waiting: channel::WaitingTasks,
    news: broadcast::Sender<News>,

    closed: CancellationToken,
}

/// A policy, and its servers at work.
struct Servers {
    active: Arc<ActivePolicy>,
    upstreams: Vec<Arc<Upstream>>,
}

impl Servers {
    /// The server that a tool's or a prompt's name belongs to, and its own name for it.
    fn owner<'a>(&self, name: &'a str) -> Option<(&Arc<Upstream>, &'a str)> {
        let fitting = self.upstreams.iter();
        let fitting = fitting.filter_map(|it| Some((it, name.strip_prefix(&it.server.prefix)?)));
        fitting.min_by_key(|(_, own)| own.len())
    }

    /// The name under which agents know what `upstream` calls `own`, unless it is another server's.
    fn public_name(&self, upstream: &Arc<Upstream>, own: &str) -> Option<String> {
        let name = format!("{}{own}", upstream.server.prefix);
        self.owner(&name).is_some_and(|(owner, _)| Arc::ptr_eq(owner, upstream)).then_some(name)
    }
}

impl ToolDoor {
    pub(crate) fn new() -> Self {
        Self {
            servers: RwLock::default(),
            sessions: client::sessions(),
            waiting: channel::WaitingTasks::default(),
            news: broadcast::Sender::new(256),

            closed: CancellationToken::new(),
        }
    }

    /// Keeps the policy's servers running, until the door is closed.
    pub(crate) fn open(doors: &Arc<Doors>) {
        let (doors, closed) = (doors.clone(), doors.tools.closed.clone());
        task::spawn(closed.run_until_cancelled_owned(async move {
            loop {
                // Housekeeping reports a database that cannot be read.
                let _ = current_servers(&doors).await;
                tokio::time::sleep(POLICY_POLL).await;
            }
        }));
    }

    /// Ends the calls in flight, and stops every server.
    pub(crate) fn close(&self) {
        self.closed.cancel();
    }

    fn announce_tools(&self) {
        let _ = self.news.send(News::List(wire::TOOLS_CHANGED));
    }
}

/// The servers of the policy in force now.
async fn current_servers(doors: &Arc<Doors>) -> Result<Arc<Servers>> {
    doors.gate.policies.active().await?;
    known_servers(doors).await
}

/// The servers of the policy as this node last saw it. One whose entry is unchanged keeps running.
async fn known_servers(doors: &Arc<Doors>) -> Result<Arc<Servers>> {
    let (door, active) = (&doors.tools, doors.gate.policies.known().await?);
    let is_current = |servers: &&Arc<Servers>| servers.active.policy.hash() == active.policy.hash();
    if let Some(servers) = door.servers.read().as_ref().filter(is_current) {
        return Ok(servers.clone());
    }
    let mut held = door.servers.write();
    if let Some(servers) = held.as_ref().filter(is_current) {
        return Ok(servers.clone());
    }
    let mut before = held.as_ref().map(|servers| servers.upstreams.clone()).unwrap_or_default();
    let upstreams = active.policy.servers().iter().map(|server| {
        match before.iter().position(|upstream| upstream.server == *server) {
            Some(same) => before.swap_remove(same),
            None => Upstream::start(doors, server.clone()),
        }
    });
    let servers = Arc::new(Servers { upstreams: upstreams.collect(), active: active.clone() });
    before.iter().for_each(|upstream| upstream.retired.cancel());
    for (_, changed) in wire::LISTS {
        let _ = door.news.send(News::List(changed));
    }
    Ok(held.insert(servers).clone())
}
