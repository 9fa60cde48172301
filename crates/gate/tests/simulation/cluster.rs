//! Several gates on one store, by one clock that is moved by hand.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use doorward_gate::{Brief, CallRequest, Caller, Clock, Decision, Gate, Installation, Result};
use doorward_policy::{Kind, Person, Policy};
use doorward_value::{Value, json};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::store::Memory;

pub const NODES: usize = 3;

pub struct Cluster {
    folder: TempDir,
    pub memory: Arc<Memory>,
    time: Arc<Mutex<DateTime<Utc>>>,
    /// Absent while it is down.
    nodes: [Option<Arc<Gate>>; NODES],
}

/// All nodes but the first take the store for a server, where each request is a round trip.
pub fn is_remote(node: usize) -> bool {
    node > 0
}

pub fn operator() -> Caller {
    Caller::operator("operator")
}

impl Cluster {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            memory: Arc::default(),
            time: Arc::new(Mutex::new("2030-01-01T12:00:00Z".parse().unwrap())),
            nodes: Default::default(),
        }
    }

    pub fn now(&self) -> DateTime<Utc> {
        *self.time.lock()
    }

    pub fn move_clock(&self, step: TimeDelta) {
        *self.time.lock() += step;
    }

    /// Starts it if it is down.
    pub async fn node(&mut self, node: usize) -> Arc<Gate> {
        if self.nodes[node].is_none() {
            let (time, store) = (self.time.clone(), self.memory.store(is_remote(node)));
            let installation = Installation::in_folder(self.folder.path());
            let gate = Gate::open_with(installation, store, Clock::new(move || *time.lock()));
            self.nodes[node] = Some(gate.await.unwrap());
        }
        self.nodes[node].clone().unwrap()
    }

    /// All that the node had in memory is lost.
    pub fn crash(&mut self, node: usize) {
        self.nodes[node] = None;
    }
}

pub async fn apply(gate: &Gate, text: &str) -> Result<()> {
    let policy = Policy::load("doorward.yaml", &mut |_| Ok(text.to_owned())).unwrap();
    gate.policies.apply(&operator(), policy).await.map(drop)
}

pub async fn key(gate: &Gate, name: &str, group: &str, agents: &[&str]) -> String {
    let person = Person { name: name.into(), groups: vec![group.into()], admin: false };
    let agents = agents.iter().map(|&agent| agent.into()).collect();
    gate.keys.create(&operator(), person, agents).await.unwrap()
}

/// Gives the run's token.
pub async fn open(gate: &Gate, key: &str, agent: &str, customer: u8) -> Result<String> {
    let brief = json!({"agent": agent, "context": {"customer": customer}});
    let brief: Brief = brief.read().unwrap();
    let caller = gate.callers.identify(key).await?;
    Ok(gate.runs.open(&caller, brief, None).await?.1)
}

pub async fn check(
    gate: &Gate,
    token: &str,
    name: &str,
    args: &Value,
    idempotency_key: Option<&str>,
) -> Result<Decision> {
    let caller = gate.callers.identify(token).await?;
    let run = gate.runs.get(&caller, caller.run().unwrap()).await?;
    let request = CallRequest { kind: Kind::Tool, name, args, agent: None, idempotency_key };
    let word = doorward_gate::HostWord { can_ask: true, only_reads: false };
    gate.calls.check_for_host(word, &caller, &run, request).await
}

pub async fn do_chores(gate: &Gate) {
    gate.housekeeping.probe().await.unwrap();
    gate.housekeeping.do_chores(drop).await.unwrap();
}
