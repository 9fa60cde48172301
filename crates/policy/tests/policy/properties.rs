//! What holds for any input. The seeds are fixed, so a failure repeats.

use doorward_policy::{Decimal, Kind};
use doorward_value::json;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::agt_documents::{document, documents};
use crate::expressions::truth;
use crate::support::{Gate, OPEN, load};

fn rule() -> impl Strategy<Value = String> {
    let tools = prop::sample::select(vec!["", "tools: [a],", "tools: [a, b],", "tools: ['*'],"]);
    let when = prop::sample::select(vec!["", "when: args.n > 1,", "when: args.absent,"]);
    let mode = prop::sample::select(vec!["", "mode: observe,"]);
    let effect = prop::sample::select(vec![
        "action: deny",
        "action: audit",
        "action: require_approval",
        "limit: {sum: args.n, max: 2, per: day}",
    ]);
    (tools, when, mode, effect).prop_map(|(a, b, c, d)| format!("{a} {b} {c} {d}"))
}

fn with_rules(rules: &[(usize, String)]) -> Gate {
    let rules: Vec<_> = rules.iter().map(|(n, rule)| format!("{{name: r{n}, {rule}}}")).collect();
    Gate::open(&format!("rules: [{}]", rules.join(", ")))
}

pub fn soup(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Alone, a rule is not worth sifting for.
    #[test]
    fn many_patterns_match_as_each_does_alone(
        text in soup(&["RM", "rm", " -rf", "é", "ID", "7", "-", "x", "\n", "\"", "end", "K", "\u{212a}"]),
        layers in 0..3usize,
    ) {
        let patterns = [
            "rm -rf", "Rm", "é7", "'7'", r#""x\n""#, "{regex: 'ID[0-9]+'}", "{regex: '[0-9]+end$'}",
            "{regex: '^x'}", "{regex: '(?i)k-'}", "{regex: 'x|7|\\w-'}", "{regex: '\\w{4}'}", "'\"e'",
        ];
        let rules: Vec<_> =
            patterns.iter().map(|it| format!("matches: {it}, action: audit")).enumerate().collect();
        let args = (0..layers).fold(json!({"a": text}), |inner, _| json!({"a": inner.to_string()}));
        let tags = |rules: &[_]| with_rules(rules).judge(Kind::Tool, "tool", &args.to_string()).tags;
        let mut alone: Vec<_> = rules.chunks(1).flat_map(tags).collect();
        alone.sort();
        prop_assert_eq!(tags(&rules), alone);
    }

    #[test]
    fn rules_only_restrict_and_their_order_does_not_matter(
        rules in prop::collection::vec(rule(), 1..6),
        tool in "[abc]",
        n in 0..4,
    ) {
        let args = json!({"n": n}).to_string();
        let attempt = |rules: &[_]| with_rules(rules).attempt(Kind::Tool, &tool, &args);
        let mut rules: Vec<_> = rules.into_iter().enumerate().collect();
        let objection = attempt(&rules);
        rules.reverse();
        prop_assert_eq!(&attempt(&rules), &objection);
        prop_assert!(attempt(&rules[1..]).map(|o| o.verdict) <= objection.map(|o| o.verdict));
    }

    #[test]
    fn arithmetic_agrees_with_integers(a: i64, b: i64, places in 0..40_u32) {
        let (a, b) = (i128::from(a), i128::from(b));
        let args = format!(
            r#"{{"a": {a}e-{places}, "b": {b}e-{places}, "sum": {}e-{places}, "product": {}e-{}}}"#,
            a + b, a * b, 2 * places,
        );
        let when = format!(
            "args.a + args.b == args.sum && args.a * args.b == args.product && (args.a < args.b) == {}",
            a < b,
        );
        prop_assert_eq!(truth(&when, &args), Some(true));
    }

    #[test]
    fn a_limit_agrees_with_a_count_of_cents(amounts in prop::collection::vec(-500..4000_i64, 1..20)) {
        let mut gate = Gate::open("rules: [{name: cap, limit: {sum: args.n, max: 100, per: ever}}]");
        let mut spent = 0;
        for cents in amounts {
            let fits = cents >= 0 && spent + cents <= 10_000;
            spent += if fits { cents } else { 0 };
            let code = gate.call("pay", &format!(r#"{{"n": {}}}"#, Decimal::new(cents, 2)));
            prop_assert_eq!(code == "allow", fits);
        }
        prop_assert_eq!(gate.totals.values().sum::<Decimal>(), Decimal::new(spent, 2));
    }

    #[test]
    fn a_name_pattern_agrees_with_a_regex(pattern in "[aé*]{1,6}", name in "[aé]{0,6}") {
        let mut gate = Gate::open(&format!("rules: [{{name: r, tools: ['{pattern}'], action: deny}}]"));
        let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
        prop_assert_eq!(gate.call(&name, "{}") != "allow", regex.is_match(&name));
    }

    #[test]
    fn any_text_loads_or_is_refused_with_a_place(
        yaml in soup(&["rules", ": ", "- ", "\n", "  ", "[", "]", "{", "}", "&a ", "*a", "<<", "é", "'", "? ", "|"]),
        cel in soup(&["args", ".", "é", "x", "(", ")", "1.5", "-", "'", "\\", "[", "]", "?", ":", "has", ".all(x,", "\n"]),
        pattern in soup(&["(", ")", "?", "[", "]", "\\", "é", "1", "u", "{", ",", "}", "*", "-", "<", "=", "$", "|"]),
    ) {
        let rule = json!({"name": "r", "when": cel, "action": "deny"});
        let refusals = [
            load(&[("f", &yaml)]).err(),
            load(&[("f", &format!("{OPEN}rules: [{rule}]"))]).err(),
            documents(&document("deny", "x", "matches", &json!(pattern).to_string())).err(),
        ];
        for mistake in refusals.into_iter().flatten().flat_map(|mistakes| mistakes.0) {
            prop_assert!(mistake.line > 0 && mistake.column > 0, "{mistake}");
        }
    }
}
