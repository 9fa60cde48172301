//! One seed's run: each step is drawn, done on a node, and held against the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use doorward_gate::{Choice, Commitment, Decision, Error, Gate, Result, SuspensionTarget};
use doorward_ledger::EventType;
use doorward_value::{Value, json};
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use uuid::Uuid;

use crate::cluster::{self, Cluster, NODES, operator};
use crate::model::{AGENTS, APPROVERS, Action, Actor, Model, Rules};
use crate::record;
use crate::store::Fault;

const STEPS: usize = 40;

/// A payment with an idempotency key.
struct Keyed {
    key: String,
    run: usize,
    amount: u32,
    time: DateTime<Utc>,
    answer: &'static str,
    /// Unknown until an answer arrives.
    id: Option<Uuid>,
    has_result: bool,
}

pub struct World {
    random: StdRng,
    cluster: Cluster,
    /// The one that does the current step.
    node: usize,
    model: Model,
    agent_key: String,
    approver_keys: Vec<String>,
    /// Each with its token.
    runs: Vec<(Actor, String)>,
    /// By their numbers in the model. A failed commit can leave one unknown.
    approvals: BTreeMap<usize, Uuid>,
    mandates: BTreeMap<usize, Uuid>,
    keyed: Vec<Keyed>,
    /// The answer of each call that must be on record.
    calls: Vec<&'static str>,
    wrong_years: i64,
    pub trace: Arc<parking_lot::Mutex<Vec<String>>>,
}

fn said(decision: &Decision) -> &'static str {
    decision.code.map_or("allow", |code| code.as_str())
}

fn draw_rules(random: &mut StdRng) -> Rules {
    Rules {
        daily: *[60, 150].choose(random).unwrap(),
        group: ["finance", "legal"].choose(random).unwrap(),
        count: *[1, 1, 2].choose(random).unwrap(),
        is_frozen: random.random_ratio(1, 6),
    }
}

impl World {
    pub async fn new(seed: u64) -> Self {
        let (mut random, mut cluster) = (StdRng::seed_from_u64(seed), Cluster::new());
        let (gate, rules) = (cluster.node(0).await, draw_rules(&mut random));
        cluster::apply(&gate, &rules.text()).await.unwrap();
        let agent_key = cluster::key(&gate, "requester", "staff", &AGENTS).await;
        let keys = APPROVERS.map(|(name, group)| cluster::key(&gate, name, group, &[]));
        let mut runs = Vec::new();
        for (agent, customer) in [("maker", 1), ("maker", 1), ("maker", 2), ("checker", 1)] {
            let token = cluster::open(&gate, &agent_key, agent, customer).await.unwrap();
            runs.push((Actor { agent, customer }, token));
        }
        let (approver_keys, model) = (join_all(keys).await, Model::new(rules));
        let (approvals, mandates, keyed, calls, wrong_years, trace) = Default::default();
        Self {
            random,
            cluster,
            node: 0,
            model,
            agent_key,
            approver_keys,
            runs,
            approvals,
            mandates,
            keyed,
            calls,
            wrong_years,
            trace,
        }
    }

    pub async fn run(mut self) {
        for _ in 0..STEPS {
            let node = self.random.random_range(0..NODES);
            self.node = node;
            let gate = self.cluster.node(node).await;
            self.note(format!("on node {node} at {}", self.cluster.now()));
            match self.random.random_range(0..100) {
                0..38 => self.call(&gate).await,
                38..51 => self.vote(&gate).await,
                51..54 => self.withdraw(&gate).await,
                54..60 => self.commit(&gate).await,
                60..62 => self.cancel(&gate).await,
                62..66 => self.pay_with_key(&gate).await,
                66..74 => self.repeat(&gate).await,
                74..77 => self.burst().await,
                77..80 => self.change_policy(&gate).await,
                80..83 => self.switch(&gate).await,
                83..85 => self.reopen(&gate).await,
                85..87 => self.cluster.crash(node),
                87..89 => self.wrong_clock(&gate).await,
                89..94 => self.keep_house(&gate).await,
                _ => self.wait(),
            }
        }
        let gate = self.cluster.node(0).await;
        record::check(&gate, &self.calls, &mut self.random).await;
    }

    fn note(&self, line: String) {
        self.trace.lock().push(line);
    }

    /// Awaits `step`, and sometimes fails its commit of an event of this type.
    /// Gives the answer unless that failed, and whether the step took effect.
    async fn risk<T>(
        &mut self,
        event: EventType,
        step: impl Future<Output = Result<T>>,
    ) -> (Option<Result<T>>, bool) {
        let landed = if cluster::is_remote(self.node) { Fault::Unanswered } else { Fault::Landed };
        let fault = [Fault::Lost, landed].get(self.random.random_range(0..20)).copied();
        *self.cluster.memory.fault.lock() = fault.map(|fault| (event, fault));
        let answer = step.await;
        match fault.filter(|_| self.cluster.memory.fault.lock().take().is_none()) {
            Some(Fault::Unanswered) => {
                self.note("  its commit is not answered".into());
                (Some(answer), true)
            }
            Some(fault) => {
                self.note(format!("  its commit fails: {fault:?}"));
                assert!(
                    matches!(answer, Err(Error::Unavailable(_))),
                    "a failed commit went unseen"
                );
                (None, fault == Fault::Landed)
            }
            None => (Some(answer), true),
        }
    }

    /// Tries `step` until it is acknowledged, as an administrator would.
    async fn insist<T>(&mut self, event: EventType, step: impl AsyncFn() -> Result<T>) -> T {
        loop {
            if let (Some(answer), _) = self.risk(event, step()).await {
                return answer.unwrap();
            }
        }
    }

    fn pick_run(&mut self) -> (usize, Actor, String) {
        let run = self.random.random_range(0..self.runs.len());
        (run, self.runs[run].0, self.runs[run].1.clone())
    }

    /// One of the newest few, which are the likeliest to be open.
    fn pick(random: &mut StdRng, ids: &BTreeMap<usize, Uuid>) -> Option<(usize, Uuid)> {
        ids.iter().rev().take(3).map(|(&number, &id)| (number, id)).choose(random)
    }

    async fn call(&mut self, gate: &Gate) {
        let (_, actor, token) = self.pick_run();
        let mandate = Self::pick(&mut self.random, &self.mandates);
        let (amount, number) = (self.random.random_range(1..40), self.random.random_range(0..4));
        let (action, name, args) = match (self.random.random_range(0..10), mandate) {
            (0..2, _) => (Action::Pay { amount }, "pay", json!({"amount": amount})),
            (9, _) => (Action::Buy { amount }, "buy", json!({"amount": amount})),
            (2, _) => (Action::Handle { case: number }, "handle", json!({"case": number})),
            (3..5, Some((mandate, id))) => {
                let args = json!({"amount": 5, "payee": "IRS", "mandateId": id});
                (Action::Transfer { mandate }, "transfer", args)
            }
            _ => (Action::Wire { to: number / 3 }, "wire", json!({"to": number / 3})),
        };
        self.note(format!("  {actor:?} calls {action:?}"));
        let check = cluster::check(gate, &token, name, &args, None);
        let (answer, true) = self.risk(EventType::Call, check).await else { return };
        let (expected, approval) = self.model.call(actor, action, self.cluster.now());
        self.calls.push(expected);
        let Some(decision) = answer.map(Result::unwrap) else { return };
        assert_eq!(said(&decision), expected);
        if let Some(number) = approval {
            let id = decision.approval_id.unwrap();
            assert_eq!(*self.approvals.entry(number).or_insert(id), id, "it is another approval");
            assert_eq!(self.approvals.values().filter(|&&known| known == id).count(), 1);
        }
    }

    async fn vote(&mut self, gate: &Gate) {
        let Some((number, id)) = Self::pick(&mut self.random, &self.approvals) else { return };
        let (by, approves) = (self.random.random_range(0..4), self.random.random_ratio(5, 6));
        self.note(format!("  {:?} decides approval {number}: {approves}", APPROVERS[by]));
        let caller = gate.callers.identify(&self.approver_keys[by]).await.unwrap();
        let choice = if approves { Choice::Approve } else { Choice::Reject };
        let decide = gate.approvals.decide(&caller, id, choice, "");
        let (answer, true) = self.risk(EventType::ApprovalDecided, decide).await else { return };
        let is_taken = self.model.vote(number, by, approves, self.cluster.now());
        assert_eq!(answer.is_none_or(|it| it.is_ok()), is_taken);
    }

    async fn withdraw(&mut self, gate: &Gate) {
        let Some((number, id)) = Self::pick(&mut self.random, &self.approvals) else { return };
        self.note(format!("  approval {number} is withdrawn"));
        let answer = gate.approvals.withdraw(&operator(), id, "").await;
        assert_eq!(answer.is_ok(), self.model.withdraw(number, self.cluster.now()));
    }

    async fn commit(&mut self, gate: &Gate) {
        let (_, actor, token) = self.pick_run();
        self.note(format!("  {actor:?} creates a mandate"));
        let caller = gate.callers.identify(&token).await.unwrap();
        let criteria = Some(json!({"amount": 5, "payee": "IRS"}));
        let commitment = Commitment { contract_type: "ACH-TXN-v1".into(), criteria, agent: None };
        let create = gate.mandates.create(&caller, &commitment);
        let (answer, true) = self.risk(EventType::MandateCreated, create).await else { return };
        let number = self.model.commit(actor, self.cluster.now());
        assert_eq!(answer.as_ref().is_none_or(Result::is_ok), number.is_some());
        self.mandates.extend(number.zip(answer.and_then(Result::ok).map(|it| it.id)));
    }

    async fn cancel(&mut self, gate: &Gate) {
        let (_, actor, token) = self.pick_run();
        let Some((number, id)) = Self::pick(&mut self.random, &self.mandates) else { return };
        self.note(format!("  {actor:?} cancels mandate {number}"));
        let caller = gate.callers.identify(&token).await.unwrap();
        let cancel = gate.mandates.cancel(&caller, id);
        let (answer, true) = self.risk(EventType::MandateCancelled, cancel).await else { return };
        let cancels = self.model.cancel(actor, number, self.cluster.now());
        assert_eq!(answer.is_none_or(|it| it.is_ok()), cancels);
    }

    async fn pay_with_key(&mut self, gate: &Gate) {
        let ((run, actor, token), amount) = (self.pick_run(), self.random.random_range(1..20));
        let (key, args, time) = (self.calls.len().to_string(), payment(amount), self.cluster.now());
        self.note(format!("  {actor:?} pays {amount} under the key {key}"));
        let check = cluster::check(gate, &token, "pay", &args, Some(&key));
        let (decision, true) = self.risk(EventType::Call, check).await else { return };
        let (answer, _) = self.model.call(actor, Action::Pay { amount }, time);
        let decision = decision.map(Result::unwrap);
        assert!(decision.iter().all(|it| said(it) == answer && !it.repeated));
        let id = decision.and_then(|it| it.call_id);
        self.calls.push(answer);
        self.keyed.push(Keyed { key, run, amount, time, answer, id, has_result: false });
    }

    /// Repeats the newest payment with a key, and may then report its result.
    async fn repeat(&mut self, gate: &Gate) {
        let is_known = |it: &Keyed| self.cluster.now() - it.time < TimeDelta::days(1);
        let Some(mut first) = self.keyed.pop().filter(is_known) else { return };
        let (actor, token) = self.runs[first.run].clone();
        self.note(format!("  {actor:?} repeats the key {}", first.key));
        let ended = [
            (self.model.is_suspended(actor.agent), "agent_not_active"),
            (first.has_result, "call_already_made"),
            (self.model.rules.is_frozen, "rule_denied"),
        ];
        if let Some((_, refusal)) = ended.iter().find(|it| it.0 && first.answer == "allow") {
            (first.answer, first.id) = (refusal, None);
            self.calls.push(refusal);
        }
        let args = payment(first.amount);
        let again = cluster::check(gate, &token, "pay", &args, Some(&first.key)).await.unwrap();
        let id = *first.id.get_or_insert(again.call_id.unwrap());
        assert_eq!((said(&again), again.call_id, again.repeated), (first.answer, Some(id), true));
        if again.allowed && self.random.random() {
            let caller = gate.callers.identify(&token).await.unwrap();
            let run = gate.runs.get(&caller, caller.run().unwrap()).await.unwrap();
            let report =
                gate.calls.report(&caller, &run, id, Some("paid".into()), None, Default::default());
            first.has_result = self.risk(EventType::Result, report).await.1;
        }
        self.keyed.push(first);
    }

    /// The same call, twice on every node at once. In any order, the answers are the same.
    async fn burst(&mut self) {
        let (_, actor, token) = self.pick_run();
        let (action, name, args) = match self.random.random() {
            true => (Action::Pay { amount: 17 }, "pay", payment(17)),
            false => (Action::Wire { to: 0 }, "wire", json!({"to": 0})),
        };
        self.note(format!("  {actor:?} calls {action:?} on all nodes"));
        let mut gates = Vec::new();
        for node in (0..NODES).chain(0..NODES) {
            gates.push(self.cluster.node(node).await);
        }
        // Other nodes then commit while one finds out what became of its batch.
        let fault = self.random.random::<bool>().then_some((EventType::Call, Fault::Unanswered));
        *self.cluster.memory.fault.lock() = fault;
        let checks = gates.iter().map(|gate| cluster::check(gate, &token, name, &args, None));
        let mut answers: Vec<_> = join_all(checks).await.iter().flatten().map(said).collect();
        *self.cluster.memory.fault.lock() = None;
        let now = self.cluster.now();
        let mut expected: Vec<_> =
            gates.iter().map(|_| self.model.call(actor, action, now).0).collect();
        self.calls.extend(&expected);
        answers.sort_unstable();
        expected.sort_unstable();
        assert_eq!(answers, expected);
    }

    async fn change_policy(&mut self, gate: &Gate) {
        let rules = draw_rules(&mut self.random);
        self.note(format!("  the policy becomes {rules:?}"));
        let text = rules.text();
        self.insist(EventType::PolicyApplied, async || cluster::apply(gate, &text).await).await;
        self.model.follow(rules);
        // A withdrawal cannot be undone, so it matters when the approvals are reviewed.
        if AGENTS.iter().any(|agent| self.model.is_suspended(agent)) {
            self.keep_house(gate).await;
        }
    }

    async fn switch(&mut self, gate: &Gate) {
        let stopped = AGENTS.into_iter().find(|agent| self.model.is_suspended(agent));
        let agent = stopped.unwrap_or_else(|| AGENTS.choose(&mut self.random).unwrap());
        let suspend = stopped.is_none();
        self.note(format!("  {agent} is suspended: {suspend}"));
        self.keep_house(gate).await;
        let event = if suspend { EventType::Suspended } else { EventType::Resumed };
        let (target, by) = (SuspensionTarget::Agent(agent.into()), operator());
        self.insist(event, async || gate.kill_switch.set(&by, target.clone(), suspend).await).await;
        self.model.suspend(agent, suspend);
    }

    /// Closes a run, and opens one with the same brief.
    async fn reopen(&mut self, gate: &Gate) {
        let (run, actor, token) = self.pick_run();
        self.note(format!("  run {run} is replaced"));
        let caller = gate.callers.identify(&token).await.unwrap();
        gate.runs.close(&caller, caller.run().unwrap()).await.unwrap();
        let late = cluster::check(gate, &token, "pay", &payment(1), None).await;
        assert!(matches!(late, Err(Error::Conflict { .. })), "a closed run acted");
        let key = self.agent_key.clone();
        let open = async || cluster::open(gate, &key, actor.agent, actor.customer).await;
        self.runs[run].1 = self.insist(EventType::RunOpened, open).await;
        self.keyed.retain(|keyed| keyed.run != run);
    }

    async fn keep_house(&mut self, gate: &Gate) {
        cluster::do_chores(gate).await;
        let waiting = gate.approvals.pending(&operator()).await.unwrap();
        assert_eq!(waiting.len(), self.model.waiting(self.cluster.now()));
    }

    /// One node works for two seconds by a clock that is years ahead or behind.
    async fn wrong_clock(&mut self, gate: &Gate) {
        cluster::do_chores(gate).await;
        self.wrong_years += 1;
        let way = if self.random.random() { 1 } else { -1 };
        let error = TimeDelta::days(400 * way * self.wrong_years);
        self.note(format!("  its clock is wrong by {} days", error.num_days()));
        self.cluster.move_clock(error);
        for _ in 0..2 {
            cluster::do_chores(gate).await;
            self.call(gate).await;
            self.cluster.move_clock(TimeDelta::seconds(1));
        }
        self.cluster.move_clock(-error);
    }

    fn wait(&mut self) {
        let minutes = *[0, 1, 5, 20, 59, 60, 700].choose(&mut self.random).unwrap();
        self.cluster.move_clock(TimeDelta::minutes(minutes) + TimeDelta::seconds(11));
    }
}

fn payment(amount: u32) -> Value {
    json!({"amount": amount})
}
