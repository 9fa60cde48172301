//! Limits, separation of duties and the kill switch, alone and under concurrency.

use std::collections::{HashMap, HashSet};

use rand::prelude::*;
use serde_json::{Value, json};

use crate::harness::*;

const PAYMENTS: &str = "
roles: {payer: {tools: [pay, read]}}
agents: {payer: {role: payer}, second: {role: payer}}
rules:
  - {name: quota, tools: [pay], limit: {sum: args.amount, max: 100, per: ever}}
";

const DUTIES: &str = "
roles: {preparer: {tools: [prepare]}, approver: {tools: [approve]}}
agents: {preparer: {role: preparer}, approver: {role: approver}}
";

#[test]
fn of_eight_parallel_calls_for_the_whole_quota_one_is_allowed() {
    let site = Site::new(PAYMENTS);
    let (_server, client) = site.serve_agents(&["payer"]);
    let mut verdicts =
        in_parallel(8, |_| client.open("payer").verdict("pay", json!({"amount": 100})));
    verdicts.sort();
    assert_eq!(verdicts, [&["allow"][..], &["deny limit_quota"; 7]].concat());
}

#[test]
fn a_total_is_exact_never_falls_and_survives_a_crash() {
    let site = Site::new(PAYMENTS);
    let (server, client) = site.serve_agents(&["payer"]);
    let pay = |run: &Run, amount: &str| {
        run.verdict("pay", json!({"amount": amount.parse::<Value>().unwrap()}))
    };
    let run = client.open("payer");
    assert_eq!(pay(&run, "99.7"), "allow");
    assert_eq!(pay(&run, "-5000"), "deny limit_quota");
    assert_eq!(pay(&run, "\"0.1\""), "deny limit_quota_unreadable");
    drop(server);
    let server = site.serve();
    let verdicts = ["0.1", "0.2", "0.0000000001"].map(|amount| pay(&run.on(&server), amount));
    assert_eq!(verdicts, ["allow", "allow", "deny limit_quota"]);
}

#[test]
fn a_limit_follows_a_runs_context_without_storing_it() {
    let site = Site::new(&format!(
        "{}redact: [customer-]",
        PAYMENTS.replace("per: ever", "per: month, by: run.context.customer")
    ));
    let (_server, client) = site.serve_agents(&["payer"]);
    let pay = |context: Value| {
        client
            .open_with(json!({"agent": "payer", "context": context}))
            .verdict("pay", json!({"amount": 60}))
    };
    let verdicts =
        ["customer-1", "customer-2", "customer-1"].map(|name| pay(json!({"customer": name})));
    assert_eq!(verdicts, ["allow", "allow", "deny limit_quota"]);
    assert_eq!(pay(json!({})), "deny limit_quota_unreadable");
    assert!(!site.stores("customer-1"));
}

#[test]
fn totals_are_cleared_when_their_run_or_window_ends() {
    let site = Site::on(
        None,
        &format!("{PAYMENTS}  - {{name: reads, tools: [read], limit: {{max: 1, per: run}}}}")
            .replace("ever", "day"),
    );
    let (_server, client) = site.serve_agents(&["payer"]);
    let totals = |pattern: &str| -> u64 {
        let database = rusqlite::Connection::open(site.path("data/doorward.db")).unwrap();
        database
            .query_one("SELECT count(*) FROM state WHERE key LIKE ?", [pattern], |row| row.get(0))
            .unwrap()
    };
    let run = client.open("payer");
    assert_eq!(
        [run.verdict("read", json!({})), run.verdict("read", json!({}))],
        ["allow", "deny limit_invocations"]
    );
    run.check("pay", json!({"amount": 1}));
    assert_eq!([totals("run-total/%"), totals("total/%")], [1, 1]);
    run.close();
    eventually("the run's totals to go", || (totals("run-total/%") == 0).then_some(()));

    // The window ends while no server runs.
    drop(_server);
    site.sql("UPDATE state SET due = due - 86400000 WHERE key LIKE 'total/%'");
    let _server = site.serve();
    eventually("the day's total to go", || (totals("total/%") == 0).then_some(()));
}

#[test]
fn a_rule_can_ask_what_the_run_has_called_on_any_node() {
    let site = Site::new(&format!(
        "{PAYMENTS}  - {{name: no_pay_after_read, tools: [pay], when: 'run.called(\"re*\")', action: deny}}"
    ));
    let ((_first, client), second) = (site.serve_agents(&["payer"]), site.serve());
    let run = client.open("payer");
    assert_eq!(run.verdict("refused", json!({})), "deny skill_not_granted");
    assert_eq!(run.verdict("pay", json!({"amount": 1})), "allow");
    run.on(&second).check("read", json!({}));
    assert_eq!(run.verdict("pay", json!({"amount": 1})), "deny rule_denied");
    assert_eq!(client.open("payer").verdict("pay", json!({"amount": 1})), "allow");
}

#[test]
fn a_case_keeps_duties_apart_across_runs() {
    let site = Site::new(&format!(
        "{DUTIES}separate: [{{roles: [preparer, approver], case: args.case_id}}]"
    ));
    let (_server, client) = site.serve_agents(&["preparer", "approver"]);
    let prepared = client.open("preparer");
    assert_eq!(prepared.verdict("prepare", json!({"case_id": 7})), "allow");
    prepared.close();
    let approve = |args| client.open("approver").verdict("approve", args);
    assert_eq!(approve(json!({"case_id": "7"})), "deny sod_violation");
    assert_eq!(approve(json!({"case_id": 8})), "allow");
    assert_eq!(approve(json!({})), "deny sod_case_unreadable");
}

#[test]
fn without_a_case_duties_are_kept_apart_by_external_ref() {
    let site = Site::new(&format!("{DUTIES}separate: [{{roles: [preparer, approver]}}]"));
    let (_server, client) = site.serve_agents(&["preparer", "approver"]);
    let open =
        |agent, reference| client.open_with(json!({"agent": agent, "externalRef": reference}));
    let prepared = open("preparer", "thread-1");
    prepared.check("prepare", json!({}));
    prepared.close();
    assert_eq!(open("approver", "thread-1").verdict("approve", json!({})), "deny sod_violation");
    assert_eq!(open("approver", "thread-2").verdict("approve", json!({})), "allow");
}

#[test]
fn a_suspension_acts_on_the_next_call_and_outlasts_a_new_policy() {
    let site = Site::new(
        &PAYMENTS.replace("second: {role: payer}", "second: {role: payer, mode: observe}"),
    );
    let (server, client) = site.serve_agents(&["payer", "second"]);
    let admin = server.client(&site.key("admin@example.com", "--admin"));
    let runs = ["payer", "payer", "second"].map(|agent| client.open(agent));
    let allowed = || runs.each_ref().map(|run| run.check("read", json!({}))["allowed"] == true);

    for (target, expected) in [
        ("--agent payer".to_owned(), [false, false, true]),
        (format!("--run {}", runs[1].id), [true, false, true]),
        ("--all".to_owned(), [false; 3]),
    ] {
        site.remote(&admin, &format!("suspend {target}")).says(0, "Suspended now");
        assert_eq!(allowed(), expected, "{target}");
        site.write("doorward.yaml", format!("{}# {target}\n", site.read("doorward.yaml")));
        site.run("policy apply").success();
        assert_eq!(allowed(), expected, "{target}");
        site.run(&format!("resume {target}")).says(0, "Nothing is suspended");
        assert_eq!(allowed(), [true; 3]);
    }
    site.run("suspend --agent payr").says(2, "no such agent");
    site.remote(&client, "suspend --all").says(1, "person's key");
    assert_eq!(site.events().iter().filter(|event| event["type"] == "suspended").count(), 3);
}

const MIXED: &str = "
tools: {pay: {returns: {trusted: true}}}
roles: {maker: {tools: [pay]}, checker: {tools: [pay]}}
agents: {maker: {role: maker}, checker: {role: checker}}
rules:
  - {name: by_customer, limit: {sum: args.amount, max: 150, per: ever, by: args.customer}}
  - {name: by_run, limit: {max: 14, per: run}}
  - {name: large, when: args.amount > 7, action: require_approval}
separate: [{roles: [maker, checker], case: args.case}]
approvals: {max_pending: 1000}
";

/// The policy above, as plainly as it can be written for one event at a time.
#[derive(Default)]
struct Model {
    totals: HashMap<String, u64>,
    calls: HashMap<String, u64>,
    acted: HashSet<(String, String)>,
    /// Each held call's approval, and its decision once there is one.
    approvals: HashMap<String, (Value, Option<String>)>,
    suspended: bool,
}

impl Model {
    /// The code that a call should get, or `None` if it should be allowed.
    fn judge(&mut self, event: &Value) -> Option<&'static str> {
        let (agent, args) = (text(&event["agent"]), &event["payload"]["args"]);
        let (amount, case) = (args["amount"].as_u64()?, args["case"].to_string());
        let total = self.totals.entry(args["customer"].to_string()).or_default();
        let calls = self.calls.entry(text(&event["run"])).or_default();
        let partner = if agent == "maker" { "checker" } else { "maker" };
        if self.suspended && agent == "maker" {
            return Some("agent_not_active");
        } else if self.acted.contains(&(partner.into(), case.clone())) {
            return Some("sod_violation");
        } else if *total + amount > 150 {
            return Some("limit_quota");
        } else if *calls == 14 {
            return Some("limit_invocations");
        }
        if amount > 7 {
            let call = format!("{agent} {args}");
            let (id, decision) = self
                .approvals
                .entry(call.clone())
                .or_insert((event["detail"]["approval"].clone(), None));
            assert_eq!(*id, event["detail"]["approval"]);
            match decision.as_deref() {
                None => return Some("high_risk_requires_gate"),
                Some("reject") => return Some("approval_rejected"),
                Some(_) => drop(self.approvals.remove(&call)),
            }
        }
        (*total, *calls) = (*total + amount, *calls + 1);
        self.acted.insert((agent, case));
        None
    }

    fn follow(&mut self, event: &Value) {
        match event["type"].as_str() {
            Some("call") => assert_eq!(self.judge(event), event["code"].as_str(), "{event}"),
            Some("suspended" | "resumed") => self.suspended = event["type"] == "suspended",
            Some("approval_withdrawn") => self.approvals.retain(|_, (id, decision)| {
                *id != event["detail"]["approval"] || decision.is_some()
            }),
            Some("approval_decided") => {
                let open = self.approvals.values_mut().find(|(id, decision)| {
                    *id == event["detail"]["approval"] && decision.is_none()
                });
                open.expect("a decision needs an open approval").1 =
                    Some(text(&event["detail"]["decision"]));
            }
            _ => {}
        }
    }
}

#[test]
fn random_concurrent_histories_on_two_nodes_match_a_sequential_model() {
    let mut codes = HashSet::new();
    for seed in 0..4 {
        let site = Site::new(MIXED);
        let ((first, client), second) = (site.serve_agents(&["maker", "checker"]), site.serve());
        let (nodes, admin) = ([&first, &second], site.key("admin@example.com", "--admin"));
        let runs: Vec<_> = (0..6).map(|i| client.open(["maker", "checker"][i % 2])).collect();
        let answers = in_parallel(8, |thread| {
            let mut random = StdRng::seed_from_u64(seed * 100 + thread as u64);
            let mut answers = Vec::new();
            for _ in 0..35 {
                let node = nodes.choose(&mut random).unwrap();
                let run = runs.choose(&mut random).unwrap().on(node);
                let [amount, customer, case] =
                    [1..10, 0..3, 0..8].map(|range| random.random_range::<u32, _>(range));
                let args = json!({"amount": amount, "customer": customer, "case": case});
                answers.push(run.check("pay", args.clone()));
                if answers.last().unwrap()["verdict"] == "hold" && random.random_bool(0.8) {
                    node.client(&admin).decide(
                        answers.last().unwrap(),
                        if random.random_bool(0.7) { "approve" } else { "reject" },
                    );
                    answers.extend(in_parallel(2, |i| run.on(nodes[i]).check("pay", args.clone())));
                }
                if random.random_bool(0.03) {
                    for action in ["suspend", "resume"] {
                        node.client(&admin)
                            .post(&format!("/v1/{action}"), json!({"agent": "maker"}))
                            .expect(200);
                    }
                }
            }
            answers
        });

        let (mut model, mut recorded) = (Model::default(), HashMap::new());
        for event in site.events() {
            model.follow(&event);
            recorded.extend(
                (event["type"] == "call").then(|| (text(&event["callId"]), event["code"].clone())),
            );
        }
        let told: HashMap<_, _> =
            answers.iter().flatten().map(|it| (text(&it["callId"]), it["code"].clone())).collect();
        assert_eq!(told, recorded, "seed {seed}");
        site.run("audit verify").says(0, "as Doorward left them");
        codes.extend(told.into_values().map(|code| code.to_string()));
    }
    assert!(codes.len() >= 5, "the histories were too tame: {codes:?}");
}
