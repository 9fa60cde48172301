use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use doorward_gate::{Content, Decision, Inspection, Outcome, Request, Via};
use doorward_policy::{Code, Kind, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::auth::Actor;
use crate::extract::{Body, Id, IdempotencyKey, MAX_RESULT_BODY};
use crate::problem::Answer;
use crate::{App, Problem};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Check {
    /// `name` or `name@version`.
    tool: String,
    #[serde(default, deserialize_with = "json::object")]
    args: Option<Map<String, Value>>,
    /// Another agent on the caller's key, in place of the run's.
    agent: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Report {
    call_id: Uuid,
    #[serde(default, deserialize_with = "json::value")]
    output: Option<Value>,
    /// Given if the tool failed.
    #[serde(default, deserialize_with = "json::value")]
    error: Option<Value>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// As the agent may see it or, if a rule withholds it, the reason.
    output: Option<Value>,
    /// The tool's error, as the agent may see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
    /// Given if a rule withholds the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    code: Option<Code>,
}

pub(super) async fn check(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    IdempotencyKey(key): IdempotencyKey,
    body: Body<Check>,
) -> Answer<Decision> {
    let run = app.gate.run(&caller, id).await?;
    let Check { tool, args, agent } = body.value;
    let request = Request {
        kind: Kind::Tool,
        name: &tool,
        args: &Value::Object(args.unwrap_or_default()),
        bytes: body.bytes,
        agent: agent.as_deref(),
        via: Via::Check,
        idempotency_key: key.as_deref(),
    };
    Ok(Json(app.gate.check(&caller, &run, request).await?))
}

pub(super) async fn record(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    body: Body<Report, MAX_RESULT_BODY>,
) -> Answer<Output> {
    let run = app.gate.run(&caller, id).await?;
    let Report { call_id, output, error } = body.value;
    let recorded = app
        .gate
        .record(&caller, &run, call_id, Outcome::reported(output, error, body.bytes))
        .await?;
    if recorded.conflicts {
        return Err(Problem::new(
            409,
            "result_conflict",
            "this call has another result, which stands; the conflict is on record",
        ));
    }
    let code = recorded.denial.map(|denial| denial.code);
    Ok(Json(Output { output: recorded.output, error: recorded.error, code }))
}

pub(super) async fn inspect(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    body: Body<Content>,
) -> Answer<Inspection> {
    let run = app.gate.run(&caller, id).await?;
    Ok(Json(app.gate.inspect(&caller, &run, body.value, body.bytes).await?))
}
