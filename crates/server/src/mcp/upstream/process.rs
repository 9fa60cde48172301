//! A stdio server's process: what it is given, and how it and its descendants are ended.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use doorward_gate::resolve;
use doorward_policy::{Program, Secret};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// Leads the server's process group. A line on its input asks the group to stop, and the end of
/// its input kills the group. The system ends that input however Doorward dies.
const WARDEN: &str = "trap '' TERM; read _; kill -TERM 0; read _; kill -KILL 0";
const GRACE: Duration = Duration::from_millis(500);

/// The one place where a stdio server's process is described.
fn command(program: &Program, token: Option<&str>) -> io::Result<Command> {
    let mut command = Command::new(&program.command[0]);
    command.args(&program.command[1..]).env_clear();
    for name in &program.inherit {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    for (name, value) in &program.env {
        command.env(name, resolve(value).map_err(io::Error::other)?);
    }
    command.envs(program.token_env.as_ref().zip(token));
    if let Some(folder) = &program.cwd {
        command.current_dir(folder);
    }
    Ok(command)
}

/// Each line of each secret that the server is given. Its log is read a line at a time.
pub(super) fn secret_lines(program: &Program, token: Option<&str>) -> Vec<String> {
    let kept = program.env.values().filter(|value| !matches!(value, Secret::Plain(_)));
    let secrets = kept.filter_map(|secret| resolve(secret).ok()).chain(token.map(str::to_owned));
    let mut lines = Vec::new();
    for secret in secrets {
        lines.extend(secret.lines().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned));
    }
    lines
}

/// A running server. Dropping it kills its whole process group.
pub(super) struct Process {
    pub(super) server: Child,
    warden: Child,
}

impl Process {
    pub(super) fn start(program: &Program, token: Option<&str>) -> io::Result<Self> {
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN]).env_clear().current_dir("/").process_group(0);
        let warden =
            warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = warden.id().ok_or(io::ErrorKind::NotFound)?;
        let mut server = command(program, token)?;
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let server = server.process_group(group.cast_signed()).kill_on_drop(true).spawn()?;
        Ok(Self { server, warden })
    }

    /// Lets the server end by itself, then asks, then kills. Its input has to be closed first.
    pub(super) async fn stop(mut self) {
        let _ = tokio::time::timeout(GRACE, self.server.wait()).await;
        if let Some(mut orders) = self.warden.stdin.take() {
            let _ = orders.write_all(b"\n").await;
            let _ = tokio::time::timeout(GRACE, self.server.wait()).await;
        }
        let _ = tokio::time::timeout(GRACE, self.warden.wait()).await;
        let _ = self.server.kill().await;
    }
}
