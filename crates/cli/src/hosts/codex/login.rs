//! Codex's provider and credential.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use doorward_gate::provide_secret;
use doorward_policy::Secret;
use doorward_policy::model::ModelCredential::Key;
use doorward_value::{Value, json};

use super::ABOUT;
use super::config::CodexFiles;
use crate::hosts::OwnProvider;
use crate::hosts::settings::{self, variable};

pub(super) const LOGIN_FILE: &str = "auth.json";
pub(super) const API_KEY: &str = "OPENAI_API_KEY";
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
/// The age at which Codex renews a login.
const RENEWED_AFTER: Duration = Duration::from_hours(8 * 24);

pub(super) fn provider(files: &CodexFiles) -> Result<OwnProvider> {
    let custom = &files.settings["model_providers"][files.own_provider()];
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let url = text(&custom["base_url"]).or(variable("OPENAI_BASE_URL"));
    let url = url.or(text(&files.settings["openai_base_url"]));
    let mut provider = OwnProvider { url, ..OwnProvider::default() };
    for (name, value) in custom["http_headers"].as_object().into_iter().flatten() {
        let variable = format!("CODEX_HEADER_{}", provider.headers.len());
        provider
            .headers
            .extend(text(value).map(|it| (name.to_string(), provide_secret(&variable, &it))));
    }
    for (name, value) in custom["env_http_headers"].as_object().into_iter().flatten() {
        let named = text(value).filter(|it| variable(it).is_some());
        provider.headers.extend(named.map(|it| (name.to_string(), Secret::Env(it))));
    }

    let file = files.folder.join(LOGIN_FILE);
    let member = |member: &str| Secret::Member {
        file: file.to_string_lossy().into(),
        member: member.into(),
    };
    let login = settings::json(&file)?;
    let key = if let Some(name) = key_variable(files) {
        variable(&name).map(|_| Secret::Env(name))
    } else if let Some(token) = custom["experimental_bearer_token"].as_str() {
        Some(provide_secret("CODEX_BEARER_TOKEN", token))
    } else if custom.is_object() && custom["requires_openai_auth"] != true {
        None
    } else if login[API_KEY].is_string() {
        Some(member(API_KEY))
    } else if login["tokens"]["access_token"].is_string() {
        provider.is_subscription = true;
        provider.url.get_or_insert(CHATGPT.into());
        let account =
            login["tokens"]["account_id"].is_string().then(|| member("tokens.account_id"));
        provider.headers.extend(account.map(|it| ("ChatGPT-Account-Id".into(), it)));
        Some(member("tokens.access_token"))
    } else {
        None
    };
    Ok(OwnProvider { credential: key.map(Key), ..provider })
}

/// Whether Codex keeps a login, in its folder or in the system's keyring.
pub(super) fn is_stored(files: &CodexFiles) -> bool {
    files.folder.join(LOGIN_FILE).exists()
        || files.settings["cli_auth_credentials_store"].is_string()
}

/// The variable that holds the key, if one does.
pub(super) fn key_variable(files: &CodexFiles) -> Option<String> {
    match &files.settings["model_providers"][files.own_provider()] {
        Value::Null => ["CODEX_API_KEY", API_KEY].into_iter().find(|it| variable(it).is_some()),
        custom => custom["env_key"].as_str(),
    }
    .map(str::to_owned)
}

/// Only Codex can renew its login.
pub(super) fn renew(files: &CodexFiles) -> Result<()> {
    let renewed = settings::json(&files.folder.join(LOGIN_FILE))?["last_refresh"].take();
    let renewed = renewed.as_str().and_then(|it| it.parse::<chrono::DateTime<chrono::Utc>>().ok());
    if renewed.is_none_or(|it| it + RENEWED_AFTER > chrono::Utc::now())
        || !provider(files)?.is_subscription
    {
        return Ok(());
    }
    let (empty, mut command) = (tempfile::tempdir()?, Command::new(ABOUT.program));
    command.arg("app-server").current_dir(empty.path());
    let mut server =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
    let client = json!({"clientInfo": {"name": "doorward", "version": env!("CARGO_PKG_VERSION")}});
    writeln!(input, "{}", json!({"id": 1, "method": "initialize", "params": client}))?;
    writeln!(
        input,
        "{}",
        json!({"id": 2, "method": "account/read", "params": {"refreshToken": true}})
    )?;
    let mut lines = BufReader::new(output).lines().map_while(Result::ok);
    lines.find(|line| line.parse::<Value>().is_ok_and(|it| it["id"] == 2));
    drop((input, lines));
    Ok(server.wait().map(drop)?)
}
