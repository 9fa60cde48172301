//! An approval covers what its approver was shown.

use serde_json::{Value, json};

use super::{Desk, WIRES, path};

fn brief() -> Value {
    json!({
        "agent": "payer", "label": "Refund", "externalRef": "T-1", "prompt": "Pay it back",
        "context": {"customer": "c-1", "tier": 2},
    })
}

#[test]
fn an_approval_covers_no_run_with_another_brief() {
    let desk = Desk::new(WIRES);
    let args = json!({"amount": 250});
    let asker = desk.agent.open_with(brief());
    let held = asker.check("wire", args.clone());
    desk.finance.decide(&held, "approve").expect(200);
    asker.close();

    for (member, value) in [
        ("context", json!({"customer": "c-2", "tier": 2})),
        ("context", json!({})),
        ("externalRef", json!("T-2")),
        ("label", json!("Bonus")),
        ("prompt", json!("Pay it twice")),
    ] {
        let mut other = brief();
        other[member] = value;
        let other = desk.agent.open_with(other);
        let again = other.check("wire", args.clone());
        assert!(again["verdict"] == "hold" && again["approvalId"] != held["approvalId"], "{again}");
        other.client.get(&path(&held)).expect(if member == "context" { 404 } else { 200 });
    }
    let mut alike = brief();
    alike["context"] = json!({"tier": 2, "customer": "c-1"});
    assert_eq!(desk.agent.open_with(alike).verdict("wire", args), "allow");
}

#[test]
fn an_approval_covers_no_run_that_has_read_more() {
    let policy = WIRES.replace("[wire, close_account]", "[wire, browse]");
    let desk = Desk::new(&policy);
    let (approved, rejected) = (desk.wire("a"), desk.wire("b"));
    desk.finance.decide(&approved, "approve").expect(200);
    desk.finance.decide(&rejected, "reject").expect(200);

    let steered = desk.agent.open("payer");
    assert_eq!(steered.verdict("browse", json!({})), "allow");
    assert_eq!(steered.verdict("wire", json!({"to": "b"})), "deny approval_rejected");
    let own = steered.check("wire", json!({"to": "a"}));
    assert_ne!(own["approvalId"], approved["approvalId"]);
    assert_eq!(desk.finance.decide(&own, "approve").expect(200)["read"], json!(["browse"]));
    assert_eq!(steered.check("wire", json!({"to": "a"}))["approvalId"], own["approvalId"]);
    assert_eq!(desk.wire("a")["verdict"], "allow");
}
