//! Which workspace a run has, and removing the private ones of runs that have closed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use doorward_gate::Result;
use doorward_policy::Policy;
use doorward_sandbox::Workspace;
use uuid::Uuid;

use super::plan::absolute;
use crate::App;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The workspace in which `agent` acts in `run`. A private one is made when it is first entered.
pub(super) fn of(app: &App, policy: &Policy, run: Uuid, agent: &str) -> Workspace {
    match (app.sandboxes.stay(run), &policy.settings().sandboxes.of(agent).workspace) {
        (Some(stay), _) => stay.workspace,
        (None, Some(folder)) => Workspace::Shared(absolute(folder)),
        (None, None) => Workspace::Private(folder(app).join(run.to_string())),
    }
}

/// In the data folder, which no sandbox sees, so that none sees another's.
fn folder(app: &App) -> PathBuf {
    absolute(app.gate.installation().folder()).join("workspaces")
}

pub(super) async fn keep_sweeping(app: Arc<App>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        app.sandboxes.spares.discard(None);
        // Housekeeping reports a database that cannot be read.
        let _ = sweep(&app).await;
    }
}

/// Goes by the record, so it also finds runs that another node closed, or that a crash left.
pub(super) async fn sweep(app: &App) -> Result<()> {
    let (folder, mut runs) = (folder(app), Vec::new());
    let Ok(mut entries) = tokio::fs::read_dir(&folder).await else { return Ok(()) };
    while let Ok(Some(entry)) = entries.next_entry().await {
        runs.extend(entry.file_name().to_str().and_then(|name| name.parse::<Uuid>().ok()));
    }
    for run in app.gate.closed_among(runs).await? {
        app.sandboxes.spares.discard(Some(run));
        let workspace = folder.join(run.to_string());
        let removal = tokio::task::spawn_blocking(move || doorward_sandbox::remove(&workspace));
        if let Ok(Err(error)) = removal.await {
            tracing::debug!(%run, %error, "cannot remove a workspace; trying again");
        }
    }
    Ok(())
}
