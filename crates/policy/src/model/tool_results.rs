//! The results of a client's own tools, as each format carries them in a conversation.

use doorward_value::{Value, json};
use foldhash::HashMap;

use super::CONVERSATION;

/// Codex's tools for the shell, which its hooks call `Bash`.
const SHELLS: [&str; 4] = ["exec_command", "write_stdin", "shell", "shell_command"];
/// Parts whose data is encoded, so that a match would be chance.
const IMAGES: [&str; 4] = ["image", "image_url", "input_image", "computer_screenshot"];

pub(super) struct ToolResult<'a> {
    pointer: String,
    holder: &'a Value,
    content: &'a Value,
    /// The names of the tool that gave it. Absent if it could be from any.
    pub tools: Option<Vec<String>>,
}

/// In the order of the conversation, since some providers use a call's id again in a later turn.
pub(super) fn tool_results(request: &Value) -> Vec<ToolResult<'_>> {
    let (mut results, mut calls, mut runs_code) = (Vec::new(), HashMap::default(), false);
    for member in CONVERSATION.into_iter().chain(["items"]) {
        for (m, message) in items(&request[member]).enumerate() {
            let blocks = items(&message["content"]).enumerate().map(|(b, it)| (Some(b), it));
            let tool_calls = items(&message["tool_calls"]).map(|it| (None, it));
            for (block, item) in [(None, message)].into_iter().chain(blocks).chain(tool_calls) {
                let kind = item["type"].as_str().unwrap_or_default();
                let (key, id) = match (kind, item["role"].as_str()) {
                    ("tool_result", _) => ("content", &item["tool_use_id"]),
                    (_, Some("tool" | "function")) => ("content", &item["tool_call_id"]),
                    _ if kind.ends_with("_call_output") => ("output", &item["call_id"]),
                    _ => {
                        if let Some(id) =
                            item.get("call_id").or(item.get("id")).and_then(Value::as_str)
                        {
                            runs_code |= kind == "custom_tool_call" && item["name"] == "exec";
                            calls.insert(id, names(item, runs_code));
                        }
                        continue;
                    }
                };
                let within = block.map(|b| format!("/content/{b}")).unwrap_or_default();
                results.extend(item.get(key).map(|content| ToolResult {
                    pointer: format!("/{member}/{m}{within}/{key}"),
                    holder: item,
                    content,
                    tools: match id.as_str() {
                        Some(id) => calls.get(id).cloned().flatten(),
                        None => names(item, false).filter(|_| item["role"] == "function"),
                    },
                }));
            }
        }
    }
    results
}

/// With `runs_code`, `exec` and `wait` are Codex's, whose scripts call all its other tools.
fn names(call: &Value, runs_code: bool) -> Option<Vec<String>> {
    let called = call.get("function").or(call.get("custom")).unwrap_or(call);
    let name =
        called["name"].as_str().filter(|it| !(runs_code && ["exec", "wait"].contains(it)))?;
    let in_namespace =
        call["namespace"].as_str().map(|it| format!("{}__{name}", it.trim_end_matches('_')));
    let as_hooked = SHELLS.contains(&name).then(|| "Bash".to_owned());
    Some([name.to_owned()].into_iter().chain(in_namespace).chain(as_hooked).collect())
}

impl<'a> ToolResult<'a> {
    /// What the model would read.
    pub fn parts(&self) -> Vec<&'a Value> {
        let parts =
            self.content.as_array().map_or(std::slice::from_ref(self.content), Vec::as_slice);
        let read = parts.iter().filter(|part| !IMAGES.iter().any(|it| part["type"] == *it));
        read.map(|part| {
            if matches!(part["type"].as_str(), Some("text" | "input_text")) {
                &part["text"]
            } else {
                part
            }
        })
        .collect()
    }

    /// Its place, and `text` in the shape that belongs there.
    pub fn replaced(self, text: &str) -> (String, Value) {
        let replacement = match self.holder["type"].as_str() {
            Some("shell_call_output") => {
                let exit = json!({"type": "exit", "exit_code": 1});
                json!([{"stdout": "", "stderr": text, "outcome": exit}])
            }
            _ => text.into(),
        };
        (self.pointer, replacement)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
