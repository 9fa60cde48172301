//! Calls that wait, are repeated, or are ended early.

use serde_json::json;

use super::support::*;
use crate::harness::*;

pub const SECOND_LOOK: &str =
    "rules: [{name: second_look, tools: ['*pay'], action: require_approval}]";

#[test]
fn a_held_call_waits_with_progress_and_runs_once_when_approved() {
    let door = Door::open(&[("bank", "handshake", Stdio)], SECOND_LOOK);
    let admin = door.admin();
    for (client, verdict) in door.clients().iter().zip(["approve", "reject"]) {
        let mut call = client.start_call("bank__pay", json!({"to": "a"}));
        let progress = call.next().unwrap()["params"].take();
        let pending = admin.get("/v1/approvals").expect(200)["approvals"][0]["id"].take();
        assert!(
            progress["progressToken"] == "mine"
                && text(&progress["message"]).contains(&text(&pending))
        );
        admin.decide(&json!({"approvalId": pending}), verdict).expect(200);
        let response = call.last().unwrap();
        if verdict == "approve" {
            assert_eq!(words(&response), r#"bank {"to":"a"}"#);
        } else {
            assert_eq!(code(&response), "approval_rejected");
        }
    }
    assert_eq!(door.calls("bank").len(), 1);
}

#[test]
fn a_hold_that_outlasts_the_wait_says_how_to_retry_and_a_key_makes_retries_safe() {
    let door = Door::open(
        &[("bank", "stateless", Http)],
        &format!("{SECOND_LOOK}\napprovals: {{wait: 50ms}}"),
    );
    let [client, _] = door.clients();
    let pay = |to| {
        let request =
            client.send("tools/call", json!({"name": "bank__pay", "arguments": {"to": to}}));
        Answer::to(request.header("idempotency-key", "first"))
    };
    let held = pay("a").expect(200);
    assert!(words(&held).contains("make the same call again"), "{held}");
    door.admin().decide(decision(&held), "approve").expect(200);
    assert_eq!(decision(&client.call("bank__pay", json!({"to": "b"})))["verdict"], "hold");
    let paid = in_parallel(4, |_| words(&pay("a").expect(200)));
    assert_eq!(paid, [r#"bank {"to":"a"}"#; 4]);
    assert_eq!(pay("b").expect(409)["code"], "idempotency_conflict");
    assert_eq!(decision(&client.call("bank__pay", json!({"to": "a"})))["verdict"], "hold");
    assert_eq!(door.calls("bank").len(), 1);
}

#[test]
fn progress_and_cancellation_concern_one_call_alone() {
    let door = Door::open(&EVERY_KIND, "");
    for (server, ..) in EVERY_KIND {
        let [session, stateless] = door.clients();
        let slow = |client: &Mcp, progress: u64| {
            let mut call =
                client.start_call(&format!("{server}__slow"), json!({"progress": progress}));
            let first = call.next().unwrap()["params"].take();
            assert_eq!(first, json!({"progressToken": "mine", "progress": progress, "total": 100}));
            call
        };
        let aborted = |count| {
            eventually("a cancellation", || {
                (journal(&door.site, server, "aborted").len() == count).then_some(())
            })
        };
        let (mut first, second) = (slow(&session, 1), slow(&stateless, 2));
        let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
        Mcp::handshake(&door.agent, json!({})).tell(cancel.clone());
        drop(second);
        aborted(1);
        session.tell(cancel);
        aborted(2);
        assert_eq!(first.next(), None);
    }
    let results = eventually("the results", || Some(door.results()).filter(|it| it.len() == 8));
    assert!(
        results
            .iter()
            .all(|it| it["detail"]["cancelled"] == true && it["detail"]["outcome"] == "failed")
    );
}

#[test]
fn the_result_is_recorded_after_the_client_has_left() {
    let door = Door::open(&[("bank", "handshake", Stdio)], "");
    let [client, _] = door.clients();
    client.start_call("bank__slow", json!({"ms": 300})).next();
    let detail = eventually("the result", || door.results().pop())["detail"].take();
    assert_eq!(door.calls("bank").len(), 1);
    assert_eq!(
        (&detail["outcome"], &detail["confinement"]["sandbox"]),
        (&json!("succeeded"), &json!("bubblewrap"))
    );
    assert_eq!(detail["command"], mock_command("bank", "handshake"));
    let program = std::fs::read_to_string(format!("/proc/{}/comm", detail["pid"])).unwrap();
    assert_eq!(program, "bwrap\n");
}

#[test]
fn a_suspension_ends_a_call_in_flight() {
    let door = Door::open(&[("bank", "stateless", Stdio)], "");
    let [client, _] = door.clients();
    let call = client.start_call("bank__slow", json!({}));
    door.site.run("suspend --agent helpdesk").success();
    assert!(words(&call.last().unwrap()).contains("suspended"));
    assert_eq!(code(&client.call("bank__pay", json!({}))), "agent_not_active");
    assert_eq!(client.send("resources/list", json!({})).send().unwrap().status(), 403);
}

#[test]
fn only_a_first_hand_result_vouches_for_a_call_through_the_door() {
    let policy = r#"
tools: {bank__whoami: {returns: {vouches: {payee: '["known"]'}}}}
rules: [{name: payee, tools: [bank__pay], action: deny, when: '!trusted(args.to, "payee")'}]"#;
    let door = Door::open(&[("bank", "stateless", Http)], policy);
    let run = door.agent.open("helpdesk");
    let (client, payment) = (Mcp::stateless(&run.client, json!({})), json!({"to": "known"}));

    run.record(&run.check("bank__whoami", json!({})), json!("made up")).expect(200);
    assert_eq!(run.verdict("bank__pay", payment.clone()), "allow");
    assert_eq!(code(&client.call("bank__pay", payment.clone())), "rule_denied");
    client.call("bank__whoami", json!({}));
    assert_eq!(words(&client.call("bank__pay", payment)), r#"bank {"to":"known"}"#);
}
