//! A check's `Idempotency-Key`.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;

const ONCE: &str = "
roles: {clerk: {tools: [lookup_order]}}
agents: {helpdesk: {role: clerk}}
rules:
  - {name: once, limit: {max: 1, per: run}}
";

fn send(run: &Run, key: &str, args: Value) -> Answer {
    let request = run.client.request(Method::POST, &run.path("check"));
    let body = json!({"tool": "lookup_order", "args": args});
    Answer::to(request.header("Idempotency-Key", key).json(&body))
}

#[test]
fn a_key_is_answered_and_charged_once_and_a_repeat_says_so() {
    let site = Site::new(ONCE);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    let answers = in_parallel(8, |_| send(&run, "k", json!({"a": 1, "b": 2})).expect(200));
    let (again, first): (Vec<_>, Vec<_>) = answers.iter().partition(|it| it["repeated"] == true);
    assert!(first.len() == 1 && first[0]["allowed"] == true);
    assert!(again.iter().all(|&answer| *answer == repeated(first[0])));
    assert_eq!(send(&run, "k", json!({"b": 2, "a": 1})).expect(200), repeated(first[0]));
    assert_eq!(send(&run, "k", json!({"a": 2})).expect(409)["code"], "idempotency_conflict");
    assert_eq!(send(&run, "another", json!({})).expect(200)["allowed"], false);
    assert_eq!(run.events().len(), 3);
}

#[test]
fn a_repeat_is_never_a_second_go_ahead() {
    let site = Site::new(ONCE);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let allowed = || {
        let run = client.open("helpdesk");
        let first = send(&run, "k", json!({})).expect(200);
        assert_eq!(first["allowed"], true);
        (run, first)
    };
    let is_refused = |(run, first): &(Run, Value), code: &str| {
        for _ in 0..2 {
            let again = send(run, "k", json!({})).expect(200);
            let seen = json!([again["allowed"], again["code"], again["repeated"]]);
            assert_eq!(seen, json!([false, code, true]));
        }
        let mut repeats = run.events();
        repeats.retain(|event| event["detail"]["repeats"] == first["callId"]);
        assert!(repeats.len() == 1 && repeats[0]["code"] == code);
    };
    let apply = |more: &str| {
        site.write("doorward.yaml", format!("{ONCE}{more}"));
        site.run("policy apply").success();
    };
    let [done, suspended, closed, tagged, held, frozen] = [(); 6].map(|()| allowed());

    done.0.record(&done.1, json!("found")).expect(200);
    is_refused(&done, "call_already_made");
    site.run(&format!("suspend --run {}", suspended.0.id)).success();
    is_refused(&suspended, "run_suspended");
    closed.0.close();
    assert_eq!(send(&closed.0, "k", json!({})).expect(409)["code"], "run_closed");

    apply("  - {name: noted, action: audit}");
    assert_eq!(send(&tagged.0, "k", json!({})).expect(200), repeated(&tagged.1));
    apply("  - {name: signed, action: require_approval}");
    is_refused(&held, "call_already_made");
    apply("  - {name: freeze, action: deny}");
    is_refused(&frozen, "rule_denied");
}
