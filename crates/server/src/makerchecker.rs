//! MakerChecker's proxy routes, so that its published clients work unchanged.
//!
//! A session is a run whose calls each name their agent, and a skill is a tool.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use chrono::{DateTime, SecondsFormat, Utc};
use doorward_audit::RunSummary;
use doorward_gate::{Brief, CallRequest, Error, Record, Reporter};
use doorward_ledger::{Code, EventType, Hash, Layer};
use doorward_policy::Kind;
use doorward_value::{Map, Value, json};
use doorward_web::Answer;
use doorward_web::auth::{Actor, Bearer};
use doorward_web::extract::{Body, Id, IdempotencyKey, MAX_RESULT_BODY, NoBody};
use serde::Deserialize;
use uuid::Uuid;

use crate::{App, Problem};

/// A session is read back whole, up to this many pages of events.
const MAX_PAGES: usize = 10;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/proxy/sessions", post(open))
        .route("/api/proxy/sessions/{id}", get(show))
        .route("/api/proxy/sessions/{id}/check", post(check))
        .route("/api/proxy/sessions/{id}/record", post(record))
        .route("/api/proxy/sessions/{id}/close", post(close))
        .route("/api/audit/verify", get(verify))
        .layer(middleware::map_response(reshape_problem))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Open {
    label: Value,
    #[serde(default)]
    external_ref: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SessionCheck {
    agent_name: String,
    skill_ref: String,
    #[serde(default, deserialize_with = "json::object")]
    input: Option<Map>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SessionResult {
    check_id: Uuid,
    #[serde(default, deserialize_with = "json::value")]
    output: Option<Value>,
    #[serde(default, deserialize_with = "json::value")]
    error: Option<Value>,
}

async fn open(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    body: Body<Open>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    // MakerChecker takes any scalar as text.
    let text = |value: Value| match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
        _ => Err(Problem::invalid("`label` and `externalRef` must be text")),
    };
    let brief = Brief {
        label: text(body.value.label)?,
        external_ref: text(body.value.external_ref)?,
        ..Brief::default()
    };
    if brief.label.as_deref().is_none_or(str::is_empty) {
        return Err(Problem::invalid("`label` must not be empty"));
    }
    let (run, _) = app.gate.runs.open(&caller, brief, None).await?;
    Ok((StatusCode::CREATED, Json(json!({"session": session(&app, run.id()).await?}))))
}

async fn check(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    IdempotencyKey(key): IdempotencyKey,
    body: Body<SessionCheck>,
) -> Answer<Value> {
    let run = app.gate.runs.get(&caller, id).await?;
    let SessionCheck { agent_name, skill_ref, input } = body.value;
    let request = CallRequest {
        kind: Kind::Tool,
        name: &skill_ref,
        args: &Value::Object(input.unwrap_or_default()),
        agent: Some(&agent_name),
        idempotency_key: key.as_deref(),
    };
    let decision = app.gate.calls.check(&caller, &run, request).await?;
    let mut answer = if decision.allowed {
        json!({"allowed": true, "checkId": decision.call_id})
    } else {
        json!({"allowed": false, "code": decision.code, "reason": decision.reason})
    };
    if let Some(restored) = decision.args {
        answer["input"] = restored;
    }
    if decision.repeated {
        answer["repeated"] = true.into();
    }
    Ok(Json(answer))
}

async fn record(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    body: Body<SessionResult, MAX_RESULT_BODY>,
) -> Answer<Value> {
    let run = app.gate.runs.get(&caller, id).await?;
    let SessionResult { check_id, output, error } = body.value;
    // These clients may report twice and expect no error. The conflict is still recorded.
    app.gate.calls.report(&caller, &run, check_id, output, error, Reporter::default()).await?;
    Ok(Json(json!({"ok": true})))
}

async fn close(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    _: NoBody,
) -> Answer<Value> {
    app.gate.runs.close(&caller, id).await?;
    Ok(Json(json!({"session": session(&app, id).await?})))
}

async fn show(State(app): State<Arc<App>>, Bearer(caller): Bearer, Id(id): Id) -> Answer<Value> {
    app.gate.runs.readable(&caller, id).await?;
    let (mut actions, mut events, mut from) = (Vec::new(), Vec::new(), 0);
    for _ in 0..MAX_PAGES {
        let page =
            app.audit.read(move |reader| reader.run_events(id, from, Some(usize::MAX))).await?;
        actions.extend(page.events.iter().filter_map(action));
        events.extend(page.events.iter().filter_map(audit_event));
        from = page.next;
        if !page.more {
            return Ok(Json(
                json!({"session": session(&app, id).await?, "actions": actions, "auditEvents": events}),
            ));
        }
    }
    Err(Problem::new(
        422,
        "session_too_long",
        format!("this session is too long to read at once; page through /v1/runs/{id}/events"),
    ))
}

async fn verify(State(app): State<Arc<App>>, _: Bearer) -> Answer<Value> {
    Ok(Json(match app.spot_check.run(&app.gate).await {
        Ok(proven) => {
            json!({"ok": true, "count": proven.size, "headHash": hex::encode(proven.root.0)})
        }
        Err(Error::Damaged(damage)) => {
            let seq = damage.seq.unwrap_or_default();
            json!({"ok": false, "count": seq, "failedSeq": seq.to_string(), "reason": damage.to_string()})
        }
        Err(error) => return Err(error.into()),
    }))
}

async fn session(app: &App, id: Uuid) -> Result<Value, Problem> {
    let RunSummary { state, label, external_ref, damage } =
        app.audit.read(move |reader| reader.run(id)).await?;
    if let Some(damage) = damage {
        return Err(Error::damaged(damage).into());
    }
    Ok(json!({
        "id": id,
        "label": label,
        "external_ref": external_ref,
        "status": if state.closed.is_some() { "closed" } else { "open" },
        "created_by_user_id": id_of(&state.person.name),
        "created_at": time(state.opened),
        "closed_at": state.closed.map(time),
    }))
}

fn action(record: &Record) -> Option<Value> {
    let event = &record.event;
    (event.r#type == EventType::Call).then_some(())?;
    let (agent, skill) = (event.agent.as_deref()?, event.name.as_deref()?);
    Some(json!({
        "id": record.call_id,
        "agent_id": id_of(agent),
        "agent": agent,
        "role_id_snapshot": id_of(event.role.as_deref()?),
        "skill_id": id_of(skill),
        "skill_ref": skill,
        "decision": if event.code.is_none() { "allowed" } else { "denied" },
        "created_at": time(event.time),
    }))
}

fn audit_event(record: &Record) -> Option<Value> {
    let event = &record.event;
    let (agent, skill, check) = (&event.agent, &event.name, record.call_id);
    let (kind, mut payload) = match (event.r#type, event.code) {
        (EventType::RunOpened, _) => (
            "proxy.session.opened",
            json!({"label": record.member("label"), "externalRef": record.member("externalRef")}),
        ),
        (EventType::RunClosed, _) => ("proxy.session.closed", json!({})),
        (EventType::Call, None) => (
            "proxy.check.allowed",
            json!({"checkId": check, "agentName": agent, "skillRef": skill, "input": record.member("args")}),
        ),
        (EventType::Call, Some(code)) => {
            let kind = match code {
                Code::SodViolation => "enforcement.sod_violation",
                _ if event.layer == Some(Layer::Limit) => "enforcement.limit_violation",
                _ => "enforcement.blocked",
            };
            (
                kind,
                json!({"via": "proxy", "agentName": agent, "skillRef": skill, "code": code, "reason": event.text("reason")}),
            )
        }
        (EventType::Result | EventType::ResultConflict, _) => {
            let mut payload = record
                .payload
                .as_ref()
                .and_then(|it| it.read())
                .filter(Value::is_object)
                .unwrap_or_else(|| json!({}));
            (payload["checkId"], payload["skillRef"]) = (json!(check), json!(skill));
            ("proxy.result.recorded", payload)
        }
        _ => return None,
    };
    payload["sessionId"] = json!(event.run);
    let person = event.person.as_deref()?;
    Some(json!({
        "seq": event.seq.to_string(),
        "occurred_at": time(event.time),
        "actor": {"type": "user", "id": id_of(person), "name": person},
        "event_type": kind,
        "payload": payload,
        "hash": hex::encode(record.hash.0),
    }))
}

/// Doorward knows things by name. These clients expect ids, so each name gets a stable one.
fn id_of(name: &str) -> Uuid {
    let hash = Hash::of(&[name.as_bytes()]);
    Uuid::new_v8(std::array::from_fn(|i| hash.0[i]))
}

fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

async fn reshape_problem(response: Response) -> Response {
    let Some(Problem { status, code, title, detail, .. }) =
        response.extensions().get::<Problem>().cloned()
    else {
        return response;
    };
    let body = match status {
        400 | 413 | 429 => {
            json!({"statusCode": status, "code": code, "error": title, "message": detail})
        }
        _ => json!({"error": detail}),
    };
    let (mut parts, _) = response.into_parts();
    parts.headers.remove(CONTENT_TYPE);
    parts.headers.remove(CONTENT_LENGTH);
    (parts, Json(body)).into_response()
}
