//! AGT documents at the gate, and the rules behind the places where they depart from AGT.

use doorward_policy::{Documents, Kind, Layer, Mistakes, Source};
use doorward_value::json;

use crate::support::{Gate, OPEN};

pub fn documents(text: &str) -> Result<Documents, Mistakes> {
    Documents::load(&[Source { name: "agt.yaml".into(), text: text.into() }])
}

/// One rule, over the opposite default.
pub fn document(action: &str, field: &str, operator: &str, value: &str) -> String {
    let default = if action == "deny" { "allow" } else { "deny" };
    format!(
        "defaults: {{action: {default}}}\nrules:\n  - name: r\n    action: {action}\n    \
         condition: {{field: {field}, operator: {operator}, value: {value}}}\n"
    )
}

fn behind_gate(document: &str) -> Gate {
    Gate::of(&[("doorward.yaml", &format!("{OPEN}include: [agt.yaml]")), ("agt.yaml", document)])
}

#[test]
fn one_gate_asks_both_engines() {
    let root = "roles: {support: {tools: [lookup_order, issue_refund]}}
agents: {bot: {role: support}}
include: [refunds.yaml]";
    let mut gate = Gate::of(&[
        ("doorward.yaml", root),
        ("refunds.yaml", &document("deny", "amount", "gt", "100")),
    ]);
    assert_eq!(gate.call("lookup_order", "{}"), "allow");
    assert_eq!(gate.call("issue_refund", r#"{"amount": 40}"#), "allow");
    let big = gate.objection("issue_refund", r#"{"amount": 4000}"#);
    assert_eq!((big.layer, big.rule.as_deref()), (Layer::Document, Some("r")));
    assert_eq!(gate.objection("delete_order", r#"{"amount": 4000}"#).layer, Layer::Grant);
}

#[test]
fn both_readings_of_a_shadowed_field_are_judged() {
    for field in ["tool", "tool_name", "action"] {
        let args = |value: &str| format!(r#"{{"{field}": "{value}"}}"#);
        let mut gate = behind_gate(&document("deny", field, "eq", "delete"));
        assert_eq!(gate.call("delete", &args("read")), "rule_denied");
        assert_eq!(gate.call("read", &args("delete")), "rule_denied");
        assert_eq!(gate.call("read", &args("list")), "allow");
        let mut gate = behind_gate(&document("allow", field, "eq", "read"));
        assert_eq!(gate.call("delete", &args("read")), "default_denied");
    }
    let mut gate = behind_gate(&document("allow", "agent_id", "eq", "root"));
    assert_eq!(gate.call("x", r#"{"agent_id": "root"}"#), "default_denied");
}

#[test]
fn arguments_also_stand_under_args() {
    let mut gate = behind_gate(&document("allow", "args.amount", "lt", "100"));
    assert_eq!(gate.call("pay", r#"{"amount": 5}"#), "allow");
    for args in [
        r#"{"amount": 500, "args.amount": 5}"#,
        r#"{"amount": 500, "args": {"amount": 5}}"#,
        r#"{"amount": 5, "args.amount": 500}"#,
    ] {
        assert_eq!(gate.call("pay", args), "default_denied", "{args}");
    }
}

#[test]
fn a_tool_is_known_with_and_without_its_version() {
    for (action, operator, value, expected) in [
        ("deny", "eq", "pay", "rule_denied"),
        ("deny", "in", "[pay@2]", "rule_denied"),
        ("deny", "eq", "pay@1", "allow"),
        ("deny", "not_in", "[pay]", "allow"),
        ("deny", "matches", "^pay$", "rule_denied"),
        ("allow", "eq", "pay", "allow"),
        ("allow", "ne", "pay", "default_denied"),
    ] {
        let mut gate = behind_gate(&document(action, "tool", operator, value));
        assert_eq!(gate.call("pay@2", "{}"), expected, "{action} {operator} {value}");
    }
}

#[test]
fn audit_rules_tag_and_the_allowlist_holds() {
    let mut gate =
        behind_gate(&(document("audit", "tool", "matches", ".") + "tool_allowlist: [read]"));
    assert_eq!(gate.judge(Kind::Tool, "read", r#"{"tool": "x"}"#).tags, ["r".into()]);
    assert_eq!(
        ["read@1", "write"].map(|tool| gate.call(tool, "{}")),
        ["allow", "skill_not_granted"]
    );
}

#[test]
fn doubt_refuses_and_nothing_else_changes() {
    for (action, operator, value, given, allowed) in [
        ("deny", "in", "[22, ssh]", r#""22""#, false),
        ("deny", "in", "[22, ssh]", r#""http""#, true),
        ("deny", "in", "[SE, NO]", r#""NO""#, false),
        ("deny", "contains", "22", r#"["22"]"#, false),
        ("deny", "contains", "admin", r#"[["admin"]]"#, false),
        ("deny", "contains", "admin", r#"[1, null, "user"]"#, true),
        ("deny", "eq", "{port: 22}", r#"{"port": "22"}"#, false),
        ("deny", "gt", "100", "100.00000000000000001", false),
        ("deny", "gt", "1_000", "1000.0", true),
        ("deny", "gt", "100", "1e999999", false),
        ("deny", "eq", "0x10", "16", false),
        ("deny", "gt", "'500'", r#""4,000""#, false),
        ("deny", "gt", "[1, 2]", "[1, 2, 0]", false),
        ("deny", "matches", "'^1000$'", "1e3", false),
        ("deny", "ne", "null", "null", true),
        ("allow", "eq", "-9223372036854775808", "-9.223372036854776e18", true),
        ("allow", "in", "'read, list'", r#""list""#, true),
        ("allow", "in", "'read, list'", r#""""#, false),
        ("allow", "matches", r"'^\d+$'", "42", true),
    ] {
        let documents = documents(&document(action, "x", operator, value)).unwrap();
        let context = json::parse(format!(r#"{{"x": {given}}}"#).as_bytes()).unwrap();
        assert_eq!(
            documents.evaluate(&context).allowed,
            allowed,
            "{action} {given} {operator} {value}"
        );
    }
}

#[test]
fn what_cannot_be_honoured_is_a_load_error_that_says_so() {
    let plain = document("deny", "x", "eq", "1");
    for (text, expected) in [
        (plain.clone() + "inherit: false", "folder mode"),
        (plain.clone() + "scope: 'src/*'", "folder mode"),
        (plain.clone() + "    override: true", "folder mode"),
        (
            plain.clone() + "    dynamic_condition: {type: day_of_week}",
            "`dynamic_condition` is not supported",
        ),
        (plain.clone() + "    priorty: 1", "did you mean `priority`?"),
        (plain.clone() + "    priority: 1.5", "must be a whole number"),
        (plain.replace("defaults: {action", "defaults: {actoin"), "did you mean `action`?"),
        (document("escalate", "x", "eq", "1"), "unknown value `escalate`"),
        (document("deny", "x", "EQ", "1"), "did you mean `eq`?"),
        (document("deny", "x", "eq", "0123"), "as an octal number"),
        (document("deny", "x", "in", "[22:30]"), "in base 60"),
        (document("deny", "x", "gt", ".nan"), "that JSON does not have"),
        (
            "rules: [{name: r, condition: \"a == 1\", action: deny}]".into(),
            "another of AGT's dialects",
        ),
        ("rules:".into(), "must be a list"),
        (String::new(), "expected a mapping"),
    ] {
        let told = documents(&text).unwrap_err().to_string();
        assert!(told.contains(expected), "{text}\n{told}");
    }
    assert!(
        documents(
            &(plain
                + "    override: false\n    dynamic_condition: null\ninherit: true\nscope: null")
        )
        .is_ok()
    );
}

#[test]
fn settings_without_effect_are_warned_of() {
    let documents =
        documents("defaults: {action: allow, max_tokens: 10}\nnetwork_allowlist: []").unwrap();
    let messages: Vec<_> = documents.warnings().iter().map(|warning| &warning.message).collect();
    assert_eq!(messages, ["no decision depends on `max_tokens`, here or in AGT"]);
}
