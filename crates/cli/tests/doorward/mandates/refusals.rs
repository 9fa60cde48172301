//! What is refused, and what the refusal says.

use std::collections::HashSet;

use super::*;

#[test]
fn each_bad_id_is_denied_with_its_own_explanation() {
    let desk = Desk::new("");
    let soon = chrono::Utc::now() + std::time::Duration::from_secs(3);
    let late = create(
        &desk.agent,
        "ACH-TXN-v1",
        json!({"amount": 45000, "payee": "IRS", "deadline": soon}),
    );
    let theirs = |user, agent| create(&desk.person(user, agent), "ACH-TXN-v1", taxes());
    let purchase =
        desk.agent.get("/v1/schemas/ACH-PROC-v1").expect(200)["examples"]["criteria"].take();
    let cancelled = desk.mandate();
    desk.agent.post(&format!("/v1/mandates/{cancelled}/cancel"), "").expect(200);
    let cases = [
        ("IRS-EIN-000000000".to_owned(), "mandate_not_found"),
        ("019d0000-0000-7000-8000-000000000000".to_owned(), "mandate_not_found"),
        (theirs(REQUESTER, "--agent second"), "mandate_not_yours"),
        (theirs("colleague@example.com", "--agent payer"), "mandate_not_yours"),
        (create(&desk.agent, "ACH-PROC-v1", purchase), "mandate_wrong_contract"),
        (desk.used(), "mandate_used"),
        (cancelled, "mandate_cancelled"),
        (late.clone(), "mandate_expired"),
    ];
    eventually("the deadline", || (desk.read(&late)["status"] == "EXPIRED").then_some(()));

    let mut reasons = HashSet::new();
    for (id, code) in &cases {
        let denied = desk.run.check("transfer_funds", transfer(id));
        let said = json!([denied["verdict"], denied["layer"], denied["code"], denied["criteria"]]);
        assert_eq!(said, json!(["deny", "mandate", code, taxes()]));
        reasons.insert(text(&denied["reason"]));
    }
    assert_eq!(reasons.len(), 6);
    for (id, _) in &cases[2..4] {
        desk.agent.get(&format!("/v1/mandates/{id}")).expect(404);
        desk.agent.post(&format!("/v1/mandates/{id}/cancel"), "").expect(404);
        desk.receipt(id, json!(45000)).expect(404);
    }
}

#[test]
fn a_valid_mandate_lifts_no_refusal_and_covers_no_other_call() {
    let desk = Desk::new(
        "  - {name: frozen, when: has(args.urgent), action: deny}
  - {name: daily, tools: [transfer_funds], limit: {sum: args.amount, max: 60000, per: ever}}",
    );
    let id = desk.mandate();
    assert_eq!(desk.run.verdict("wire_payment", transfer(&id)), "deny skill_not_granted");
    for (name, value, expected) in [
        ("amount", json!(45001), "deny mandate_mismatch"),
        ("toPayee", json!("IRS "), "deny mandate_mismatch"),
        ("currency", json!("KWD"), "deny mandate_mismatch"),
        ("payee", json!("Another"), "deny mandate_unbound"),
        ("toPayee", Value::Null, "deny mandate_unbound"),
        ("mandateId", json!({"id": id}), "deny mandate_not_found"),
        ("urgent", json!(true), "deny rule_denied"),
    ] {
        let mut args = transfer(&id);
        args[name] = value;
        assert_eq!(desk.run.verdict("transfer_funds", args), expected, "{name}");
    }
    let unbound = desk.run.check("transfer_funds", json!({"amount": 45000, "mandateId": id}));
    assert!(text(&unbound["reason"]).contains("`args.payee` or `args.toPayee`, which is missing"));

    // None of those used the mandate, or was charged.
    assert_eq!(desk.pay(&id), "allow");
    let next = desk.mandate();
    assert_eq!(desk.pay(&next), "deny limit_quota");
    assert_eq!(desk.read(&next)["status"], "ACTIVE");
}

#[test]
fn each_invalid_body_gets_an_example_that_is_accepted() {
    let desk = Desk::new("");
    let payment = |criteria: Value| json!({"contractType": "ACH-TXN-v1", "criteria": criteria});
    for (body, cause) in [
        (json!("not an object"), "JSON object"),
        (json!({"type": "ACH-TXN-v1"}), "unknown field `type`"),
        (json!({"contractType": "TXN"}), "ACH-PROC-v1, ACH-TXN-v1"),
        (json!({"contractType": "ACH-PROC-v1"}), "`criteria` must be given"),
        (payment(json!({"amount": 1})), "payee"),
        (payment(json!({"amount": -1, "payee": "a"})), "criteria.amount"),
        (payment(json!({"amount": 1, "payee": "a", "dedline": 1})), "`deadline`"),
        (
            payment(json!({"amount": 1, "payee": "a", "deadline": "2001-01-01T00:00:00Z"})),
            "has passed",
        ),
        (payment(json!({"amount": 1, "payee": "a".repeat(20_000)})), "16 KiB"),
    ] {
        let problem = desk.agent.post("/v1/mandates", body).expect(400);
        assert!(text(&problem["detail"]).contains(cause), "{problem}");
        desk.agent.post("/v1/mandates", &problem["example"]).expect(201);
    }
    for body in [json!({}), json!({"evidence": {"amount": 45000}}), json!({"amount": 45000})] {
        let path = format!("/v1/mandates/{}/receipts", desk.used());
        let problem = desk.agent.post(&path, body).expect(400);
        desk.agent.post(&path, &problem["example"]).expect(201);
    }
}

#[test]
fn a_dry_run_teaches_and_can_suppose_a_mandate() {
    let site = Site::new(TRANSFERS);
    let check = |rest: &str| {
        site.run(&format!(r#"check --agent payer transfer_funds {{"amount":5,"payee":"a"{rest}"#))
    };
    assert_eq!(check("} --json").json()["criteria"], json!({"amount": 5, "payee": "a"}));
    check("}").says(1, "mandate_required");
    check(r#","mandateId":"x"}"#).says(1, "A dry run looks up no mandate");
    check(r#"} --mandate {"amount":5.0,"payee":"a"}"#).says(0, "allow");
    check(r#"} --mandate {"amount":6,"payee":"a"}"#).says(1, "mandate_mismatch");
}
