//! Health checks and metrics.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use doorward_web::Answer;
use doorward_web::auth::Bearer;
use serde::Serialize;

use crate::{App, Problem};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Health {
    status: &'static str,
    /// MakerChecker's clients expect it.
    schema_version: u32,
}

pub(super) async fn ready(State(app): State<Arc<App>>) -> Answer<Health> {
    // This route needs no key, so the cause goes to the log alone.
    app.gate.readiness().map_err(|error| {
        Problem::new(503, error.code(), "this node cannot record; its log says why")
    })?;
    Ok(live().await)
}

pub(super) async fn live() -> Json<Health> {
    Json(Health { status: "ok", schema_version: 1 })
}

pub(super) async fn metrics(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
) -> Result<impl IntoResponse, Problem> {
    app.gate.policies.require_auditor(&caller).await?;
    Ok((
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        app.gate.metrics(),
    ))
}
