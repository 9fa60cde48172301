//! The overview: verdicts over time, the rules that refuse most, and the ledger's integrity.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use chrono::Utc;
use doorward_audit::Proven;
use doorward_gate::Error;
use doorward_ledger::Damage;
use doorward_web::extract::Query;
use serde::Deserialize;

use super::chart::{Chart, Period};
use super::page::{Page, Section};
use super::{Visitor, text};
use crate::App;

const RULES_SHOWN: usize = 8;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    period: Period,
    chart: Chart,
    refusals: Vec<(String, u64)>,
    waiting: u64,
    integrity: Result<Proven, Damage>,
    witness_failures: Vec<(String, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct OverviewQuery {
    period: Period,
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Query(OverviewQuery { period }): Query<OverviewQuery>,
) -> Page {
    // These figures cover everyone's runs.
    if !visitor.auditor {
        return Ok(Redirect::to("/console/approvals").into_response());
    }
    let range = period.until(Utc::now());
    let start = range.start;
    let mut activity = app.audit.read(move |reader| reader.activity(range)).await?;
    activity.refusals.truncate(RULES_SHOWN);
    let integrity = match app.spot_check.run(&app.gate).await {
        Err(Error::Damaged(damage)) => Err(damage),
        proven => Ok(proven?),
    };
    let overview = Overview {
        period,
        chart: Chart::new(period, start, &activity.minutes),
        refusals: activity.refusals,
        waiting: app.gate.approvals.pending(&visitor.caller).await?.len() as u64,
        integrity,
        witness_failures: app.cosignatures.failures(),
    };
    visitor.page(Section::OVERVIEW, overview)
}
