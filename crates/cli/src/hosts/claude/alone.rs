//! Claude Code with hooks alone, which are set up for one project.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use doorward_value::{Value, json};

use super::{
    ABOUT, AUTH_TOKEN, BASE_URL, CUSTOM_HEADERS, Claude, ClaudeFiles, EVENTS, LOCAL_SETTINGS,
};
use crate::hosts::settings::{self, variable};
use crate::hosts::{Connected, FoundSetup, HookSetup, ModelRoute, hook_settings};

/// Holds the variables whose place the model door has taken.
const REPLACED: &str = "REPLACED_BY_DOORWARD";

impl Connected for Claude {
    fn connect(&self, connection: &HookSetup) -> Result<String> {
        let file = Path::new(LOCAL_SETTINGS);
        let mut settings = without_doorward(settings::json(file)?);
        let added = hook_settings::add(&mut settings, &EVENTS, connection.hook);
        let added = added
            .and(connection.model_door.as_ref().map_or(Some(()), |it| lead_to(&mut settings, it)));
        added.with_context(|| {
            format!("{LOCAL_SETTINGS} has `hooks` or `env` of a shape that is not known")
        })?;
        settings::save(file, &format!("{settings:#}\n"))?;
        keep_out_of_git()?;
        Ok(format!("Claude Code uses the gate in this project, by {LOCAL_SETTINGS}."))
    }

    fn disconnect(&self) -> Result<bool> {
        let before = settings::json(Path::new(LOCAL_SETTINGS))?;
        let after = without_doorward(before.clone());
        if after != before {
            settings::save(Path::new(LOCAL_SETTINGS), &format!("{after:#}\n"))?;
        }
        Ok(after != before)
    }

    fn connection(&self) -> Result<Option<FoundSetup>> {
        let files = ClaudeFiles::read()?;
        let shared = settings::json(Path::new(".claude/settings.json"))?;
        let all = [&files.local_settings, &shared, &files.settings];
        let url = all.iter().find_map(|it| it["env"][BASE_URL].as_str()).map(str::to_owned);
        let hook = all.iter().find_map(|it| hook_settings::find(it, &ABOUT));
        Ok(hook.map(|hook| FoundSetup { hook, model_door: url.or(variable(BASE_URL)) }))
    }

    fn trial(&self, url: &str) -> Command {
        let variables = json!({BASE_URL: url, AUTH_TOKEN: "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"});
        let mut command = Command::new(ABOUT.program);
        command.args([
            "Test the set-up.",
            "--print",
            "--no-session-persistence",
            "--strict-mcp-config",
        ]);
        command.args(["--permission-mode", "acceptEdits", "--allowedTools", "Bash", "--settings"]);
        command.arg(json!({"env": variables}).to_string());
        command
    }

    fn trial_answer(&self, _: &str, line: Option<&str>) -> Vec<Value> {
        let (block, delta, stop) = match line {
            Some(line) => (
                json!({"type": "tool_use", "id": "toolu_trial", "name": "Bash", "input": {}}),
                json!({"type": "input_json_delta", "partial_json": json!({"command": line}).to_string()}),
                "tool_use",
            ),
            None => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": "Done."}),
                "end_turn",
            ),
        };
        let usage = json!({"input_tokens": 0, "output_tokens": 0});
        let message = json!({"id": stop, "type": "message", "role": "assistant", "model": "trial", "content": [], "usage": usage});
        vec![
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "content_block_delta", "index": 0, "delta": delta}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]
    }

    fn how_to_enable_hooks(&self) -> &'static str {
        "Take `disableAllHooks` and `allowManagedHooksOnly` out of its settings, and run `doorward init --claude-code` again."
    }
}

fn lead_to(settings: &mut Value, door: &ModelRoute) -> Option<()> {
    let variables = settings.as_object_mut()?.get_or_insert("env", || json!({})).as_object_mut()?;
    let headers = format!("Doorward-Key: {}\nDoorward-Agent: {}", door.key, door.agent);
    // It makes no call without some credential.
    let token = (!door.passes_own_credential).then_some((AUTH_TOKEN, door.key));
    let new = [(BASE_URL, door.url), (CUSTOM_HEADERS, &headers)].into_iter().chain(token);
    let replaced: Vec<_> =
        new.map(|(name, value)| (name, variables.insert(name, value.into()))).collect();
    variables.insert(REPLACED, Value::from_iter(replaced).to_string().into());
    Some(())
}

/// The settings with the person's own provider again.
pub(super) fn without_model_door(mut settings: Value) -> Value {
    let Some(Value::Object(variables)) = settings.get_mut("env") else { return settings };
    let replaced = variables.remove(REPLACED).and_then(|it| it.as_str()?.parse().ok());
    let Some(Value::Object(replaced)) = replaced else { return settings };
    for (name, value) in replaced {
        variables.remove(&name);
        variables.extend(value.is_string().then_some((name, value)));
    }
    settings
}

fn without_doorward(mut settings: Value) -> Value {
    hook_settings::remove(&mut settings, &ABOUT);
    without_model_door(settings)
}

/// The settings now hold a key. Claude Code has Git ignore them only when it makes them itself.
fn keep_out_of_git() -> Result<()> {
    let git = |args: &[&str]| {
        Command::new("git").args(args).output().ok().filter(|it| it.status.success())
    };
    let list = git(&["rev-parse", "--git-path", "info/exclude"]);
    let Some(list) = list.filter(|_| git(&["check-ignore", LOCAL_SETTINGS]).is_none()) else {
        return Ok(());
    };
    let list = Path::new(str::from_utf8(&list.stdout)?.trim_end());
    settings::save(list, &format!("{}\n**/{LOCAL_SETTINGS}\n", settings::text(list)?.trim_end()))
}
