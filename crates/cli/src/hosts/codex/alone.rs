//! Codex with hooks alone. A project cannot choose its provider, so they are set up for the user.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use doorward_ledger::Hash;
use doorward_value::json::canonical;
use doorward_value::{Value, json};
use toml_edit::DocumentMut;

use super::config::{self, CONFIG, CodexFiles, DOOR_PREFIX, inline, merged};
use super::{ABOUT, Codex, EVENTS, FEATURES, login};
use crate::hosts::{Connected, FoundSetup, HookSetup, ModelRoute, hook_settings, settings};

const HOOKS: &str = "hooks.json";

impl Connected for Codex {
    fn connect(&self, connection: &HookSetup) -> Result<String> {
        let files = CodexFiles::read()?;
        let file = files.folder.join(HOOKS);
        let mut hooks = settings::json(&file)?;
        hook_settings::remove(&mut hooks, &ABOUT);
        hook_settings::add(&mut hooks, &EVENTS, connection.hook).with_context(|| {
            format!("{} has `hooks` of a shape that is not known", file.display())
        })?;
        let mut text =
            connection.model_door.as_ref().map(|it| lead_to(it, &files)).unwrap_or_default();
        text += FEATURES;
        text.extend(EVENTS.map(|event| trust(&file, event, &hooks)));
        let config = merged(without_model_door(&files), &text)?;
        settings::save(&file, &format!("{hooks:#}\n"))?;
        settings::save(&files.folder.join(CONFIG), &config.to_string())?;
        let folder = files.folder.display();
        Ok(format!(
            "Codex uses the gate in all your projects, by {HOOKS} and {CONFIG} in {folder}."
        ))
    }

    fn disconnect(&self) -> Result<bool> {
        let files = CodexFiles::read()?;
        let mut hooks = settings::json(&files.folder.join(HOOKS))?;
        if hook_settings::find(&hooks, &ABOUT).is_none()
            && files.own_provider() == files.chosen_provider()
        {
            return Ok(false);
        }
        hook_settings::remove(&mut hooks, &ABOUT);
        let mut config = without_model_door(&files);
        config
            .get_mut("features")
            .and_then(|it| it.as_table_like_mut()?.remove("unified_exec_tty"));
        settings::save(&files.folder.join(HOOKS), &format!("{hooks:#}\n"))?;
        settings::save(&files.folder.join(CONFIG), &config.to_string()).map(|()| true)
    }

    fn connection(&self) -> Result<Option<FoundSetup>> {
        let (files, mut hook) = (CodexFiles::read()?, None);
        for folder in [&files.folder, Path::new(".codex")] {
            let in_config = config::values(&config::document(&folder.join(CONFIG))?)?;
            let all = [settings::json(&folder.join(HOOKS))?, in_config];
            hook = hook.or(all.iter().find_map(|it| hook_settings::find(it, &ABOUT)));
        }
        let url = files.settings["model_providers"][files.chosen_provider()]["base_url"].as_str();
        let model_door = url.and_then(|it| it.strip_suffix("/v1")).map(str::to_owned);
        Ok(hook.map(|hook| FoundSetup { hook, model_door }))
    }

    fn trial(&self, url: &str) -> Command {
        let provider = inline(&json!({"name": "trial", "base_url": format!("{url}/v1")}));
        let mut command = Command::new(ABOUT.program);
        command.args(["exec", "--ephemeral", "--skip-git-repo-check", "--disable", "plugins"]);
        command.args([
            "-c",
            "model_provider=trial",
            "-c",
            &format!("model_providers.trial={provider}"),
        ]);
        command.arg("Test the set-up.");
        command
    }

    fn trial_answer(&self, request: &str, line: Option<&str>) -> Vec<Value> {
        let item = match line.map(|line| json!({"cmd": line}).to_string()) {
            // Some models call their tools from JavaScript.
            Some(args) if request.contains(r#""name":"exec""#) => {
                let input = format!("text(await tools.exec_command({args}))");
                json!({"type": "custom_tool_call", "call_id": "trial", "name": "exec", "namespace": "functions", "input": input})
            }
            Some(args) => {
                json!({"type": "function_call", "call_id": "trial", "name": "exec_command", "arguments": args})
            }
            None => {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]})
            }
        };
        vec![
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"id": "trial"}}),
        ]
    }

    fn how_to_enable_hooks(&self) -> &'static str {
        "It runs no hook until that is trusted. Run `doorward init --codex`, or trust the hooks with `/hooks` in Codex."
    }
}

/// The settings that send its model calls to `door`.
fn lead_to(door: &ModelRoute, files: &CodexFiles) -> String {
    let mut provider = json!({"name": "Doorward", "base_url": format!("{}/v1", door.url)});
    provider["http_headers"] = json!({"Doorward-Key": door.key, "Doorward-Agent": door.agent});
    if door.passes_own_credential {
        let own = &files.settings["model_providers"][files.own_provider()];
        match (login::key_variable(files), &own["experimental_bearer_token"]) {
            (Some(name), _) => provider["env_key"] = name.into(),
            (None, Value::Null) if !login::is_stored(files) => {
                provider["env_key"] = login::API_KEY.into()
            }
            (None, Value::Null) => provider["requires_openai_auth"] = true.into(),
            (None, token) => provider["experimental_bearer_token"] = token.clone(),
        }
    }
    let name = json!(format!("{DOOR_PREFIX}{}", files.own_provider()));
    format!("model_provider = {name}\n[model_providers]\n{name} = {}\n", inline(&provider))
}

/// The settings with the person's own provider again.
fn without_model_door(files: &CodexFiles) -> DocumentMut {
    let mut config = files.config.clone();
    if files.own_provider() != files.chosen_provider() {
        config["model_provider"] = toml_edit::value(files.own_provider());
        let providers = config.get_mut("model_providers").and_then(|it| it.as_table_like_mut());
        providers.and_then(|it| it.remove(files.chosen_provider()));
    }
    config
}

/// What Codex writes when the person trusts the last hook of `event`: its place and its digest.
fn trust(file: &Path, event: &str, hooks: &Value) -> String {
    let groups = hooks["hooks"][event].as_array().map_or(&[][..], Vec::as_slice);
    let Some((ours, others)) = groups.split_last() else { return String::new() };
    let words = event
        .chars()
        .flat_map(|it| it.is_uppercase().then_some('_').into_iter().chain(it.to_lowercase()));
    let event: String = words.skip(1).collect();
    let mut handler = ours["hooks"][0].clone();
    handler["async"] = false.into();
    let identity = canonical(&json!({"event_name": event, "hooks": [handler]}));
    let digest = hex::encode(Hash::of(&[identity.as_bytes()]).0);
    let place = json!(format!("{}:{event}:{}:0", file.display(), others.len()));
    format!("[hooks.state.{place}]\nenabled = true\ntrusted_hash = \"sha256:{digest}\"\n")
}
