//! `doorward init --claude-code`: a policy, keys and hook settings for the project in this folder.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use doorward_gate::files;
use doorward_policy::Person;
use serde_json::{Map, Value, json};

use crate::input::object;
use crate::output::ExitStatus;
use crate::place::LocalArgs;
use crate::policy_file;

const AGENT: &str = "claude-code";
const COMMAND: &str = "hook claude-code";
/// These settings name paths on this machine, so they go in the file that is not committed.
const SETTINGS: &str = ".claude/settings.local.json";
/// Longer than the hook's own deadline, so that the hook decides what a silent gate means.
const TIMEOUT_SECONDS: u32 = 30;

pub fn set_up(file: &Path, local: &LocalArgs) -> Result<ExitStatus> {
    // All that can be refused is, before anything is written.
    let (mut settings, is_new) =
        (read_settings().with_context(|| format!("{SETTINGS} was left as it is"))?, !file.exists());
    ensure!(
        is_new || policy_file::load(file)?.agent(AGENT).is_some(),
        "{} exists, and has no agent `{AGENT}`; give --policy another file",
        file.display()
    );
    let key_file = std::path::absolute(local.installation()?.folder().join("claude-code.key"))?;
    let paths = [std::env::current_exe()?, key_file.clone()];
    let [program, key] = paths.each_ref().map(|path| {
        path.to_str().and_then(|path| shlex::try_quote(path).ok()).context("a path is not text")
    });
    add_hooks(&mut settings, &format!("{} {COMMAND} --key-file {}", program?, key?))
        .with_context(|| format!("{SETTINGS} has `hooks` of a shape that is not known"))?;

    let (agent_key, own_key) = local.create_and_act(async |gate, operator| {
        let person = Person { groups: Vec::new(), ..operator.person().clone() };
        Ok((
            gate.keys.create(operator, person.clone(), vec![AGENT.into()]).await?,
            gate.keys.create(operator, person, Vec::new()).await?,
        ))
    })?;
    files::replace(&key_file, agent_key.as_bytes())?;
    if is_new {
        std::fs::write(file, include_str!("../../assets/claude-code.yaml"))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    std::fs::create_dir_all(".claude")?;
    files::replace(Path::new(SETTINGS), format!("{:#}\n", Value::Object(settings)).as_bytes())?;

    let policy = policy_file::option_for(file);
    let data = local.data.as_ref().map(|data| format!(" --data {}", data.display()));
    say!(
        "{} {}, and added hooks to {SETTINGS}.",
        if is_new { "Wrote" } else { "Kept" },
        file.display()
    )?;
    say!(
        "Start the gate in another terminal, and then start Claude Code here. While the gate is down, every tool is blocked."
    )?;
    say!("  doorward serve{policy}{}", data.unwrap_or_default())?;
    say!(
        "This is your own key, for approving and auditing in the console. Keep it where Claude Code cannot read it:"
    )?;
    say!("  {own_key}")?;
    Ok(ExitStatus::Success)
}

fn read_settings() -> Result<Map<String, Value>> {
    match std::fs::read_to_string(SETTINGS) {
        Ok(text) if !text.trim().is_empty() => object(&text),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(Map::new()),
    }
}

/// Adds our hooks in place of any of ours from before, and keeps everyone else's.
fn add_hooks(settings: &mut Map<String, Value>, command: &str) -> Option<()> {
    let plain = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS});
    // Versions that do not know `onFailure` still block on status 2, as when the program has gone.
    let guard = json!({"type": "command", "command": format!("{command} || exit 2"), "timeout": TIMEOUT_SECONDS, "onFailure": "block"});
    let events = settings.entry("hooks").or_insert_with(|| json!({})).as_object_mut()?;
    for (event, hook) in [
        ("PreToolUse", &guard),
        ("PostToolUse", &plain),
        ("PostToolUseFailure", &plain),
        ("SessionEnd", &plain),
    ] {
        let groups = events.entry(event).or_insert_with(|| json!([])).as_array_mut()?;
        for hooks in groups.iter_mut().filter_map(|group| group.get_mut("hooks")?.as_array_mut()) {
            hooks.retain(|hook| {
                !hook["command"].as_str().is_some_and(|command| command.contains(COMMAND))
            });
        }
        groups.retain(|group| group["hooks"] != json!([]));
        groups.push(json!({"matcher": "*", "hooks": [hook]}));
    }
    Some(())
}
