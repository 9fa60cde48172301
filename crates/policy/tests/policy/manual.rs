//! The published schema is current, and agrees with the loader.

use std::fs;
use std::path::Path;

use crate::support::load;

#[test]
fn the_published_schema_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/doorward.schema.json");
    let current = format!("{:#}\n", doorward_policy::schema());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read_to_string(&path).is_ok_and(|published| published == current),
        "docs/doorward.schema.json is stale: run `UPDATE_DOCS=1 cargo test --workspace is_current`"
    );
}

#[test]
fn the_schema_accepts_and_refuses_as_the_loader_does() {
    let schema = jsonschema::validator_for(&(&doorward_policy::schema()).into()).unwrap();
    for (text, valid) in [
        (
            r#"{"tools": {"a": {"version": 1, "schema": {}}}, "redact": ["a", {"regex": "b"}]}"#,
            true,
        ),
        (
            r#"{"rules": [{"name": "a", "exec": ["git", ["ls"]], "limit": {"max": 1, "per": "day"}}]}"#,
            true,
        ),
        (r#"{"rules": [{"name": "a", "acton": "deny"}]}"#, false),
        (r#"{"notify": [{"url": "https://hooks.example", "secret": "plain"}]}"#, false),
    ] {
        assert_eq!(schema.is_valid(&serde_json::from_str(text).unwrap()), valid, "{text}");
        assert_eq!(load(&[("doorward.json", text)]).is_ok(), valid, "{text}");
    }
}
