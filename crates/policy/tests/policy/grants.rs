//! Identity, grants, versions and argument schemas.

use doorward_policy::{Kind, Layer, Person};

use crate::support::Gate;

const SUPPORT: &str = r#"
tools:
  txn-match: {version: 1}
  wire_payment: {risk: high}
  issue_refund:
    schema: {type: object, required: [amount], properties: {amount: {type: number, maximum: 1000}}}
roles:
  support:
    tools: [lookup_order, issue_refund@*, txn-match@1, "files__read_*", wire_payment@2, "@acme/find"]
    models: [fast, large@2026]
    exec: [[git, status], [wc, -l, "..."], [sleep, 5]]
    spawn: [researcher]
  research: {groups: [helpdesk]}
agents:
  bot: {role: support}
  researcher: {role: research, mode: observe}
"#;

#[test]
fn only_what_is_granted_runs() {
    let mut gate = Gate::new(SUPPORT);
    for (kind, name, expected) in [
        (Kind::Tool, "lookup_order", "allow"),
        (Kind::Tool, "Lookup_Order", "skill_not_granted"),
        (Kind::Tool, "files__read_text", "allow"),
        (Kind::Tool, "files__write_text", "skill_not_granted"),
        (Kind::Tool, "@acme/find", "allow"),
        (Kind::Tool, "fast", "skill_not_granted"),
        (Kind::Tool, "", "skill_not_granted"),
        (Kind::Model, "fast", "allow"),
        (Kind::Model, "large@2026", "allow"),
        (Kind::Model, "lookup_order", "model_not_granted"),
        (Kind::Spawn, "researcher", "allow"),
        (Kind::Spawn, "bot", "spawn_not_granted"),
    ] {
        assert_eq!(gate.code(kind, name, "{}"), expected, "{name}");
    }
}

#[test]
fn a_grant_admits_only_the_versions_that_it_names() {
    let mut gate = Gate::new(SUPPORT);
    for name in ["txn-match", "txn-match@1", "issue_refund", "issue_refund@9", "files__read_a@3"] {
        assert_eq!(gate.call(name, r#"{"amount": 1}"#), "allow", "{name}");
    }
    for name in ["txn-match@2", "txn-match@01", "txn-match@", "lookup_order@1", "wire_payment"] {
        assert_eq!(gate.call(name, "{}"), "skill_not_granted", "{name}");
    }
}

#[test]
fn a_version_does_not_dodge_a_risk_or_a_schema() {
    let mut gate = Gate::new(SUPPORT);
    assert_eq!(gate.call("wire_payment@2", "{}"), "high_risk_requires_gate");
    assert_eq!(gate.call("issue_refund@2", "{}"), "invalid_arguments");
}

#[test]
fn a_command_is_granted_by_its_exact_words() {
    let mut gate = Gate::new(SUPPORT);
    let mut exec = |argv: &str| gate.code(Kind::Exec, "git", &format!(r#"{{"command": {argv}}}"#));
    for argv in
        [r#"["git","status"]"#, r#"["wc","-l"]"#, r#"["wc","-l","a","b"]"#, r#"["sleep","5"]"#]
    {
        assert_eq!(exec(argv), "allow", "{argv}");
    }
    for argv in [
        r#"["git"]"#,
        r#"["git","status","-s"]"#,
        r#"["./git","status"]"#,
        r#"["wc","-l",1]"#,
        "[]",
        r#""git status""#,
    ] {
        assert_eq!(exec(argv), "exec_not_granted", "{argv}");
    }
}

#[test]
fn a_refusal_says_what_is_granted() {
    let reason = Gate::new(SUPPORT).objection("lookup_orders", "{}").reason;
    assert!(reason.contains("Did you mean `lookup_order`?"), "{reason}");
    assert!(reason.contains("`files__read_*`"), "{reason}");

    let reason = Gate::new(SUPPORT).objection(&"\u{1b}[2J".repeat(10_000), "{}").reason;
    assert!(reason.len() < 600 && !reason.contains('\u{1b}'), "{reason}");
}

#[test]
fn identity_is_enforced_even_on_an_observed_agent() {
    let mut gate = Gate::new(SUPPORT);
    let unknown = gate.acting_as("ghost").objection("lookup_order", "{}");
    assert_eq!((unknown.layer, unknown.code.as_str()), (Layer::Identity, "agent_not_found"));

    let outsider = gate.acting_as("researcher").objection("lookup_order", "{}");
    assert_eq!((outsider.layer, outsider.code.as_str()), (Layer::Identity, "person_not_in_group"));
    assert_eq!(gate.policy.admits("researcher", &gate.person), Err(outsider));

    gate.person = Person { groups: vec!["helpdesk".into()], ..gate.person };
    assert_eq!(gate.policy.admits("researcher", &gate.person), Ok(()));
    assert_eq!(gate.call("lookup_order", "{}"), "allow");
}

#[test]
fn a_schema_names_the_argument_but_not_its_value() {
    let mut gate = Gate::new(SUPPORT);
    for value in [r#""hunter2""#, "1000.00000000000000001", "1e999999999"] {
        let objection = gate.objection("issue_refund", &format!(r#"{{"amount": {value}}}"#));
        assert_eq!(objection.layer, Layer::Schema);
        assert!(!objection.reason.contains(value.trim_matches('"')), "{}", objection.reason);
    }
    let reason = gate.objection("issue_refund", r#"{"amount": "x"}"#).reason;
    assert!(reason.contains(r#"`args.amount` is not of type "number""#), "{reason}");
    assert!(gate.objection("issue_refund", "{}").reason.contains(r#""amount" is a required"#));
}
