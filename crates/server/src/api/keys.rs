//! Making, listing and revoking keys.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use doorward_gate::{Caller, Gate, Key};
use doorward_policy::Person;
use doorward_web::Answer;
use doorward_web::auth::Bearer;
use doorward_web::extract::{Body, Path};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Problem};

/// A key to make.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    /// The person whose key it is.
    pub user: String,
    /// With any, it is an agent key, and never an administrator's.
    #[serde(default)]
    pub agents: Vec<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub admin: bool,
}

impl KeyRequest {
    pub async fn create(self, gate: &Gate, caller: &Caller) -> doorward_gate::Result<NewKey> {
        let person = Person { name: self.user, groups: self.groups, admin: self.admin };
        let key = gate.keys.create(caller, person, self.agents).await?;
        Ok(NewKey { id: Key::id_for(&key), key })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewKey {
    pub id: String,
    /// It is never shown again.
    pub key: String,
}

/// Every key, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct KeyList {
    pub keys: Vec<Key>,
}

pub(super) async fn create(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<KeyRequest>,
) -> Result<(StatusCode, Json<NewKey>), Problem> {
    caller.require_admin()?;
    Ok((StatusCode::CREATED, Json(body.value.create(&app.gate, &caller).await?)))
}

pub(super) async fn list(State(app): State<Arc<App>>, Bearer(caller): Bearer) -> Answer<KeyList> {
    caller.require_admin()?;
    Ok(Json(KeyList { keys: app.audit.read(|reader| reader.keys()).await? }))
}

pub(super) async fn revoke(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
) -> Answer<Key> {
    caller.require_admin()?;
    Ok(Json(app.gate.keys.revoke(&caller, &id).await?))
}
