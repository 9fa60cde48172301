//! Which workspace a run has, and removing the private ones of runs that have closed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use doorward_gate::Result;
use doorward_policy::Policy;
use doorward_sandbox::Workspace;
use uuid::Uuid;

use super::plan::absolute;
use crate::Doors;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The workspace in which `agent` acts in `run`. A private one is made when it is first entered.
pub(super) fn of(doors: &Doors, policy: &Policy, run: Uuid, agent: &str) -> Workspace {
    match (doors.processes.hosted(run), &policy.settings().sandboxes.of(agent).workspace) {
        (Some(hosted), _) => hosted.workspace,
        (None, Some(folder)) => Workspace::Shared(absolute(folder)),
        (None, None) => Workspace::Private(folder(doors).join(run.to_string())),
    }
}

/// In the data folder, which no sandbox sees, so that none sees another's.
fn folder(doors: &Doors) -> PathBuf {
    absolute(doors.gate.installation().folder()).join("workspaces")
}

pub(super) async fn keep_sweeping(doors: Arc<Doors>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        doors.processes.spares.discard(None);
        // Housekeeping reports a database that cannot be read.
        let _ = sweep(&doors).await;
    }
}

/// Goes by the record, so it also finds runs that another node closed, or that a crash left.
pub(super) async fn sweep(doors: &Doors) -> Result<()> {
    let (folder, mut runs) = (folder(doors), Vec::new());
    let Ok(mut entries) = tokio::fs::read_dir(&folder).await else { return Ok(()) };
    while let Ok(Some(entry)) = entries.next_entry().await {
        runs.extend(entry.file_name().to_str().and_then(|name| name.parse::<Uuid>().ok()));
    }
    for run in doors.gate.runs.closed_among(runs).await? {
        doors.processes.spares.discard(Some(run));
        let workspace = folder.join(run.to_string());
        let removal = tokio::task::spawn_blocking(move || doorward_sandbox::remove(&workspace));
        if let Ok(Err(error)) = removal.await {
            tracing::debug!(%run, %error, "cannot remove a workspace; trying again");
        }
    }
    Ok(())
}
