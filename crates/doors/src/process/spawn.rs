//! The spawn door: a granted agent, run to its end as a child run of the same person.

use std::sync::Arc;

use doorward_gate::{ActivePolicy, Error, Findings};
use doorward_policy::{Kind, json};
use doorward_sandbox::{Confinement, Streams};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use uuid::Uuid;

use super::agent::Hosted;
use super::door::{Allowed, Asked, Reply, Visit, unavailable};
use super::ending::{Cause, Ending, Printed};
use super::{CLOSING_GRACE, RunError, workspaces};
use crate::Problem;
use crate::extract::Body;

/// How much of a failed child's standard error is handed on, from its end.
const ERROR_BYTES: usize = 4096;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Errand {
    /// The child agent.
    agent: String,
    /// Its standard input: text as it is, and anything else as JSON.
    #[serde(default, deserialize_with = "json::value")]
    input: Option<Value>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Returned {
    run_id: Uuid,
    /// `succeeded` or `failed`.
    status: &'static str,
    /// Its standard output, masked. It is the child's own claim; its run is the evidence.
    output: String,
    truncated: bool,
    exit: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_by: Option<Cause>,
    /// If it failed, the end of what was kept of its standard error.
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<String>,
}

pub(super) async fn route(visit: Visit, body: Body<Errand>) -> Reply {
    call(visit, body.value).await
}

pub(crate) async fn call(visit: Visit, Errand { agent, input }: Errand) -> Reply {
    let input = input.unwrap_or_else(|| "".into());
    let text = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
    let active = visit.app.gate.known_policy().await?;
    let asked = Asked {
        kind: Kind::Spawn,
        name: agent.clone(),
        args: Value::from_iter([("input", input)]),
        bytes: text.len(),
        findings: Findings::default(),
        patience: active.policy.settings().sandboxes.of(&agent).own.timeout + CLOSING_GRACE,
    };
    visit.call(asked, async move |call: Allowed| perform(&call, &agent, text).await).await
}

async fn perform(call: &Allowed, agent: &str, input: String) -> Reply {
    let (app, began) = (&call.app, Instant::now());
    let active = app.gate.known_policy().await?;
    let opened = match app.gate.open_child(&call.caller, &call.run, agent).await {
        Ok(opened) => opened,
        Err(error) => return call.record(Err(error.into()), Map::new(), None).await,
    };
    let id = opened.0.id();
    let child = Hosted::new(app, opened, workspaces::of(app, &active.policy, id, agent));
    let ran = run(call, &child, &active, input, began).await;
    let close = child.end(ran.as_ref().ok().map(|(_, ending, _)| *ending)).await?;
    let (result, mut detail) = match ran {
        Ok((returned, ending, confinement)) => {
            (Ok(json!(returned)), ending.detail(Some(confinement)))
        }
        Err(RunError::Sandbox(error)) => (Err(unavailable(error)), Map::new()),
        Err(RunError::Gate(error)) => (Err(Problem::from(error)), Map::new()),
    };
    detail.extend([("child".to_owned(), json!(id)), ("close".to_owned(), json!(close.hash))]);
    call.record(result, detail, Some(close.event.seq)).await
}

async fn run(
    call: &Allowed,
    child: &Hosted,
    active: &Arc<ActivePolicy>,
    input: String,
    began: Instant,
) -> Result<(Returned, Ending, Confinement), RunError> {
    let agent = child.run.agent().unwrap_or_default();
    let command = active.policy.agent(agent).and_then(|agent| agent.command.as_deref());
    let command = command.ok_or(Error::NotFound("command for this agent"))?;
    let profile = &active.policy.settings().sandboxes.of(agent).own;
    let (mut process, pipes, confinement) =
        child.start(active, command, Streams::Piped, Vec::new()).await?;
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
            halt = call.app.gate.halt_of(&child.run) => halt.into(),
            never = feed => never,
        }
    };
    let (ending, [output, errors]) =
        Printed::by(&mut process, [pipes.stdout, pipes.stderr], profile.output, cut).await;
    let errors =
        (ending.exit != 0).then(|| errors.text(&active.redactor)).filter(|it| !it.is_empty());
    let returned = Returned {
        run_id: child.run.id(),
        status: ending.outcome(),
        output: output.text(&active.redactor),
        truncated: output.is_cut(),
        exit: ending.exit,
        ended_by: ending.cause,
        errors: errors.map(|mut text| {
            text.split_off(text.ceil_char_boundary(text.len().saturating_sub(ERROR_BYTES)))
        }),
    };
    Ok((returned, ending, confinement))
}
