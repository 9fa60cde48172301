//! What Claude Code tells a hook, and which answers it takes.

use doorward_value::{Value, json};

use super::{BASE_URL, CLOUDS, Claude};
use crate::hook::HookInput;
use crate::hosts::Hooked;
use crate::hosts::settings::variable;

/// The members of an output that say which shape it has, or repeat the call.
const KEPT_MEMBERS: [&str; 5] = ["type", "mode", "status", "filePath", "agentId"];

impl Hooked for Claude {
    fn project(&self) -> Option<String> {
        variable("CLAUDE_PROJECT_DIR")
    }

    /// With nobody to ask it refuses the call, and the person could never approve it.
    fn can_ask(&self, input: &HookInput) -> bool {
        let command =
            || std::fs::read_to_string(format!("/proc/{}/cmdline", variable("CLAUDE_PID")?)).ok();
        let is_attended = variable("CLAUDE_CODE_SESSION_ATTENDED").is_none_or(|it| it != "0")
            || command().is_some_and(|it| it.contains("\0--permission-prompt-tool"));
        is_attended && input.permission_mode.as_deref() != Some("dontAsk")
    }

    fn uses_model_door(&self, url: &str) -> bool {
        variable(BASE_URL).as_deref() == Some(url)
            && CLOUDS.into_iter().all(|it| variable(it).is_none())
    }

    /// To Claude Code, "allow" would mean "do not ask".
    fn decision_for_new_input(&self) -> Option<&'static str> {
        None
    }

    fn replace(&self, output: &Value) -> Value {
        json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}})
    }

    /// It ignores a replacement that lacks the tool's own shape.
    fn withhold(&self, input: &HookInput, reason: &str) -> Value {
        let tool = input.tool_name.as_deref().unwrap_or_default();
        let mut answer = json!({"hookEventName": "PostToolUse"});
        answer["updatedToolOutput"] = match tool {
            "Bash" | "PowerShell" => json!({"stdout": reason, "stderr": "", "interrupted": false}),
            "Read" => {
                let file = json!({"filePath": "", "content": reason, "numLines": 1, "startLine": 1, "totalLines": 1});
                json!({"type": "text", "file": file})
            }
            _ if tool.starts_with("mcp__") => json!([{"type": "text", "text": reason}]),
            _ => {
                let given = input.tool_response.as_deref().map(|it| serde_json::from_str(it.get()));
                let mut output = given.and_then(Result::ok).unwrap_or_default();
                blank(&mut output);
                answer["additionalContext"] = reason.into();
                output
            }
        };
        json!({"hookSpecificOutput": answer})
    }
}

/// Keeps an output's shape, and none of its text.
fn blank(output: &mut Value) {
    match output {
        Value::String(text) => *text = "[withheld]".into(),
        Value::Array(items) => {
            items.truncate(1);
            items.iter_mut().for_each(blank);
        }
        Value::Object(members) => {
            let texts =
                members.iter_mut().filter(|(name, _)| !KEPT_MEMBERS.contains(&name.as_str()));
            texts.for_each(|(_, member)| blank(member));
        }
        _ => {}
    }
}
