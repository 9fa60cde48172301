//! What the author of a faulty file is told.

use doorward_policy::MAX_FILE_BYTES;

use crate::support::{OPEN, load, mistakes};

fn assert_told(cases: &[(&str, &str)]) {
    for (sections, expected) in cases {
        let told = mistakes(&format!("{OPEN}{sections}"));
        assert!(told.contains(expected), "{sections}\n{told}");
    }
}

#[test]
fn a_mistake_shows_its_place_and_the_nearest_name() {
    assert_eq!(
        mistakes(
            "rules:\n  - name: big\n    when: role == 'a' && arg.amount > 1\n    action: deny\n"
        ),
        "doorward.yaml:3:26: unknown variable `arg`
  |     when: role == 'a' && arg.amount > 1
  |                          ^
  help: did you mean `args`?"
    );
}

#[test]
fn several_mistakes_are_reported_at_once() {
    let places = |text| {
        let mistakes = load(&[("doorward.yaml", text)]).unwrap_err().0;
        mistakes.iter().map(|mistake| (mistake.line, mistake.column)).collect::<Vec<_>>()
    };
    assert_eq!(places("role: {}\nrules:\n  - {nmae: a, acton: deny}"), [(1, 1), (3, 6), (3, 15)]);
    assert_eq!(places("rules:\n  - {name: a}\nagents: {é: {role: r}}"), [(2, 5), (3, 20)]);
}

#[test]
fn shapes() {
    assert_told(&[
        ("rule: []", "unknown key `rule`"),
        ("rules: [{name: a, action: denny}]", "did you mean `deny`?"),
        (
            "rules: [{name: a, action: allow}]",
            "expected one of `deny`, `require_approval`, `require_mandate`, `audit`",
        ),
        ("rules: [{action: deny}]", "missing key `name`"),
        ("rules: [{name: a, tools: pay, action: deny}]", "expected a list, found the text `pay`"),
        ("rules: [[a]]", "expected a mapping, found a list"),
        ("rules: [{name: a, when: , action: deny}]", "expected text, found nothing"),
        ("rules: [{name: a, matches: {regx: a}, action: deny}]", "did you mean `regex`?"),
        ("approvals: {max_pending: -1}", "expected a whole number from 0, found -1"),
        ("rules: []\nrules: []", "duplicate key `rules`"),
        ("rules: [", "invalid YAML"),
        ("---\nrules: []", "a second YAML document"),
        (
            "rules:\n  - name: a\n    when: !has(args.x)\n",
            "put text that starts with `!` in quotes",
        ),
    ]);
    assert!(
        mistakes("name: x\ndefaults: {action: allow}").contains("this is an AGT policy document")
    );
}

#[test]
fn meanings() {
    assert_told(&[
        ("rules: [{name: a, roles: [al], action: deny}]", "no role is named `al`"),
        ("rules: [{name: a, spawn: [bott], action: deny}]", "did you mean `bot`?"),
        ("rules: [{name: a, action: deny}, {name: a, action: audit}]", "`a` is defined twice"),
        ("rules: [{name: a, when: 'true'}]", "the rule `a` does nothing"),
        ("rules: [{name: a, tools: [], action: deny}]", "`tools` is empty"),
        ("rules: [{name: a, action: deny, approvers: {count: 2}}]", "goes only with"),
        ("rules: [{name: a, action: audit, limit: {max: 1, per: day}}]", "not both"),
        ("rules: [{name: a, action: require_approval, approvers: {count: 0}}]", "at least 1"),
        (
            "rules: [{name: a, action: require_approval, approvers: {expires: 5}}]",
            "not a length of time",
        ),
        ("rules: [{name: a, limit: {max: -1, per: day}}]", "must be a number from 0"),
        ("rules: [{name: a, limit: {max: 1.5, per: day}}]", "needs a whole number"),
        ("rules: [{name: a, limit: {max: 1, per: day, by: persn}}]", "did you mean `person`?"),
        ("rules: [{name: a, exec: [git push], action: deny}]", "write it as a list"),
        ("rules: [{name: a, exec: [[a, '...', b]], action: deny}]", "only be the last word"),
        ("separate: [{roles: [all, all]}]", "two different roles"),
        ("tools: {pay@2: {risk: high}}", "by its bare name"),
        ("tools: {pay: {schema: {type: objekt}}}", "invalid JSON Schema"),
        ("tools: {pay: {schema: {$ref: 'file:///no/such/schema.json'}}}", "invalid JSON Schema"),
        ("redact: [{regex: '('}]", "doorward.yaml:3:18:"),
        ("redact: [{detect: mail}]", "email"),
        ("redact: [{detect: card, regex: a}]", "exactly one of"),
        ("redact: [{regex: a, where: [model]}]", "`where` goes with `detect`"),
        ("redact: [{detect: ssn, restore: false}]", "`restore` goes with a pattern"),
        ("tests: [{agent: bto, tool: a, expect: deny}]", "no agent is named `bto`"),
        ("tests: [{agent: bot, expect: deny}]", "exactly one of"),
        ("notify: [{url: 'https://hooks.example'}]", "needs a `secret`"),
        ("notify: [{url: hooks.example, format: slack}]", "expected a URL"),
    ]);
}

#[test]
fn expressions() {
    for (when, expected) in [
        ("args.amount >", "invalid CEL"),
        ("args.amount = 5", "invalid CEL"),
        ("run.external_ref == ''", "did you mean `externalRef`?"),
        ("'a' in person.group", "did you mean `groups`?"),
        ("agent.name == ''", "`agent` has no field `name`"),
        ("args.a.startswith('x')", "did you mean `startsWith`?"),
        ("run.caled('x')", "did you mean `run.called`?"),
        ("under(args.path)", "wrong number of arguments for `under`"),
        ("args.l.exists(x, y > 1)", "unknown variable `y`"),
        ("args.a.matches('(')", "invalid pattern: unclosed group"),
        ("args.a.matches(args.b)", "must be quoted text"),
    ] {
        assert_told(&[(&format!("rules: [{{name: a, action: deny, when: {when:?}}}]"), expected)]);
    }
}

#[test]
fn bounds() {
    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let chain = (1..100).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
    let when = |text: String| format!("rules: [{{name: a, action: deny, when: '{text}'}}]");
    assert_told(&[
        (
            &format!("a0: &a0 x\n{}", aliases.collect::<String>()),
            "once its aliases are written out",
        ),
        (&format!("a0: &a0 x\n{}", chain.collect::<String>()), "nested more than 64"),
        (&format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "nested more than 64"),
        ("a: &a [*a]", "inside its anchor"),
        (&" ".repeat(MAX_FILE_BYTES), "larger than 8 MiB"),
        (&when("[".repeat(400) + &"]".repeat(400)), "invalid CEL"),
        (&when("1+".repeat(990) + "1 > 0"), "nests too deeply"),
        (&when("1+".repeat(30_000) + "1 > 0"), "more than 1000 operators"),
        (&when("$".to_owned() + &"1+".repeat(30_000)), "invalid CEL"),
        (&when("args".to_owned() + &".a".repeat(30_000)), "more than 1000 operators"),
        (&when(r#"tool.matches("(\\w{999}){999}")"#.to_owned()), "invalid pattern"),
    ]);
}

#[test]
fn a_no_break_space_is_named_where_it_stands_for_a_space() {
    assert_told(&[
        ("rules: [{name: a, tools: [b,\u{a0}c], action: deny}]", "a no-break space would be part"),
        ("rules:\n- name:\u{a0}a\n  action: deny", "line 4 has a no-break space"),
    ]);
}

#[test]
fn output_is_safe_to_print() {
    let told = mistakes("\"\\e[2J\\u202e\": 1 # \u{202e}");
    assert!(!told.contains(['\u{1b}', '\u{202e}']), "{told:?}");
    let told = mistakes("notify: [{url: 'https://hooks.example', secret: hunter2}]");
    assert!(told.contains("may not stand in the policy") && !told.contains("hunter2"), "{told}");
}
