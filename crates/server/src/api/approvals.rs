//! Listing, awaiting and deciding approvals.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use doorward_gate::{ApprovalView, Choice, Gate};
use doorward_web::Answer;
use doorward_web::auth::Bearer;
use doorward_web::extract::{Body, Id, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Problem};

const MAX_WAIT_SECONDS: f64 = 300.0;

/// Pending approvals, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ApprovalList {
    pub approvals: Vec<ApprovalView>,
    /// Present while the ledger is known to be damaged. An approval that does not verify is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl ApprovalList {
    pub fn new(gate: &Gate, approvals: Vec<ApprovalView>) -> Self {
        Self { approvals, damage: gate.known_damage().map(|it| it.to_string()) }
    }
}

/// A person's decision.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VoteRequest {
    pub decision: Choice,
    /// Recorded, and shown to the agent if the call is rejected.
    pub reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitQuery {
    /// Seconds to wait while the approval is pending; at most 300 are waited.
    #[serde(default)]
    #[schemars(range(min = 0))]
    wait: f64,
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
) -> Answer<ApprovalList> {
    Ok(Json(ApprovalList::new(&app.gate, app.gate.approvals.pending(&caller).await?)))
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Id(id): Id,
    Query(WaitQuery { wait }): Query<WaitQuery>,
) -> Answer<ApprovalView> {
    let wait = Duration::try_from_secs_f64(wait.clamp(f64::MIN, MAX_WAIT_SECONDS));
    let wait = wait.map_err(|_| Problem::invalid("`wait` must be a number of seconds"))?;
    let approval =
        match app.stopping.run_until_cancelled(app.gate.approvals.get(&caller, id, wait)).await {
            Some(approval) => approval,
            None => app.gate.approvals.get(&caller, id, Duration::ZERO).await,
        };
    Ok(Json(approval?))
}

pub(super) async fn decide(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Id(id): Id,
    body: Body<VoteRequest>,
) -> Answer<ApprovalView> {
    let VoteRequest { decision, reason } = body.value;
    Ok(Json(app.gate.approvals.decide(&caller, id, decision, &reason.unwrap_or_default()).await?))
}
