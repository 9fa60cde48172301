//! The exec door: one command, in a fresh sandbox on the run's workspace.

use doorward_gate::Findings;
use doorward_gate::task::blocking;
use doorward_ledger::Hash;
use doorward_policy::{Code, Kind, Layer, Objection, Policy};
use doorward_sandbox::{Confinement, Reading, Workspace};
use doorward_value::{Map, json};
use doorward_web::Problem;
use doorward_web::extract::Body;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::door::{PermittedProcess, ProcessCall, ProcessCaller, ProcessReply, unavailable};
use super::ending::{CapturedOutput, EndedBy, ProcessEnd};
use super::{plan, spares, workspaces};
use crate::http::SandboxDoor;

const MAX_ARGUMENTS: usize = 4096;
/// Linux takes no longer argument.
const MAX_BYTES: usize = 128 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExecRequest {
    /// The program and its arguments. No shell reads them.
    command: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ExecAnswer {
    /// As a shell gives it: 127 for no such program, and 128 and the number for a signal.
    exit: i32,
    /// Standard output and standard error together, masked.
    output: String,
    truncated: bool,
    /// Of `output`.
    sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_by: Option<EndedBy>,
}

pub(super) async fn route(caller: ProcessCaller, body: Body<ExecRequest>) -> ProcessReply {
    call(caller, body.value).await
}

pub(crate) async fn call(
    caller: ProcessCaller,
    ExecRequest { command }: ExecRequest,
) -> ProcessReply {
    let bytes: usize = command.iter().map(String::len).sum();
    if command.is_empty() || command.iter().any(|word| word.contains('\0')) {
        return Err(
            Problem::invalid("`command` is a program and its arguments, with no NUL").into()
        );
    }
    if command.len() > MAX_ARGUMENTS || bytes >= MAX_BYTES {
        let most = format!("{MAX_ARGUMENTS} words and {} KiB", MAX_BYTES >> 10);
        return Err(Problem::invalid(format!("`command` is limited to {most}")).into());
    }
    let (doors, gate) = (&caller.doors, &caller.doors.gate);
    let run = gate.runs.for_door(&caller.caller, caller.agent.as_deref()).await?;
    let agent = caller.agent.as_deref().or(run.agent()).unwrap_or_default().to_owned();
    let (mut findings, mut traced) = (Findings::default(), None);
    if run.is_remote() || command.len() > 1 {
        let active = gate.policies.active_in(run.team()).await?;
        let (workspace, argv) =
            (workspaces::of(doors, &active.policy, run.id(), &agent), command.clone());
        traced = Some(active.policy.clone());
        findings = match workspace {
            Workspace::Private(_) if run.is_remote() => workspace_is_elsewhere(),
            _ => blocking(move || Ok(follow_links(&workspace, &argv))).await?,
        };
    }
    let asked = ProcessCall {
        kind: Kind::Exec,
        name: command[0].clone(),
        args: json!({"command": command}),
        findings,
    };
    let perform = async move |call: PermittedProcess| {
        let workspace = |policy: &Policy| policy.settings().sandboxes.of(&agent).workspace.clone();
        if traced.is_some_and(|policy| workspace(&policy) != workspace(call.permit.policy())) {
            let why =
                "Nothing was run, because a new policy has just moved the workspace. Call again.";
            return call
                .record(Err(Problem::new(409, "policy_changed", why)), Map::new(), None)
                .await;
        }
        let restore = |word: String| {
            let mut word = doorward_value::Value::from(word);
            call.permit.restore(&mut word);
            word.as_str().map_or_else(|| word.to_string(), str::to_owned)
        };
        let command: Vec<_> = command.into_iter().map(restore).collect();
        match perform(&call, &agent, &command).await {
            Ok((ran, ending, confinement)) => {
                call.record(Ok(json!(ran)), ending.detail(Some(confinement)), None).await
            }
            Err(error) => call.record(Err(unavailable(error)), Map::new(), None).await,
        }
    };
    caller.call(asked, perform).await
}

/// In an empty folder, a command would seem to work and do something else.
fn workspace_is_elsewhere() -> Findings {
    let reason = "Your workspace is on another machine than this door, so the command would not \
                  see your files. Run it yourself. For a command that has to run on the server, \
                  the policy must give the agent a `workspace` there.";
    let objection = Objection::deny(Layer::Door, Code::WorkspaceElsewhere, reason);
    Findings { obstacle: Some(objection), ..Findings::default() }
}

/// Rules read paths as text, so the door tells the gate where links really lead.
fn follow_links(workspace: &Workspace, argv: &[String]) -> Findings {
    match workspace.read(argv) {
        Reading::Plain => Findings::default(),
        Reading::Linked(argv) => {
            Findings { other_args: Some(json!({"command": argv})), ..Findings::default() }
        }
        Reading::Leaves(index) => {
            let reason = format!(
                "Argument {index} follows a link out of the workspace, or too far to trace. Name a \
                 file in the workspace by its own path."
            );
            let objection = Objection::deny(Layer::Rule, Code::PathLeavesWorkspace, reason);
            Findings { obstacle: Some(objection), ..Findings::default() }
        }
    }
}

async fn perform(
    call: &PermittedProcess,
    agent: &str,
    argv: &[String],
) -> doorward_sandbox::Result<(ExecAnswer, ProcessEnd, Confinement)> {
    let policy = call.permit.policy();
    let profile = &policy.settings().sandboxes.of(agent).exec;
    let run = call.permit.run().id();
    let door = policy.agent(agent).and_then(|known| {
        let grants = Some(policy.requests_of_commands(known))
            .filter(|it| known.observe || !it.is_empty())?;
        let (requester, holder) =
            ((call.permit.caller().clone(), agent), format!("commands {run} {agent}"));
        SandboxDoor::new(&call.doors, requester, (profile, grants), &holder)
    });
    let http = door.as_ref().map(SandboxDoor::plan);
    let mut sandbox = spares::enter(&call.doors, policy, run, agent, http).await?;
    let mut variables = plan::variables(&call.doors.gate, profile, &[])?;
    if let Some(door) = door {
        door.for_command().open(&mut sandbox, &mut variables);
    }
    let confinement = sandbox.confinement;
    let (mut process, pipes) = sandbox.start(argv, variables).await?;
    let (pipes, cut) = ([pipes.stdout, pipes.stderr], call.cut(profile.timeout));
    let (ending, printed) = CapturedOutput::by(&mut process, pipes, profile.output, cut).await;
    let redactor = call.permit.redactor();
    let output: String = printed.iter().map(|part| part.text(&redactor)).collect();
    let ran = ExecAnswer {
        exit: ending.exit,
        sha256: hex::encode(Hash::of(&[output.as_bytes()]).0),
        output,
        truncated: printed.iter().any(CapturedOutput::is_cut),
        ended_by: ending.cause,
    };
    Ok((ran, ending, confinement))
}
