//! MakerChecker's proxy routes.

use serde_json::json;

use crate::harness::*;

const RECONCILIATION: &str = "
tools: {post-entry: {risk: high}}
roles:
  preparer: {tools: [txn-match@1, post-entry@1]}
  approver: {tools: [approve-recon@1]}
agents:
  recon-preparer: {role: preparer}
  recon-approver: {role: approver}
separate: [{roles: [preparer, approver]}]
";

#[test]
fn the_published_python_client_works_unchanged() {
    let site = Site::new(RECONCILIATION);
    let (server, client) = site.serve_agents(&["recon-preparer", "recon-approver"]);
    let variables = [("DOORWARD_URL", &*server.url), ("DOORWARD_API_KEY", &*client.key)];
    let hold_reason = python("clients", "makerchecker_session.py", &variables);
    let pending = site.run("approvals --json").json();
    assert!(hold_reason.contains(&text(&pending["approvals"][0]["id"])), "{hold_reason}");
}

#[test]
fn errors_have_the_shape_that_those_clients_know() {
    let site = Site::new(RECONCILIATION);
    let (server, client) = site.serve_agents(&["recon-preparer"]);
    assert!(server.client("mk_0").get("/api/audit/verify").expect(401)["error"].is_string());
    let refusal = client.post("/api/proxy/sessions", json!({"label": "a", "extra": 1})).expect(400);
    assert_eq!(json!([refusal["statusCode"], refusal["error"]]), json!([400, "Bad Request"]));
    assert_eq!(
        client.post("/api/proxy/sessions", json!({"label": 7})).expect(201)["session"]["label"],
        "7"
    );
}

#[test]
fn verification_goes_round_a_long_log_a_stretch_at_a_time() {
    let site = Site::new(REFUNDS);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    in_parallel(32, |_| (0..110).for_each(|_| drop(run.check("lookup_order", json!({})))));
    site.sql(&format!(
        "UPDATE {{events}} SET body = {} WHERE seq = 1500",
        site.replaced("body", "allow", "deny")
    ));
    let verdicts: Vec<_> = (0..3).map(|_| client.get("/api/audit/verify").expect(200)).collect();
    let seen: Vec<_> =
        verdicts.iter().map(|verdict| json!([verdict["ok"], verdict["failedSeq"]])).collect();
    assert_eq!(seen, [json!([true, null]), json!([false, "1500"]), json!([false, "1500"])]);
}
