//! The tool door: an MCP server to agents, and an MCP client to the servers in the policy.
//!
//! `inbound` reads a request in either era. `lists` and `listen` answer from what the policy
//! grants. Everything else is a `call`: it finds its `route`, passes the gate, and is `perform`ed
//! on a link to an `upstream`.

mod blobs;
mod call;
mod client;
mod endpoint;
mod headers;
mod inbound;
mod line;
mod listen;
mod lists;
mod mandates;
mod own;
mod perform;
pub mod relay;
mod route;
mod upstream;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use doorward_gate::{ActivePolicy, Result};
use parking_lot::RwLock;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::call::refusal_of_tool;
pub(crate) use self::client::Client;
pub(crate) use self::inbound::routes;
use self::listen::News;
pub(crate) use self::own::Addition;
use self::upstream::Upstream;
pub(crate) use self::wire::tool_error;
use crate::App;

/// How soon a policy that was applied elsewhere starts and stops servers here.
const POLICY_POLL: Duration = Duration::from_millis(500);
const CLOSING_GRACE: Duration = Duration::from_secs(4);

pub(crate) struct ToolDoor {
    servers: RwLock<Option<Arc<Servers>>>,
    sessions: client::Sessions,
    waiting: line::Waiting,
    news: broadcast::Sender<News>,
    /// Calls and processes, which outlive the requests that started them.
    tasks: TaskTracker,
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
            waiting: line::Waiting::default(),
            news: broadcast::Sender::new(256),
            tasks: TaskTracker::new(),
            closed: CancellationToken::new(),
        }
    }

    /// Keeps the policy's servers running, until the door is closed.
    pub(crate) fn open(app: &Arc<App>) {
        let (app, closed) = (app.clone(), app.tool_door.closed.clone());
        tokio::spawn(closed.run_until_cancelled_owned(async move {
            loop {
                // Housekeeping reports a database that cannot be read.
                let _ = current_servers(&app).await;
                tokio::time::sleep(POLICY_POLL).await;
            }
        }));
    }

    /// Ends and records the calls in flight, and stops every server.
    pub(crate) async fn close(&self) {
        self.closed.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(CLOSING_GRACE, self.tasks.wait()).await;
    }

    fn announce_tools(&self) {
        let _ = self.news.send(News::List(wire::TOOLS_CHANGED));
    }
}

/// The servers of the policy in force now.
async fn current_servers(app: &Arc<App>) -> Result<Arc<Servers>> {
    app.gate.active_policy().await?;
    known_servers(app).await
}

/// The servers of the policy as this node last saw it. One whose entry is unchanged keeps running.
async fn known_servers(app: &Arc<App>) -> Result<Arc<Servers>> {
    let (door, active) = (&app.tool_door, app.gate.known_policy().await?);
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
            None => Upstream::start(app, server.clone()),
        }
    });
    let servers = Arc::new(Servers { upstreams: upstreams.collect(), active: active.clone() });
    before.iter().for_each(|upstream| upstream.retired.cancel());
    for (_, changed) in wire::LISTS {
        let _ = door.news.send(News::List(changed));
    }
    Ok(held.insert(servers).clone())
}
