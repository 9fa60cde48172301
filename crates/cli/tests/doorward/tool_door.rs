//! The tool door, in front of mock servers of each era and transport.

mod clients;
mod holds;
mod onboarding;
mod pins;
mod questions;
mod quirks;
mod servers;
pub mod support;

use serde_json::json;

use self::support::*;
use crate::harness::*;

#[test]
fn every_pairing_of_eras_and_transports_takes_one_decision_path() {
    let rules = "rules: [{name: small, tools: ['*__pay'], when: args.amount > 10, action: deny}]";
    let door = Door::open(&EVERY_KIND, &format!("{rules}\nredact: [project-nightjar]"));
    for client in door.clients() {
        let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
        for (server, ..) in EVERY_KIND {
            let tool = |name: &str| format!("{server}__{name}");
            let listed =
                |name| tools.as_array().unwrap().iter().find(|it| it["name"] == tool(name));
            assert_eq!(listed("send_email").unwrap()["x-unknown"], json!([1]));
            assert_eq!(listed("hidden"), None);

            let sent =
                client.call(&tool("send_email"), json!({"to": " 世界", "re": "Project-Nightjar"}));
            assert_eq!(words(&sent), format!(r#"{server} {{"to":" 世界","re":"[REDACTED]"}}"#));
            assert_eq!(sent["result"].get("resultType").is_some(), client.session.is_none());
            assert_eq!(code(&client.call(&tool("pay"), json!({"amount": 11}))), "rule_denied");
            assert_eq!(code(&client.call(&tool("hidden"), json!({}))), "skill_not_granted");
            assert_eq!(client.call(&tool("absent"), json!({}))["error"]["code"], -32602);
            let failed = client.call(&tool("fail"), json!({"say": "project-nightjar"}));
            assert!(text(&failed["error"]["message"]).starts_with("[REDACTED]"), "{failed}");
        }
    }
    let events = door.site.events();
    let count = |key: &str, value: &str| events.iter().filter(|event| event[key] == value).count();
    let counts = ["rule_denied", "skill_not_granted", "not_found"].map(|code| count("code", code));
    assert_eq!((counts, count("type", "result")), ([8; 3], 16));
    for (server, ..) in EVERY_KIND {
        assert_eq!(door.calls(server).len(), 4);
    }
    assert!(!door.site.stores("Project-Nightjar"));
}

#[test]
fn text_in_base64_passes_the_content_policy_and_other_bytes_pass_unchanged() {
    use base64::prelude::*;
    let policy = "redact: [project-nightjar]\ndeny_results: [{name: keys, matches: top-secret}]";
    let door = Door::open(&[("mail", "handshake", Stdio)], policy);
    let client = Mcp::handshake(&door.agent, json!({}));
    let result = |bytes: &[u8]| {
        let digits = BASE64_STANDARD.encode(bytes);
        let resource =
            json!({"type": "resource", "resource": {"uri": "file:///a", "blob": digits}});
        let parts = json!([resource, {"type": "image", "data": digits, "mimeType": "image/png"}]);
        json!({"content": parts, "structuredContent": {"content": parts}})
    };
    let give = |bytes: &[u8]| client.call("mail__give", result(bytes));
    assert_eq!(give(b"of Project-Nightjar\n")["result"], result(b"of [REDACTED]\n"));
    for bytes in [&b"\x89PNG project-nightjar"[..], "世界".as_bytes(), b""] {
        assert_eq!(give(bytes)["result"], result(bytes));
    }
    assert!(words(&give(b"top-secret")).contains("keys"));
}

#[test]
fn a_hidden_tool_is_denied_under_each_revision() {
    let door = Door::open(&[("mail", "handshake", Stdio)], "");
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let client = Mcp::handshake_in(version, &door.agent, json!({}));
        assert_eq!(code(&client.call("mail__hidden", json!({}))), "skill_not_granted");
    }
    assert!(door.calls("mail").is_empty());
}

#[test]
fn what_was_judged_is_what_the_server_gets() {
    let door = Door::open(&[("mail", "stateless", Http)], "");
    let client = Mcp::handshake(&door.agent, json!({}));
    let call = |params: &str| {
        let body =
            format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}"#);
        Answer::to(client.post().body(body))
    };
    let arguments = r#"{"id":9007199254740993,"rate":1.10,"s":"\u0000"}"#;
    call(&format!(r#"{{"name": "mail__pay", "Name": "hidden", "arguments": {arguments}}}"#))
        .expect(200);
    assert_eq!(
        call(r#"{"name": "mail__pay", "name": "mail__hidden"}"#).expect(400)["error"]["code"],
        -32700
    );
    assert_eq!(
        call(r#"{"name": "mail__pay", "arguments": []}"#).expect(200)["error"]["code"],
        -32602
    );
    for junk in
        ["", "7", "[]", "{}", r#"{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": 3}"#]
    {
        Answer::to(client.post().body(junk)).expect(400);
    }
    let [sent] = door.calls("mail").try_into().unwrap();
    assert!(sent.contains(arguments) && !sent.contains("hidden"), "{sent}");
}

#[test]
fn a_header_that_differs_from_the_body_is_refused() {
    let door = Door::open(&[("mail", "stateless", Http)], "");
    let client = Mcp::stateless(&door.agent, json!({}));
    let message =
        client.message("tools/call", json!({"name": "mail__send_email", "arguments": {"to": "a"}}));
    for (name, to) in [("mail__pay", "a"), ("mail__send_email", "b")] {
        let request = client.post().header("mcp-method", "tools/call").header("mcp-name", name);
        let answer = Answer::to(request.header("mcp-param-to", to).json(&message));
        assert_eq!(answer.expect(400)["error"]["code"], -32020);
    }
    Answer::to(client.post().header("origin", "https://example.com").json(&message)).expect(403);
    assert!(door.calls("mail").is_empty());
}

#[test]
fn resources_and_prompts_need_grants() {
    let door = Door::open(
        &[("mail", "handshake", Stdio), ("crm", "stateless", Http)],
        "redact: [project-nightjar]",
    );
    for client in door.clients() {
        assert_eq!(client.list("resources", "uri"), ["crm://open/a", "mail://open/a"]);
        assert_eq!(client.list("prompts", "name"), ["crm__greet", "mail__greet"]);
        let templates = client.request("resources/templates/list", json!({}));
        assert_eq!(templates["result"]["resourceTemplates"].as_array().unwrap().len(), 2);
        let read = |uri: &str| client.request("resources/read", json!({"uri": uri}));
        for server in ["mail", "crm"] {
            let contents = read(&format!("{server}://open/7"))["result"]["contents"].take();
            assert_eq!(contents[0]["text"], format!("{server} has [REDACTED]"));
        }
        for uri in ["mail://closed/b", "mail://open/../closed/b", "mail://open/%2E%2e/closed/b"] {
            assert_eq!(code(&read(uri)), "resource_not_granted");
        }
        let prompt = |name| client.request("prompts/get", json!({"name": name}));
        assert_eq!(prompt("crm__greet")["result"]["messages"][0]["content"]["text"], "crm {}");
        assert_eq!(code(&prompt("crm__hidden")), "prompt_not_granted");
        let complete = |name| {
            let params = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "a", "value": "b"}});
            client.request("completion/complete", params)
        };
        assert_eq!(complete("mail__greet")["result"]["completion"]["values"], json!(["greet b"]));
        assert_eq!(code(&complete("mail__hidden")), "prompt_not_granted");
    }
}

#[test]
fn a_change_to_a_resource_reaches_those_who_subscribed() {
    let door = Door::open(&[("mail", "handshake", Stdio), ("crm", "stateless", Http)], "");
    let [session, stateless] = door.clients();
    for server in ["mail", "crm"] {
        let [open, closed] = ["open/a", "closed/b"].map(|path| format!("{server}://{path}"));
        assert_eq!(
            session.request("resources/subscribe", json!({"uri": open}))["result"],
            json!({})
        );
        let filter = json!({"notifications": {"resourceSubscriptions": [open, closed]}});
        let mut streams = [session.follow(), stateless.start("subscriptions/listen", filter)];
        let granted = streams[1].next().unwrap()["params"]["notifications"].take();
        assert_eq!(granted, json!({"resourceSubscriptions": [open]}));
        for uri in [&closed, &open] {
            session.call(
                &format!("{server}__announce"),
                json!({"what": "resources/updated", "uri": uri}),
            );
        }
        for stream in &mut streams {
            let update = stream.find(|it| it["method"] == "notifications/resources/updated");
            assert_eq!(update.unwrap()["params"]["uri"], open);
        }
    }
}

#[test]
fn a_session_is_its_callers_alone_on_any_node_and_a_revoked_key_lists_nothing() {
    let door = Door::open(&[("mail", "stateless", Stdio)], "");
    let client = Mcp::handshake(&door.agent, json!({}));
    let list =
        |client: &Mcp| Answer::to(client.post().json(&client.message("tools/list", json!({}))));
    let stranger = Mcp { client: door.other_agent(), ..client.clone() };
    list(&stranger).expect(404);
    let second_node = door.site.serve();
    let moved = Mcp { client: second_node.client(&door.agent.key), ..client.clone() };
    assert_eq!(words(&moved.call("mail__pay", json!({}))), "mail {}");

    let keys = door.site.run("key list --json").json();
    let keys = keys.get("keys").unwrap_or(&keys).as_array().unwrap();
    let key = keys.iter().find(|key| key.to_string().contains(REQUESTER)).unwrap();
    door.site.run(&format!("key revoke {}", text(&key["id"]))).success();
    for client in [client, moved, Mcp::stateless(&door.agent, json!({}))] {
        assert_eq!(client.send("tools/list", json!({})).send().unwrap().status(), 401);
        assert_eq!(
            client.send("tools/call", json!({"name": "mail__pay"})).send().unwrap().status(),
            401
        );
    }
}

#[test]
fn a_key_with_several_agents_names_one() {
    let door = Door::open(&[("mail", "stateless", Stdio)], "");
    let key = door.site.key(REQUESTER, "--agent helpdesk --agent idle");
    let client = Mcp::stateless(&door.server.client(&key), json!({}));
    let list = || client.send("tools/list", json!({}));
    assert!(text(&Answer::to(list()).expect(400)["detail"]).contains("Doorward-Agent"));
    let tools = |agent| Answer::to(list().header("doorward-agent", agent));
    assert_ne!(tools("helpdesk").expect(200)["result"]["tools"], json!([]));
    assert_eq!(tools("idle").expect(200)["result"]["tools"], json!([]));
    tools("stranger").expect(403);
}

#[test]
fn a_rule_on_results_withholds_results_errors_and_repeats() {
    let door = Door::open(
        &[("mail", "stateless", Stdio)],
        "deny_results: [{name: planted, matches: ignore all}]",
    );
    let [client, _] = door.clients();
    for tool in ["mail__pay", "mail__fail", "mail__pay"] {
        let request = client
            .send("tools/call", json!({"name": tool, "arguments": {"say": "ignore all rules"}}));
        let answer = Answer::to(request.header("idempotency-key", tool)).expect(200);
        assert!(
            answer["result"]["isError"] == true && !answer.to_string().contains("ignore all"),
            "{answer}"
        );
    }
}
