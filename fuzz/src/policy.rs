//! The policy language.

use doorward_policy::{Call, Documents, History, Kind, Mistakes, Person, Policy, RunFacts, Source};
use doorward_value::{Value, json};

use crate::number::ExactNumber;
use crate::texts;

/// Any file that the root includes has the text `included`.
fn load(root: &str, included: &str) -> Result<Policy, Mistakes> {
    Policy::load("root", &mut |name| Ok(if name == "root" { root } else { included }.to_owned()))
}

/// Everything that reads a policy runs, and the way that the file was saved changes nothing.
pub fn file(input: &[u8]) -> Option<()> {
    let [root, included] = texts(input)?;
    let policy = load(root, included).map_err(|mistakes| mistakes.to_string()).ok()?;
    policy.lint().iter().for_each(|finding| drop(finding.mistake.to_string()));
    policy.run_tests(Default::default());
    let stored = Policy::compile(policy.sources()).expect("what was stored loads again");
    assert_eq!(stored.hash(), policy.hash());
    if !root.contains('\r') {
        let from_windows = format!("\u{feff}{}", root.replace('\n', "\r\n"));
        assert_eq!(load(&from_windows, included).expect("it loads").hash(), policy.hash());
    }
    Some(())
}

/// Of a condition and its negation, exactly one holds, or else both fail.
pub fn expression(input: &[u8]) -> Option<()> {
    let [condition, args] = texts(input)?;
    let args = &json::parse(args.as_bytes()).ok().filter(Value::is_object).unwrap_or(json!({}));
    let run = &RunFacts { prompt: Some("Pay 12.5 to a@example.com".into()), ..RunFacts::default() };
    let (person, history, now) = (&Person::default(), &History::default(), Default::default());
    let call = Call { kind: Kind::Tool, name: "t", args, agent: "a", person, run, history, now };
    let denial = |when: &str| {
        let rules = json!([{"name": "r", "when": when, "action": "deny"}]);
        let text =
            format!("roles: {{r: {{tools: [t]}}}}\nagents: {{a: {{role: r}}}}\nrules: {rules}");
        let policy = load(&text, "").ok()?;
        policy.lint();
        Some(policy.dry_run(&call).objection.map(|objection| objection.code.to_string()))
    };
    let (plain, negated) = (denial(condition)?, denial(&format!("!({condition}\n)"))?);
    match (plain.as_deref(), negated.as_deref()) {
        (None, Some("rule_denied")) | (Some("rule_denied"), None) => Some(()),
        (Some("rule_error"), Some("rule_error")) => Some(()),
        both => panic!("a condition and its negation gave {both:?}"),
    }
}

/// The lint accepts what loads, and a document decides the same when it is pooled with itself.
pub fn document(input: &[u8]) -> Option<()> {
    let [text, context] = texts(input)?;
    let sources = ["a", "b"].map(|name| Source { name: name.into(), text: text.into() });
    let once = Documents::load(&sources[..1]).map_err(|mistakes| mistakes.to_string()).ok()?;
    Documents::lint(&sources[..1]).expect("what loads can be linted");
    let (twice, context) = (Documents::load(&sources).ok()?, json::parse(context.as_bytes()).ok()?);
    assert_eq!(json!(once.evaluate(&context)), json!(twice.evaluate(&context)));
    Some(())
}

/// What an `allow` rule's pattern admits, the same pattern in a `deny` rule refuses.
pub fn python_pattern(input: &[u8]) -> Option<()> {
    let [pattern, text] = texts(input)?;
    let matches = |action: &str| {
        let condition = json!({"field": "f", "operator": "matches", "value": pattern});
        let rules = json!([{"name": "r", "condition": condition, "action": action}]);
        let source = Source { name: "d".into(), text: json!({"rules": rules}).to_string() };
        Some(Documents::load(&[source]).ok()?.evaluate(&json!({"f": text})))
    };
    assert!(!matches("allow")?.allowed || !matches("deny")?.allowed);
    Some(())
}

/// Numbers are ordered as their nearest doubles are, and arithmetic can be undone.
pub fn numbers(input: &[u8]) -> Option<()> {
    let written: [&str; 2] = texts(input)?;
    let (a, b) = (ExactNumber::parse(written[0])?, ExactNumber::parse(written[1])?);
    let [x, y] = written.map(|text| text.parse::<f64>().expect("a number is also a double"));
    assert!(x == y || Some(a.cmp(&b)) == x.partial_cmp(&y));
    assert_eq!(a == b, a.cmp(&b).is_eq());
    assert_eq!(a == b, a.to_string() == b.to_string());
    assert_eq!(a.is_whole(), a.truncated()? == a);
    assert_eq!(a.plus(&b)?.plus(&b.negated())?, a);
    assert_eq!(a.times(&b)?.over(&b)?, a);
    let size = |number: ExactNumber| number.negated().max(number);
    assert!(size(a.remainder(&b)?) < size(b));
    Some(())
}

/// The starter judges any line, and still stops a forbidden command that comes first.
pub fn shell_line(input: &[u8]) -> Option<()> {
    thread_local!(static STARTER: Policy =
        load(include_str!("../../crates/cli/assets/coding.yaml"), "").expect("the starter loads"));
    let args = &json!({"command": format!("git push -f\n{}", str::from_utf8(input).ok()?)});
    let (person, run, history) = (&Person::default(), &RunFacts::default(), &History::default());
    let (kind, now) = (Kind::Tool, Default::default());
    let call = Call { kind, name: "Bash", args, agent: "claude-code", person, run, history, now };
    assert!(STARTER.with(|policy| policy.dry_run(&call)).objection.is_some());
    Some(())
}
