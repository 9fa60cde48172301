//! What the clock ends, when it is right and when it is wrong.

use std::sync::Arc;

use chrono::TimeDelta;
use doorward_gate::{Error, Gate};
use doorward_ledger::EventType;
use doorward_value::json;

use crate::cluster::{self, Cluster, do_chores, operator};
use crate::record;

const POLICY: &str = "
roles: {payer: {tools: [pay, wire]}}
agents: {payer: {role: payer}}
runs: {abandon_after: 2h}
approvals: {max_pending: 1}
rules:
  - {name: daily, tools: [pay], limit: {max: 1, per: day}}
  - {name: wires, tools: [wire], action: require_approval}
";
const YEAR: TimeDelta = TimeDelta::days(365);

/// Gives a node and a run's token too.
async fn start() -> (Cluster, Arc<Gate>, String) {
    let mut cluster = Cluster::new();
    let gate = cluster.node(0).await;
    cluster::apply(&gate, POLICY).await.unwrap();
    let token = open(&gate).await;
    (cluster, gate, token)
}

async fn open(gate: &Gate) -> String {
    let key = cluster::key(gate, "requester", "staff", &["payer"]).await;
    cluster::open(gate, &key, "payer", 1).await.unwrap()
}

async fn answer(gate: &Gate, token: &str, tool: &str, to: u8) -> &'static str {
    let decision = cluster::check(gate, token, tool, &json!({"to": to}), None).await.unwrap();
    decision.code.map_or("allow", |code| code.as_str())
}

/// Runs the node's chores for this many minutes, as a serving node does.
async fn serve(cluster: &Cluster, gate: &Gate, minutes: i64) {
    for _ in 0..minutes {
        do_chores(gate).await;
        cluster.move_clock(TimeDelta::minutes(1));
    }
    do_chores(gate).await;
}

fn count(gate: &Gate, kind: EventType) -> usize {
    record::events(gate).iter().filter(|event| event.r#type == kind).count()
}

#[tokio::test]
async fn an_idle_run_closes_when_its_time_is_up_and_no_sooner() {
    let (cluster, gate, token) = start().await;
    serve(&cluster, &gate, 100).await;
    answer(&gate, &token, "pay", 1).await;
    serve(&cluster, &gate, 119).await;
    assert_eq!(count(&gate, EventType::RunClosed), 0);
    serve(&cluster, &gate, 1).await;
    assert_eq!(record::events(&gate).pop().unwrap().detail["abandoned"], true);
}

#[tokio::test]
async fn what_a_clock_ahead_dated_does_not_last_until_that_date() {
    let (cluster, gate, _) = start().await;
    cluster.move_clock(YEAR);
    let (ahead, session) = (open(&gate).await, gate.sessions.start(&operator()).await.unwrap());
    assert_eq!(answer(&gate, &ahead, "wire", 1).await, "high_risk_requires_gate");
    cluster.move_clock(-YEAR);

    assert!(matches!(gate.sessions.resume(&session).await, Err(Error::Unauthenticated)));
    serve(&cluster, &gate, 1).await;
    assert_eq!(count(&gate, EventType::ApprovalExpired), 1);
    assert_eq!(answer(&gate, &open(&gate).await, "wire", 2).await, "high_risk_requires_gate");
    serve(&cluster, &gate, 181).await;
    assert_eq!(count(&gate, EventType::RunClosed), 3);
    assert_eq!(count(&gate, EventType::ClockSetBack), 1);
}

#[tokio::test]
async fn half_an_hour_of_a_clock_ahead_resets_no_limit() {
    let (cluster, gate, token) = start().await;
    assert_eq!(answer(&gate, &token, "pay", 1).await, "allow");
    cluster.move_clock(YEAR);
    serve(&cluster, &gate, 30).await;
    cluster.move_clock(-YEAR);
    assert_eq!(answer(&gate, &open(&gate).await, "pay", 1).await, "limit_quota");
}

#[tokio::test]
async fn after_a_long_sleep_chores_catch_up_behind_any_number_of_kept_keys() {
    let (cluster, gate, token) = start().await;
    for key in 0..600 {
        cluster.move_clock(TimeDelta::milliseconds(key % 2));
        cluster::check(&gate, &token, "pay", &json!({}), Some(&key.to_string())).await.unwrap();
    }
    let due = || {
        let until = cluster.now().timestamp_millis();
        gate.reader().store.with(|connection| connection.due(0..=until, 1000)).unwrap().len()
    };
    cluster.move_clock(TimeDelta::days(2));
    serve(&cluster, &gate, 1).await;
    assert_eq!(count(&gate, EventType::RunClosed), 1);
    answer(&gate, &open(&gate).await, "wire", 1).await;
    cluster.move_clock(TimeDelta::minutes(5));
    serve(&cluster, &gate, 50).await;
    assert!(due() >= 600);
    serve(&cluster, &gate, 6).await;
    assert_eq!((due(), count(&gate, EventType::ApprovalExpired)), (0, 1));
}

#[tokio::test]
async fn a_small_step_back_is_waited_out() {
    let (cluster, gate, token) = start().await;
    let before = cluster.now();
    cluster.move_clock(-TimeDelta::seconds(5));
    answer(&gate, &token, "pay", 1).await;
    let last = record::events(&gate).pop().unwrap();
    assert_eq!((last.time, last.epoch), (before, 0));
}
