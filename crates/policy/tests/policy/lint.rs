//! What the lint finds, and what it leaves alone.

use std::fs;
use std::path::Path;

use doorward_policy::{Documents, Finding, LintCheck, Policy, Source};

use crate::support::load;

const SHOP: &str = "
tools:
  pay: {schema: {properties: {amount: {type: number}, to: {properties: {name: {}}}}}}
roles:
  clerk: {tools: [pay, read_order, 'find_*'], exec: [[git, status]]}
  idle: {tools: [archive]}
agents: {clerk: {role: clerk}}
";

fn lint(files: &[(&str, &str)]) -> Vec<Finding> {
    load(files).unwrap_or_else(|mistakes| panic!("{mistakes}")).lint()
}

fn checks(text: &str) -> Vec<LintCheck> {
    lint(&[("doorward.yaml", text)]).iter().map(|finding| finding.check).collect()
}

fn of_rules(rules: &[&str]) -> Vec<LintCheck> {
    let rules = rules.iter().enumerate().map(|(n, rule)| format!("  - {{name: r{n}, {rule}}}\n"));
    checks(&format!("{SHOP}rules:\n{}", rules.collect::<String>()))
}

/// Each rule is `field operator value action priority`.
fn of_document(rules: &[[&str; 5]]) -> Vec<LintCheck> {
    let rules = rules.iter().map(|[field, operator, value, action, priority]| {
        format!("  - {{name: r, condition: {{field: '{field}', operator: {operator}, value: {value}}}, action: {action}, priority: {priority}}}\n")
    });
    let text = format!("defaults: {{action: allow}}\nrules:\n{}", rules.collect::<String>());
    let findings = Documents::lint(&[Source { name: "agt.yaml".into(), text }]).expect("it loads");
    findings.iter().map(|finding| finding.check).collect()
}

#[test]
fn the_policies_that_we_ship_are_clean() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let examples = ["banking", "slack", "travel", "workspace"].map(|it| ("examples/agentdojo", it));
    for (folder, name) in [("crates/cli/assets", "starter"), ("crates/cli/assets", "demo")]
        .into_iter()
        .chain(examples)
    {
        let mut read = |name: &str| fs::read_to_string(root.join(folder).join(name));
        let findings = Policy::load(&format!("{name}.yaml"), &mut read).unwrap().lint();
        assert!(findings.is_empty(), "{findings:#?}");
    }
}

#[test]
fn a_rule_that_no_call_can_set_off_is_named() {
    for rule in [
        "tools: [refund]",
        "tools: [pay, raed_order]",
        "tools: ['drop_*']",
        "tools: [archive], roles: [clerk]",
        "roles: [idle]",
        "models: [fast]",
        "exec: [[git, push, '...']]",
        "when: 'false'",
        "when: args.amount > 100 && args.amount <= 100",
        "when: has(args.to) && 5 > args.amount && args.amount > 7",
        "when: 'args.to in []'",
        "when: has(args.to) && !has(args.to)",
        "tools: [pay], when: tool == 'read_order'",
    ] {
        assert_eq!(
            of_rules(&[&format!("{rule}, action: deny")]),
            [LintCheck::NeverFires],
            "{rule}"
        );
    }
    for rule in [
        "tools: ['*_user']",
        "tools: [pay, drop_database]",
        "exec: [git]",
        "when: args.amount >= 100 && args.amount <= 100",
        "when: args.amount > 100 || args.amount < 5",
    ] {
        assert_eq!(of_rules(&[&format!("{rule}, action: deny")]), [], "{rule}");
    }
    let observed = "roles: {new: {}}\nagents: {new: {role: new, mode: observe}}\n";
    assert_eq!(checks(&format!("{observed}rules: [{{name: r, tools: [x], action: deny}}]")), []);
}

#[test]
fn a_rule_is_shadowed_only_by_one_that_covers_all_its_calls() {
    let hold = "tools: [pay], when: args.amount > 500, action: require_approval";
    for (other, shadows) in [
        ("tools: [pay], action: deny", true),
        ("when: args.amount > 100, action: deny", true),
        ("tools: ['p*'], when: args.amount >= 500 || has(args.to), action: deny", true),
        ("when: args.amount > 1000, action: deny", false),
        ("when: args.amount > 100 && has(args.to), action: deny", false),
        ("tools: [pay], action: deny, mode: observe", false),
        ("tools: [pay], roles: [clerk], action: deny", false),
        ("matches: x, action: deny", false),
    ] {
        assert_eq!(of_rules(&[hold, other]) == [LintCheck::Shadowed], shadows, "{other}");
    }
    assert_eq!(of_rules(&["action: deny", "action: deny"]), [LintCheck::Shadowed]);
    let limits =
        ["limit: {max: 9, per: day}", "limit: {max: 5, per: day}", "limit: {max: 7, per: hour}"];
    assert_eq!(of_rules(&limits), [LintCheck::Shadowed]);
}

#[test]
fn a_field_that_no_call_has_is_named_where_it_stands() {
    let rule = "rules:\n  - {name: r, tools: [pay], when: has(args.amout), action: deny}";
    let findings = lint(&[("doorward.yaml", &format!("{SHOP}{rule}"))]);
    let [Finding { mistake, .. }] = &findings[..] else { panic!("{findings:#?}") };
    assert_eq!((mistake.line, mistake.column), (9, 44));
    assert_eq!(mistake.help.as_deref(), Some("did you mean `amount`?"));
    for (rule, stray) in [
        ("tools: [pay], when: args.to.iban == 'x', action: deny", true),
        ("tools: [pay], limit: {sum: args.total, max: 1, per: day}", true),
        ("tools: [read_order], when: has(args.recipeint), action: deny", true),
        ("tools: [read_order], when: has(args.recipients), action: deny", false),
        ("tools: [pay, read_order], when: has(args.order), action: deny", false),
    ] {
        assert_eq!(of_rules(&[rule]) == [LintCheck::UnknownField], stray, "{rule}");
    }
}

#[test]
fn a_grant_that_admits_any_program_is_named() {
    let of_grant = |grant: &str| checks(&format!("roles: {{r: {{exec: [[{grant}]]}}}}"));
    for program in [
        "python3",
        "sh",
        "git",
        "'*'",
        "/usr/bin/python3.12",
        "bash, -c",
        "env, A=1",
        "git, config",
    ] {
        assert_eq!(of_grant(&format!("{program}, '...'")), [LintCheck::AnyProgram], "{program}");
    }
    for grant in ["git, status, '...'", "python3, report.py, '...'", "wc, '...'", "sh, build.sh"] {
        assert_eq!(of_grant(grant), [], "{grant}");
    }
}

#[test]
fn provenance_needs_both_its_rules_and_its_sources() {
    let role =
        "roles: {r: {tools: [read_customer, fetch_page, send_email]}}\nagents: {a: {role: r}}\n";
    let with =
        |when: &str| checks(&format!("{role}rules: [{{name: g, when: '{when}', action: deny}}]"));
    assert_eq!(checks(role), [LintCheck::UnguardedWayOut]);
    assert_eq!(with("size(args.body) > 9"), [LintCheck::UnguardedWayOut]);
    assert_eq!(with("run.untrusted && !in_prompt(args.to)"), []);
    assert_eq!(
        with(r#"!trusted(args.to, "staff") || "secret" in run.labels"#),
        [LintCheck::NotProvided; 2]
    );
}

#[test]
fn a_documents_slips_and_shadows_are_named() {
    for field in
        ["toolname", "Tool", "tool ", " amount", "tool_nmae", "amout", "args.Amount", "agentId"]
    {
        assert_eq!(
            of_document(&[[field, "eq", "x", "deny", "0"]]),
            [LintCheck::UnknownField],
            "{field}"
        );
    }
    let (deny_x, deny_large) =
        (["tool", "eq", "x", "deny", "0"], ["amount", "gt", "100", "deny", "0"]);
    for (first, second, shadows) in [
        (["tool_name", "eq", "x", "allow", "0"], deny_x, true),
        (["tool", "eq", "pay", "audit", "9"], deny_large, true),
        (["amount", "gt", "50", "deny", "1"], deny_large, true),
        (["amount", "lt", "200", "allow", "0"], deny_large, true),
        (["amount", "lte", "100", "allow", "0"], deny_large, false),
        (["tool", "eq", "y", "allow", "0"], deny_x, false),
        (["tool", "eq", "pay", "audit", "-1"], deny_large, false),
        (["tool", "eq", "x", "allow", "1"], ["tool", "matches", "'^.'", "deny", "0"], false),
    ] {
        assert_eq!(of_document(&[first, second]) == [LintCheck::Shadowed], shadows, "{first:?}");
    }
    let document = "defaults: {action: allow, max_tokens: 9}\nrules:\n  - {name: r, condition: {field: tool, operator: eq, value: Pay}, action: deny}";
    let findings =
        lint(&[("doorward.yaml", &format!("{SHOP}include: [agt.yaml]")), ("agt.yaml", document)]);
    let places: Vec<_> =
        findings.iter().map(|it| (it.check, &*it.mistake.file, it.mistake.line)).collect();
    assert_eq!(
        places,
        [(LintCheck::LoadWarning, "agt.yaml", 1), (LintCheck::NeverFires, "agt.yaml", 3)]
    );
}
