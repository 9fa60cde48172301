//! What a credential stands for, for clients that hold nothing else.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use doorward_web::auth::Bearer;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{App, Problem};

/// What a credential stands for.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Whoami {
    pub person: String,
    /// Present if the credential acts as exactly one agent.
    pub agent: Option<String>,
    /// Present for a run token.
    pub run: Option<Uuid>,
    /// Whether the policy puts any MCP server behind the tool door.
    pub has_servers: bool,
}

pub(super) async fn whoami(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
) -> Result<Json<Whoami>, Problem> {
    let has_servers = !app.gate.policies.active().await?.policy.servers().is_empty();
    let agent = caller.only_agent().map(str::to_owned);
    Ok(Json(Whoami { person: caller.person().name.clone(), agent, run: caller.run(), has_servers }))
}
