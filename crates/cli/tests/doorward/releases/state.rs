//! A release's keys, runs, totals, approvals, mandates and suspensions. Calls come from the runs
//! that the release opened, as they would after an upgrade.

use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use super::fixture::Fixture;
use crate::harness::*;

fn wire(run: &Run, to: &str) -> Value {
    run.check("wire_payment", json!({"to": to, "amount": 900}))
}

#[test]
fn keys_and_runs_go_on_under_the_stored_policy() {
    for old in Fixture::all() {
        old.serve(|site, server| {
            old.client(server, "revoked").get("/v1/runs").expect(401);
            old.client(server, "agent").post("/v1/suspend", json!({"all": true})).expect(403);

            // Only the old run has looked an order up.
            let (run, new) =
                (old.run(server, "open"), old.client(server, "agent").open("helpdesk"));
            assert_eq!(run.verdict("ship", json!({})), "allow");
            assert_eq!(new.verdict("ship", json!({})), "deny rule_denied");

            let late = run.record(&old.facts["coupon"], json!("for project-nightjar")).expect(200);
            assert!(text(&late["output"]).starts_with("for [REDACTED"), "{late}");
            run.close();
            site.run(&format!("audit verify {}", run.id)).says(0, "Intact");

            let closed = old.run(server, "closed");
            closed.client.post(&closed.path("check"), json!({"tool": "ship"})).expect(409);
        });
    }
}

#[test]
fn limits_and_separation_still_bind_once_the_policy_file_is_applied_again() {
    for old in Fixture::all() {
        old.serve(|site, server| {
            site.write("doorward.yaml", old.read("doorward.yaml") + "# again\n");
            site.run("policy apply --yes").success();

            let run = old.run(server, "open");
            let refund = |customer, amount: f64| {
                run.verdict("issue_refund", json!({"customer": customer, "amount": amount}))
            };
            assert_eq!(refund("spent", 0.01), "deny limit_quota");
            assert_eq!(refund("partly", 0.26), "deny limit_quota");
            assert_eq!(refund("partly", 0.25), "allow");
            assert_eq!(run.verdict("send_coupon", json!({})), "deny limit_invocations");

            let checker = old.client(server, "agent").open("checker");
            let review = |case| checker.verdict("review_case", json!({"case": case}));
            assert_eq!([review("case-1"), review("case-2")], ["deny sod_violation", "allow"]);
        });
    }
}

#[test]
fn an_idempotency_key_is_remembered_for_the_rest_of_its_day() {
    for old in Fixture::all() {
        old.serve(|_, server| {
            let run = old.run(server, "open");
            let request = run.client.request(Method::POST, &run.path("check"));
            let body = json!({"tool": "send_coupon", "args": {}});
            let answer = Answer::to(request.header("Idempotency-Key", "first").json(&body));
            let answer = answer.expect(200);

            let first = old.events().into_iter().find(|it| it["name"] == "send_coupon").unwrap();
            let asked: DateTime<Utc> = text(&first["time"]).parse().unwrap();
            let repeated = answer["repeated"] == true;
            assert!(repeated || Utc::now() - asked > TimeDelta::days(1), "{answer}");
            // The one coupon is never given as a second call.
            let is_first = answer["callId"] == old.facts["coupon"]["callId"];
            assert_eq!(answer["allowed"], is_first, "{answer}");
        });
    }
}

#[test]
fn a_waiting_approval_is_decided_and_its_call_runs_once() {
    for old in Fixture::all() {
        old.serve(|_, server| {
            let (run, approver) = (old.run(server, "open"), old.client(server, "approver"));
            let id = text(&old.facts["approvals"]["waiting"]);
            assert!(approver.get("/v1/approvals").expect(200).to_string().contains(&id));
            let shown = approver.get(&format!("/v1/approvals/{id}")).expect(200);
            assert_eq!(shown["args"], json!({"to": "waiting", "amount": 900}));

            let held = wire(&run, "waiting");
            assert_eq!(held["approvalId"], id);
            approver.decide(&held, "approve").expect(200);
            assert_eq!(wire(&run, "waiting")["verdict"], "allow");
            assert_eq!(wire(&run, "waiting")["verdict"], "hold");
        });
    }
}

#[test]
fn earlier_decisions_stand() {
    for old in Fixture::all() {
        old.serve(|_, server| {
            let run = old.run(server, "open");
            assert_eq!(wire(&run, "approved")["verdict"], "allow");
            assert_eq!(wire(&run, "approved")["verdict"], "hold");
            assert_eq!(wire(&run, "used")["verdict"], "hold");
            assert_eq!(wire(&run, "rejected")["code"], "approval_rejected");

            // It needs two people, and one has approved.
            let close = || run.check("close_account", json!({"account": "7"}));
            let held = close();
            assert_eq!(held["approvalId"], old.facts["approvals"]["half_approved"]);
            old.client(server, "second_approver").decide(&held, "approve").expect(200);
            assert_eq!(close()["verdict"], "allow");
        });
    }
}

#[test]
fn a_mandate_is_used_once_and_takes_its_receipt() {
    for old in Fixture::all() {
        old.serve(|_, server| {
            let (run, mandates) = (old.run(server, "open"), &old.facts["mandates"]);
            let transfer = |name: &str, amount| {
                let args = json!({"amount": amount, "payee": "Acme", "mandateId": mandates[name]});
                run.verdict("transfer_funds", args)
            };
            assert_eq!(transfer("used", 450), "deny mandate_used");
            assert_eq!(transfer("active", 451), "deny mandate_mismatch");
            assert_eq!(transfer("active", 450), "allow");
            assert_eq!(transfer("active", 450), "deny mandate_used");

            for (name, amount, status) in [("used", 450, "FULFILLED"), ("active", 449, "FAILED")] {
                let path = format!("/v1/mandates/{}/receipts", text(&mandates[name]));
                let evidence = json!({"amount": amount, "payee": "Acme", "reference": "T-1"});
                let receipt = run.client.post(&path, json!({"evidence": evidence})).expect(201);
                assert_eq!(receipt["status"], status);
            }
        });
    }
}

#[test]
fn suspensions_stand_until_they_are_lifted() {
    for old in Fixture::all() {
        old.serve(|_, server| {
            for (name, code, target) in [
                ("suspended", "run_suspended", json!({"run": old.run_id("suspended")})),
                ("retired", "agent_not_active", json!({"agent": "retired"})),
            ] {
                let run = old.run(server, name);
                assert_eq!(run.check("lookup_order", json!({}))["code"], code);
                old.client(server, "admin").post("/v1/resume", target).expect(200);
                assert_eq!(run.verdict("lookup_order", json!({})), "allow");
            }
        });
    }
}
