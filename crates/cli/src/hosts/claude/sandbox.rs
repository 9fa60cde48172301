//! Claude Code in the sandbox: the person's settings and this project's conversations, and no credential.

use std::path::{Path, PathBuf};

use anyhow::Result;
use doorward_sandbox::{GivenFile, Home};
use doorward_value::{Map, Value, json};

use super::alone::without_model_door;
use super::login::LOGIN_FILE;
use super::{
    AUTH_TOKEN, BASE_URL, CUSTOM_HEADERS, Claude, ClaudeFiles, EVENTS, LOCAL_SETTINGS, OAUTH_TOKEN,
};
use crate::hosts::settings::{self, fixed, scratch};
use crate::hosts::{Guarded, HostSandbox, hook_settings};
use crate::run::Setup;

/// No option, and no other settings, can turn off what is set here.
const MANAGED: &str = "/etc/claude-code";
/// What the person has made or installed. Much else in the folder holds credentials.
const SHOWN: [&str; 13] = [
    "agents",
    "bin",
    "commands",
    "hooks",
    "keybindings.json",
    "output-styles",
    "plugins",
    "rules",
    "scripts",
    "skills",
    "themes",
    "workflows",
    "local",
];
const SHOWN_EXTENSIONS: [&str; 6] = ["md", "sh", "py", "js", "mjs", "ts"];

impl Guarded for Claude {
    fn servers(&self, args: &[String]) -> Result<Map> {
        let files = ClaudeFiles::read()?;
        let has = |option: &str| args.iter().any(|arg| arg == option);
        if has("--strict-mcp-config") || has("--safe-mode") {
            return Ok(Map::new());
        }
        let deciders = [files.remembered(), &files.settings, &files.local_settings];
        let is_listed = |list: &str, name: &str| {
            deciders.iter().filter_map(|it| it[list].as_array()).flatten().any(|it| it == name)
        };
        // A project's server needs the person's consent. Without it, Claude Code asks and runs it inside.
        let is_trusted = files.remembered()["hasTrustDialogAccepted"] == true;
        let takes_all = deciders.iter().any(|it| it["enableAllProjectMcpServers"] == true);
        let is_wanted = |name: &str| {
            let is_enabled = is_trusted && (takes_all || is_listed("enabledMcpjsonServers", name));
            (is_enabled || has("-p") || has("--print"))
                && !is_listed("disabledMcpjsonServers", name)
        };
        let of = |file: &Value| file["mcpServers"].as_object().cloned().unwrap_or_default();
        let shared = settings::json(&files.here.join(".mcp.json")).unwrap_or_default();
        let mut servers = of(&files.state);
        servers.extend(of(&shared).into_iter().filter(|(name, _)| is_wanted(name)));
        servers.extend(of(files.remembered()));
        servers.retain(|name, _| !is_listed("disabledMcpServers", name));
        Ok(servers)
    }

    fn confine(&self, confined: HostSandbox) -> Result<Setup> {
        let files = ClaudeFiles::read()?;
        let variables = variables(&files, &confined)?;
        let mut managed = json!({
            "env": variables,
            // Its own sandbox cannot nest, and Doorward's is around it.
            "sandbox": {"enabled": false},
            "skipWebFetchPreflight": true,
        });
        confined.hook.and_then(|hook| hook_settings::add(&mut managed, &EVENTS, &hook));
        let mut given = machine_settings()?;
        given.extend([
            fixed(format!("{MANAGED}/managed-settings.d/zz-doorward.json"), managed),
            scratch(files.folder.join("settings.json"), without_secrets(&files.settings)),
            scratch(&files.state_file, state(&files, confined.servers)),
            scratch(files.folder.join("history.jsonl"), prompts(&files)?),
        ]);
        let local = without_secrets(&files.local_settings);
        given.extend(
            (local != files.local_settings).then(|| fixed(files.here.join(LOCAL_SETTINGS), local)),
        );

        let is_shown = |path: &PathBuf| {
            SHOWN.iter().any(|name| path.ends_with(name))
                || SHOWN_EXTENSIONS.iter().any(|it| path.extension().is_some_and(|end| end == *it))
        };
        let read = settings::entries(&files.folder).into_iter().filter(is_shown).collect();
        let home = Home { folder: settings::home()?, read, write: kept(&files)?, files: given };
        let variables = variables.into_iter().map(|(name, value)| {
            (name.into(), value.as_str().filter(|it| !it.is_empty()).map(str::to_owned))
        });
        Ok(Setup {
            command: confined.args,
            variables: variables.collect(),
            home: Some(home),
            ..Setup::default()
        })
    }
}

/// An empty one is unset.
fn variables(files: &ClaudeFiles, confined: &HostSandbox) -> Result<Map> {
    // With a token in place of a key, it asks no question about that key.
    let (own, unused) = if confined.is_subscription {
        (OAUTH_TOKEN, AUTH_TOKEN)
    } else {
        (AUTH_TOKEN, OAUTH_TOKEN)
    };
    let login = settings::json(&files.folder.join(LOGIN_FILE))?;
    let plan =
        login["claudeAiOauth"]["subscriptionType"].as_str().filter(|_| confined.is_subscription);
    let variables = [
        (BASE_URL, confined.url),
        (own, confined.token),
        (unused, ""),
        ("ANTHROPIC_API_KEY", ""),
        (CUSTOM_HEADERS, ""),
        ("CLAUDE_CODE_SUBSCRIPTION_TYPE", plan.unwrap_or_default()),
        // Updates and telemetry would each wait for an approval.
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
        ("IS_SANDBOX", "1"),
    ];
    Ok(variables.into_iter().map(|(name, value)| (name, value.into())).collect())
}

fn without_secrets(given: &Value) -> Value {
    let mut settings = without_model_door(given.clone());
    settings::drop_secrets(settings.get_mut("env"));
    settings.as_object_mut().and_then(|it| it.remove("apiKeyHelper"));
    settings
}

/// What the machine's administrators have set holds inside too.
fn machine_settings() -> Result<Vec<GivenFile>> {
    let folder = Path::new(MANAGED);
    let paths = [settings::entries(folder), settings::entries(&folder.join("managed-settings.d"))];
    let copy = |path: PathBuf| match path.extension().is_some_and(|it| it == "json") {
        true => Ok(fixed(&path, without_secrets(&settings::json(&path)?))),
        false => Ok(fixed(&path, settings::text(&path)?)),
    };
    paths.into_iter().flatten().filter(|path| path.is_file()).map(copy).collect()
}

/// Its state, with this project alone, and past the questions of a first start.
fn state(files: &ClaudeFiles, servers: Map) -> Value {
    let mut project = json!(files.remembered().as_object().cloned().unwrap_or_default());
    // These take the place of any server of the same name in the project's own file.
    project["mcpServers"] = servers.into();
    project["hasTrustDialogAccepted"] = true.into();
    let mut state = files.state.as_object().cloned().unwrap_or_default();
    state.retain(|name, _| {
        !["mcpServers", "primaryApiKey", "customApiKeyResponses"].contains(&&**name)
    });
    let folders = [&files.project, &files.here].map(|it| (it.to_string_lossy(), project.clone()));
    state.insert("projects", Value::from_iter(folders));
    state.insert("hasCompletedOnboarding", true.into());
    state.into()
}

/// The prompts that the up arrow recalls here.
fn prompts(files: &ClaudeFiles) -> Result<String> {
    let here = format!(r#""project":{}"#, json!(files.here.to_string_lossy()));
    let all = settings::text(&files.folder.join("history.jsonl"))?;
    Ok(all.split_inclusive('\n').filter(|line| line.contains(&here)).collect())
}

/// The folders of this project's conversations and memory, and of plans.
fn kept(files: &ClaudeFiles) -> Result<Vec<PathBuf>> {
    /// A longer name ends in a hash of Claude Code's own.
    const LONGEST: usize = 200;
    let all = files.folder.join("projects");
    let mut kept = vec![files.folder.join("plans")];
    for folder in [&files.here, &files.project] {
        let letter = |unit| char::from_u32(u32::from(unit)).filter(char::is_ascii_alphanumeric);
        let name: String =
            folder.to_string_lossy().encode_utf16().map(|it| letter(it).unwrap_or('-')).collect();
        kept.push(if name.len() > LONGEST { all.clone() } else { all.join(name) });
    }
    kept.dedup();
    kept.iter().try_for_each(std::fs::create_dir_all)?;
    Ok(kept)
}
