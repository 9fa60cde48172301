//! Counts and filters equal the record.

use std::sync::{Arc, Mutex};

use chrono::{DateTime, TimeDelta, Utc};
use doorward_gate::{Activity, Brief, CallRequest, Caller, Clock, Gate, Installation};
use doorward_policy::Kind;
use rand::prelude::*;
use serde_json::{Value, json};

use super::*;

const RULES: u32 = 40;

/// A site whose log has a call at each of these times, which are in order. Each is denied by the
/// rule with its number, or allowed if there is no such rule.
fn site_with(calls: &[(DateTime<Utc>, u32)], inspect: impl FnOnce(&Gate)) -> Site {
    let rule = |n| {
        format!(
            "  - {{name: rule-{n}-, tools: [lookup_order], when: args.n == {n}, action: deny}}\n"
        )
    };
    let policy = POLICY.to_owned() + &(0..RULES).map(rule).collect::<String>();
    let (site, time) = (Site::on(None, &policy), Arc::new(Mutex::new(calls[0].0)));
    std::fs::create_dir(site.path("data")).unwrap();
    let (installation, hand) = (Installation::in_folder(site.path("data")), time.clone());
    let (store, clock) =
        (installation.open_store(true).unwrap(), Clock::new(move || *hand.lock().unwrap()));
    let gate = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let gate = Gate::open_with(installation, store, clock).await.unwrap();
        let caller = Caller::operator(REQUESTER);
        let files = vec![doorward_policy::Source { name: "doorward.yaml".into(), text: policy }];
        let policy = doorward_policy::Policy::compile(&doorward_policy::Sources { files }).unwrap();
        gate.policies.apply(&caller, policy).await.unwrap();
        let (run, _) = gate.runs.open(&caller, Brief::default(), None).await.unwrap();
        for &(at, n) in calls {
            *time.lock().unwrap() = at;
            let (name, args, agent) = ("lookup_order", &json!({"n": n}).into(), Some("helpdesk"));
            let call = CallRequest { kind: Kind::Tool, name, args, agent, idempotency_key: None };
            gate.calls.check(&caller, &run, call).await.unwrap();
        }
        gate.shut_down().await.unwrap();
        gate
    });
    inspect(&gate);
    site
}

#[test]
fn counts_equal_the_record_from_any_moment_for_any_number_of_rules() {
    let (mut random, start) = (StdRng::seed_from_u64(1), Utc::now() - TimeDelta::hours(1));
    let moment = |random: &mut StdRng| {
        DateTime::from_timestamp(start.timestamp() + random.random_range(0..1500), 0).unwrap()
    };
    let mut calls: Vec<_> =
        (0..300).map(|_| (moment(&mut random), random.random_range(0..RULES + 9))).collect();
    calls.sort();
    site_with(&calls, |gate| {
        for since in (0..50).map(|_| moment(&mut random)) {
            let mut expected = Activity::default();
            for &(time, n) in calls.iter().filter(|(time, _)| *time >= since) {
                let minute = DateTime::from_timestamp(time.timestamp() / 60 * 60, 0).unwrap();
                expected.minutes.entry(minute).or_default()[if n < RULES { 2 } else { 0 }] += 1;
                if n < RULES {
                    *expected.refusals.entry(format!("rule-{n}-")).or_default() += 1;
                }
            }
            let found = gate.reader().activity(since, calls[299].0).unwrap();
            assert_eq!(
                (found.minutes, found.refusals),
                (expected.minutes, expected.refusals),
                "{since}"
            );
        }
    });
}

#[test]
fn the_overview_counts_the_period_that_it_names() {
    let ago = |minutes| Utc::now() - TimeDelta::minutes(minutes);
    let mut calls =
        vec![(ago(24 * 60 + 1), RULES), (ago(23 * 60 + 20), RULES), (ago(23 * 60 + 20), RULES)];
    calls.extend([(ago(65), 39); 5]);
    calls.extend((0..17).chain(0..17).chain([16]).map(|rule| (ago(55), rule)));
    let site = site_with(&calls, |_| ());
    let pages = json!([
        [
            "/console?period=hour",
            ["Allowed 0 Held 0 Denied 35", "rule-16- 3 rule-0- 2", "9 more"],
            ["rule-39-"]
        ],
        ["/console?period=day", ["Allowed 2 Held 0 Denied 40", "rule-39- 5"], []],
        ["/console?period=week", ["Allowed 3 Held 0 Denied 40"], []],
    ]);
    let (server, key) = (site.serve(), site.key(APPROVER, "--admin"));
    play("look", &server.url, &key, pages);

    let admin = Visit::sign_in(&server, &key);
    for (period, words, count) in [
        ("hour", "Denied", 35),
        ("hour", "rule-16-", 3),
        ("day", "Allowed", 2),
        ("day", "rule-39-", 5),
    ] {
        let overview = admin.get(&format!("/console?period={period}"));
        assert_eq!(admin.follow(&overview, words).events().len(), count, "{period} {words}");
    }
}

#[test]
fn a_tool_and_a_verdict_find_the_runs_where_one_call_had_both() {
    let site = Site::new(POLICY);
    let (server, agent) = site.serve_agents(&["helpdesk"]);
    let admin = server.client(&site.key(APPROVER, "--admin"));
    let [both, apart] = ["together", "apart"]
        .map(|label| agent.open_with(json!({"agent": "helpdesk", "label": label})));
    for run in [&both, &apart] {
        assert_eq!(run.check("issue_refund", json!({"amount": 5}))["verdict"], "hold");
    }
    assert_eq!(both.check("issue_refund", json!({"amount": 5000}))["verdict"], "deny");
    assert_eq!(apart.check("delete_order", json!({}))["verdict"], "deny");
    let found = |query| {
        let page = admin.get(&format!("/v1/runs?tool=issue_refund&{query}")).expect(200);
        Value::from_iter(page["runs"].as_array().unwrap().iter().map(|run| run["label"].clone()))
    };
    assert_eq!(found("verdict=deny&limit=1"), json!(["together"]));
    assert_eq!(found("verdict=hold"), json!(["apart", "together"]));
    let pages = json!([["/console/runs?tool=issue_refund&verdict=deny", ["together"], ["apart"]]]);
    play("look", &server.url, &admin.key, pages);
}

#[test]
fn all_waiting_calls_are_counted_and_can_be_reached() {
    let site = Site::new(&format!("{POLICY}approvals: {{max_pending: 600}}"));
    let (server, agent) = site.serve_agents(&["helpdesk"]);
    let run = agent.open("helpdesk");
    in_parallel(30, |thread| {
        (0..17).for_each(|n| drop(run.check("issue_refund", json!({"amount": thread * 17 + n}))))
    });
    let admin = Visit::sign_in(&server, &site.key(APPROVER, "--admin --group finance"));
    admin.get("/console").shows("approval</span><strong>510<");
    admin.get("/console/approvals?skip=500").shows("510 waiting, 510 for you").hides("Next");
}
