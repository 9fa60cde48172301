//! Stand-ins at the tool door.

use super::*;
use crate::tool_door::support::{code, decision, messages};

#[test]
fn a_file_that_is_edited_and_written_back_is_whole_and_its_secrets_go_nowhere_else() {
    let world = World::new("");
    let shown = world.read_from("a", &settings());
    assert_eq!(stand_ins(&shown).len(), 2, "{shown}");
    let edit = |text: &str| json!({"file": text.replace("false", "true")});
    world.mcp().call("a__pay", edit(&shown));
    assert_eq!(world.last_call("a"), edit(&settings()));

    let refused = world.mcp().call("b__pay", edit(&shown));
    assert_eq!(code(&refused), REFUSED);
    assert!(words(&refused).contains("only go back to where it came from"), "{refused}");
    // A check would hand the value to the agent, which never had it.
    assert_eq!(world.run.verdict("a__pay", edit(&shown)), format!("deny {REFUSED}"));
    world.assert_keeps_none_of(&[PASSWORD, &token()]);
}

#[test]
fn a_restored_value_does_not_come_back_without_its_label() {
    let world = World::new("");
    let shown = world.read_from("a", &settings());
    for stand_in in stand_ins(&shown) {
        assert_eq!(world.read_from("a", &format!("x{stand_in}")), format!("x{stand_in}"));
    }
    assert_eq!(
        world.read_from("b", &format!("later: {PASSWORD}")),
        format!("later: {}", stand_ins(&shown)[0])
    );
    world.assert_keeps_none_of(&[PASSWORD, &token()]);
}

#[test]
fn a_pattern_is_restored_or_the_call_is_denied() {
    let world = World::new("redact: [{regex: 'C-[0-9]{4}', restore: true}, {regex: 'K-[0-9]{4}'}]");
    // Until the run has been shown it, the mask is only text.
    assert!(
        decision(&world.mcp().call("a__pay", json!({"note": "[REDACTED] [REDACTED:1a2b3c4d]"})))
            .is_null()
    );
    let shown = world.read_from("a", "C-1234 K-1234");
    let (restorable, plain) = shown.split_once(' ').unwrap();
    world.mcp().call("a__pay", json!({"customer": restorable}));
    assert_eq!(world.last_call("a"), json!({"customer": "C-1234"}));
    assert_eq!(plain, "[REDACTED]");
    assert_eq!(code(&world.mcp().call("a__pay", json!({"customer": plain}))), REFUSED);
}

#[test]
fn personal_data_is_restored_for_any_tool_and_is_judged_and_approved_as_it_is() {
    let world = World::new(
"redact: [{detect: email}]
approvals: {wait: 1ms}
rules: [{name: ask, tools: [b__pay], when: 'args.to.endsWith(\"shop.example\")', action: require_approval}]");
    let to = json!({"to": world.read_from("a", ADDRESS)});
    world.mcp().call("b__send_email", to.clone());
    assert_eq!(world.last_call("b"), json!({"to": ADDRESS}));

    let held = world.mcp().call("b__pay", to.clone());
    let path = format!("/v1/approvals/{}", text(&decision(&held)["approvalId"]));
    let approver = world.server.client(&world.site.key("approver@example.com", "--admin"));
    assert_eq!(approver.get(&path).expect(200)["args"]["to"], ADDRESS);
    assert_eq!(world.run.client.get(&path).expect(200)["args"], to);
    approver.decide(decision(&held), "approve").expect(200);
    assert!(!world.mcp().call("b__pay", to).to_string().contains(ADDRESS));
    assert_eq!(world.last_call("b"), json!({"to": ADDRESS}));
    world.assert_keeps_none_of(&[ADDRESS]);
}

#[test]
fn a_mandate_commits_to_the_stand_in_and_its_refusal_tells_no_value() {
    let world = World::new(
        "redact: [{detect: email}]
contracts: {mail: {criteria: {required: [to], properties: {to: {type: string}}}, evidence: {required: [to], properties: {to: {type: string}}},
  examples: {criteria: {to: a}, evidence: {to: a}}, checks: [{evidence: to, equal: to}]}}
rules: [{name: commit, tools: [a__pay], action: require_mandate, contract: mail, bind: {to: args.to}}]",
    );
    let to = world.read_from("a", ADDRESS);
    let refused = world.mcp().call("a__pay", json!({"to": to}));
    assert_eq!(decision(&refused)["criteria"], json!({"to": to}), "{refused}");
    assert!(!refused.to_string().contains(ADDRESS));
    let mandate = json!({"contractType": "mail", "criteria": {"to": to}});
    let mandate = world.run.client.post("/v1/mandates", mandate).expect(201);
    world.mcp().call("a__pay", json!({"to": to, "mandateId": mandate["id"]}));
    assert_eq!(world.last_call("a"), json!({"to": ADDRESS}));
}

#[test]
fn a_stand_in_survives_a_restart_and_is_nothing_to_another_run() {
    let mut world = World::new("");
    let shown = world.read_from("a", &token());
    let World { server, .. } = world;
    server.stop();
    world.server = world.site.serve();
    (world.run, world.key) = (world.run.on(&world.server), world.server.client(&world.key.key));
    world.mcp().call("a__pay", json!({"key": shown}));
    assert_eq!(world.last_call("a"), json!({"key": token()}));
    assert_eq!(world.read_from("a", &token()), shown);

    world.run.close();
    world.run = world.key.open("coder");
    assert_eq!(code(&world.mcp().call("a__pay", json!({"key": shown}))), REFUSED);
    assert_ne!(world.read_from("a", &token()), shown);
}

#[test]
fn a_stand_in_holds_on_another_node() {
    if postgres().is_none() {
        return eprintln!("skipped: two nodes need PostgreSQL");
    }
    let world = World::new("");
    let other = world.site.serve();
    let elsewhere = Mcp::stateless(&world.run.on(&other).client, json!({}));
    elsewhere.call("a__pay", json!({}));
    let shown = world.read_from("a", &settings());
    elsewhere.call("a__pay", json!({"file": shown}));
    assert_eq!(world.last_call("a"), json!({"file": settings()}));
}

#[test]
fn calls_side_by_side_all_keep_their_values() {
    let world = World::new("redact: [{detect: email}]");
    let address = |n| format!("customer{n}@shop.example");
    let shown = in_parallel(12, |n| world.read_from("a", &address(n)));
    world.mcp().call("a__pay", json!({"all": shown}));
    assert_eq!(world.last_call("a"), json!({"all": (0..12).map(address).collect::<Vec<_>>()}));
}

#[test]
fn a_full_tree_gives_the_plain_mask_and_keeps_what_it_has() {
    let world = World::new("redact: [{detect: email}]");
    let many: String = (0..10_001).map(|n| format!("c{n}@shop.example ")).collect();
    let shown = world.report("list", &many);
    assert_eq!(stand_ins(&shown).len(), 10_000);
    assert!(shown.ends_with("[REDACTED] "));
    assert_eq!(
        world.run.check("mail", json!({"to": stand_ins(&shown)[7]}))["args"]["to"],
        "c7@shop.example"
    );
    assert_eq!(world.run.verdict("mail", json!({"to": "[REDACTED]"})), format!("deny {REFUSED}"));
}

#[test]
fn a_card_is_kept_from_the_ledger_alone_and_a_repeat_still_has_it() {
    let world = World::new("");
    let params =
        json!({"name": "a__pay", "arguments": {"card": CARD, "number": 4_111_111_111_111_111_u64}});
    for _ in 0..2 {
        let request =
            world.mcp().send("tools/call", params.clone()).header("idempotency-key", "once");
        assert!(words(&messages(request).last().unwrap()).contains(CARD));
    }
    assert_eq!(world.last_call("a"), params["arguments"]);
    world.assert_keeps_none_of(&[CARD, "4111111111111111"]);
    let events = json!(world.run.events());
    assert!(!stand_ins(&events.to_string()).is_empty());
}
