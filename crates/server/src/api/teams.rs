//! Teams, and each one's own policy. A lead is never shown the root policy, so drafts are tried here.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use doorward_audit::ReplaySpan;
use doorward_gate::{PolicyVersion, TeamSummary};
use doorward_policy::{Policy, Source, Sources, TeamFiles, TestResult};
use doorward_web::Answer;
use doorward_web::auth::Bearer;
use doorward_web::extract::{Body, Path, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::control::{self, PolicyFiles, PolicyQuery, Tagged, tagged};
use super::drafts;
use super::dry_call::{DryAnswer, DryCall};
use crate::{App, Problem};

/// The teams that the caller may read.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TeamList {
    pub teams: Vec<TeamSummary>,
}

/// How a draft's own tests went.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TestReport {
    pub passed: usize,
    pub failed: usize,
    #[schemars(with = "Vec<doorward_value::Map>")]
    pub tests: Vec<TestResult>,
}

impl TestReport {
    pub fn new(tests: Vec<TestResult>) -> Self {
        let passed = tests.iter().filter(|test| test.passed).count();
        Self { passed, failed: tests.len() - passed, tests }
    }
}

/// A call to try against a draft.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DraftCall {
    /// Each is `{name, text}`.
    #[schemars(with = "Vec<std::collections::BTreeMap<String, String>>")]
    pub files: Vec<Source>,
    pub call: DryCall,
}

pub(super) async fn list(State(app): State<Arc<App>>, Bearer(caller): Bearer) -> Answer<TeamList> {
    Ok(Json(TeamList { teams: app.gate.policies.teams(&caller).await? }))
}

pub(super) async fn policy(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Path(team): Path<String>,
    Query(PolicyQuery { hash }): Query<PolicyQuery>,
) -> Result<Tagged<PolicyFiles>, Problem> {
    app.gate.policies.require_reader_of(&caller, &team).await?;
    let may_edit = app.gate.policies.require_lead(&caller, &team).await.is_ok();
    let read = app.audit.read(move |reader| {
        let active = reader.team_version(&team, None)?;
        let version = reader.team_version(&team, hash.as_deref())?;
        let sources = match may_edit {
            true => reader.policy_as_written(&version)?,
            false => reader.policy_text(version.seq)?,
        };
        Ok(tagged(&version.hash, PolicyFiles { files: sources.files, base: Some(active.hash) }))
    });
    Ok(read.await?)
}

pub(super) async fn apply(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Path(team): Path<String>,
    headers: HeaderMap,
    mut body: Body<PolicyFiles>,
) -> Result<Tagged<PolicyVersion>, Problem> {
    app.gate.policies.require_lead(&caller, &team).await?;
    let bases = control::bases(&headers, &mut body.value);
    let draft = compile(&app, team, body.value.files).await?;
    let version = app.gate.policies.apply_to_team(&caller, draft, bases).await?;
    Ok(tagged(&version.hash.clone(), version))
}

pub(super) async fn replay(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Path(team): Path<String>,
    Query(span): Query<ReplaySpan>,
    body: Body<PolicyFiles>,
) -> Result<Response, Problem> {
    app.gate.policies.require_reader_of(&caller, &team).await?;
    let draft = compile(&app, team, body.value.files).await?;
    Ok(drafts::read(app, move |reader, progress| reader.replay(draft, span, progress)))
}

pub(super) async fn test(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Path(team): Path<String>,
    body: Body<PolicyFiles>,
) -> Answer<TestReport> {
    app.gate.policies.require_reader_of(&caller, &team).await?;
    let (draft, now) = (compile(&app, team, body.value.files).await?, app.gate.clock().now());
    Ok(Json(app.audit.read(move |_| Ok(TestReport::new(draft.run_tests(now)))).await?))
}

pub(super) async fn check(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Path(team): Path<String>,
    body: Body<DraftCall>,
) -> Answer<DryAnswer> {
    app.gate.policies.require_reader_of(&caller, &team).await?;
    let (DraftCall { files, call }, now) = (body.value, app.gate.clock().now());
    let (draft, person) = (compile(&app, team, files).await?, caller.person().name.clone());
    Ok(Json(app.audit.read(move |_| call.judge(&draft, &person, now)).await?))
}

/// It takes its turn as a long read, so that no team can keep every core compiling.
async fn compile(app: &App, team: String, files: Vec<Source>) -> Result<Policy, Problem> {
    let root = app.gate.policies.active().await?.policy.clone();
    let draft =
        app.audit.read(move |_| Ok(root.with_team(&team, &Sources { files }, TeamFiles::New)));
    draft.await?.map_err(|mistakes| Problem::new(422, "invalid_policy", mistakes.to_string()))
}
