//! A call that came to nothing gets back what it used up, at every door.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;
use crate::provider::{Provider, Turn};
use crate::tool_door::support::*;

/// The `givenBack` of each result.
fn given_back(site: &Site) -> Vec<Value> {
    let results = site.events().into_iter().filter(|it| it["type"] == "result");
    results.map(|it| it["detail"]["givenBack"].clone()).collect()
}

/// How many verdicts `policy` would change.
fn replay(site: &Site, policy: &str) -> Value {
    site.write("draft.yaml", policy);
    let replay = site.run("policy replay draft.yaml --json").json();
    assert_eq!(replay["unknown"], 0, "{replay}");
    replay["changed"].clone()
}

fn assert_replay_agrees(site: &Site) {
    assert_eq!(replay(site, &site.read("doorward.yaml")), 0);
    site.run("audit verify").success();
}

/// Stops the mock `bank` once the door knows it, and gives its port.
fn stop_bank(door: &mut Door, client: &Mcp) -> String {
    words(&client.call("bank__send_email", json!({})));
    let bank = door.mocks.remove("bank").expect("it runs");
    bank.url.rsplit(':').next().expect("a port").to_owned()
}

#[test]
fn the_first_call_after_a_server_went_down_keeps_its_approval_limit_mandate_and_key() {
    let rules = "approvals: {wait: 1ms}
rules:
  - {name: look, tools: ['*pay'], action: require_approval}
  - {name: total, tools: ['*pay'], limit: {sum: args.amount, max: 100, per: ever}}
  - {name: commit, tools: ['*pay'], action: require_mandate, contract: ACH-TXN-v1}";
    let mut door = Door::open(&[("bank", "stateless", Http)], rules);
    let [client, _] = door.clients();
    let refusal = client.call("bank__pay", json!({"amount": 100, "toPayee": "IRS"}));
    let commitment =
        json!({"contractType": "ACH-TXN-v1", "criteria": decision(&refusal)["criteria"]});
    let mandate = text(&door.agent.post("/v1/mandates", commitment).expect(201)["id"]);
    let arguments = json!({"amount": 100, "toPayee": "IRS", "mandateId": mandate});
    let pay = || {
        let request =
            client.send("tools/call", json!({"name": "bank__pay", "arguments": arguments}));
        messages(request.header("idempotency-key", "once")).last().expect("a response")
    };
    let held = decision(&pay()).clone();
    door.admin().decide(&held, "approve").expect(200);

    let port = stop_bank(&mut door, &client);
    assert!(words(&pay()).contains("Nothing was done"));
    assert_eq!(
        given_back(&door.site)[1],
        json!({"totals": 1, "approval": held["approvalId"], "mandates": [mandate]})
    );
    let status = |path: String| door.agent.get(&path).expect(200)["status"].take();
    assert_eq!(status(format!("/v1/mandates/{mandate}")), "ACTIVE");
    assert_eq!(status(format!("/v1/approvals/{}", text(&held["approvalId"]))), "approved");

    door.mocks.insert("bank", mock_over_http(&door.site, "bank", "stateless", &port));
    for _ in 0..2 {
        assert!(words(&pay()).starts_with("bank {"));
    }
    assert_eq!(door.calls("bank").len(), 2);
    assert_eq!(code(&client.call("bank__pay", arguments.clone())), "limit_quota");
    assert_replay_agrees(&door.site);
    // Without the approval, the held call is the one that is charged and given back.
    let draft = door.site.read("doorward.yaml").replace("require_approval", "audit");
    assert_eq!(replay(&door.site, &draft), 1);
}

#[test]
fn a_separation_is_lifted_only_if_the_call_was_the_first() {
    let site = Site::new("");
    for acted_before in [false, true] {
        let bank = mock_over_http(&site, "bank", "stateless", "0");
        let policy = format!(
            "roles: {{maker: {{tools: ['*']}}, checker: {{tools: ['*']}}}}
agents: {{maker: {{role: maker}}, checker: {{role: checker}}}}
servers: {{bank: {{url: '{}'}}}}
separate: [{{roles: [maker, checker], case: args.case}}]",
            bank.url
        );
        site.write("doorward.yaml", policy);
        let (_server, client) = site.serve_agents(&["maker", "checker"]);
        let maker = Mcp::stateless(&client.open("maker").client, json!({}));
        let case = json!({"case": format!("case-{acted_before}")});
        words(
            &maker.call("bank__pay", if acted_before { case.clone() } else { json!({"case": 0}) }),
        );
        drop(bank);
        assert!(words(&maker.call("bank__pay", case.clone())).contains("Nothing was done"));
        let verdict = client.open("checker").verdict("sign", case);
        assert_eq!(verdict, if acted_before { "deny sod_violation" } else { "allow" });
    }
    assert_replay_agrees(&site);
}

#[test]
fn a_rule_can_give_back_a_failure_but_not_an_outcome_in_doubt() {
    let rules = "rules:
  - {name: lenient, tools: ['*give', '*crash'], limit: {max: 1, per: ever}, give_back_on_failure: true}
  - {name: strict, tools: ['*give'], limit: {max: 3, per: ever}}";
    let door = Door::open(&[("bank", "stateless", Stdio)], rules);
    let [client, _] = door.clients();
    let failure = json!({"isError": true, "content": [{"type": "text", "text": "declined"}]});
    for _ in 0..3 {
        assert_eq!(words(&client.call("bank__give", failure.clone())), "declined");
    }
    assert_eq!(decision(&client.call("bank__give", failure))["rule"], "strict");
    assert!(words(&client.call("bank__crash", json!({}))).contains("may or may not"));
    assert_eq!(decision(&client.call("bank__crash", json!({})))["rule"], "lenient");
    assert_replay_agrees(&door.site);
    let draft = door.site.read("doorward.yaml").replace("failure: true", "failure: false");
    assert_eq!(replay(&door.site, &draft), 3);

    door.site
        .write("doorward.yaml", "rules: [{name: a, action: deny, give_back_on_failure: true}]");
    door.site.run("policy test").says(2, "takes nothing");
}

#[test]
fn totals_stay_exact_when_many_model_calls_are_given_back_on_two_nodes() {
    // A port of the test's own, on which nothing listens.
    let (provider, deaf) = (Provider::start(), tokio::net::TcpSocket::new_v4().unwrap());
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let site = Site::new(&format!(
        "roles: {{chat: {{models: ['*']}}}}\nagents: {{chat: {{role: chat}}}}
models:
  up: {{api: openai, url: '{0}/v1'}}
  down: {{api: openai, url: 'http://{1}/v1'}}
rules: [{{name: calls, models: ['*'], limit: {{max: 10, per: ever}}, give_back_on_failure: true}}]",
        provider.url,
        deaf.local_addr().unwrap(),
    ));
    let (_server, client) = site.serve_agents(&["chat"]);
    let other = site.serve();
    let nodes = [client.clone(), other.client(&client.key)];
    let ask = |node: usize, model: &str, key: &str| {
        let request = nodes[node % 2].request(Method::POST, "/v1/chat/completions");
        Answer::to(request.header("idempotency-key", key).json(&json!({"model": model}))).status
    };
    assert_eq!([ask(0, "down", "same"), ask(1, "down", "same")], [502; 2]);
    provider.plays([Turn::status(400, "{}")]);
    assert_eq!([ask(0, "up", "refused"), ask(1, "up", "refused")], [400; 2]);
    assert_eq!(given_back(&site), vec![json!({"totals": 1}); 3]);

    let first = in_parallel(24, |i| ask(i, if i % 3 == 0 { "up" } else { "down" }, &i.to_string()));
    let rest = (24..36).map(|i| ask(i, "up", &i.to_string()));
    assert_eq!(first.into_iter().chain(rest).filter(|&status| status == 200).count(), 10);
    assert_replay_agrees(&site);
}

#[test]
fn an_approval_returns_beside_a_newer_hold_but_not_after_a_rejection() {
    let provider = Provider::start();
    let site = Site::new(&format!(
        "roles: {{chat: {{models: [up]}}}}\nagents: {{chat: {{role: chat}}}}
models: {{up: {{api: openai, url: '{}/v1'}}}}
rules: [{{name: look, models: [up], action: require_approval, give_back_on_failure: true}}]",
        provider.url
    ));
    let (server, client) = site.serve_agents(&["chat"]);
    let admin = server.client(&site.key("approver@example.com", "--admin"));
    for rejects in [false, true] {
        let ask = || client.post("/v1/chat/completions", json!({"model": "up", "store": rejects}));
        admin.decide(&ask().expect(403)["error"], "approve").expect(200);
        let (release, released) = std::sync::mpsc::channel::<()>();
        provider.plays([Turn::raw(move |wire| {
            released.recv().unwrap_or_default();
            wire.head(429, "content-type: application/json").send("{}");
        })]);
        let before = provider.seen().len();
        std::thread::scope(|scope| {
            scope.spawn(|| ask().expect(429));
            eventually("the first call", || (provider.seen().len() > before).then_some(()));
            let newer = ask().expect(403);
            if rejects {
                admin.decide(&newer["error"], "reject").expect(200);
            }
            drop(release);
        });
        let allowed = in_parallel(4, |_| ask().status).into_iter().filter(|&it| it == 200).count();
        assert_eq!(allowed, usize::from(!rejects));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_or_a_child_without_a_sandbox_can_be_asked_for_again() {
    let site = Site::new(
        "roles: {lead: {exec: [['true']], spawn: [child]}, child: {}}
agents: {lead: {role: lead}, child: {role: child, command: ['true']}}
spawn: {max_total: 1}
rules:
  - {name: commands, exec: ['true'], limit: {max: 1, per: ever}}
  - {name: children, spawn: [child], limit: {max: 1, per: run}}",
    );
    let (_server, client) = site.serve_agents(&["lead"]);
    let lacking =
        Server::start(site.command("serve --listen 127.0.0.1:0").env("PATH", site.path("none")));
    let run = client.open("lead");
    for (door, body) in
        [("/v1/exec", json!({"command": ["true"]})), ("/v1/spawn", json!({"agent": "child"}))]
    {
        let ask = |run: &Run| {
            Answer::to(
                run.client.request(Method::POST, door).header("idempotency-key", door).json(&body),
            )
        };
        assert_eq!(ask(&run.on(&lacking)).expect(503)["code"], "sandbox_unavailable");
        assert_eq!(ask(&run).expect(200)["exit"], 0);
        run.client.post(door, &body).expect(403);
    }
    assert_replay_agrees(&site);
}
