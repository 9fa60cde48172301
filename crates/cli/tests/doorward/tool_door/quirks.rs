//! Servers that stray from the protocol as real ones do.

use std::process::Command;

use serde_json::json;

use super::support::*;
use crate::harness::*;

#[test]
fn a_servers_habits_lose_no_answer_and_hold_up_no_call() {
    let script = repository("tests/mcp/quirky.mjs");
    let web = Server::start(Command::new("node").arg(&script).arg("0"));
    let servers = json!({
        "local": {"command": ["node", script], "timeout": "20s"},
        "web": {"url": format!("{}/mcp", web.url)},
        "away": {"url": format!("{}/away", web.url)},
        "absent": {"command": ["no-such-program"]},
    });
    let grants = "roles: {all: {tools: ['*']}}\nagents: {helpdesk: {role: all}}";
    let site = Site::new(&format!("{grants}\nservers: {servers}"));
    let (_server, agent) = site.serve_agents(&["helpdesk"]);
    let client = Mcp::handshake(&agent, json!({}));
    for server in ["local", "web"] {
        assert_eq!(words(&client.call(&format!("{server}__cut"), json!({}))), "\\ud83d 😀\u{fffd}");
    }
    for (tool, said) in [
        ("local__nan", "not a JSON object"),
        ("web__nan", "not a JSON object"),
        ("away__cut", "must give its final address"),
        ("absent__cut", "its program is not found"),
    ] {
        let answer = client.call(tool, json!({})).to_string();
        assert!(answer.contains(said), "{answer}");
    }
}
