//! Finding and erasing by a value that the ledger has only masked.

use super::*;

fn found(world: &World, search: &str) -> Vec<String> {
    let lines = world.site.run(&format!("audit --json {search}")).success();
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.map(|event| format!("{} {}", text(&event["type"]), text(&event["name"]))).collect()
}

#[test]
fn an_auditor_finds_and_erases_the_calls_of_a_value_in_any_spacing() {
    let world = World::new("redact: [{detect: email}]");
    world.run.check("charge", json!({"card": CARD}));
    world.key.open("coder").check("note", json!({"text": "was 4111-1111-1111-1111."}));
    world.run.check("other", json!({"card": "5555 5555 5555 4444"}));
    assert_eq!(found(&world, "--arg card=4111111111111111"), ["call charge"]);
    assert_eq!(found(&world, "--value 4111111111111111"), ["call charge", "call note"]);

    let to = json!({"to": world.report("find", ADDRESS)});
    world.run.check("mail", to.clone());
    let value = format!("--value {}", ADDRESS.to_uppercase());
    assert_eq!(found(&world, &value), ["result find", "call mail"]);
    let admin = world.server.client(&world.site.key("admin@example.com", "--admin"));
    world.site.remote(&admin, &format!("audit erase {value}")).says(0, "Erased 2 payloads");
    assert!(found(&world, &value).is_empty());
    assert_eq!(world.run.verdict("mail", to), format!("deny {REFUSED}"));
    assert_eq!(found(&world, "--value 5555555555554444"), ["call other"]);
    world.site.run("audit verify").success();
}

#[test]
fn a_runs_values_go_with_its_erasure_and_with_its_close() {
    let world = World::new("");
    let shown = json!({"text": world.report("read", &token())});
    assert!(world.site.stores("mask-page/"));
    world.site.run(&format!("audit erase --run {}", world.run.id)).success();
    assert_eq!(world.run.verdict("write", shown.clone()), format!("deny {REFUSED}"));
    assert!(!world.site.stores("mask-page/"));

    world.report("read", &token());
    assert_eq!(world.run.verdict("write", shown), "allow");
    world.run.close();
    world.site.run("audit erase --older-than 2000-01-01").success();
    assert!(!world.site.stores("mask-page/"));
}
