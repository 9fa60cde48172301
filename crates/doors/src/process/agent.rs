//! An agent that this node runs, with the node's own doors.

use std::sync::Arc;

use doorward_gate::{Record, Run};
use doorward_policy::Policy;
use doorward_sandbox::{Confinement, Pipes, Process, Workspace};
use doorward_value::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ending::ProcessEnd;
use super::plan::Governor;
use super::start::{AgentTerms, Launch};
use super::{HostedRun, RunError};
use crate::http::SandboxDoor;
use crate::{CLOSING_GRACE, Doors};

/// An open run whose agent Doorward runs. However that goes, [`HostedAgent::end`] has to follow.
pub(super) struct HostedAgent {
    doors: Arc<Doors>,
    pub(super) run: Arc<Run>,
    token: String,
    hosted: HostedRun,
}

impl HostedAgent {
    pub(super) fn new(
        doors: &Arc<Doors>,
        (run, token): (Arc<Run>, String),
        workspace: Workspace,
    ) -> Self {
        let hosted =
            HostedRun { workspace, calls: TaskTracker::new(), over: CancellationToken::new() };
        doors.processes.hosted.lock().insert(run.id(), hosted.clone());
        Self { doors: doors.clone(), run, token, hosted }
    }

    /// Starts the command that a person or the policy chose, once its confinement is on record.
    pub(super) async fn start(
        &self,
        policy: &Arc<Policy>,
        launch: Launch,
    ) -> Result<(Process, Pipes, Confinement), RunError> {
        let Self { doors, run, token, hosted } = self;
        let name = run.agent().unwrap_or_default();
        let profile = &policy.settings().sandboxes.of(name).own;
        // Even with no grant it has the HTTP door, which then says what is missing.
        let door = SandboxDoor::of_run(doors, policy, run).filter(|_| !profile.unconfined);
        let terms = AgentTerms {
            run: run.id(),
            token: token.clone(),
            agent: name.to_owned(),
            command: policy.agent(name).and_then(|agent| agent.command.clone()),
            profile: profile.clone(),
            workspace: hosted.workspace.clone(),
            governor: Governor::Here(doors.gate.clone(), policy.clone()),
            router: (doors.router)(doors),
            door: door.map(|door| door.awaited_by(&hosted.calls)),
        };
        let ready = terms.enter(launch).await?;
        let confinement = ready.confinement();
        let is_confined = confinement != Confinement::NONE;
        doors.gate.runs.agent_starts(run, json!(confinement), is_confined).await?;
        let (process, pipes) = ready.start(&hosted.over, &hosted.calls).await?;
        Ok((process, pipes, confinement))
    }

    /// Ends the agent's calls, lets them be recorded, and closes its run. Gives the closing event.
    pub(super) async fn end(self, ending: Option<ProcessEnd>) -> doorward_gate::Result<Record> {
        self.hosted.over.cancel();
        self.hosted.calls.close();
        let _ = tokio::time::timeout(CLOSING_GRACE, self.hosted.calls.wait()).await;
        self.doors.processes.hosted.lock().remove(&self.run.id());
        self.doors.processes.spares.discard(Some(self.run.id()));
        self.doors.gate.runs.agent_ends(&self.run, ending.map(|ending| ending.detail(None))).await
    }
}
