//! What holds at every door: its secrets are masked, and a crash leaves no repeat waiting.

#![cfg(target_os = "linux")]

use std::sync::mpsc;

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::harness::*;
use crate::provider::{Provider, Turn};
use crate::tool_door::support::*;

#[test]
fn a_secret_whose_file_was_rewritten_is_masked() {
    let site = Site::new("");
    let web = mock_over_http(&site, "web", "handshake", "0");
    let secret = |name: &str| json!({"file": site.path(name)});
    let policy = json!({
        "roles": {"lead": {"exec": [["printenv", "KEY"]], "spawn": ["child"], "tools": ["*"]}, "child": {"exec": [["printenv", "KEY"]]}},
        "agents": {
            "lead": {"role": "lead"},
            "child": {"role": "child", "command": ["/usr/bin/python3", repository("tests/clients/errand_agent.py")], "exec": {"env": {"KEY": secret("child")}}},
        },
        "exec": {"env": {"KEY": secret("exec")}},
        "servers": {
            "pipe": {"command": mock_command("pipe", "handshake"), "env": {"KEY": secret("pipe")}, "sandbox": {"write": ["."]}},
            "web": {"url": web.url, "headers": {"x-key": secret("web")}},
        },
    });
    site.write("doorward.yaml", policy.to_string());
    let rewrite = |round: u32| {
        for name in ["child", "exec", "pipe", "web"] {
            site.write(name, format!("wombat-{round}-of-{name}"));
        }
    };
    rewrite(0);
    let (server, client) = site.serve_agents(&["lead"]);
    for round in 1..3 {
        // A client that takes questions gets new connections, and the other keeps the first ones.
        for capabilities in [json!({}), json!({"elicitation": {}})] {
            let mcp = Mcp::handshake(&client, capabilities);
            let seen = |tool| {
                serde_json::from_str::<Value>(&words(&mcp.call(tool, json!({})))).expect("JSON")
            };
            assert_eq!(seen("pipe__whoami")["env"]["KEY"], "[REDACTED]");
            assert_eq!(seen("web__whoami")["headers"]["x-key"], "[REDACTED]");
        }
        rewrite(round);
        let printenv = json!({"command": ["printenv", "KEY"]});
        assert_eq!(client.post("/v1/exec", &printenv).expect(200)["output"], "[REDACTED]\n");
        let errand = json!({"agent": "child", "input": [["post", "/v1/exec", printenv]]});
        let returned = client.post("/v1/spawn", errand).expect(200);
        assert!(text(&returned["output"]).contains("[REDACTED]"), "{returned}");
    }
    let last = journal(&site, "web", "tools/call").pop().expect("a call");
    assert_eq!(last["headers"]["x-key"], "wombat-1-of-web");
    assert!(!site.stores("wombat") && !server.log().contains("wombat"));
}

#[test]
fn a_command_runs_under_the_policy_that_judged_it() {
    let policy = |version: usize| {
        format!(
            "roles: {{worker: {{exec: [[printenv]]}}}}\nagents: {{worker: {{role: worker}}}}
exec: {{env: {{VERSION: v{version}}}}}\nrules: [{{name: v{version}, exec: [printenv], action: audit}}]"
        )
    };
    let site = Site::new(&policy(0));
    let (_server, client) = site.serve_agents(&["worker"]);
    std::thread::scope(|scope| {
        let changing = scope.spawn(|| {
            for version in 1..8 {
                site.write("doorward.yaml", policy(version));
                site.run("policy apply").success();
            }
        });
        in_parallel(3, |_| {
            while {
                client.post("/v1/exec", json!({"command": ["printenv"]})).expect(200);
                !changing.is_finished()
            } {}
        });
    });
    let events = site.events();
    let results: Vec<_> = events.iter().filter(|it| it["type"] == "result").collect();
    assert!(results.len() >= 3);
    for result in results {
        let call = events.iter().find(|it| it["callId"] == result["callId"]).expect("its call");
        let judged = format!("VERSION={}\n", text(&call["detail"]["tags"][0]));
        assert!(text(&result["payload"]["output"]["output"]).contains(&judged), "{call} {result}");
    }
}

#[test]
fn after_a_crash_in_mid_call_a_repeat_hears_that_the_outcome_is_unknown() {
    let (site, provider) = (Site::new(""), Provider::start());
    let bank = mock_over_http(&site, "bank", "stateless", "0");
    let policy = json!({
        "roles": {"lead": {"exec": [["sleep", "100"]], "spawn": ["child"], "tools": ["*"], "models": ["*"]}, "child": {}},
        "agents": {"lead": {"role": "lead"}, "child": {"role": "child", "command": ["sleep", "100"]}},
        "models": {"fast": {"api": "openai", "url": format!("{}/v1", provider.url)}},
        "servers": {"bank": {"url": bank.url}},
    });
    site.write("doorward.yaml", policy.to_string());
    let (_silence, never) = mpsc::channel::<()>();
    provider.plays([Turn::raw(move |_| never.recv().unwrap_or_default())]);
    let (server, client) = site.serve_agents(&["lead"]);
    let run = client.open("lead");
    let request = |run: &Run, door: usize| -> RequestBuilder {
        let post = |path, body: Value| run.client.request(Method::POST, path).json(&body);
        let request = match door {
            0 => post("/v1/exec", json!({"command": ["sleep", "100"]})),
            1 => post("/v1/spawn", json!({"agent": "child"})),
            2 => post("/v1/chat/completions", json!({"model": "fast"})),
            _ => Mcp::stateless(&run.client, json!({}))
                .send("tools/call", json!({"name": "bank__slow", "arguments": {}})),
        };
        request.header("idempotency-key", door)
    };
    let calls = || site.events().iter().filter(|it| it["verdict"] == "allow").count();
    for first in (0..4).map(|door| request(&run, door)) {
        std::thread::spawn(|| first.send().and_then(|answer| answer.text()).is_ok());
    }
    eventually("four calls", || (calls() == 4).then_some(()));
    drop(server);

    let server = site.serve();
    for answer in in_parallel(4, |door| Answer::to(request(&run.on(&server), door))) {
        assert!(answer.body.to_string().contains("its outcome is unknown"), "{answer:?}");
    }
    assert_eq!(calls(), 4);
}
