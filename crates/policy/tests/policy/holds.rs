//! The sorts of held calls, and what a door takes on a caller's word.

use doorward_policy::{Kind, success_level};
use doorward_value::json;

use crate::support::*;

#[test]
fn a_sort_is_as_narrow_as_what_is_known_of_the_call() {
    let gate = Gate::new(
        "
tools: {Write: {writes: [path]}}
roles: {all: {tools: ['*'], exec: [['*', '...']], http: ['* pay.example/*']}}
agents: {bot: {role: all}}
rules: [{name: r, exec: ['*'], http: ['* pay.example/*'], action: require_approval, approvers: {for_run: true}}]",
    );
    let sorts = |kind, name: &str, args: doorward_value::Value| {
        let sorts = gate.judge(kind, name, &args.to_string()).sorts;
        let words = sorts.iter().map(|it| it.to_string().replace(" that the rule `r` holds", ""));
        words.collect::<Vec<_>>().join(", ")
    };
    for (line, sort) in [
        ("git -C sub push origin main", "any `git push`"),
        ("gh pr merge 7", "any `gh pr merge`"),
        ("rm -r a b", "any `rm`"),
        ("./release.sh staging now", "any `./release.sh staging`"),
        // `get` may be the option's value, so this is not `kubectl get`.
        ("kubectl --as get delete pod", "any `kubectl get delete`"),
        ("sudo ls", "any `sudo ls`, any `ls`"),
    ] {
        let argv: Vec<_> = line.split(' ').collect();
        assert_eq!(sorts(Kind::Exec, argv[0], json!({"command": argv})), sort);
    }
    assert_eq!(
        sorts(Kind::Tool, "Write", json!({"path": "/etc/hosts"})),
        "any `> /etc/hosts` through Write"
    );
    let request = json!({"method": "POST", "host": "pay.example", "path": "/refunds", "query": {}});
    assert_eq!(sorts(Kind::Http, "POST pay.example", request), "any request POST pay.example");
}

#[test]
fn a_door_takes_no_success_on_a_callers_word() {
    let gate = Gate::open("rules: [{name: r, tools: [pay], after: {tools: [verify]}}]");
    let is_allowed = |through_door, first_hand| {
        let mut judgement = gate.judge(Kind::Tool, "pay", "{}");
        if through_door {
            judgement.insist_on_first_hand();
        }
        judgement.settle(gate.now, &mut |_| success_level(first_hand)).denial.is_none()
    };
    assert_eq!(
        [is_allowed(false, false), is_allowed(true, false), is_allowed(true, true)],
        [true, false, true]
    );
}

#[test]
fn a_door_takes_no_yes_on_a_hosts_word() {
    let mut gate = Gate::open(
        "rules: [{name: r, tools: [pay], when: '!run.called(\"review\")', action: deny}]",
    );
    let asked = gate.policy.history_after_question(&gate.history, "review").unwrap();
    gate.history = asked.after_yes("review").unwrap();
    assert_eq!(gate.call("pay", "{}"), "allow");
    let really_allowed = gate.policy.history_after(&gate.history, Kind::Tool, "review").unwrap();
    assert!(really_allowed.without_reported().is_none());
    gate.history = gate.history.without_reported().unwrap();
    assert_eq!(gate.call("pay", "{}"), "rule_denied");
}
