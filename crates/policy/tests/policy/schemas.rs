//! The cost of checking arguments against a tool's schema.

use doorward_value::{Value, json};

use crate::support::Gate;

fn gate(schema: Value) -> Gate {
    Gate::open(&format!("tools: {{t: {{schema: {schema}}}}}"))
}

#[test]
fn a_recursive_schema_does_not_take_time_that_doubles_with_each_level() {
    let branch = |op| json!({"properties": {"of": {"$ref": "#"}, "op": {"const": op}}});
    let mut gate = gate(json!({"type": "object", "oneOf": [branch("and"), branch("or")]}));
    let tree = |leaf| (0..60).fold(leaf, |of: Value, _| json!({"of": of, "op": "or"})).to_string();
    assert_eq!(gate.call("t", &tree(json!({"op": "and"}))), "allow");
    assert!(gate.objection("t", &tree(json!(1))).reason.contains("too deeply nested to check"));
}

#[test]
fn arguments_that_were_not_checked_to_the_end_are_refused() {
    let mut gate = gate(json!({"properties": {"l": {"items": {"minimum": 0.5}}}}));
    let list = |count| format!(r#"{{"l": [{}0]}}"#, "1e399,".repeat(count));
    assert!(gate.objection("t", &list(10)).reason.contains("`args.l.10` is less than"));
    assert!(gate.objection("t", &list(10_000)).reason.contains("too large"));
}

#[test]
fn unique_items_are_compared_by_their_exact_value() {
    let mut gate = gate(json!({"properties": {"l": {"uniqueItems": true}}}));
    let ids: Vec<_> = (0..20_000).map(|n| format!("1{n:025}")).collect();
    for (items, code) in [
        (&*ids.join(","), "allow"),
        (r#"1, "1", [1], {"1": 1}, true, false, null"#, "allow"),
        (r#"{"a": [10, -0.0], "b": null}, {"b": null, "a": [1e1, 0]}"#, "invalid_arguments"),
    ] {
        assert_eq!(gate.call("t", &format!(r#"{{"l": [{items}]}}"#)), code);
    }
}
