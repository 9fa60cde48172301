//! Segregation of duties.

use crate::support::{Gate, load, mistakes};

fn separated(entry: &str) -> Gate {
    Gate::new(&format!(
        "roles: {{preparer: &all {{tools: ['*']}}, approver: *all, clerk: *all}}
agents: {{maker: {{role: preparer}}, checker: {{role: approver}}, clerk: {{role: clerk}}}}
separate: [{{roles: [preparer, approver], {entry}}}]
rules: [{{name: a_cap, tools: [pay], limit: {{sum: args.amount, max: 1, per: day}}}}]"
    ))
}

fn act(gate: &mut Gate, agent: &'static str, case: &str) -> String {
    gate.acting_as(agent).call("sign", &format!(r#"{{"id": {case}}}"#))
}

#[test]
fn a_case_spans_runs_in_both_directions() {
    let mut gate = separated("case: args.id");
    assert_eq!([(); 2].map(|()| act(&mut gate, "maker", "1")), ["allow", "allow"]);
    gate.in_run("run-2");
    assert_eq!(act(&mut gate, "checker", "1"), "sod_violation");
    assert_eq!(act(&mut gate, "maker", "1"), "allow", "a denied attempt is no act");
    assert_eq!(act(&mut gate, "clerk", "1"), "allow");
    assert_eq!(act(&mut gate, "checker", "2"), "allow");
    assert_eq!(act(&mut gate, "maker", "2"), "sod_violation");
}

#[test]
fn every_spelling_of_a_number_is_one_case() {
    let mut gate = separated("case: args.id");
    assert_eq!(act(&mut gate, "maker", "7"), "allow");
    for case in [r#""7""#, "7.0", r#""7.00""#, "70e-1"] {
        assert_eq!(act(&mut gate, "checker", case), "sod_violation", "{case}");
    }
    assert_eq!(act(&mut gate, "checker", r#""007""#), "allow");
}

#[test]
fn a_case_that_cannot_be_told_denies() {
    let mut gate = separated("case: args.id");
    for case in ["null", r#""""#, "[7]", "{}"] {
        assert_eq!(act(&mut gate, "maker", case), "sod_case_unreadable", "{case}");
    }
    assert_eq!(gate.call("sign", "{}"), "sod_case_unreadable");
    assert_eq!(gate.acting_as("clerk").call("sign", "{}"), "allow");
}

#[test]
fn without_a_case_it_spans_the_run_and_its_external_ref() {
    let mut gate = separated("name: four_eyes");
    gate.run.external_ref = Some("INV-1".into());
    assert_eq!(act(&mut gate, "maker", "1"), "allow");
    for (run, external_ref, expected) in [
        ("run-1", None, "sod_violation"),
        ("run-2", Some("INV-1"), "sod_violation"),
        ("run-3", Some("INV-2"), "allow"),
    ] {
        gate.in_run(run).run.external_ref = external_ref.map(str::to_owned);
        assert_eq!(act(&mut gate, "checker", "2"), expected, "{run}");
    }
}

#[test]
fn tools_narrow_it() {
    let mut gate = separated("case: args.id, tools: [sign]");
    assert_eq!(gate.acting_as("maker").call("read", r#"{"id": 1}"#), "allow");
    assert_eq!(act(&mut gate, "checker", "1"), "allow");
    assert_eq!(gate.acting_as("maker").call("sign@2", r#"{"id": 1}"#), "sod_violation");
}

#[test]
fn separation_is_named_before_a_limit() {
    let mut gate = separated("case: args.id");
    assert_eq!(act(&mut gate, "maker", "1"), "allow");
    for args in [r#"{"id": 1, "amount": 5}"#, r#"{"id": 1}"#] {
        let objection = gate.acting_as("checker").objection("pay", args);
        assert_eq!(objection.rule.as_deref(), Some("separate:approver+preparer"), "{args}");
    }
}

#[test]
fn an_entry_may_come_before_all_its_roles_but_a_slip_is_an_error() {
    let text = |roles| format!("roles: {{preparer: {{}}}}\nseparate: [{{roles: [{roles}]}}]");
    let policy = load(&[("doorward.yaml", &text("buyer, seller"))]).unwrap();
    assert!(policy.warnings()[0].message.contains("separates nothing"));
    for roles in ["preparer, seller", "prepairer, seller"] {
        assert!(mistakes(&text(roles)).contains("no role is named"), "{roles}");
    }
}
