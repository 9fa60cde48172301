//! A plain process, for where the policy waives the sandbox.

use std::io;
use std::path::Path;

use tokio::process::{Child, Command};

use crate::{Exit, Pipes, Streams};

/// Dropping it kills the process and, on Unix, its group.
pub(crate) struct Unconfined {
    child: Child,
    /// Leads its group, unless it shares this process's, and with that the terminal.
    #[cfg(unix)]
    group_killer: Option<Child>,
}

impl Unconfined {
    pub(crate) fn start(
        folder: &Path,
        streams: Streams,
        argv: &[String],
        variables: &[(String, String)],
    ) -> io::Result<(Self, Pipes)> {
        let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).kill_on_drop(true).env_clear();
        command.envs(variables.iter().map(|(name, value)| (name, value)));
        #[cfg(windows)]
        command.envs(std::env::var_os("SYSTEMROOT").map(|folder| ("SYSTEMROOT", folder)));
        let _alone = crate::STARTING.lock();
        #[cfg(unix)]
        let group_killer =
            (!matches!(streams, Streams::Inherited)).then(spawn_group_killer).transpose()?;
        #[cfg(unix)]
        if let Some(group) = group_killer.as_ref().and_then(Child::id) {
            command.process_group(group.cast_signed());
        }
        streams.attach(&mut command)?;
        let mut child = command.spawn()?;
        let pipes = Pipes::of(&mut child);
        let started = Self {
            child,
            #[cfg(unix)]
            group_killer,
        };
        Ok((started, pipes))
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.child.id()
    }

    #[cfg(unix)]
    pub(crate) fn signal(&mut self, signal: i32) {
        use rustix::process::{Pid, Signal, kill_process, kill_process_group};
        let id = |child: &Child| Pid::from_raw(child.id()?.cast_signed());
        let _ = match (
            Signal::from_named_raw(signal),
            self.group_killer.as_ref().and_then(id),
            id(&self.child),
        ) {
            (Some(signal), Some(group), _) => kill_process_group(group, signal),
            (Some(signal), None, Some(process)) => kill_process(process, signal),
            _ => Ok(()),
        };
    }

    #[cfg(not(unix))]
    pub(crate) fn signal(&mut self, _: i32) {
        let _ = self.child.start_kill();
    }

    pub(crate) async fn wait(&mut self) -> Exit {
        let ended = self.child.wait().await.ok();
        let status = ended.and_then(|ended| ended.code());
        #[cfg(unix)]
        let status = {
            self.signal(crate::SIGKILL);
            status.or_else(|| Some(128 + std::os::unix::process::ExitStatusExt::signal(&ended?)?))
        };
        Exit { status: status.unwrap_or(Exit::KILLED), limit: None }
    }
}

/// Kills its own group when its input ends, which the system sees to however Doorward dies.
#[cfg(unix)]
fn spawn_group_killer() -> io::Result<Child> {
    use std::process::Stdio;
    let mut group_killer = Command::new("/bin/sh");
    group_killer.args(["-c", "trap '' TERM; read _; kill -KILL 0"]).env_clear().current_dir("/");
    group_killer
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}
