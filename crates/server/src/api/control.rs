//! The active policy and the kill switch.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use doorward_gate::{PolicyVersion, SuspensionTarget, Suspensions, task};
use doorward_policy::{Policy, Source, Sources};
use doorward_web::Answer;
use doorward_web::auth::Bearer;
use doorward_web::extract::{Body, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Problem};

/// A policy's text.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyFiles {
    /// Each is `{name, text}`. The first is the root, and names are relative to its folder.
    #[schemars(with = "Vec<std::collections::BTreeMap<String, String>>")]
    pub files: Vec<Source>,
}

impl PolicyFiles {
    pub(super) async fn compile(self) -> Result<Policy, Problem> {
        let sources = Sources { files: self.files };
        let policy = task::blocking(move || Ok(Policy::compile(&sources))).await?;
        policy.map_err(|mistakes| Problem::new(422, "invalid_policy", mistakes.to_string()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PolicyQuery {
    /// A policy's hash, or its start. By default, the active policy.
    hash: Option<String>,
}

pub(super) async fn policy(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Query(PolicyQuery { hash }): Query<PolicyQuery>,
) -> Answer<PolicyFiles> {
    app.gate.policies.require_auditor(&caller).await?;
    let sources = app.audit.read(move |reader| reader.policy(hash.as_deref())).await?;
    Ok(Json(PolicyFiles { files: sources.files }))
}

pub(super) async fn apply(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<PolicyFiles>,
) -> Answer<PolicyVersion> {
    caller.require_admin()?;
    let policy = body.value.compile().await?;
    doorward_gate::require_secrets(&policy)?;
    Ok(Json(app.gate.policies.apply(&caller, policy).await?))
}

pub(super) async fn suspensions(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
) -> Answer<Suspensions> {
    app.gate.policies.require_auditor(&caller).await?;
    Ok(Json(app.gate.kill_switch.current().await?))
}

pub(super) async fn suspend(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<SuspensionTarget>,
) -> Answer<Suspensions> {
    Ok(Json(app.gate.kill_switch.set(&caller, body.value, true).await?))
}

pub(super) async fn resume(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<SuspensionTarget>,
) -> Answer<Suspensions> {
    Ok(Json(app.gate.kill_switch.set(&caller, body.value, false).await?))
}
