//! The pages under `docs/reference`, which are written from the code's doc comments and help texts.

mod commands;
mod schemas;

use std::fs;

use serde_json::Value;

use self::schemas::Schemas;
use crate::harness::*;

const UPDATE: &str = "UPDATE_DOCS=1 cargo test --workspace is_current";

#[test]
fn the_reference_is_current() {
    let site = Site::on(None, "");
    let api = site.serve().client("").get("/openapi.json").expect(200);
    for (name, title, source, body) in [
        ("policy", "Policy keys", "the doc comments in `crates/policy/src/file`", keys()),
        ("commands", "Commands", "the help texts in `crates/cli/src`", commands::page(&site)),
        ("routes", "Routes", "`/openapi.json`", routes(&api)),
        ("codes", "Codes", "the doc comments of `Code` and four more enums", codes()),
        ("events", "Event types", "the doc comments of `EventType`", events()),
    ] {
        let name = format!("docs/reference/{name}.md");
        let current = format!("# {title}\n\n*Generated from {source}, by `{UPDATE}`.*\n\n{body}");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(repository(&name), &current).unwrap();
        }
        let published = fs::read_to_string(repository(&name)).unwrap_or_default();
        assert!(published == current, "{name} is stale: run `{UPDATE}`");
    }
}

fn keys() -> String {
    let schema = Value::from(&doorward_policy::schema());
    let mut schemas = Schemas::new(&schema["$defs"]);
    let top = schemas.section("Top level", &schema);
    let intro =
        "These are all the keys of `doorward.yaml`. [The policy](../policy.md) explains them.";
    format!("{intro}\n{top}{}", schemas.linked_sections())
}

fn routes(api: &Value) -> String {
    let mut schemas = Schemas::new(&api["components"]["schemas"]);
    let mut rows = Vec::new();
    for (path, methods) in api["paths"].as_object().unwrap() {
        for (method, route) in methods.as_object().unwrap() {
            let parameters = route["parameters"].as_array().into_iter().flatten();
            let named = parameters.filter(|it| it["in"] != "path");
            let mut takes: Vec<_> = named.map(|it| format!("`{}`", text(&it["name"]))).collect();
            let body = &route["requestBody"]["content"]["application/json"]["schema"];
            takes.extend(body.get("$ref").map(|_| schemas.type_of(body)));
            let request = format!("`{} {path}`", method.to_uppercase());
            rows.push([request, text(&route["summary"]), takes.join(", ")]);
        }
    }
    format!(
        "[The HTTP API](../api.md) shows these in use. A check is answered with a {}. \
         `/openapi.json` describes the other answers, and each parameter.\n\n{}{}",
        schemas.link("Decision"),
        table(["Request", "Does", "Parameters, headers and body"], rows),
        schemas.linked_sections(),
    )
}

fn codes() -> String {
    let sections = [
        (
            "Refusals",
            "A call that is denied or held has one of these as its `code`.",
            "ledger/src/words.rs",
            "Code",
        ),
        (
            "Conflicts",
            "These errors have the status 409. [The HTTP API](../api.md#errors) lists the others.",
            "gate/src/error.rs",
            "Conflict",
        ),
        (
            "Endings",
            "If Doorward ends a process, `endedBy` says why.",
            "doors/src/process/ending.rs",
            "EndedBy",
        ),
        (
            "Lint findings",
            "Each finding of `doorward policy lint` names its `check`.",
            "policy/src/lint/mod.rs",
            "LintCheck",
        ),
        (
            "Unknown verdicts",
            "Where a replay cannot know a verdict, it gives a `cause`.",
            "audit/src/replay/report.rs",
            "UnknownCause",
        ),
    ];
    let section =
        |(title, intro, file, name)| format!("## {title}\n\n{intro}\n\n{}", variants(file, name));
    sections.map(section).join("\n")
}

fn events() -> String {
    format!(
        "[Ledger formats](../ledger.md#events) has the members that all events share. \
         An event's detail is permanent, and its payload can be erased.\n\n{}",
        variants("ledger/src/event.rs", "EventType"),
    )
}

/// Reads an enum from its source, so that it need not be public or carry its comments in the binary.
fn variants(file: &str, name: &str) -> String {
    let source = fs::read_to_string(repository(&format!("crates/{file}"))).expect(file);
    let (_, body) = source.split_once(&format!("enum {name} {{\n")).expect(name);
    let (mut rows, mut comment) = (Vec::new(), Vec::new());
    for line in body.lines().take_while(|&line| line != "}").map(str::trim) {
        if let Some(text) = line.strip_prefix("/// ") {
            comment.push(text);
        } else if let Some(variant) = line.strip_suffix(',').filter(|&it| it != "Other") {
            assert!(!comment.is_empty(), "{name}::{variant} needs a doc comment");
            let word = variant.chars().flat_map(|it| [it.is_uppercase().then_some('_'), Some(it)]);
            let word = word.flatten().skip(1).collect::<String>().to_lowercase();
            rows.push([format!("`{word}`"), std::mem::take(&mut comment).join(" ")]);
        }
    }
    table(["Name", "Meaning"], rows)
}

fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        let cells = cells.map(|cell| cell.replace('\n', " ").replace('|', "\\|"));
        format!("| {} |\n", cells.join(" | "))
    };
    let body: String = rows.into_iter().map(line).collect();
    format!("{}|{}\n{body}", line(heads.map(str::to_owned)), "---|".repeat(N))
}
