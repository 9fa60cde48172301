//! Replay agrees with the gate, and says so when it cannot know.

use rand::prelude::*;

use super::*;
use crate::provider::{Provider, Turn};

const NONE: [&str; 0] = [];

const PAYMENTS: &str = "
roles: {payer: {tools: [pay, read]}}
agents: {payer: {role: payer}}
redact: [nightjar]
rules:
";

const BUSY: &str = r#"
tools:
  payees: {returns: {vouches: {payee: result}}}
  Bash: {shell: command}
roles:
  maker: {tools: [pay, payees, prepare, wire, transfer, Bash], exec: [[ls, "..."]]}
  checker: {tools: [approve], groups: [finance]}
agents: {maker: {role: maker}, checker: {role: checker}, watched: {role: maker, mode: observe}}
separate: [{roles: [maker, checker], case: args.case, tools: [prepare, approve]}]
approvals: {max_pending: 1}
rules:
  - {name: large, tools: [pay], when: args.amount > 90, action: deny}
  - {name: second_look, tools: [pay], when: args.amount > 70, action: require_approval, approvers: {groups: [finance]}}
  - {name: customer, tools: [pay], limit: {sum: args.amount, max: 500, per: ever, by: run.context.customer}}
  - {name: tree, tools: [pay], exec: [ls], limit: {max: 5, per: run}}
  - {name: payee, tools: [wire], when: 'run.untrusted && !(in_prompt(args.to) || trusted(args.to, "payee"))', action: deny}
  - {name: mandate, tools: [transfer], action: require_mandate, contract: ACH-TXN-v1}
"#;

/// Makes calls of every sort, with approvals, rejections, suspensions and mandates between them.
pub fn busy_site(seed: u64) -> (Site, Server) {
    let (site, mut random) = (Site::new(BUSY), StdRng::seed_from_u64(seed));
    let options =
        ["--agent maker --agent checker --agent watched --group finance", "--agent maker"];
    let keys = [site.key(REQUESTER, options[0]), site.key("second@example.com", options[1])];
    let admin = site.key("approver@example.com", "--admin --group finance");
    let server = site.serve();
    let admin = server.client(&admin);
    for round in 0..10 {
        let client = server.client(&keys[round % 2]);
        let context = json!({"customer": random.random_range(0..2)});
        let run =
            client.open_with(json!({"agent": null, "prompt": "Pay ACME", "context": context}));
        let check = |agent: &str, tool: &str, args: &Value| {
            client
                .post(&run.path("check"), json!({"agent": agent, "tool": tool, "args": args}))
                .expect(200)
        };
        for _ in 0..30 {
            let agent = *["maker", "maker", "maker", "watched", "checker"]
                .choose(&mut random)
                .expect("a choice");
            let (tool, args) = match random.random_range(0..10) {
                0 => ("payees", json!({})),
                1 => ("wire", json!({"to": (["ACME", "known", "other"].choose(&mut random))})),
                2 => ("prepare", json!({"case": random.random_range(0..6)})),
                3 => ("approve", json!({"case": random.random_range(0..6)})),
                4 => ("Bash", json!({"command": (["ls a; ls b", "rm x"].choose(&mut random))})),
                5 => {
                    let mandate = json!({"agent": "maker", "contractType": "ACH-TXN-v1", "criteria": {"amount": 5, "payee": "IRS"}});
                    let id = client.post("/v1/mandates", mandate).body["id"].take();
                    let amount = random.random_range(5..7);
                    ("transfer", json!({"amount": amount, "payee": "IRS", "mandateId": id}))
                }
                _ => ("pay", json!({"amount": random.random_range(1..100)})),
            };
            let is_suspended = random.random_ratio(1, 60);
            if is_suspended {
                admin.post("/v1/suspend", json!({"agent": agent})).expect(200);
            }
            let decision = check(agent, tool, &args);
            if is_suspended {
                admin.post("/v1/resume", json!({"agent": agent})).expect(200);
            }
            if decision["verdict"] == "hold" && random.random_ratio(1, 2) {
                admin.decide(
                    &decision,
                    ["approve", "approve", "reject"].choose(&mut random).expect("a choice"),
                );
            }
            if decision["verdict"] == "hold" || tool == "transfer" {
                check(agent, tool, &args);
            } else if decision["allowed"] == true && tool == "payees" {
                let report = json!({"callId": decision["callId"], "output": ["known"]});
                client.post(&run.path("record"), report).expect(200);
            }
        }
        if round % 3 > 0 {
            run.close();
        }
    }
    (site, server)
}

#[test]
fn a_ledger_replayed_against_its_own_policy_changes_no_verdict() {
    let mut codes = std::collections::BTreeSet::new();
    for seed in 0..3 {
        let (site, _server) = busy_site(seed);
        let calls: Vec<_> = site.events().into_iter().filter(|it| it["type"] == "call").collect();
        codes.extend(calls.iter().filter_map(|call| call["code"].as_str()).map(str::to_owned));
        // Another text is another policy, so nothing can be taken from the record for its hash.
        for draft in [BUSY, &format!("{BUSY}# again")] {
            let replay = replayed(&site, draft, "");
            assert_eq!(replay["unchanged"], calls.len(), "{replay}");
        }
        let middle = text(&calls[calls.len() / 2]["time"]);
        let replay = replayed(&site, BUSY, &format!("--since {middle}"));
        assert!(
            replay["unchanged"] == replay["calls"] && replay["calls"] != calls.len(),
            "{replay}"
        );
    }
    for code in "agent_not_active agent_not_on_key approval_rejected exec_not_granted limit_invocations limit_quota \
        mandate_mismatch mandate_used rule_denied sod_violation too_many_pending_approvals".split_whitespace()
    {
        assert!(codes.contains(code), "{code} is not among {codes:?}");
    }
}

#[test]
fn changes_are_grouped_by_rule_here_and_through_a_server() {
    let site =
        Site::new(&format!("{PAYMENTS}  - {{name: old, when: args.amount == 7, action: deny}}"));
    let (server, client) = site.serve_agents(&["payer"]);
    let run = client.open("payer");
    for amount in [7, 40, 50, 60, 70, 500] {
        run.check("pay", json!({"amount": amount}));
    }
    run.check("read", json!({"amount": 0}));
    let draft = format!(
        "{}  - {{name: large, when: args.amount > 100, action: deny}}
  - {{name: small, when: args.amount < 45, action: require_approval, mode: observe}}
  - {{name: total, limit: {{sum: args.amount, max: 100, per: run}}}}",
        PAYMENTS.replace(", read", "")
    );
    let replay = replayed(&site, &draft, "");
    let changes = [
        "2 allow>deny total",
        "1 deny>allow old",
        "1 allow>deny large",
        "1 allow>deny skill_not_granted",
    ];
    assert_eq!(groups(&replay["changes"]), changes);
    assert_eq!(groups(&replay["observed"]), ["2 allow>hold small"]);
    assert_eq!(replay["changes"][0]["examples"][0]["run"], run.id);

    let auditor = server.client(&site.key("auditor@example.com", "--group auditors"));
    let mut remote = site.remote(&auditor, "policy replay draft.yaml --json").json();
    remote["events"] = replay["events"].clone();
    assert_eq!(remote, replay);
    for command in ["policy replay draft.yaml", "policy suggest"] {
        site.remote(&client, command).says(1, "auditor");
    }

    let applied = site.run("policy apply draft.yaml").success();
    assert!(applied.starts_with("Replayed 7 calls") && applied.contains("is active"), "{applied}");
    assert_eq!(site.run("policy apply draft.yaml --json").json()["replay"]["changed"], 5);

    let admin = server.client(&site.key("admin@example.com", "--admin"));
    let bounded =
        admin.post("/v1/policy/replay?last=9", json!({"files": [{"name": "d", "text": draft}]}));
    let bounded = &bounded.expect(200)["result"];
    assert!(bounded["bounded"] == true && unknowns(bounded)[0].ends_with("older"), "{bounded}");
}

#[test]
fn approvals_on_record_count_only_if_the_draft_would_take_them() {
    let policy = |approvers: &str| {
        format!("{PAYMENTS}  - {{name: look, action: require_approval, approvers: {approvers}}}")
    };
    let site = Site::new(&policy("{groups: [finance]}"));
    let (server, client) = site.serve_agents(&["payer"]);
    let (run, args) = (client.open("payer"), json!({"amount": 60}));
    let held = [(); 2].map(|()| run.check("pay", args.clone()));
    server.client(&site.key("approver@example.com", "--group finance")).decide(&held[0], "approve");
    assert_eq!(run.verdict("pay", args), "allow");

    for stricter in ["{groups: [legal]}", "{groups: [finance], count: 2}"] {
        assert_eq!(
            groups(&replayed(&site, &policy(stricter), "")["changes"]),
            ["1 allow>hold look"]
        );
    }
    let once = format!("{PAYMENTS}  - {{name: once, limit: {{max: 1, per: ever}}}}");
    assert_eq!(groups(&replayed(&site, &once, "")["changes"]), ["2 hold>allow look"]);
}

#[test]
fn what_was_masked_or_erased_is_unknown_and_so_is_what_rests_on_it() {
    let site = Site::new(&format!("{PAYMENTS}  []"));
    let (_server, client) = site.serve_agents(&["payer"]);
    let run =
        client.open_with(json!({"agent": "payer", "prompt": "nightjar", "context": {"team": "a"}}));
    run.check("pay", json!({"amount": 50, "note": "nightjar"}));
    for amount in [10, 60, 200] {
        run.check("pay", json!({"amount": amount, "note": ""}));
    }
    let with = |rules: &str| {
        let replay = replayed(
            &site,
            &format!(
                "{PAYMENTS}  - {{name: total, limit: {{sum: args.amount, max: 100, per: ever}}}}\n{rules}"
            ),
            "",
        );
        [groups(&replay["changes"]), unknowns(&replay)].concat()
    };
    // The masked call is sure to be charged, unless a rule reads its note.
    assert_eq!(with(""), ["2 allow>deny total", "1 masked"]);
    assert_eq!(with("  - {name: r, when: run.context.team == 'b', action: deny}"), with(""));
    let note = "  - {name: r, when: args.note == 'x', action: deny}";
    assert_eq!(with(note), ["1 allow>deny total", "1 masked", "1 earlier"]);
    assert_eq!(with("  - {name: r, when: in_prompt(args.note), action: deny}"), ["4 masked"]);

    run.close();
    site.run(&format!("audit erase --run {}", run.id)).success();
    let later = client.open("payer");
    later.check("pay", json!({"amount": 1}));
    assert_eq!(with(""), ["4 erased", "1 earlier"]);
}

#[test]
fn since_replays_as_if_the_draft_had_been_applied_then() {
    let limit =
        |name: &str, max: u32| format!("  - {{name: {name}, limit: {{max: {max}, per: ever}}}}\n");
    let site = Site::new(&format!("{PAYMENTS}{}", limit("kept", 3)));
    let (_server, client) = site.serve_agents(&["payer"]);
    let run = client.open("payer");
    let calls = || [(); 2].map(|()| run.verdict("pay", json!({})));
    calls();
    let second = format!("{PAYMENTS}{}{}", limit("kept", 3), limit("new", 1));
    site.write("doorward.yaml", &second);
    let applied = text(&site.run("policy apply --json").json()["applied"]);
    assert_eq!(calls(), ["allow", "deny limit_quota"]);

    let replay = replayed(&site, &second, &format!("--since {applied}"));
    assert_eq!(json!([replay["calls"], replay["unchanged"]]), json!([2, 2]));
    let replay = replayed(&site, &second, "");
    assert_eq!(
        (groups(&replay["changes"]), &replay["policies"]),
        (vec!["2 allow>deny new".into()], &json!(2))
    );
}

#[test]
fn a_budget_is_replayed_with_what_each_call_used() {
    let provider = Provider::start();
    let policy = |max: u32| {
        format!(
            "roles: {{chat: {{models: [fast]}}}}\nagents: {{chat: {{role: chat}}}}
models: {{fast: {{api: openai, url: '{}/v1'}}}}
rules: [{{name: budget, models: [fast], limit: {{sum: tokens, max: {max}, per: ever}}}}]",
            provider.url
        )
    };
    let site = Site::new(&policy(1500));
    let (_server, client) = site.serve_agents(&["chat"]);
    provider.plays((0..4).map(|_| {
        Turn::status(200, json!({"usage": {"prompt_tokens": 0, "completion_tokens": 200}}))
    }));
    let ask = |most: u32, roles: &[&str]| {
        let messages: Vec<_> =
            roles.iter().map(|role| json!({"role": role, "content": "hi"})).collect();
        client
            .post(
                "/v1/chat/completions",
                json!({"model": "fast", "max_tokens": most, "messages": messages}),
            )
            .status
    };
    assert_eq!([(); 4].map(|()| ask(1000, &["user"])), [200, 200, 200, 403]);
    assert_eq!(ask(10, &["user", "assistant", "user"]), 200);

    let replay = replayed(&site, &policy(1500), "");
    assert_eq!(groups(&replay["changes"]), NONE);
    assert_eq!(unknowns(&replay), NONE);
    assert_eq!(groups(&replayed(&site, &policy(1300), "")["changes"]), ["1 allow>deny budget"]);
}
