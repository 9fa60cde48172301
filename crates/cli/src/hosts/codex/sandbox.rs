//! Codex in the sandbox: the person's settings and conversations, and no credential.

use std::path::{Path, PathBuf};

use anyhow::Result;
use doorward_sandbox::Home;
use doorward_value::{Map, Value, json};
use toml_edit::DocumentMut;

use super::config::{self, CONFIG, CodexFiles, inline, merged};
use super::login::{API_KEY, LOGIN_FILE};
use super::{Codex, EVENTS, FEATURES};
use crate::hosts::settings::{self, fixed, scratch};
use crate::hosts::{Guarded, HostSandbox, hook_settings, project_of};
use crate::run::Setup;
use crate::secrets::looks_secret;

/// No option, and no other settings, can turn off what is set here.
const MANAGED: &str = "/etc/codex";
/// What the person has made or installed. Much else in the folder holds credentials.
const SHOWN: [&str; 8] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "agents",
    "hooks",
    "hooks.json",
    "prompts",
    "rules",
    "themes",
];
/// Its index of the conversations takes seconds to build. The person's own also has their memories
/// and jobs, so sandboxes share one of their own. It lacks what the person has since done outside.
const INDEX: &str = "doorward-index";
const KEPT_FOLDERS: [&str; 3] = ["sessions", "archived_sessions", INDEX];
const KEPT_FILES: [&str; 2] = ["history.jsonl", "session_index.jsonl"];
/// The members of a server's entry that say how to reach it. The rest say how Codex treats its tools.
const ADDRESS: [&str; 13] = [
    "oauth",
    "oauth_resource",
    "scopes",
    "command",
    "args",
    "cwd",
    "env",
    "env_vars",
    "url",
    "bearer_token",
    "bearer_token_env_var",
    "http_headers",
    "env_http_headers",
];
/// Its own sandbox cannot nest, and Doorward's is around it.
const NO_SANDBOX: &str = "danger-full-access";
/// Each of these would start a request that waits for an approval, or a server that cannot listen.
const QUIET: &str = "check_for_update_on_startup = false\ntui.show_tooltips = false\n[analytics]\nenabled = false\n\
    [features]\napps = false\ndaemon_auto_start = false\nplugins = false\n";

impl Guarded for Codex {
    fn servers(&self, _: &[String]) -> Result<Map> {
        let servers = CodexFiles::read()?.settings["mcp_servers"].as_object().cloned();
        Ok(servers.into_iter().flatten().map(|(name, entry)| (name, usual_entry(entry))).collect())
    }

    fn confine(&self, confined: HostSandbox) -> Result<Setup> {
        let (files, here, home) =
            (CodexFiles::read()?, std::env::current_dir()?, settings::home()?);
        let machine =
            |name: &str| config::document(&Path::new(MANAGED).join(name)).map(without_secrets);
        let mut managed = format!("sandbox_mode = '{NO_SANDBOX}'\n") + &door(&files, confined.url);
        if !confined.args.iter().any(|arg| arg == "resume" || arg == "fork") {
            managed += &format!("sqlite_home = {}\n", json!(files.folder.join(INDEX)));
        }
        managed += QUIET;
        let mut required = FEATURES.to_owned();
        for (event, hook) in EVENTS.iter().zip(confined.hook.iter().cycle()) {
            let handler = inline(&hook_settings::handler(event, hook));
            required += &format!("[[hooks.{event}]]\nhooks = [{handler}]\n");
        }
        let mut given = vec![
            scratch(files.folder.join(CONFIG), own_config(&files, &confined, &here)?),
            scratch(files.folder.join(LOGIN_FILE), json!({API_KEY: confined.token})),
        ];
        for (name, more) in
            [(CONFIG, ""), ("managed_config.toml", &managed), ("requirements.toml", &required)]
        {
            given.push(fixed(Path::new(MANAGED).join(name), merged(machine(name)?, more)?));
        }
        let is_profile = |path: &PathBuf| path.to_string_lossy().ends_with(".config.toml");
        for profile in settings::entries(&files.folder).into_iter().filter(is_profile) {
            given.push(scratch(&profile, without_secrets(config::document(&profile)?)));
        }

        let mut read: Vec<_> = SHOWN.iter().map(|name| files.folder.join(name)).collect();
        // It writes its built-in skills beside the person's at each start.
        let skills = settings::entries(&files.folder.join("skills")).into_iter();
        read.extend(skills.filter(|it| !it.ends_with(".system")).chain([home.join(".agents")]));
        let (command, is_read_only) = without_own_sandbox(confined.args, &files);
        read.extend([project_of(&here), here].into_iter().filter(|_| is_read_only));
        let home = Home { folder: home, read, write: kept(&files.folder)?, files: given };
        Ok(Setup { command, home: Some(home), ..Setup::default() })
    }
}

/// The model door under the name of the person's provider, since Codex resumes no other's conversations.
fn door(files: &CodexFiles, url: &str) -> String {
    let (name, url) = (files.own_provider(), json!(format!("{url}/v1")));
    if name == "openai" {
        return format!(
            "model_provider = 'openai'\nopenai_base_url = {url}\ncli_auth_credentials_store = 'file'\n"
        );
    }
    // A built-in provider cannot be set up anew.
    let is_custom = files.settings["model_providers"][name].is_object();
    let name = json!(if is_custom { name } else { "doorward" });
    let door = json!({"name": "Doorward", "base_url": url, "env_key": "DOORWARD_API_KEY"});
    format!("model_provider = {name}\nmodel_providers.{name} = {}\n", inline(&door))
}

/// A server's entry as an `.mcp.json` would have it.
fn usual_entry(mut entry: Value) -> Value {
    let reference = |name: &Value| Some(format!("${{{}}}", name.as_str()?));
    let members = |name: &str| entry[name].as_object().cloned().unwrap_or_default();
    let (mut headers, mut variables) = (members("http_headers"), members("env"));
    for (header, name) in members("env_http_headers") {
        headers.insert(header, reference(&name).into());
    }
    let token = reference(&entry["bearer_token_env_var"]);
    headers.extend(token.map(|it| ("Authorization", format!("Bearer {it}").into())));
    for name in entry["env_vars"].as_array().into_iter().flatten() {
        variables.extend(name.as_str().map(|it| (it, reference(name).into())));
    }
    if entry.is_object() {
        (entry["headers"], entry["env"]) = (headers.into(), variables.into());
    }
    entry
}

/// The person's settings, with their servers as the sandbox has them.
fn own_config(files: &CodexFiles, confined: &HostSandbox, here: &Path) -> Result<DocumentMut> {
    let mut text = String::new();
    for (name, entry) in &confined.servers {
        let mut server =
            files.settings["mcp_servers"][name].as_object().cloned().unwrap_or_default();
        server.retain(|member, _| !ADDRESS.contains(&member.as_str()));
        server.extend(["command", "args", "cwd", "env", "url"].map(|it| (it, entry[it].clone())));
        if entry["url"].is_string() {
            server.remove("env");
        }
        text += &format!("mcp_servers.{} = {}\n", json!(name), inline(&server.into()));
    }
    // Trust lets a project's own settings run programs, which here run only in the sandbox.
    let project = project_of(here).to_string_lossy().into_owned();
    if files.settings["projects"][&project].is_null() {
        text += &format!("projects.{}.trust_level = 'trusted'\n", json!(project));
    }
    merged(without_secrets(files.config.clone()), &text)
}

fn without_secrets(mut config: DocumentMut) -> DocumentMut {
    for key in [
        "forced_login_method",
        "model_provider",
        "model_providers",
        "openai_base_url",
        "mcp_servers",
        "otel",
        "sqlite_home",
    ] {
        config.remove(key);
    }
    let variables =
        config.get_mut("shell_environment_policy").and_then(|it| it.as_table_like_mut());
    if let Some(variables) = variables.and_then(|it| it.get_mut("set")?.as_table_like_mut()) {
        let secret = variables
            .iter()
            .filter(|(name, it)| looks_secret(name, it.as_str().unwrap_or_default()));
        for name in secret.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
            variables.remove(&name);
        }
    }
    config
}

/// The arguments with no sandbox of Codex's own, and whether that one was to be read-only.
fn without_own_sandbox(mut args: Vec<String>, files: &CodexFiles) -> (Vec<String>, bool) {
    let mut mode = files.settings["sandbox_mode"].as_str().unwrap_or_default().to_owned();
    for at in 1..args.iter().position(|arg| arg == "--").unwrap_or(args.len()) {
        if ["-s", "--sandbox"].contains(&&*args[at - 1]) {
            mode = std::mem::replace(&mut args[at], NO_SANDBOX.into());
        } else if let Some(given) = args[at].strip_prefix("--sandbox=") {
            (mode, args[at]) = (given.to_owned(), format!("--sandbox={NO_SANDBOX}"));
        }
    }
    (args, mode == "read-only")
}

fn kept(folder: &Path) -> Result<Vec<PathBuf>> {
    let (folders, files) =
        (KEPT_FOLDERS.map(|it| folder.join(it)), KEPT_FILES.map(|it| folder.join(it)));
    folders.iter().try_for_each(std::fs::create_dir_all)?;
    files.iter().filter(|file| !file.exists()).try_for_each(|file| settings::save(file, ""))?;
    Ok(folders.into_iter().chain(files).collect())
}
