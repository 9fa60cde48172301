//! The tools for a policy's author: lint, replay and suggest.

mod replay;
mod suggest;

use serde_json::{Value, json};

use crate::harness::*;

/// What `policy replay` makes of `draft`.
#[track_caller]
fn replayed(site: &Site, draft: &str, options: &str) -> Value {
    site.write("draft.yaml", draft);
    site.run(&format!("policy replay draft.yaml --json {options}")).json()
}

/// Each group as `COUNT FROM>TO RULE`, with the code in place of a rule that it lacks.
fn groups(changes: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        let reason = it["rule"].as_str().or(it["code"].as_str()).unwrap_or_default();
        format!("{} {}>{} {reason}", it["count"], text(&it["from"]), text(&it["to"]))
    };
    changes.as_array().expect("a list").iter().map(describe).collect()
}

/// Each group of unknown verdicts as `COUNT CAUSE`.
fn unknowns(replay: &Value) -> Vec<String> {
    let groups = replay["unknowns"].as_array().expect("a list").iter();
    groups.map(|it| format!("{} {}", it["count"], text(&it["cause"]))).collect()
}

#[test]
fn lint_names_the_place_and_exits_by_what_it_found() {
    let site = Site::new("roles:\n  coder: {exec: [[sh, '...']]}\n");
    let found = site.run("policy lint");
    assert!(found.status == 1 && found.stdout.starts_with("doorward.yaml:2:18: "), "{found:?}");
    let found: Value = site.run("policy lint --json").stdout.parse().unwrap();
    let finding = &found["findings"][0];
    assert_eq!(json!([finding["check"], finding["line"]]), json!(["any_program", 2]));

    site.write(
        "agt.yaml",
        "rules: [{name: r, condition: {field: toolname, operator: eq, value: x}, action: deny}]",
    );
    site.run("policy lint agt.yaml").says(1, "did you mean `tool_name`?");
    site.write("broken.yaml", "rolez: {}");
    site.run("policy lint broken.yaml").says(2, "did you mean `roles`?");
    site.run("init --policy starter.yaml").success();
    site.run("policy lint starter.yaml").says(0, "0 findings");
}
