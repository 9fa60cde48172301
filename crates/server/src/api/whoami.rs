use axum::Json;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::auth::Bearer;

/// What a credential stands for.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct Whoami {
    pub person: String,
    /// Present if the credential acts as exactly one agent.
    pub agent: Option<String>,
    /// Present for a run token.
    pub run: Option<Uuid>,
}

pub(super) async fn whoami(Bearer(caller): Bearer) -> Json<Whoami> {
    let agent = caller.only_agent().map(str::to_owned);
    Json(Whoami { person: caller.person().name.clone(), agent, run: caller.run() })
}
