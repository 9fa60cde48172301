//! Servers that fail, their processes and their secrets.

use reqwest::Method;
use serde_json::{Value, json};

use super::support::*;
use crate::harness::*;

/// How many mocks, and processes that they bred, are at work in the site's folder.
fn running(site: &Site) -> usize {
    let processes = std::fs::read_dir("/proc").expect("Linux").flatten().map(|entry| entry.path());
    let here =
        processes.filter(|it| it.join("cwd").read_link().is_ok_and(|cwd| cwd == site.path("")));
    let names = here.flat_map(|process| process.join("exe").read_link());
    names.filter(|program| program.ends_with("node") || program.ends_with("sleep")).count()
}

#[test]
fn two_servers_cannot_share_a_prefix() {
    let site = Site::new("servers: {a: {command: [a], prefix: ''}, b: {command: [b], prefix: ''}}");
    site.run("policy test").says(2, "`b` has the same prefix as `a`");
}

#[test]
fn one_server_serves_while_another_is_down_and_that_one_recovers() {
    let mut door = Door::open(&[("crm", "handshake", Http), ("mail", "handshake", Stdio)], "");
    let [client, _] = door.clients();
    let port = door.mocks["crm"].url.rsplit(':').next().unwrap().to_owned();
    assert_eq!(words(&client.call("crm__pay", json!({}))), "crm {}");

    // It restarts, and forgets its session.
    door.mocks.clear();
    door.mocks.insert("crm", mock_over_http(&door.site, "crm", "handshake", &port));
    assert_eq!(words(&client.call("crm__pay", json!({}))), "crm {}");
    assert_eq!(door.calls("crm").len(), 2);

    // It dies in mid-call, and the call is not sent again.
    assert!(words(&client.call("crm__crash", json!({}))).contains("may or may not"));
    eventually("a denial", || {
        (decision(&client.call("crm__pay", json!({})))["code"] == "server_unavailable")
            .then_some(())
    });
    assert_eq!(words(&client.call("mail__pay", json!({}))), "mail {}");

    // It comes back, in the other era.
    door.mocks.insert("crm", mock_over_http(&door.site, "crm", "stateless", &port));
    assert_eq!(words(&client.call("crm__pay", json!({}))), "crm {}");
    assert_eq!(door.calls("crm").len(), 4);

    assert!(words(&client.call("mail__crash", json!({}))).contains("may or may not"));
    assert_eq!(words(&client.call("mail__pay", json!({}))), "mail {}");
    assert_eq!(door.calls("mail").len(), 3);
}

#[test]
fn a_server_that_is_down_uses_up_no_limit_and_a_new_policy_needs_no_restart() {
    let policy = |servers: Value| {
        format!(
            "{GRANTS}servers: {servers}\nrules: [{{name: once, tools: ['*pay'], limit: {{max: 1, per: ever}}}}]"
        )
    };
    let site = Site::new(&policy(json!({"mail": {"command": ["/no/such/program"]}})));
    let (_server, agent) = site.serve_agents(&["helpdesk"]);
    let client = Mcp::handshake(&agent, json!({}));
    assert!(client.list("tools", "name").is_empty());
    assert_eq!(code(&client.call("mail__pay", json!({}))), "server_unavailable");

    let apply = |servers| {
        (site.write("doorward.yaml", policy(servers)), site.run("policy apply").success())
    };
    apply(
        json!({"mail": {"command": mock_command("mail", "handshake"), "prefix": "", "timeout": "1s"}}),
    );
    assert_eq!(words(&client.call("pay", json!({}))), "mail {}");
    assert!(words(&client.call("slow", json!({}))).contains("took too long"));
    assert!(running(&site) > 0);
    apply(json!({}));
    assert!(client.list("tools", "name").is_empty());
    eventually("the server's end", || (running(&site) == 0).then_some(()));
}

#[test]
fn the_first_list_waits_for_a_process_that_is_slow_to_start() {
    let quick = mock_command("crm", "stateless");
    let slow = json!(["sh", "-c", "sleep 11; exec node $0 mail stateless", quick[1]]);
    let servers = json!({"crm": {"command": quick}, "mail": {"command": slow}});
    let site = Site::new(&format!("{GRANTS}servers: {servers}"));
    let (_server, agent) = site.serve_agents(&["helpdesk"]);
    let listed = Mcp::handshake(&agent, json!({})).list("tools", "name");
    assert!(
        ["crm__pay", "mail__pay"].iter().all(|it| listed.contains(&(*it).into())),
        "{listed:?}"
    );
}

#[test]
fn no_process_remains_of_fifty_connections_or_of_a_door_that_was_killed() {
    let mock = mock_command("mail", "handshake");
    let command = json!(["sh", "-c", "node $0 mail handshake; true", mock[1]]);
    let site = Site::new(&format!("{GRANTS}servers: {}", json!({"mail": {"command": command}})));
    let key = site.key(REQUESTER, "--agent helpdesk");
    for signal in ["TERM", "KILL"] {
        let server = site.serve();
        // A client that takes questions has a process of its own.
        for i in 0..if signal == "TERM" { 50 } else { 0 } {
            let own = i % 10 == 0;
            let client = Mcp::handshake(
                &server.client(&key),
                if own { json!({"elicitation": {}}) } else { json!({}) },
            );
            words(&client.call(if own { "mail__breed" } else { "mail__pay" }, json!({})));
            Answer::to(client.http(Method::DELETE)).expect(204);
            assert_eq!(client.send("ping", json!({})).send().unwrap().status(), 404);
        }
        eventually("the clients' own processes to end", || (running(&site) <= 1).then_some(()));
        words(&Mcp::stateless(&server.client(&key), json!({})).call("mail__breed", json!({})));
        eventually("the shared server and its offspring", || (running(&site) == 2).then_some(()));
        server.signal(signal);
        eventually("every process to end", || (running(&site) == 0).then_some(()));
    }
}

#[test]
fn a_server_gets_what_is_listed_and_its_secrets_appear_nowhere() {
    let site = Site::new("");
    let crm = mock_over_http(&site, "crm", "stateless", "0");
    let env =
        json!({"TOKEN": {"env": "MAIL_TOKEN"}, "PEM": {"file": site.path("pem")}, "MODE": "plain"});
    let servers = json!({
        "mail": {"command": mock_command("mail", "handshake"), "env": env, "auth": {"bearer": {"env": "MAIL_AUTH"}}, "token_env": "AUTH"},
        "crm": {"url": crm.url, "auth": {"bearer": {"env": "CRM_TOKEN"}}},
    });
    site.write("doorward.yaml", format!("{GRANTS}servers: {servers}"));
    site.write("pem", "first-line-of-a-secret\nsecond-line-of-a-secret\n");
    let secrets = [
        ("MAIL_TOKEN", "mail-token-4711"),
        ("MAIL_AUTH", "mail-auth-4712"),
        ("CRM_TOKEN", "crm-token-4713"),
    ];
    let key = site.key(REQUESTER, "--agent helpdesk");
    let mut serve = site.command("serve --listen 127.0.0.1:0 --log debug");
    let server = Server::start(serve.envs(secrets).env("UNLISTED", "yes"));
    let client = Mcp::handshake(&server.client(&key), json!({}));

    let mut seen: Value =
        serde_json::from_str(&words(&client.call("mail__whoami", json!({})))).unwrap();
    // These lead its clients to the HTTP door.
    seen["env"].as_object_mut().unwrap().retain(|_, it| !text(it).starts_with("/run/doorward/"));
    let path = std::env::var("PATH").unwrap();
    assert_eq!(
        seen["env"],
        json!({"PATH": path, "HOME": "/tmp", "LANG": "C.UTF-8", "MODE": "plain", "TOKEN": "[REDACTED]", "PEM": "[REDACTED]", "AUTH": "[REDACTED]"})
    );
    let echoed = client.call("crm__fail", json!({"say": "got"})).to_string();
    let received = journal(&site, "crm", "tools/call").remove(0);
    assert_eq!(received["headers"]["authorization"], "Bearer crm-token-4713");
    assert!(!received.to_string().contains(&key));
    assert!(site.events().iter().any(|event| event["detail"]["auth"] == "bearer"));

    let log =
        eventually("the server's log", || Some(server.log()).filter(|log| log.contains("TOKEN: ")));
    for secret in secrets.map(|(_, secret)| secret).into_iter().chain(["line-of-a-secret"]) {
        assert!(
            !log.contains(secret) && !echoed.contains(secret) && !site.stores(secret),
            "{secret}"
        );
    }
}

#[test]
fn people_do_not_share_a_process_or_a_session_unless_the_policy_says_so() {
    let site = Site::new("");
    let web = mock_over_http(&site, "web", "handshake", "0");
    let servers = json!({
        "own": {"command": mock_command("own", "stateless")},
        "all": {"command": mock_command("all", "handshake"), "shared": true},
        "web": {"url": web.url},
    });
    site.write("doorward.yaml", format!("{GRANTS}servers: {servers}"));
    let (server, first) = site.serve_agents(&["helpdesk"]);
    let second = server.client(&site.key("colleague@example.com", "--agent helpdesk"));
    for person in [&first, &second, &first, &second] {
        for name in ["own", "all", "web"] {
            words(&Mcp::handshake(person, json!({})).call(&format!("{name}__pay"), json!({})));
        }
    }
    let events = site.events();
    let pids = |name: &str| -> Vec<_> {
        let results =
            events.iter().filter(|it| it["detail"]["server"] == name && it["type"] == "result");
        results.map(|it| it["detail"]["pid"].clone()).collect()
    };
    let calls = journal(&site, "web", "tools/call");
    let sessions = calls.iter().map(|it| it["headers"]["mcp-session-id"].clone()).collect();
    for it in [pids("own"), sessions] {
        assert!(it[0] == it[2] && it[1] == it[3] && it[0] != it[1], "{it:?}");
    }
    assert_eq!(pids("all"), vec![pids("all")[0].clone(); 4]);
}

#[test]
fn a_secret_that_a_server_escapes_in_its_own_way_stays_out_of_the_log() {
    let script = "node -e 'console.error(encodeURIComponent(process.env.KEY)); console.error(\"started\")'; exec node $0 mail stateless";
    let command = json!(["sh", "-c", script, mock_command("mail", "stateless")[1]]);
    let site = Site::new("");
    let servers = json!({"mail": {"command": command, "env": {"KEY": {"file": site.path("key")}}}});
    site.write("doorward.yaml", format!("{GRANTS}servers: {servers}"));
    site.write("key", "hunter/Zq7+wombat=41");
    let (server, agent) = site.serve_agents(&["helpdesk"]);
    words(&Mcp::stateless(&agent, json!({})).call("mail__pay", json!({})));
    let log =
        eventually("its log", || Some(server.log()).filter(|log| log.contains("\"started\"")));
    assert!(!log.contains("wombat"), "{log}");
}
