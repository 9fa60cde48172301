//! How one definition differs from another, for a person to read.

use std::time::Instant;

use doorward_value::{Map, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ToolChange;
use crate::{ChangeDetails, TextDifference};

/// One member of a definition that was added, removed or changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// The keys that lead to it, with dots between them.
    pub path: String,
    /// As JSON text. Absent if the member is new.
    pub before: Option<String>,
    /// As JSON text. Absent if the member has gone.
    pub after: Option<String>,
}

impl Difference {
    /// With nothing `before`, each member is a difference.
    pub fn between(before: Option<&Value>, after: &Value) -> Vec<Self> {
        let mut found = Vec::new();
        collect(&[], Some(before.unwrap_or(&Map::new().into())), Some(after), &mut found);
        found
    }
}

impl TextDifference {
    /// Each member that differs becomes a line, so that its changed words are marked.
    pub fn of_members(name: String, members: &[Difference], deadline: Instant) -> Self {
        let side = |value: fn(&Difference) -> &Option<String>| -> String {
            members.iter().filter_map(|it| Some(as_lines(&it.path, value(it).as_ref()?))).collect()
        };
        Self::between(name, &side(|it| &it.before), &side(|it| &it.after), deadline)
    }
}

/// A text of several lines keeps them, indented so that none can pass for another member.
fn as_lines(path: &str, json: &str) -> String {
    let path = Value::from(path);
    match serde_json::from_str::<String>(json) {
        Ok(text) if text.contains('\n') && !text.contains('\r') => {
            format!("{path}:\n  {}\n", text.replace('\n', "\n  "))
        }
        _ => format!("{path}: {json}\n"),
    }
}

pub(super) fn for_approver(changes: &[ToolChange]) -> ChangeDetails {
    let deadline = TextDifference::deadline();
    let differences =
        changes.iter().map(|ToolChange { tool, server, new, differences, .. }| {
            let name = format!("{tool} of {server}{}", if *new { " (new)" } else { "" });
            TextDifference::of_members(name, differences, deadline)
        });
    let summary =
        "Accept these definitions of tools, which models read as instructions.".to_owned();
    ChangeDetails { differences: differences.collect(), ..ChangeDetails::saying(summary) }
}

fn collect(
    path: &[&str],
    before: Option<&Value>,
    after: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    if let (Some(Value::Object(old)), Some(Value::Object(new))) = (before, after) {
        for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(key))) {
            collect(&[path, &[key]].concat(), old.get(key), new.get(key), found);
        }
    } else if before != after {
        let [before, after] = [before, after].map(|value| value.map(Value::to_string));
        found.push(Difference { path: path.join("."), before, after });
    }
}
