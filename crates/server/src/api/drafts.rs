//! Trying a draft against the record, and suggesting one from it. Both read the log where it lies,
//! and answer in JSON Lines so that a client can show how far they are.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use doorward_audit::{Audit, Progress, ReplaySpan};
use doorward_gate::{Error, task};
use doorward_web::auth::Bearer;
use doorward_web::extract::{Body, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::PolicyFiles;
use super::audit::BUNDLE_TYPE;
use crate::{App, Problem};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// A line of the answer. The last is `result` or `error`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step<T> {
    Progress { done: u64, total: u64 },
    Result(T),
    Error(String),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Since {
    /// Only calls from this time on.
    pub since: Option<DateTime<Utc>>,
}

pub(super) async fn replay(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Query(span): Query<ReplaySpan>,
    body: Body<PolicyFiles>,
) -> Result<Response, Problem> {
    app.gate.policies.require_auditor(&caller).await?;
    let draft = body.value.compile().await?;
    Ok(read(app, move |reader, progress| reader.replay(draft, span, progress)))
}

pub(super) async fn suggest(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Query(Since { since }): Query<Since>,
) -> Result<Response, Problem> {
    app.gate.policies.require_auditor(&caller).await?;
    Ok(read(app, move |reader, progress| {
        let mut suggestion = reader.suggest(since, progress)?;
        if caller.require_admin().is_err() {
            suggestion.policy = reader.without_literals(&suggestion.policy)?;
        }
        Ok(suggestion)
    }))
}

/// The work stops when its client leaves.
pub(super) fn read<T: Serialize + Send + 'static>(
    app: Arc<App>,
    work: impl FnOnce(&Audit, Progress) -> Result<T, Error> + Send + 'static,
) -> Response {
    let (sender, mut steps) = mpsc::channel(1);
    task::spawn_part(async move {
        let (ticks, mut told) = (sender.clone(), Instant::now());
        let mut progress = move |done, total| {
            if told.elapsed() >= PROGRESS_EVERY {
                told = Instant::now();
                drop(ticks.try_send(Step::Progress { done, total }));
            }
            !ticks.is_closed()
        };
        let done = app.audit.read(move |reader| work(reader, &mut progress)).await;
        drop(sender.send(done.map_or_else(|it| Step::Error(it.to_string()), Step::Result)).await);
    });
    let lines = futures_util::stream::poll_fn(move |context| {
        let line = |step| Ok::<_, Infallible>(format!("{}\n", doorward_value::json!(step)));
        steps.poll_recv(context).map(|step| step.map(line))
    });
    ([(CONTENT_TYPE, BUNDLE_TYPE)], axum::body::Body::from_stream(lines)).into_response()
}
