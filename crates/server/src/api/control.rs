//! The active policy and the kill switch.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use doorward_gate::{Suspensions, Target, Version};
use doorward_policy::{Policy, Source, Sources};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::auth::Bearer;
use crate::extract::{Body, Query};
use crate::problem::Answer;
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
    pub(super) fn compile(self) -> Result<Policy, Problem> {
        let sources = Sources { files: self.files };
        let policy = doorward_gate::sized(usize::MAX, || Policy::compile(&sources));
        policy.map_err(|mistakes| Problem::new(422, "invalid_policy", mistakes.to_string()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    /// A policy's hash, or its start. By default, the active policy.
    hash: Option<String>,
}

pub(super) async fn policy(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Query(Which { hash }): Query<Which>,
) -> Answer<PolicyFiles> {
    app.gate.require_auditor(&caller).await?;
    let sources = app.gate.audit(move |reader| reader.policy(hash.as_deref())).await?;
    Ok(Json(PolicyFiles { files: sources.files }))
}

pub(super) async fn apply(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<PolicyFiles>,
) -> Answer<Version> {
    caller.require_admin()?;
    let policy = body.value.compile()?;
    doorward_gate::require_secrets(&policy)?;
    Ok(Json(app.gate.apply_policy(&caller, policy).await?))
}

pub(super) async fn suspensions(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
) -> Answer<Suspensions> {
    app.gate.require_auditor(&caller).await?;
    Ok(Json(app.gate.suspensions().await?))
}

pub(super) async fn suspend(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<Target>,
) -> Answer<Suspensions> {
    Ok(Json(app.gate.set_suspended(&caller, body.value, true).await?))
}

pub(super) async fn resume(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<Target>,
) -> Answer<Suspensions> {
    Ok(Json(app.gate.set_suspended(&caller, body.value, false).await?))
}
