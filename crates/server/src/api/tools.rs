//! Tool definitions that wait for a person.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use doorward_gate::ToolChange;
use doorward_web::Answer;
use doorward_web::auth::Bearer;
use doorward_web::extract::Body;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::App;

/// The tool definitions that are withheld until a person accepts them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ToolChanges {
    pub changes: Vec<ToolChange>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// The changes' ids. If one is no longer waiting, none is accepted.
    pub ids: Vec<String>,
}

pub(super) async fn changes(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
) -> Answer<ToolChanges> {
    Ok(Json(ToolChanges { changes: app.gate.pins.changes(&caller).await? }))
}

pub(super) async fn accept(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<Acceptance>,
) -> Answer<ToolChanges> {
    app.gate.pins.accept(&caller, body.value.ids).await?;
    changes(State(app), Bearer(caller)).await
}
