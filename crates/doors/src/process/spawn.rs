//! The spawn door: a granted agent, run to its end as a child run of the same person.

use std::sync::Arc;

use doorward_gate::Findings;
use doorward_policy::{Kind, Policy};
use doorward_sandbox::{Confinement, Streams};
use doorward_value::{Map, Value, json};
use doorward_web::Problem;
use doorward_web::extract::Body;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use uuid::Uuid;

use super::agent::HostedAgent;
use super::door::{PermittedProcess, ProcessCall, ProcessCaller, ProcessReply, unavailable};
use super::ending::{CapturedOutput, EndedBy, ProcessEnd};
use super::{Inside, Launch, RunError, Setup, workspaces};

/// How much of a failed child's standard error is handed on, from its end.
const ERROR_BYTES: usize = 4096;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpawnRequest {
    /// The child agent.
    agent: String,
    /// Its standard input: text as it is, and anything else as JSON.
    #[serde(default, deserialize_with = "json::value")]
    input: Option<Value>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SpawnAnswer {
    run_id: Uuid,
    /// `succeeded` or `failed`.
    status: &'static str,
    /// Its standard output, masked. It is the child's own claim; its run is the evidence.
    output: String,
    truncated: bool,
    exit: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_by: Option<EndedBy>,
    /// If it failed, the end of what was kept of its standard error.
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<String>,
}

pub(super) async fn route(caller: ProcessCaller, body: Body<SpawnRequest>) -> ProcessReply {
    call(caller, body.value).await
}

pub(crate) async fn call(
    caller: ProcessCaller,
    SpawnRequest { agent, input }: SpawnRequest,
) -> ProcessReply {
    let mut input = input.unwrap_or_else(|| "".into());

    let asked = ProcessCall {
        kind: Kind::Spawn,
        name: agent.clone(),
        args: Value::from_iter([("input", input.clone())]),

        findings: Findings::default(),
    };
    let start = async move |call: PermittedProcess| {
        call.permit.restore(&mut input);
        let text = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
        perform(call, &agent, text).await
    };
    caller.call(asked, start).await
}

async fn perform(call: PermittedProcess, agent: &str, input: String) -> ProcessReply {
    let (doors, began) = (&call.doors, Instant::now());
    let (permit, policy) = (&call.permit, call.permit.policy());
    let opened = match doors.gate.runs.open_child(permit.caller(), permit.run(), agent).await {
        Ok(opened) => opened,
        Err(error) => return call.record(Err(error.into()), Map::new(), None).await,
    };
    let id = opened.0.id();
    let child = HostedAgent::new(doors, opened, workspaces::of(doors, policy, id, agent));
    let ran = run(&call, &child, policy, input, began).await;
    let close = child.end(ran.as_ref().ok().map(|(_, ending, _)| *ending)).await?;
    let (result, mut detail) = match ran {
        Ok((returned, ending, confinement)) => {
            (Ok(json!(returned)), ending.detail(Some(confinement)))
        }
        Err(RunError::Sandbox(error)) => (Err(unavailable(error)), Map::new()),
        Err(RunError::Setup(why)) => (Err(Problem::invalid(why)), Map::new()),
        Err(RunError::Gate(error)) => (Err(Problem::from(error)), Map::new()),
    };
    detail.extend([("child".to_owned(), json!(id)), ("close".to_owned(), json!(close.hash))]);
    call.record(result, detail, Some(close.event.seq)).await
}

async fn run(
    call: &PermittedProcess,
    child: &HostedAgent,
    policy: &Arc<Policy>,
    input: String,
    began: Instant,
) -> Result<(SpawnAnswer, ProcessEnd, Confinement), RunError> {
    let agent = child.run.agent().unwrap_or_default();
    let prepare = Box::new(|_: &Inside| Ok(Setup::default()));
    let profile = &policy.settings().sandboxes.of(agent).own;
    let launch = Launch {
        personal: false,
        console: None,
        streams: Streams::Piped,
        variables: Vec::new(),
        prepare,
    };
    let (mut process, pipes, confinement) = child.start(policy, launch).await?;
    let cut = async {
        let feed = async {
            if let Some(mut stdin) = pipes.stdin {
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            cause = call.cut(profile.timeout.saturating_sub(began.elapsed())) => cause,
            halt = call.doors.gate.runs.halted(&child.run, agent) => halt.into(),
            never = feed => never,
        }
    };
    let (ending, [output, errors]) =
        CapturedOutput::by(&mut process, [pipes.stdout, pipes.stderr], profile.output, cut).await;
    let redactor = call.permit.redactor();
    let errors = (ending.exit != 0).then(|| errors.text(&redactor)).filter(|it| !it.is_empty());
    let returned = SpawnAnswer {
        run_id: child.run.id(),
        status: ending.outcome(),
        output: output.text(&redactor),
        truncated: output.is_cut(),
        exit: ending.exit,
        ended_by: ending.cause,
        errors: errors.map(|mut text| {
            text.split_off(text.ceil_char_boundary(text.len().saturating_sub(ERROR_BYTES)))
        }),
    };
    Ok((returned, ending, confinement))
}
