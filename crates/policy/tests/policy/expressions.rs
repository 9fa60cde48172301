//! What CEL expressions mean.

use doorward_policy::Kind;
use doorward_value::json;

use crate::support::Gate;

pub fn guarded_by(when: &str) -> Gate {
    let rule = json!({"name": "r", "when": when, "action": "deny"});
    let mut gate =
        Gate::open(&format!("tools: {{pay: {{version: 3, risk: medium}}}}\nrules: [{rule}]"));
    gate.person.groups = vec!["finance".into()];
    gate.run.label = Some("nightly".into());
    gate.run.context.insert("customer", json!("acme"));
    gate
}

/// `None` where the expression has no value.
pub fn truth(when: &str, args: &str) -> Option<bool> {
    match guarded_by(when).call("pay", args).as_str() {
        "allow" => Some(false),
        "rule_denied" => Some(true),
        _ => None,
    }
}

fn all_hold(args: &str, expressions: &[&str]) {
    for when in expressions {
        assert_eq!(truth(when, args), Some(true), "{when}");
    }
}

fn all_fail(args: &str, expressions: &[&str]) {
    for when in expressions {
        assert_eq!(truth(when, args), None, "{when}");
    }
}

#[test]
fn numbers_are_exact() {
    all_hold(
        r#"{"id": 9007199254740993, "hair": 1000.00000000000000001, "price": 19.99, "quantity": 3,
            "thousand": 1e3, "vast": 1.5e300, "fine": 1000.0000000000000000000000000000000001}"#,
        &[
            "args.id != 9007199254740992.0 && args.id == 9007199254740993.0",
            "args.hair > 1000 && args.hair == 1000.00000000000000001 && args.fine > 1000",
            "args.price * args.quantity == 59.97 && 0.1 + 0.2 == 0.3",
            "args.thousand == 1000 && args.thousand in [1.0, 1000u] && args.vast > args.id",
            "args.vast + 1 > args.vast && -args.price == -19.99 && 5 - 7.5 == -2.5",
            "7 / 2 == 3.5 && int(7 / 2) == 3 && 1 / 3 * 3 == 1 && -7 % 2 == -1",
            "double('0.10') == 0.1 && string(args.thousand) == '1000' && -0.0 == 0",
            "type(args.thousand) == int && type(args.price) == double",
        ],
    );
    all_fail(r#"{"n": 1e999999999, "z": 0}"#, &["args.n > 1", "1 / args.z > 1", "1 % args.z > 1"]);
}

#[test]
fn a_value_of_the_wrong_type_is_an_error_and_no_way_round() {
    let args =
        r#"{"amount": "4000", "force": "True", "flag": 1, "table": ["users"], "none": null}"#;
    all_fail(
        args,
        &[
            "args.amount > 100",
            "args.amount == 4000",
            "args.amount in [22, 4000]",
            "args.force == true",
            "args.flag == true",
            "args.table == 'users'",
            "args.none > 1",
            "args.force",
            "args.table.contains('users')",
        ],
    );
    all_hold(
        args,
        &[
            "args.amount != 5 && args.amount != null && args.none == null",
            "args.amount == 4000 || args.amount == '4000'",
        ],
    );
}

#[test]
fn a_decisive_side_outweighs_an_error() {
    all_hold(
        "{}",
        &["args.x > 1 || true", "!(args.x > 1 && false)", "!(has(args.x) && args.x > 1)"],
    );
    all_fail("{}", &["args.x > 1 || false", "has(args.x.y)", "args['x'] == 1"]);
}

#[test]
fn lists_maps_and_text() {
    all_hold(
        r#"{"to": ["a@x.com", "b@y.com"], "items": [{"n": 1}, {"n": 2.0}], "m": {"k-1": "é"}}"#,
        &[
            "args.to.exists(t, t.endsWith('@y.com')) && !args.to.all(t, t.matches('^a@'))",
            "args.items.exists_one(i, i.n == 2) && args.items.map(i, i.n * 2) == [2, 4]",
            "args.items.filter(i, i.n > 1) == [{'n': 2}] && args.items.map(i, i.n > 1, i.n) == [2]",
            "args.to.all(a, args.to.exists(b, a != b)) && args.m.all(k, k.startsWith('k'))",
            "size(args.m['k-1']) == 1 && 'k-1' in args.m && (args.to + ['c']).size() == 3",
            "args.to[1].split('@')[1].upperAscii() + '!' == 'Y.COM!' && ' A'.trim().lowerAscii() == 'a'",
            "(size(args.to) > 1 ? 'many' : 'one').contains('an') && args.to.exists(run, run > 'b')",
        ],
    );
}

#[test]
fn the_caller_is_never_taken_from_the_arguments() {
    all_hold(
        r#"{"tool": "x", "agent": "x", "role": "x", "person": {"admin": true}}"#,
        &[
            "tool == 'pay' && tool.version == '3' && tool.risk == 'medium'",
            "agent == 'bot' && role == 'all' && run.id == 'run-1' && run.root == 'run-1'",
            "person == 'ana@example.com' && person.name == person && !person.admin",
            "'finance' in person.groups && run.context.customer == 'acme'",
            "run.label == 'nightly' && has(run.label) && !has(run.externalRef)",
        ],
    );
    all_fail("{}", &["run.prompt.contains('x')", "run.context.region == 'eu'"]);
}

#[test]
fn time() {
    all_hold(
        r#"{"due": "2027-01-15T13:30:20+01:00"}"#,
        &[
            "now.getHours() == 10 && now.getHours('Asia/Tokyo') == 19 && now.getHours('-02:00') == 8",
            "now.getDayOfWeek() == 5 && now.getMonth() == 0 && now.getDate() == 15",
            "timestamp(args.due) - now == duration('2h') && now + duration('1h30m') < timestamp(args.due)",
            "now - duration('-1h') > now && duration('90m').getHours() == 1",
        ],
    );
    all_fail("{}", &["now.getHours('Europe/Nowhere') > 1", "timestamp('soon') > now"]);
}

#[test]
fn under_follows_components() {
    for (path, expected) in [
        ("/srv/data", Some(true)),
        ("//srv/./data/a/../b", Some(true)),
        ("/../srv/data/a", Some(true)),
        ("/srv/data2/a", Some(false)),
        ("/srv/data/../prod", Some(false)),
        ("/srv/data/a\\b", Some(true)),
        ("/srv/data/a\\..\\..\\b", None),
        ("/srv/data/a\0", None),
        ("srv/data/a", None),
    ] {
        let args = json!({"path": path}).to_string();
        assert_eq!(truth("under(args.path, '/srv/data/')", &args), expected, "{path}");
    }
    all_hold(
        "{}",
        &["under('a/b', '.') && !under('a/../../b', '.') && !under('staging/../prod', 'staging')"],
    );
}

#[test]
fn host_reads_urls_as_a_client_does() {
    for (url, expected) in [
        ("https://Docs.Example.com.:8443/a?b=\\", Some(true)),
        ("https://docs.example.com@other.example/", Some(false)),
        ("https://other.example/#@docs.example.com", Some(false)),
        ("https://docs.example.com\\@other.example/", None),
        ("docs.example.com/a", None),
    ] {
        let args = json!({"url": url}).to_string();
        assert_eq!(truth("host(args.url) == 'docs.example.com'", &args), expected, "{url}");
    }
}

#[test]
fn work_is_bounded() {
    let args = json!({"list": vec![1; 2000], "text": "x".repeat(1 << 20)}).to_string();
    all_fail(
        &args,
        &[
            "args.list.all(a, args.list.all(b, a == b)) || true",
            "args.list.exists(a, args.text.contains('y'))",
        ],
    );
    all_hold(&args, &["args.list.all(a, a == 1) && args.text.contains('x')"]);
}

#[test]
fn the_longest_and_deepest_expressions_run() {
    let chain = (0..200).map(|n| format!("args.n == {n}")).collect::<Vec<_>>().join(" || ");
    let list = format!("args.n in {:?}", (0..5000).collect::<Vec<_>>());
    all_hold(r#"{"n": 199}"#, &[&chain, &list, &("1 + ".repeat(60) + "1 == 61")]);
}

#[test]
fn no_error_quotes_a_value() {
    let args = r#"{"s": "hunter2", "m": {"hunter2": 1}, "l": ["hunter2"]}"#;
    for when in [
        "args.s > 1",
        "int(args.s) > 1",
        "args.l[args.s] == 1",
        "{'a': 1}[args.s] == 1",
        "args.m + args.l == 1",
        "host(args.s) == ''",
        "under(args.s, '/')",
        "now.getHours(args.s) > duration(args.s)",
    ] {
        let denial = guarded_by(when).judge(Kind::Tool, "pay", args).denial.unwrap();
        assert!(
            denial.code.as_str() == "rule_error" && !denial.reason.contains("hunter2"),
            "{}",
            denial.reason
        );
    }
}
