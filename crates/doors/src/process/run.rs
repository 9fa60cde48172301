//! One agent from start to end, with no listener on the machine: the work of `doorward run`.

use std::path::PathBuf;
use std::sync::Arc;

use doorward_gate::{Brief, Caller, Error, Gate};
use doorward_sandbox::{Streams, Workspace};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::agent::Hosted;
use super::ending::Ending;
use crate::App;

/// What to run, and for whom.
pub struct Launch {
    pub caller: Caller,
    pub brief: Brief,
    pub command: Vec<String>,
    pub workspace: PathBuf,
    pub streams: Streams,
    pub variables: Vec<(String, String)>,
    /// Signals to pass on to the agent.
    pub signals: mpsc::UnboundedReceiver<i32>,
}

pub struct RunEnded {
    pub run: Uuid,
    pub ending: Ending,
}

/// Why an agent did not start.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Gate(#[from] Error),
    #[error(transparent)]
    Sandbox(#[from] doorward_sandbox::Error),
}

/// Opens a run, runs its agent with the doors as its only way out, and closes the run.
/// `public_url` is where people reach this installation, for links in notifications.
pub async fn run_agent(
    gate: Arc<Gate>,
    public_url: &str,
    launch: Launch,
) -> Result<RunEnded, RunError> {
    crate::with_app(gate, public_url, async |app| attend(app, launch).await).await?
}

async fn attend(app: &Arc<App>, launch: Launch) -> Result<RunEnded, RunError> {
    let Launch { caller, brief, command, workspace, streams, variables, mut signals } = launch;
    let opened = app.gate.open_run(&caller, brief, None).await?;
    let active = app.gate.known_policy().await?;
    let hosted = Hosted::new(app, opened, Workspace::Shared(workspace));
    let ending = async {
        let (mut process, ..) = hosted.start(&active, &command, streams, variables).await?;
        let mut halt = std::pin::pin!(app.gate.halt_of(&hosted.run));
        loop {
            tokio::select! {
                exit = process.wait() => return Ok::<_, RunError>(Ending::from(exit)),
                Some(signal) = signals.recv() => process.signal(signal).await,
                halt = &mut halt => {
                    return Ok(Ending { exit: process.kill().await.status, cause: Some(halt.into()) });
                }
            }
        }
    };
    let (ending, run) = (ending.await, hosted.run.id());
    hosted.end(ending.as_ref().ok().copied()).await?;
    Ok(RunEnded { run, ending: ending? })
}
