//! An agent in a sandbox, with the doors on its own loopback.

use std::path::Path;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderValue, Method};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use doorward_gate::{ActivePolicy, Record, Run};
use doorward_sandbox::{Confinement, Needs, Pipes, Process, Streams, Workspace};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ending::Ending;
use super::plan::{self, Purpose};
use super::{CLOSING_GRACE, RunError, Stay};
use crate::{App, Listener, Problem};

/// What an agent may ask for, beside its own run and its approvals.
const DOORS: [&str; 12] = [
    "/healthz",
    "/mcp",
    "/v1/chat",
    "/v1/embeddings",
    "/v1/exec",
    "/v1/mandates",
    "/v1/messages",
    "/v1/models",
    "/v1/responses",
    "/v1/schemas",
    "/v1/spawn",
    "/v1/whoami",
];

/// An open run whose agent Doorward runs. However that goes, [`Hosted::end`] has to follow.
pub(super) struct Hosted {
    app: Arc<App>,
    pub(super) run: Arc<Run>,
    token: String,
    stay: Stay,
}

impl Hosted {
    pub(super) fn new(
        app: &Arc<App>,
        (run, token): (Arc<Run>, String),
        workspace: Workspace,
    ) -> Self {
        let stay = Stay { workspace, calls: TaskTracker::new(), over: CancellationToken::new() };
        app.sandboxes.hosted.lock().insert(run.id(), stay.clone());
        Self { app: app.clone(), run, token, stay }
    }

    /// Starts `command`, which a person or the policy chose, once its confinement is on record.
    pub(super) async fn start(
        &self,
        active: &Arc<ActivePolicy>,
        command: &[String],
        streams: Streams,
        more_variables: Vec<(String, String)>,
    ) -> Result<(Process, Pipes, Confinement), RunError> {
        let Self { app, run, token, stay } = self;
        let profile = &active.policy.settings().sandboxes.of(run.agent().unwrap_or_default()).own;
        let Needs { argv, code, search, .. } = Needs::of(command, Path::new("."));
        let workspace = stay.workspace.clone();
        let purpose = Purpose { profile: profile.clone(), workspace, code, doors: true, streams };
        let mut sandbox = purpose.enter(app, active).await?;
        let doors = sandbox.doors.take().expect("the plan asks for doors");
        let listener = Listener::adopt(doors).map_err(doorward_sandbox::Error::from)?;

        let (url, confinement) = (listener.url(), sandbox.confinement);
        let for_doors = [
            ("OPENAI_BASE_URL", format!("{url}/v1")),
            ("OPENAI_API_KEY", token.clone()),
            ("ANTHROPIC_BASE_URL", url.clone()),
            ("ANTHROPIC_API_KEY", token.clone()),
            ("DOORWARD_MCP_URL", format!("{url}/mcp")),
            ("DOORWARD_URL", url),
            ("DOORWARD_API_KEY", token.clone()),
            ("DOORWARD_RUN_ID", run.id().to_string()),
        ];
        let mut variables = more_variables;
        variables.extend(plan::variables(profile, &search)?);
        variables.extend(for_doors.map(|(name, value)| (name.to_owned(), value)));

        app.gate.agent_starts(run, json!(confinement), confinement != Confinement::NONE).await?;
        let only_doors = from_fn_with_state(Arc::from(token.as_str()), admit);
        let router = crate::router(app.clone()).layer(only_doors);
        stay.calls.spawn(listener.serve(router, stay.over.clone().cancelled_owned()));
        let (process, pipes) = sandbox.start(&argv, variables).await?;
        Ok((process, pipes, confinement))
    }

    /// Ends the agent's calls, lets them be recorded, and closes its run. Gives the closing event.
    pub(super) async fn end(self, ending: Option<Ending>) -> doorward_gate::Result<Record> {
        self.stay.over.cancel();
        self.stay.calls.close();
        let _ = tokio::time::timeout(CLOSING_GRACE, self.stay.calls.wait()).await;
        self.app.sandboxes.hosted.lock().remove(&self.run.id());
        self.app.sandboxes.spares.discard(Some(self.run.id()));
        self.app.gate.agent_ends(&self.run, ending.map(|ending| ending.detail(None))).await
    }
}

/// Lets through only an agent's routes, and only with its run's token: a person's key that the
/// agent has come by is of no use here.
async fn admit(
    State(token): State<Arc<str>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let path = request.uri().path();
    let is_under = |door: &str| Path::new(path).starts_with(door);
    let is_for_agents = DOORS.into_iter().any(is_under)
        || path.starts_with("/v1/runs/")
        || path.starts_with("/v1/approvals/") && request.method() == Method::GET;
    if !is_for_agents {
        return Err(Problem::new(404, "not_found", "in a sandbox, only the doors are served"));
    }
    let is_public = path == "/healthz";
    let headers = request.headers_mut();
    let given = [headers.remove(AUTHORIZATION), headers.remove("x-api-key")];
    let digest = |bytes: &[u8]| doorward_ledger::Hash::of(&[bytes]);
    let is_own = |header: &HeaderValue| {
        let last_word = header.as_bytes().rsplit(|byte| *byte == b' ').next();
        last_word.map(digest) == Some(digest(token.as_bytes()))
    };
    if !is_public && !given.iter().flatten().any(is_own) {
        return Err(Problem::new(
            401,
            "unauthenticated",
            "send DOORWARD_API_KEY as the bearer token",
        ));
    }
    headers.insert(AUTHORIZATION, format!("Bearer {token}").parse().expect("a token is ASCII"));
    Ok(next.run(request).await)
}
