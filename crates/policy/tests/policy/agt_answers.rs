//! Recorded answers of AGT 5.0.0, and the cases in which it fails open.

use std::collections::HashMap;
use std::fs;

use doorward_policy::{Documents, Kind, Source};
use doorward_value::{Value, json};

use crate::outside_data;
use crate::support::{Gate, OPEN};

fn read(name: &str) -> Option<String> {
    Some(fs::read_to_string(outside_data::find(&format!("agt/{name}"))?).expect(name))
}

fn cases(name: &str) -> Vec<Value> {
    let text = read(name).unwrap_or_default();
    text.lines().map(|line| json::parse(line.as_bytes()).expect("a case is JSON")).collect()
}

fn sources(case: &Value) -> Vec<Source> {
    let documents = case.get("documents").or(case.get("documents_yaml")).and_then(Value::as_array);
    let source = |(n, document): (usize, &Value)| Source {
        name: format!("{n}.yaml"),
        text: document.as_str().map_or_else(|| document.to_string(), str::to_owned),
    };
    documents.expect("a case has documents").iter().enumerate().map(source).collect()
}

fn answer(documents: &Documents, context: &Value) -> Value {
    let mut answer = doorward_value::json!(documents.evaluate(context));
    answer.as_object_mut().expect("an answer is an object").remove("reason");
    answer
}

/// The documents behind a role that is granted everything.
fn gate(sources: &[Source]) -> Gate {
    let names: Vec<_> = sources.iter().map(|source| source.name.as_str()).collect();
    let root = format!("{OPEN}include: {names:?}");
    let included = sources.iter().map(|source| (source.name.as_str(), source.text.as_str()));
    Gate::of(&[("doorward.yaml", root.as_str())].into_iter().chain(included).collect::<Vec<_>>())
}

#[test]
fn generated_cases_equal_agt() {
    for case in cases("cases.jsonl") {
        let documents = Documents::load(&sources(&case)).unwrap_or_else(|e| panic!("{case}\n{e}"));
        assert_eq!(answer(&documents, &case["context"]), case["expect"], "{case}");
    }
}

#[test]
fn real_files_equal_agt() {
    let mut loaded = HashMap::new();
    for case in cases("policy-cases.jsonl") {
        let name = case["file"].as_str().unwrap().to_owned();
        let documents = loaded.entry(name.clone()).or_insert_with(|| {
            let text = read(&format!("policies/{name}")).unwrap();
            Documents::load(&[Source { name, text }]).unwrap_or_else(|e| panic!("{e}"))
        });
        assert_eq!(answer(documents, &case["context"]), case["expect"], "{case}");
    }
}

#[test]
fn edge_cases_hold() {
    for case in cases("edge-cases.jsonl") {
        let sources = sources(&case);
        let allowed = if let Some(call) = case.get("call") {
            let tool = call["tool"].as_str().unwrap();
            gate(&sources).attempt(Kind::Tool, tool, &call["args"].to_string()).is_none()
        } else {
            let text =
                case["context_text"].as_str().map_or(case["context"].to_string(), str::to_owned);
            match (Documents::load(&sources), json::parse(text.as_bytes())) {
                (Ok(documents), Ok(context)) => documents.evaluate(&context).allowed,
                _ => false,
            }
        };
        assert_eq!(allowed, case["expect"] == "allowed", "{}", case["id"]);
    }
}
