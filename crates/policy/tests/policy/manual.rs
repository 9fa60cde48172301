//! The manual's samples load, and the published schema is current.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{load, time};

fn docs(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name)
}

#[test]
fn the_published_schema_is_current() {
    let (path, current) =
        (docs("doorward.schema.json"), format!("{:#}\n", doorward_policy::schema()));
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read_to_string(&path).is_ok_and(|published| published == current),
        "docs/doorward.schema.json is stale: run `UPDATE_SCHEMA=1 cargo test -p doorward-policy`"
    );
}

fn samples(page: &str) -> Vec<String> {
    let text = fs::read_to_string(docs(page)).unwrap();
    let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.map(str::to_owned).collect()
}

#[test]
fn each_sample_for_newcomers_is_a_whole_policy() {
    let refunds = &samples("agt.md")[0];
    for sample in ["../README.md", "moving.md"].map(samples).concat() {
        let loaded = load(&[("doorward.yaml", &sample), ("refunds.yaml", refunds)]);
        loaded.unwrap_or_else(|mistakes| panic!("{mistakes}"));
    }
}

/// The pages' samples add up to one policy, in which each is a file.
#[test]
fn the_samples_load_and_pass_their_tests() {
    let samples = ["policy.md", "mandates.md"].map(samples).concat();
    let names: Vec<_> = (0..samples.len()).map(|n| format!("{n}.yaml")).collect();
    let root = format!("include: {names:?}");
    let mut files = vec![("doorward.yaml", root.as_str())];
    files.extend(names.iter().map(String::as_str).zip(samples.iter().map(String::as_str)));

    let policy = load(&files).unwrap_or_else(|mistakes| panic!("{mistakes}"));
    let results = policy.run_tests(time("2027-01-15T10:30:00Z"));
    assert!(!results.is_empty() && results.iter().all(|result| result.passed), "{results:#?}");
}

#[test]
fn the_schema_accepts_and_refuses_as_the_loader_does() {
    let schema = jsonschema::validator_for(&doorward_policy::schema()).unwrap();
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
