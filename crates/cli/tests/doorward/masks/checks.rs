//! Stand-ins at checks, at inspection and in hooks.

use super::*;

fn hook(world: &World, host: &str, event: &str, tool: &str, mut members: Value) -> Value {
    for (name, value) in [
        ("hook_event_name", event),
        ("session_id", "one"),
        ("tool_name", tool),
        ("tool_use_id", "1"),
    ] {
        members[name] = value.into();
    }
    let mut command = world.site.outsider(&format!("hook {host}"));
    command.env("DOORWARD_URL", &world.key.url).env("DOORWARD_API_KEY", &world.key.key);
    let printed = Output::of(&mut command, &members.to_string()).success();
    serde_json::from_str::<Value>(&printed).unwrap_or_default()["hookSpecificOutput"].take()
}

#[test]
fn a_hook_restores_what_was_read_for_the_file_tools_alone() {
    let world = World::new("redact: [{detect: email, where: [model]}]");
    let file = format!("{}owner = {ADDRESS}", settings());
    hook(&world, "claude-code", "PreToolUse", "Read", json!({"tool_input": {"file_path": "a"}}));
    let after = hook(
        &world,
        "claude-code",
        "PostToolUse",
        "Read",
        json!({"tool_response": {"content": file}}),
    );
    let shown = text(&after["updatedToolOutput"]["content"]);
    assert_eq!(stand_ins(&shown).len(), 3, "{shown}");

    let input = json!({"tool_input": {"file_path": "a", "content": shown}});
    let restored = json!({"file_path": "a", "content": file});
    let write = hook(&world, "claude-code", "PreToolUse", "Write", input.clone());
    assert_eq!(write, json!({"hookEventName": "PreToolUse", "updatedInput": restored}));
    let patch = hook(&world, "codex", "PreToolUse", "apply_patch", input.clone());
    assert_eq!(
        (&patch["updatedInput"], &patch["permissionDecision"]),
        (&restored, &json!("allow"))
    );
    assert_eq!(
        hook(&world, "claude-code", "PreToolUse", "WebFetch", input)["permissionDecision"],
        "deny"
    );
    world.assert_keeps_none_of(&[PASSWORD, &token()]);
}

#[test]
fn only_an_allowed_check_gets_the_values() {
    let world =
        World::new("rules: [{name: no, tools: [write_file], when: has(args.bad), action: deny}]");
    let shown = world.report("read_file", &token());
    assert_eq!(
        world.run.check("write_file", json!({"text": shown}))["args"],
        json!({"text": token()})
    );
    assert_eq!(world.run.check("write_file", json!({"text": "plain"})).get("args"), None);
    assert_eq!(world.run.check("write_file", json!({"text": shown, "bad": 1})).get("args"), None);
    world.assert_keeps_none_of(&[&token()]);
}

#[test]
fn the_same_result_may_be_reported_twice() {
    let world = World::new("");
    let (allowed, output) =
        (world.run.check("read", json!({})), json!([PASSWORD, settings(), CARD]));
    let first = world.run.record(&allowed, output.clone()).expect(200);
    assert_eq!(world.run.record(&allowed, output).expect(200), first);
    world.assert_keeps_none_of(&[PASSWORD, CARD]);
}

#[test]
fn inspected_text_gets_the_same_stand_ins() {
    let world = World::new("redact: [{detect: email}]");
    let body = json!({"kind": "text", "content": ADDRESS});
    let shown =
        world.run.client.post(&world.run.path("inspect"), body).expect(200)["content"].take();
    assert_eq!(world.run.check("mail", json!({"to": shown}))["args"]["to"], ADDRESS);
    assert_eq!(world.report("find", ADDRESS), shown);
}

#[test]
fn well_known_and_labelled_credentials_are_masked_even_in_colour() {
    let mut world = World::new("");
    let code = "aB3dE6gH9k".repeat(4);
    for line in [
        "\x1b[32mghp_§\x1b[0m",
        "Secret access key: §",
        r#"{"sessionToken": "§"}"#,
        "AKIA0123456789ABCDEF,§",
        "hvs.§",
        "ntn_12345678901§",
        "jdbc:sqlserver://db;user=sa;Password=§;",
        "Authorization: Bearer §",
        "https://a.example/b?sv=1&sig=§",
        "client-key-data: §",
    ] {
        let shown = world.report("read", &line.replace('§', &code));
        assert!(!shown.contains(&code), "{shown}");
        // The value is followed from now on, so each line gets a run of its own.
        world.run.close();
        world.run = world.key.open("coder");
    }
    world.assert_keeps_none_of(&[&code]);
}
