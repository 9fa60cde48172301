//! The exec door: one command, in a fresh sandbox on the run's workspace.

use std::sync::Arc;

use doorward_gate::{ActivePolicy, Findings};
use doorward_ledger::Hash;
use doorward_policy::Code;
use doorward_policy::{Kind, Layer, Objection};
use doorward_sandbox::{Confinement, Reading, Workspace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

use super::door::{Allowed, Asked, Reply, Visit, unavailable};
use super::ending::{Cause, Ending, Printed};
use super::{plan, spares, workspaces};
use crate::Problem;
use crate::extract::Body;

const MAX_ARGUMENTS: usize = 4096;
/// Linux takes no longer argument.
const MAX_BYTES: usize = 128 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Command {
    /// The program and its arguments. No shell reads them.
    command: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ran {
    /// As a shell gives it: 127 for no such program, and 128 and the number for a signal.
    exit: i32,
    /// Standard output and standard error together, masked.
    output: String,
    truncated: bool,
    /// Of `output`.
    sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_by: Option<Cause>,
}

pub(super) async fn route(visit: Visit, body: Body<Command>) -> Reply {
    call(visit, body.value).await
}

pub(crate) async fn call(visit: Visit, Command { command }: Command) -> Reply {
    let bytes = command.iter().map(String::len).sum();
    if command.is_empty() || command.iter().any(|word| word.contains('\0')) {
        return Err(
            Problem::invalid("`command` is a program and its arguments, with no NUL").into()
        );
    }
    if command.len() > MAX_ARGUMENTS || bytes >= MAX_BYTES {
        let most = format!("{MAX_ARGUMENTS} words and {} KiB", MAX_BYTES >> 10);
        return Err(Problem::invalid(format!("`command` is limited to {most}")).into());
    }
    let (app, gate) = (&visit.app, &visit.app.gate);
    let run = gate.door_run(&visit.caller, visit.agent.as_deref()).await?;
    let agent = visit.agent.as_deref().or(run.agent()).unwrap_or_default().to_owned();
    let has_arguments = command.len() > 1;
    // The workspace that is read here has to be that of the policy which judges the call.
    let active =
        if has_arguments { gate.active_policy().await } else { gate.known_policy().await }?;
    let mut findings = Findings::default();
    if has_arguments {
        let (workspace, argv) =
            (workspaces::of(app, &active.policy, run.id(), &agent), command.clone());
        let reading = tokio::task::spawn_blocking(move || follow_links(&workspace, &argv)).await;
        findings = reading.map_err(|_| Problem::new(500, "internal", "the call failed"))?;
    }
    let asked = Asked {
        kind: Kind::Exec,
        name: command[0].clone(),
        args: json!({"command": command}),
        bytes,
        findings,
        patience: active.policy.settings().sandboxes.of(&agent).exec.timeout + super::CLOSING_GRACE,
    };
    let perform = async move |call: Allowed| {
        let active = call.app.gate.known_policy().await?;
        match perform(&call, &active, &agent, &command).await {
            Ok((ran, ending, confinement)) => {
                call.record(Ok(json!(ran)), ending.detail(Some(confinement)), None).await
            }
            Err(error) => call.record(Err(unavailable(error)), Map::new(), None).await,
        }
    };
    visit.call(asked, perform).await
}

/// Rules read paths as text, so the door tells the gate where links really lead.
fn follow_links(workspace: &Workspace, argv: &[String]) -> Findings {
    match workspace.read(argv) {
        Reading::Plain => Findings::default(),
        Reading::Linked(argv) => {
            Findings { other_args: Some(json!({"command": argv})), hindrance: None }
        }
        Reading::Leaves(index) => {
            let reason = format!(
                "Argument {index} follows a link out of the workspace, or too far to trace. Name a \
                 file in the workspace by its own path."
            );
            let objection = Objection::deny(Layer::Rule, Code::PathLeavesWorkspace, reason);
            Findings { hindrance: Some(objection), other_args: None }
        }
    }
}

async fn perform(
    call: &Allowed,
    active: &Arc<ActivePolicy>,
    agent: &str,
    argv: &[String],
) -> doorward_sandbox::Result<(Ran, Ending, Confinement)> {
    let profile = &active.policy.settings().sandboxes.of(agent).exec;
    let sandbox = spares::enter(&call.app, active, call.run.id(), agent).await?;
    let confinement = sandbox.confinement;
    let (mut process, pipes) = sandbox.start(argv, plan::variables(profile, &[])?).await?;
    let (pipes, cut) = ([pipes.stdout, pipes.stderr], call.cut(profile.timeout));
    let (ending, printed) = Printed::by(&mut process, pipes, profile.output, cut).await;
    let output: String = printed.iter().map(|part| part.text(&active.redactor)).collect();
    let ran = Ran {
        exit: ending.exit,
        sha256: hex::encode(Hash::of(&[output.as_bytes()]).0),
        output,
        truncated: printed.iter().any(Printed::is_cut),
        ended_by: ending.cause,
    };
    Ok((ran, ending, confinement))
}
