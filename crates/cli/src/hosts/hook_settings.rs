//! The `hooks` member of a settings file, which Claude Code and Codex write alike.

use doorward_value::{Value, json};

use super::About;

pub const BEFORE: &str = "PreToolUse";
/// Longer than the hook's own deadline, so that the hook decides what a silent gate means.
const TIMEOUT_SECONDS: u32 = 30;
/// Codex allows no more at the end of a conversation.
const LAST_TIMEOUT_SECONDS: u32 = 3;

/// What runs `command` on `event`.
pub fn handler(event: &str, command: &str) -> Value {
    let timeout = if event == "SessionEnd" { LAST_TIMEOUT_SECONDS } else { TIMEOUT_SECONDS };
    let mut handler = json!({"type": "command", "command": command, "timeout": timeout});
    if event == BEFORE {
        // Versions that do not know `onFailure` still block on status 2, as when the program has gone.
        handler["command"] = format!("{command} || exit 2").into();
        handler["onFailure"] = "block".into();
    }
    handler
}

/// Adds the hook after everyone else's. `None` if the settings have a shape that is not known.
pub fn add(settings: &mut Value, events: &[&str], command: &str) -> Option<()> {
    let hooks = settings.as_object_mut()?.get_or_insert("hooks", || json!({})).as_object_mut()?;
    for &event in events {
        let groups = hooks.get_or_insert(event, || json!([])).as_array_mut()?;
        groups.push(json!({"hooks": [handler(event, command)]}));
    }
    Some(())
}

/// Takes Doorward's hooks out, and keeps everyone else's.
pub fn remove(settings: &mut Value, host: &About) {
    let Some(Value::Object(events)) = settings.get_mut("hooks") else { return };
    for groups in events.values_mut().filter_map(Value::as_array_mut) {
        for hooks in groups.iter_mut().filter_map(|group| group.get_mut("hooks")?.as_array_mut()) {
            hooks.retain(|hook| command_of(hook, host).is_none());
        }
        groups.retain(|group| group["hooks"] != json!([]));
    }
    events.retain(|_, groups| *groups != json!([]));
}

/// The line with which the settings run Doorward before a call.
pub fn find(settings: &Value, host: &About) -> Option<String> {
    let groups = settings["hooks"][BEFORE].as_array()?;
    let mut hooks = groups.iter().filter_map(|group| group["hooks"].as_array()).flatten();
    hooks.find_map(|hook| command_of(hook, host)).map(str::to_owned)
}

fn command_of<'a>(hook: &'a Value, host: &About) -> Option<&'a str> {
    let ours = |command: &&str| {
        command.contains("doorward") && command.contains(&format!(" hook {}", host.agent))
    };
    hook["command"].as_str().filter(ours)
}
