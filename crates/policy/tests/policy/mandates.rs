//! Contract types, bindings and checks.

use doorward_policy::Kind;
use doorward_policy::mandate::Demand;
use doorward_value::{Value, json};

use crate::support::{Gate, OPEN, load, mistakes, time};

const FREIGHT: &str = "
contracts:
  freight-v1:
    criteria:
      required: [kilos, budget, by]
      properties: {kilos: {type: number}, budget: {type: number}, by: {type: string}, fee: {type: number}}
    evidence:
      required: [kilos, cost, arrived]
      properties: {kilos: {type: number}, cost: {type: number}, arrived: {type: string}, fee: {type: number}}
    examples:
      criteria: {kilos: 1, budget: 1, by: '2030-01-01T00:00:00Z'}
      evidence: {kilos: 1, cost: 1, arrived: '2029-01-01T00:00:00Z'}
    checks:
      - {evidence: kilos, equal: kilos, within: 2%}
      - {evidence: fee, equal: fee, within: 0.1}
      - {evidence: cost, at_most: budget}
      - {evidence: arrived, before: by}
";

fn value(text: &str) -> Value {
    json::parse(text.as_bytes()).expect("JSON")
}

fn demand(rule: &str, tool: &str, args: &str) -> Demand {
    let gate = Gate::open(&format!("rules: [{{name: r, action: require_mandate, {rule}}}]"));
    gate.judge(Kind::Tool, tool, args).mandates.remove(0)
}

/// `fits`, or the code of the objection.
fn fit(rule: &str, args: &str, criteria: &str) -> String {
    let demand = demand(rule, "pay", args);
    let criteria = demand.contract().criteria.read(&value(criteria)).expect("valid criteria");
    demand.fit(&criteria).map_or_else(|objection| objection.code.to_string(), |()| "fits".into())
}

#[test]
fn amounts_compare_exactly_by_value() {
    for (amount, expected) in [
        ("45000", "fits"),
        ("45000.0", "fits"),
        ("4.5e4", "fits"),
        (r#""45000.00""#, "fits"),
        ("45000.0000000000000000000000000000001", "mandate_unbound"),
        ("45000.000000000001", "mandate_mismatch"),
        ("-45000", "mandate_mismatch"),
        (r#""4.5e4""#, "mandate_mismatch"),
        (r#""045000""#, "mandate_mismatch"),
        (r#""45,000""#, "mandate_mismatch"),
        ("[45000]", "mandate_mismatch"),
        ("null", "mandate_unbound"),
    ] {
        let args = format!(r#"{{"amount": {amount}, "payee": "7"}}"#);
        for criteria in
            [r#"{"amount": 45000, "payee": "7"}"#, r#"{"amount": "45000.0", "payee": "7"}"#]
        {
            assert_eq!(fit("contract: ACH-TXN-v1", &args, criteria), expected, "{amount}");
        }
    }
}

#[test]
fn a_payment_is_bound_to_each_payee_and_its_currency() {
    let (plain, euros) =
        (r#"{"amount": 5, "payee": "7"}"#, r#"{"amount": 5, "payee": "7", "currency": "EUR"}"#);
    for (args, criteria, expected) in [
        (r#""toPayee": "7""#, plain, "fits"),
        (r#""toPayee": "7", "payee": "7", "currency": null"#, plain, "fits"),
        (r#""toPayee": "8", "payee": "7""#, plain, "mandate_unbound"),
        (r#""payee": "7.0""#, plain, "mandate_mismatch"),
        (r#""recipient": "7""#, plain, "mandate_unbound"),
        (r#""payee": "7", "currency": "EUR""#, euros, "fits"),
        (r#""payee": "7", "currency": "KWD""#, euros, "mandate_mismatch"),
        (r#""payee": "7", "currency": "EUR""#, plain, "mandate_mismatch"),
        (r#""payee": "7""#, euros, "mandate_unbound"),
    ] {
        let args = format!(r#"{{"amount": 5, {args}}}"#);
        assert_eq!(fit("contract: ACH-TXN-v1", &args, criteria), expected, "{args} {criteria}");
    }
}

#[test]
fn a_rule_overrides_only_the_bindings_that_it_names() {
    let rule = "contract: ACH-TXN-v1, bind: {payee: args.to.name}";
    let euros = r#"{"amount": 5, "payee": "a", "currency": "EUR"}"#;
    assert_eq!(fit(rule, r#"{"amount": 5, "to": {"name": "a"}}"#, euros), "fits");
    assert_eq!(fit(rule, r#"{"amount": 6, "to": {"name": "a"}}"#, euros), "mandate_mismatch");
    let dinars = r#"{"amount": 5, "to": {"name": "a"}, "currency": "KWD"}"#;
    assert_eq!(fit(rule, dinars, euros), "mandate_mismatch");

    let rule = "contract: ACH-TXN-v1, bind: {amount: args.cents / 100, payee: {to: []}}";
    assert_eq!(fit(rule, r#"{"cents": 500}"#, euros), "fits");
}

#[test]
fn a_purchase_stays_under_its_ceiling() {
    let criteria = r#"{"vendor": "v", "item": "i", "quantity": 3, "maxPrice": 59.97}"#;
    for (rest, expected) in [
        (r#""quantity": 3"#, "fits"),
        (r#""quantity": 3, "unitPrice": 19.99"#, "fits"),
        (r#""quantity": 3, "unitPrice": 20, "total": 1"#, "mandate_mismatch"),
        (r#""quantity": 4"#, "mandate_mismatch"),
        (r#""qty": 400"#, "mandate_unbound"),
    ] {
        let args = format!(r#"{{"vendor": "v", "item": "i", {rest}}}"#);
        assert_eq!(fit("contract: ACH-PROC-v1", &args, criteria), expected, "{args}");
    }
    let approval = demand("contract: ACH-PROC-v1", "approve_vendor", r#"{"vendor": "v"}"#);
    assert_eq!(approval.fit(&value(criteria)), Ok(()));
}

#[test]
fn each_check_holds_exactly_to_its_edge() {
    let policy = Gate::open(FREIGHT).policy;
    let contract = policy.contract("freight-v1").unwrap();
    let criteria =
        value(r#"{"kilos": 50, "budget": 0.3, "fee": 0.2, "by": "2030-01-01T00:00:00Z"}"#);
    let passed = |evidence: &str| -> Vec<bool> {
        let findings = contract.verify(&criteria, &value(evidence), time("2031-01-01T00:00:00Z"));
        findings.iter().map(|finding| finding.passed).collect()
    };
    let within =
        r#"{"kilos": 49, "fee": 0.3, "cost": 0.30, "arrived": "2030-01-01T00:59:59+01:00"}"#;
    assert_eq!(passed(within), [true; 4]);
    let beyond = r#"{"kilos": 51.0000000000000001, "fee": 0.09999999999999999999,
        "cost": 0.30000000000000001, "arrived": "2030-01-01T00:00:00Z"}"#;
    assert_eq!(passed(beyond), [false; 4]);
    assert_eq!(passed(r#"{"kilos": [50], "cost": null, "arrived": "soon"}"#), [false; 3]);
}

#[test]
fn the_built_in_examples_fulfil_each_other() {
    let policy = Gate::open("").policy;
    assert_eq!(policy.contracts().count(), 2);
    for contract in policy.contracts() {
        let (criteria, evidence) = (&contract.criteria.example, &contract.evidence.example);
        let findings = contract.verify(criteria, evidence, time("2027-01-01T00:00:00Z"));
        assert!(findings.len() >= 2 && findings.iter().all(|it| it.passed), "{findings:?}");
    }
}

const FOREIGN: &str = r#"
version: "1.0"
defaultAction: allow
agledger:
  apiUrl: https://accountability.example
  agentKey: ${AGENT_KEY}
rules:
  - name: payments
    tools: [transfer_funds]
    require: mandateId
    contractType: ACH-TXN-v1
    validate: true
    directive: >-
      Commit to this
      payment first.
"#;

#[test]
fn a_mandate_policy_loads_through_include() {
    let root = format!("{OPEN}include: [finance.yaml]");
    let with = |text: &str| load(&[("doorward.yaml", &root), ("finance.yaml", text)]);
    let gate = Gate::of(&[("doorward.yaml", &root), ("finance.yaml", FOREIGN)]);
    let demands =
        gate.judge(Kind::Tool, "transfer_funds", r#"{"amount": 1, "toPayee": "a"}"#).mandates;
    assert_eq!(&*demands[0].unmet().reason, "Commit to this payment first.");
    assert_eq!(json!(demands[0].criteria()), json!({"amount": 1, "payee": "a"}));
    assert_eq!(gate.policy.contracts_needed("bot", "transfer_funds@2"), ["ACH-TXN-v1"]);
    assert!(gate.policy.contracts_needed("bot", "lookup").is_empty());

    let lax = with(&FOREIGN.replace("validate: true", "validate: false")).unwrap();
    assert!(lax.warnings()[0].message.contains("always validated"));
    let strict = with(&FOREIGN.replace("Action: allow", "Action: deny")).unwrap_err();
    assert!(strict.to_string().contains("narrow the roles"), "{strict}");
}

#[test]
fn mistakes_are_named() {
    let rule = |rest: &str| format!("rules: [{{name: r, {rest}}}]");
    let payment =
        |rest: &str| rule(&format!("action: require_mandate, contract: ACH-TXN-v1, {rest}"));
    for (text, expected) in [
        (rule("action: require_mandate"), "missing key `contract`"),
        (rule("action: require_mandate, contract: ACH-TXN-v2"), "did you mean `ACH-TXN-v1`?"),
        (rule("action: deny, contract: ACH-TXN-v1"), "goes only with `action: require_mandate`"),
        (payment("bind: {amuont: args.amount}"), "did you mean `amount`?"),
        (payment("exec: [git]"), "which is for tools"),
        (payment("evidence: {amount: result.amount}"), "also needs `payee`"),
        (payment("evidence: {amount: result.cents / 100}"), "is a path"),
        (FREIGHT.replace("freight-v1", "ACH-TXN-v1"), "is built in"),
        (FREIGHT.replace("{kilos: 1, cost", "{cost"), "the example does not fit"),
        (FREIGHT.replace("at_most: budget", "at_most: budget, within: 1"), "exactly one of"),
        (FREIGHT.replace("2%", "-2%"), "a tolerance is"),
    ] {
        let said = mistakes(&text);
        assert!(said.contains(expected), "{said}");
    }
}
