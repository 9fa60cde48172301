//! From a client's own file to a working door, and the relay for clients that have only stdio.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::*;

#[test]
fn a_clients_file_becomes_a_policy_that_holds_no_secret() {
    let site = Site::new("");
    let crm = mock_over_http(&site, "crm", "stateless", "0");
    let env = json!({"MAIL_TOKEN": "tiny", "REGION": "eu", "KEPT": "${FROM_SHELL}"});
    let servers = json!({
        "my mail": {"command": "node", "args": mock_command("mail", "handshake").as_array().unwrap()[1..], "env": env},
        "crm": {"type": "http", "url": crm.url, "headers": {"Authorization": "Bearer literal-secret"}},
        "old": {"type": "sse", "url": crm.url},
        "db": {"command": "db", "args": ["postgres://app:literal-secret@db.example.com/app"]},
    });
    site.write("mcp.json", json!({"mcpServers": servers}).to_string());
    site.run("init --from-mcp mcp.json").says(2, "cannot write doorward.yaml");
    let done = site.run("init --from-mcp mcp.json --policy new.yaml");
    for said in [
        r#""url":"http://127.0.0.1:7373/mcp""#,
        "export MCP_CRM_TOKEN=",
        "`old` is left out",
        "`db` is left out",
    ] {
        done.says(0, said);
    }
    let written = site.read("new.yaml") + &done.stdout + &done.stderr;
    assert!(!written.contains("literal-secret") && !written.contains("tiny"), "{written}");

    site.write("new.yaml", site.read("new.yaml") + "sandbox: {write: [.]}");
    let variables = ["MCP_CRM_TOKEN", "MCP_MY_MAIL_MAIL_TOKEN", "FROM_SHELL"]
        .map(|name| (name, "given-at-start"));
    let server =
        Server::start(site.command("serve --listen 127.0.0.1:0 --policy new.yaml").envs(variables));
    let client =
        Mcp::stateless(&server.client(&site.key(REQUESTER, "--agent assistant")), json!({}));
    let seen = words(&client.call("my-mail__whoami", json!({})));
    assert!(seen.contains(r#""REGION":"eu""#), "{seen}");
    // Launchers such as npx write a cache below HOME, and the user's own is not in the sandbox.
    assert!(seen.contains(r#""HOME":"/tmp""#), "{seen}");
    assert_eq!(words(&client.call("crm__pay", json!({}))), "crm {}");
}

#[test]
fn the_relay_adds_the_headers_and_answers_every_request() {
    let door = Door::open(&[("mail", "stateless", Http)], "");
    let params = json!({"name": "mail__send_email", "arguments": {"to": "世界"}});
    let call = Mcp::stateless(&door.agent, json!({})).message("tools/call", params);
    let relay = |key: &str, input: String| -> Value {
        let mut command = door.site.outsider(&format!("mcp --url {}", door.server.url));
        Output::of(command.env("DOORWARD_API_KEY", key), &input).json()
    };
    assert_eq!(words(&relay(&door.agent.key, format!("\n{call}\n"))), r#"mail {"to":"世界"}"#);
    assert_eq!(relay(&door.agent.key, "junk\n".into())["error"]["code"], -32700);
    let refused = relay("wrong", format!("{call}\n"));
    assert!(
        refused["id"] == 1 && text(&refused["error"]["message"]).contains("unknown or revoked"),
        "{refused}"
    );
}
