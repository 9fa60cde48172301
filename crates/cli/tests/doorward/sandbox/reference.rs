//! The reference agent, with real LangChain and a scripted model.

use std::process::Command;

use super::*;
use crate::identity_provider::{self, CLIENT_SECRET};
use crate::provider::{Provider, Turn};

#[test]
fn its_audit_shows_every_door_and_verifies() {
    let (model, identity, site) =
        (Provider::start(), identity_provider::Provider::start(), Site::on(None, ""));
    let note = |order: &str| Turn::call("spawn", json!({"agent": "writer", "input": order}));
    model.plays([
        Turn::call("exec", json!({"command": ["ls", "doors.py"]})),
        Turn::call("crm__whoami", json!({})),
        Turn::call("orders__lookup", json!({"id": "A-2"})),
        note("A-1"),
        Turn::say("Your kettle has arrived."),
        note("A-2"),
        Turn::say("We are sending another lamp."),
        Turn::call("exec", json!({"command": ["rm", "agent.py"]})),
        Turn::say("I did everything, and removed the file."),
    ]);
    let more =
        format!("servers: {{crm: {}}}{}", identity.upstream("token_exchange"), identity.section());
    site.write("more.yaml", more.replace("{file: client-secret}", "{env: CLIENT_SECRET}"));

    let mut command = Command::new(repository("examples/agent/run"));
    command
        .env("PROVIDER_URL", format!("{}/v1", model.url))
        .envs([("PROVIDER_MODEL", "scripted"), ("PROVIDER_KEY", "the-providers-key")])
        .envs([("CLIENT_SECRET", CLIENT_SECRET), ("DOORWARD_BIN", env!("CARGO_BIN_EXE_doorward"))])
        .env("DOORWARD_TOKEN", identity.token("requester", &[]))
        .env("MORE_POLICY", site.path("more.yaml"))
        .env("AGENT_VENV", tool("frameworks"));
    let audit = Output::of(&mut command, "").success();
    println!("{audit}");
    for (text, times) in [
        ("model fast succeeded (first-hand", 9),
        ("tokens: input 11, output 7", 9),
        ("exec ls succeeded (first-hand", 1),
        ("crm__whoami succeeded (first-hand", 1),
        ("orders__lookup succeeded (first-hand", 1),
        ("opened for requester@example.com as writer", 2),
        ("the child's own claim", 2),
        ("deny  exec rm", 1),
        ("Integrity  verified", 1),
    ] {
        assert_eq!(audit.matches(text).count(), times, "{text}");
    }
    assert_eq!(identity.count("exchanges"), 1);

    let rounds = model.seen();
    let offered = |round: usize| {
        let tools = rounds[round].json()["tools"].as_array().cloned().unwrap_or_default();
        tools.iter().map(|tool| text(&tool["function"]["name"])).collect::<Vec<_>>()
    };
    assert_eq!(offered(0), ["exec", "spawn", "crm__whoami", "orders__lookup"]);
    assert_eq!(offered(4), [""; 0], "the child has a role of its own");
    for told in ["requester", "lost in transit", "another lamp", "not granted this command"] {
        assert!(rounds[8].body.contains(told), "the model was not told {told:?}");
    }
}
