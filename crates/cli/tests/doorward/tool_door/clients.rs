//! The official clients, with the reference servers behind the door.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

const POLICY: &str = "
roles:
  support:
    tools: [files__read_text_file, files__write_file, 'all__trigger-*', all__echo]
    prompts: [all__simple-prompt]
    resources: ['all__demo://resource/static/*']
agents: {helpdesk: {role: support}}
rules:
  - {name: no_keys, tools: ['files__*'], when: 'args.path.endsWith(\".key\")', action: deny}
  - {name: second_look, tools: [files__write_file], action: require_approval}
redact: [{regex: 'ACME-\\d{8}'}]
";

/// Each script goes through the door in both eras, over HTTP and through the relay.
fn run_through_the_door(script: impl Fn(&[(&str, &str)]) -> String) {
    let site = Site::new("");
    let (folder, program) =
        (site.path("docs"), |name| tool(&format!("mcp-node/node_modules/.bin/{name}")));
    std::fs::create_dir(&folder).expect("a scratch folder");
    site.write("docs/note.txt", "The account is ACME-12345678.");
    let servers = json!({
        "files": {"command": [program("mcp-server-filesystem"), folder]},
        "all": {"command": [program("mcp-server-everything"), "stdio"]},
    });
    site.write("doorward.yaml", format!("{POLICY}servers: {servers}"));
    let (server, agent) = site.serve_agents(&["helpdesk"]);
    // On a busy machine these servers can take longer to start than a list waits.
    let pinned = || site.events().iter().filter(|event| event["type"] == "tools_pinned").count();
    eventually("both servers", || (pinned() == 2).then_some(()));
    let printed = script(&[
        ("DOORWARD", env!("CARGO_BIN_EXE_doorward")),
        ("DOORWARD_URL", &server.url),
        ("DOORWARD_API_KEY", &agent.key),
        ("APPROVER_KEY", &site.key("approver@example.com", "--admin")),
        ("FOLDER", &folder.to_string_lossy()),
    ]);
    assert_eq!(printed, "http 2025-11-25\nhttp 2026-07-28\nstdio 2025-11-25\nstdio 2026-07-28\n");
    let events = site.events();
    let count = |key: &str, value: &str| events.iter().filter(|event| event[key] == value).count();
    assert_eq!(
        [
            count("verdict", "hold"),
            count("code", "rule_denied"),
            count("code", "skill_not_granted")
        ],
        [4; 3]
    );
    assert_eq!(
        (count("verdict", "allow"), count("type", "tools_withheld")),
        (count("type", "result"), 0)
    );
    assert!(!site.stores("ACME-12345678"));
}

#[test]
fn the_python_client_is_allowed_denied_held_and_redacted() {
    run_through_the_door(|variables| python("mcp-python", "mcp_client.py", variables));
}

#[test]
fn the_typescript_client_is_allowed_denied_held_and_redacted() {
    run_through_the_door(|variables| {
        let mut node = Command::new("node");
        node.arg(repository("tests/clients/mcp_client.cjs")).envs(variables.iter().copied());
        Output::of(node.env("NODE_PATH", tool("mcp-node/node_modules")), "").success()
    });
}
