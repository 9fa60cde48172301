//! `doorward login` and `logout`, and the key that they keep in the user's state folder.

use std::io::{ErrorKind, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use doorward_gate::{Key, NewKey, files, terminal_challenge};
use doorward_server::api::TerminalProof;
use reqwest::{Method, Url};
use serde::{Deserialize, Serialize};

use crate::output::{self, ExitStatus};
use crate::place::{DEFAULT_ADDRESS, state_folder};
use crate::remote::{Refusal, Remote};

const TRIES: usize = 3;

#[derive(clap::Args)]
pub struct LoginArgs {
    /// The server [default: that of the last login, or http://127.0.0.1:7373]
    #[arg(long, value_name = "URL")]
    url: Option<String>,
}

/// The user's sign-in. There is one at a time, so no command is in doubt about its server.
#[derive(Serialize, Deserialize)]
pub struct SavedLogin {
    pub url: String,
    #[serde(flatten)]
    issued: NewKey,
}

impl LoginArgs {
    pub fn run(self) -> Result<ExitStatus> {
        // A new login is the way out of a file that cannot be read.
        let (file, last) = (SavedLogin::file()?, SavedLogin::read().unwrap_or_default());
        let url = self.url.or(last.as_ref().map(|last| last.url.clone()));
        let url = plain_url(&url.unwrap_or_else(|| format!("http://{DEFAULT_ADDRESS}")))?;
        let server = Remote::new(&url, "");
        server.get::<doorward_value::Value>("/livez", &())?;
        files::create_private(&state_folder()?)?;

        let secret = hex::encode(rand::random::<[u8; 32]>());
        let link = format!("{url}/console/login?challenge={}", terminal_challenge(&secret));
        say!("Open this link in a browser, on any machine:")?;
        say!("  {link}")?;
        if std::io::stdin().is_terminal() {
            // Over SSH there is no browser, and the link has been printed.
            let _ = open::that_detached(&link);
        }
        let login = SavedLogin { issued: ask_for_code(&server, &secret)?, url };
        files::replace(&file, &serde_json::to_vec(&login)?)?;
        if let Some(Err(error)) = last.map(|last| last.revoke()) {
            output::note(&format!("warning: your earlier login works until it expires: {error}"));
        }
        let until = login.issued.expires.map(output::time).unwrap_or_default();
        say!("Signed in to {} as {}, until {until}.", login.url, login.issued.user)?;
        if std::env::var_os("DOORWARD_API_KEY").is_some() {
            output::note("warning: DOORWARD_API_KEY is set, and commands use it before this login");
        }
        Ok(ExitStatus::Success)
    }
}

fn ask_for_code(server: &Remote, secret: &str) -> Result<NewKey> {
    say!("Then type the code that it shows:")?;
    for (tried, line) in std::io::stdin().lines().enumerate() {
        let proof = TerminalProof { secret: secret.to_owned(), code: line? };
        match server.post("/v1/login", &proof) {
            Err(error) if is_unknown(&error) && tried + 1 < TRIES => {
                output::note(&format!("{error}; try again:"))
            }
            answer => return answer,
        }
    }
    bail!("no code was accepted, so you are not signed in")
}

fn is_unknown(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Refusal { status: 401, .. }))
}

pub fn log_out() -> Result<ExitStatus> {
    let (file, login) = (SavedLogin::file()?, SavedLogin::read());
    if let Ok(None) = login {
        say!("You are not signed in.")?;
        return Ok(ExitStatus::Success);
    }
    std::fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
    if let Ok(Some(login)) = login {
        login.revoke().with_context(|| {
            let id = &login.issued.id;
            format!(
                "the key {id} is gone from this machine, but a copy would work until it expires"
            )
        })?;
    }
    say!("Signed out.")?;
    Ok(ExitStatus::Success)
}

impl SavedLogin {
    fn file() -> Result<PathBuf> {
        Ok(state_folder()?.join("login.json"))
    }

    pub fn read() -> Result<Option<Self>> {
        let Ok(file) = Self::file() else { return Ok(None) };
        let read = match files::read_text(&file) {
            // A sandbox hides the folder, and a service's user may have a home that it cannot enter.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied
                ) =>
            {
                return Ok(None);
            }
            text => text.ok().and_then(|text| serde_json::from_str(&text).ok()),
        };
        read.map(Some).with_context(|| {
            format!("cannot read {}; run `doorward login` or `doorward logout`", file.display())
        })
    }

    /// The key for `url`, if that is where the user is signed in. It goes to no other server.
    pub fn key_for(url: &str) -> Result<Option<String>> {
        let is_there = |login: &Self| plain_url(url).is_ok_and(|url| url == login.url);
        let Some(login) = Self::read()?.filter(is_there) else { return Ok(None) };
        ensure!(
            !login.has_expired(),
            "your login to {} has expired; run `doorward login`, or `doorward logout` to work \
             without that server",
            login.url
        );
        Ok(Some(login.issued.key))
    }

    fn has_expired(&self) -> bool {
        self.issued.expires.is_some_and(|end| end <= Utc::now())
    }

    fn revoke(&self) -> Result<()> {
        if self.has_expired() {
            return Ok(());
        }
        let server = Remote::new(&self.url, &self.issued.key);
        match server.submit::<Key>(Method::DELETE, "/v1/login", &()) {
            Err(error) if !is_unknown(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// One spelling for each server.
fn plain_url(url: &str) -> Result<String> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("the server's URL must start with https:// or http://")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
