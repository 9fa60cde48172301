//! The project's Git remotes. The HTTP door adds the person's credential for those, and for no other repository.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use doorward_gate::provide_secret;
use doorward_policy::Policy;
use doorward_policy::http::host_name;
use doorward_value::{Map, json};
use reqwest::Url;

/// A helper that takes longer is asking the person something.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct GitRemote {
    host: String,
    /// Over HTTPS, even for a remote that uses SSH.
    url: Url,
}

impl GitRemote {
    fn parse(address: &str) -> Option<Self> {
        let url = match (address.split_once("://"), address.split_once(':')) {
            (Some(("http" | "https", _)), _) => Url::parse(address).ok()?,
            (Some(("ssh", _)), _) => {
                let ssh = Url::parse(address).ok()?;
                format!("https://{}{}", ssh.host_str()?, ssh.path()).parse().ok()?
            }
            (None, Some((host, path))) if !host.contains('/') => {
                format!("https://{}/{}", host.rsplit('@').next()?, path.trim_start_matches('/'))
                    .parse()
                    .ok()?
            }
            _ => return None,
        };
        Some(Self { host: host_name(url.authority().rsplit('@').next()?)?, url })
    }

    /// How the paths of its requests start.
    fn path(&self) -> String {
        format!("{}/", self.url.path().trim_end_matches('/'))
    }

    /// For rules, as `run.context.remotes`.
    pub fn place(&self) -> String {
        format!("{}{}", self.host, self.path())
    }

    /// The user's name and the password that Git would send.
    fn credential(&self) -> Option<(String, String)> {
        let answer = git(
            &["-c", "credential.interactive=false", "credential", "fill"],
            &format!("url={}\n\n", self.url),
        )?;
        let member =
            |name: &str| answer.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
        member("username=").zip(member("password=")).filter(|(_, password)| !password.is_empty())
    }
}

pub(super) fn remotes() -> Vec<GitRemote> {
    let listed = git(&["remote", "--verbose"], "").unwrap_or_default();
    let addresses = listed.lines().filter_map(|line| line.split_whitespace().nth(1));
    let remotes = addresses.filter_map(GitRemote::parse).map(|it| (it.place(), it));
    remotes.collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Entries of `hosts` for the remotes that `policy` has no credential for.
pub(super) fn hosts(remotes: &[GitRemote], policy: &Policy) -> Map {
    let mut hosts = Map::new();
    for remote in remotes {
        if hosts.contains_key(&remote.host)
            || policy.host(&remote.host).is_some_and(|it| it.auth.is_some())
        {
            continue;
        }
        let Some((username, password)) = remote.credential() else { continue };
        let variable = |part: &str, value: &str| {
            let name = format!("GIT_{part}_{}", hosts.len());
            provide_secret(&name, value);
            json!({"env": name})
        };
        // Some services take the token as the user's name.
        let is_token = crate::secrets::holds_credential(&username) || password == "x-oauth-basic";
        let username = if is_token { variable("USER", &username) } else { username.into() };
        let basic = json!({"username": username, "password": variable("PASSWORD", &password)});
        let paths: Vec<_> =
            remotes.iter().filter(|it| it.host == remote.host).map(GitRemote::path).collect();
        hosts.insert(remote.host.clone(), json!({"auth": {"basic": basic}, "auth_paths": paths}));
    }
    hosts
}

pub(super) fn is_tracked(file: &Path) -> bool {
    git(&["ls-files", "--", &file.to_string_lossy()], "").is_some_and(|listed| !listed.is_empty())
}

/// What Git prints, if it succeeds without a question.
fn git(args: &[&str], input: &str) -> Option<String> {
    let mut command = Command::new("git");
    command.args(args).envs([
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GCM_INTERACTIVE", "never"),
        ("GIT_ASKPASS", ""),
    ]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    child.stdin.take()?.write_all(input.as_bytes()).ok()?;
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let output = ended.recv_timeout(PATIENCE).ok()?.ok().filter(|it| it.status.success())?;
    String::from_utf8(output.stdout).ok()
}
