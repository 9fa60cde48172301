//! Round trips to a database server. Each one under the log's lock holds up every node.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::TimeDelta;
use doorward_audit::{Audit, Expectations};
use doorward_gate::{Commitment, Gate, SuspensionTarget};
use doorward_ledger::{EventType, Scope};
use doorward_value::json;

use crate::cluster::{self, Cluster, do_chores, operator};
use crate::record;

const POLICY: &str = "
roles: {payer: {tools: [pay, wire]}}
agents: {payer: {role: payer}}
runs: {abandon_after: 3h}
approvals: {max_pending: 10000}
mandates: {max_open: 10000, expires: 1h}
rules:
  - {name: each, tools: [pay], limit: {max: 1, per: run, by: args.to}}
  - {name: wires, tools: [wire], action: require_approval, approvers: {groups: [finance], expires: 1h}}
";

struct Scene {
    cluster: Cluster,
    gate: Arc<Gate>,
    key: String,
}

impl Scene {
    async fn new() -> Self {
        let mut cluster = Cluster::new();
        let gate = cluster.node(1).await;
        cluster::apply(&gate, POLICY).await.unwrap();
        let key = cluster::key(&gate, "requester", "staff", &["payer"]).await;
        Self { cluster, gate, key }
    }

    async fn open(&self) -> String {
        cluster::open(&self.gate, &self.key, "payer", 1).await.unwrap()
    }

    async fn call(&self, token: &str, tool: &str, to: usize) {
        cluster::check(&self.gate, token, tool, &json!({"to": to}), None).await.unwrap();
    }

    /// The round trips of `work` with the lock and without, just after another node has committed.
    async fn trips(&mut self, work: impl AsyncFnOnce(&Self)) -> [usize; 2] {
        cluster::key(&*self.cluster.node(0).await, "someone", "staff", &[]).await;
        let memory = self.cluster.memory.clone();
        let take = || [&memory.locked_trips, &memory.other_trips].map(|it| it.swap(0, Relaxed));
        take();
        work(self).await;
        take()
    }

    /// Moves the clock in steps that are too small to be taken for a mistake.
    async fn wait(&self, minutes: usize) {
        for _ in 0..minutes / 10 {
            self.cluster.move_clock(TimeDelta::minutes(10));
            self.gate.housekeeping.probe().await.unwrap();
        }
    }

    async fn assert_recorded(&self, kind: EventType, count: usize) {
        let events = record::events(&self.gate);
        assert_eq!(events.iter().filter(|event| event.r#type == kind).count(), count);
        self.gate.checkpoints.sign().await.unwrap();
        let proven =
            Audit::of(&self.gate).verify(&Scope::All, &Expectations::default(), |_| Ok(()));
        assert!(proven.unwrap().state);
    }
}

#[tokio::test]
async fn a_call_takes_one_round_trip_to_lock_and_read_and_one_to_commit() {
    let mut scene = Scene::new().await;
    let token = scene.open().await;
    assert_eq!(scene.trips(async |it| drop(it.open().await)).await[0], 2);
    // A new total, a denial and a new hold, until pages of the run's positions have been filled.
    for to in 0..50 {
        for tool in ["pay", "pay", "wire"] {
            let trips = scene.trips(async |it| it.call(&token, tool, to).await).await;
            assert_eq!(trips[0], 2, "{tool} {to}");
        }
    }
    assert_eq!(scene.trips(async |it| it.call(&token, "wire", 0).await).await[0], 3);
    let close = async |it: &Scene| {
        let caller = it.gate.callers.identify(&token).await.unwrap();
        it.gate.runs.close(&caller, caller.run().unwrap()).await.unwrap();
    };
    assert_eq!(scene.trips(close).await[0], 2);
    scene.assert_recorded(EventType::Call, 151).await;
}

#[tokio::test]
async fn chores_take_no_round_trip_for_each_item() {
    const RUNS: usize = 1024;
    let mut scene = Scene::new().await;
    do_chores(&scene.gate).await;
    for to in 0..RUNS {
        let token = scene.open().await;
        scene.call(&token, "pay", to).await;
        scene.call(&token, "wire", to).await;
        let caller = scene.gate.callers.identify(&token).await.unwrap();
        let criteria = Some(json!({"amount": 5, "payee": "IRS"}));
        let commitment = Commitment { contract_type: "ACH-TXN-v1".into(), criteria, agent: None };
        scene.gate.mandates.create(&caller, &commitment).await.unwrap();
    }
    // Approvals and mandates expire. Then the runs close, and then their totals go.
    for minutes in [70, 200, 10] {
        scene.wait(minutes).await;
        let trips = scene.trips(async |it| do_chores(&it.gate).await).await;
        assert!(trips.iter().all(|&trips| trips < RUNS / 16), "{trips:?}");
    }
    for kind in [EventType::ApprovalExpired, EventType::MandateExpired, EventType::RunClosed] {
        scene.assert_recorded(kind, RUNS).await;
    }
}

#[tokio::test]
async fn a_suspension_takes_no_round_trip_for_each_waiting_call() {
    let mut scene = Scene::new().await;
    for to in 0..100 {
        scene.call(&scene.open().await, "wire", to).await;
    }
    let suspend = async |it: &Scene| {
        let target = SuspensionTarget::Agent("payer".into());
        it.gate.kill_switch.set(&operator(), target, true).await.unwrap();
    };
    let trips = scene.trips(suspend).await;
    assert!(trips.iter().all(|&trips| trips < 15), "{trips:?}");
    scene.assert_recorded(EventType::ApprovalWithdrawn, 100).await;
}
