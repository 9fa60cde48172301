use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use doorward_gate::{CallRequest, Content, Decision, HostWord, Inspection, Remedy, Reporter};
use doorward_policy::{Code, Kind};
use doorward_value::{Map, Value, json};
use doorward_web::Answer;
use doorward_web::auth::Actor;
use doorward_web::extract::{Body, Id, IdempotencyKey, MAX_RESULT_BODY};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{App, Problem};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct CheckRequest {
    /// `name` or `name@version`.
    tool: String,
    #[serde(default, deserialize_with = "json::object")]
    args: Option<Map>,
    /// Another agent on the caller's key, in place of the run's.
    agent: Option<String>,
    /// The caller can put a question to the run's person. A hold that they may settle alone then has `ask`.
    #[serde(default)]
    can_ask: bool,
    /// The tool is one of the caller's own that changes nothing. It counts where the policy gives no `effect`.
    #[serde(default)]
    only_reads: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ResultReport {
    call_id: Uuid,
    #[serde(default, deserialize_with = "json::value")]
    output: Option<Value>,
    /// Given if the tool failed.
    #[serde(default, deserialize_with = "json::value")]
    error: Option<Value>,
    /// The answer goes straight to a model, so what is kept from models is masked too.
    #[serde(default)]
    for_model: bool,
    /// The most that the caller can still do to the result.
    #[serde(default)]
    can: Remedy,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ShownResult {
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
    body: Body<CheckRequest>,
) -> Answer<Decision> {
    let run = app.gate.runs.get(&caller, id).await?;
    let CheckRequest { tool, args, agent, can_ask, only_reads } = body.value;
    let request = CallRequest {
        kind: Kind::Tool,
        name: &tool,
        args: &Value::Object(args.unwrap_or_default()),
        agent: agent.as_deref(),
        idempotency_key: key.as_deref(),
    };
    let word = HostWord { can_ask, only_reads };
    Ok(Json(app.gate.calls.check_for_host(word, &caller, &run, request).await?))
}

pub(super) async fn record(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    body: Body<ResultReport, MAX_RESULT_BODY>,
) -> Answer<ShownResult> {
    let run = app.gate.runs.get(&caller, id).await?;
    let ResultReport { call_id, output, error, for_model, can } = body.value;
    let reporter = Reporter { is_for_model: for_model, can };
    let recorded = app.gate.calls.report(&caller, &run, call_id, output, error, reporter).await?;
    if recorded.conflicts {
        return Err(Problem::new(
            409,
            "result_conflict",
            "this call has another result, which stands; the conflict is on record",
        ));
    }
    let code = recorded.denial.map(|denial| denial.code);
    Ok(Json(ShownResult { output: recorded.output, error: recorded.error, code }))
}

pub(super) async fn inspect(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    body: Body<Content>,
) -> Answer<Inspection> {
    let run = app.gate.runs.get(&caller, id).await?;
    Ok(Json(app.gate.calls.inspect(&caller, &run, body.value).await?))
}
