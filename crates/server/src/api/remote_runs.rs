//! What `doorward run` on another machine asks of this server, beside the agent's own calls.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use doorward_doors::{Doors, EndedBy, ProcessEnd, RemoteRun};
use doorward_gate::{Brief, Run};
use doorward_value::json;
use doorward_web::auth::{self, Actor};
use doorward_web::extract::{Body, Id, NoBody, Query};
use doorward_web::{Answer, Problem, Routes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The longest that a watch goes unanswered. It is within the idle time of common load balancers.
pub const WATCH_TIME: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoteRunRequest {
    pub run: Brief,
    /// Lets a server on the same machine name its own files, which the sandbox then covers.
    pub machine: Option<String>,
}

/// It cannot be erased, so it has no free text. Members that a later version adds are dropped.
#[derive(Serialize, Deserialize, JsonSchema)]
struct ReportedConfinement {
    sandbox: SandboxKind,
    seccomp: bool,
    landlock: u32,
    network: bool,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SandboxKind {
    Bubblewrap,
    None,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EndReport {
    /// Absent if the agent did not start.
    pub ending: Option<ProcessEnd>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RunStanding {
    /// Why the agent has to be ended, if it has to.
    pub halt: Option<EndedBy>,
}

#[derive(Deserialize, JsonSchema)]
struct TunnelQuery {
    /// The port that the agent dialled.
    port: u16,
}

pub(crate) fn routes(api: Routes<Arc<Doors>>) -> Routes<Arc<Doors>> {
    const POST: Method = Method::POST;
    api.route(POST, "/v1/remote-runs", open, "Open a run whose agent the caller's machine starts")
        .body::<RemoteRunRequest>()
        .answers::<RemoteRun>(201)
        .route(POST, "/v1/remote-runs/{id}/start", start, "Report how the agent is confined")
        .body::<ReportedConfinement>()
        .answers::<RunStanding>(200)
        .route(POST, "/v1/remote-runs/{id}/watch", watch, "Keep the run open, and wait for a halt")
        .answers::<RunStanding>(200)
        .route(
            Method::GET,
            "/v1/remote-runs/{id}/tunnel",
            tunnel,
            "Carry a connection to the HTTP door, in a WebSocket",
        )
        .query::<TunnelQuery>()
        .answers_in("application/octet-stream")
        .route(POST, "/v1/remote-runs/{id}/end", end, "Report the agent's end, and close the run")
        .body::<EndReport>()
        .answers::<RunStanding>(200)
}

/// The run in the path, if the bearer token is its `secret`.
struct OwnRun(Arc<Run>);

impl FromRequestParts<Arc<Doors>> for OwnRun {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, doors: &Arc<Doors>) -> Result<Self, Problem> {
        let Id(id) = Id::from_request_parts(parts, doors).await?;
        let found = doors.gate.runs.remote(id, auth::token(parts)?);
        let run = doors.failures.attempt(parts, found).await?;
        auth::admit(&parts.extensions, &run.caller()).map(|()| Self(run))
    }
}

async fn open(
    State(doors): State<Arc<Doors>>,
    Actor(caller): Actor,
    body: Body<RemoteRunRequest>,
) -> Result<(StatusCode, Json<RemoteRun>), Problem> {
    let RemoteRunRequest { run: brief, machine } = body.value;
    if brief.agent.is_none() {
        return Err(Problem::invalid("`run.agent` has to name the agent"));
    }
    let caller = super::runs::opener(&doors, caller, &brief).await?;
    let opening = doors.gate.runs.open_remote(&caller, brief).await?;
    Ok((StatusCode::CREATED, Json(RemoteRun::describe(&doors, opening, machine).await?)))
}

async fn start(
    State(doors): State<Arc<Doors>>,
    OwnRun(run): OwnRun,
    body: Body<ReportedConfinement>,
) -> Answer<RunStanding> {
    let is_confined = body.value.sandbox != SandboxKind::None;
    doors.gate.runs.agent_starts(&run, json!(body.value), is_confined).await?;
    Ok(Json::default())
}

async fn watch(
    State(doors): State<Arc<Doors>>,
    OwnRun(run): OwnRun,
    _: NoBody,
) -> Json<RunStanding> {
    let halt = tokio::time::timeout(WATCH_TIME, doors.gate.runs.attend(&run));
    let halt = doors.stopping.run_until_cancelled(halt).await.and_then(Result::ok);
    Json(RunStanding { halt: halt.map(Into::into) })
}

async fn tunnel(
    State(doors): State<Arc<Doors>>,
    OwnRun(run): OwnRun,
    Query(TunnelQuery { port }): Query<TunnelQuery>,
    request: Request,
) -> Result<Response, Problem> {
    doorward_doors::http::accept_tunnel(&doors, &run, port, request)
}

async fn end(
    State(doors): State<Arc<Doors>>,
    OwnRun(run): OwnRun,
    body: Body<EndReport>,
) -> Answer<RunStanding> {
    doors.gate.runs.agent_ends(&run, body.value.ending.map(|it| it.detail(None))).await?;
    Ok(Json(RunStanding { halt: Some(EndedBy::RunClosed) }))
}
