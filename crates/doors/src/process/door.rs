//! What the exec and spawn doors share: passing the gate, seeing a call through, and the answer.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use doorward_gate::{Caller, Decision, Error, Findings, Outcome, Request, Run, Via};
use doorward_policy::Kind;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::ending::Cause;
use crate::auth::Actor;
use crate::extract::IdempotencyKey;
use crate::{App, Problem};

/// Who has come to the door.
pub(crate) struct Visit {
    pub(crate) app: Arc<App>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) agent: Option<String>,
    pub(crate) idempotency_key: Option<String>,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let Actor(caller) = Actor::from_request_parts(parts, app).await?;
        let IdempotencyKey(idempotency_key) =
            IdempotencyKey::from_request_parts(parts, app).await?;
        let agent = crate::agent_header::read(&parts.headers)?.map(str::to_owned);
        Ok(Self { app: app.clone(), caller, agent, idempotency_key })
    }
}

/// Why there is no answer from a command or a child.
pub(crate) enum Failure {
    /// Denied or held, or its result withheld.
    Refused(Box<Decision>),
    Problem(Problem),
}

impl<T: Into<Problem>> From<T> for Failure {
    fn from(problem: T) -> Self {
        Self::Problem(problem.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let decision = match self {
            Self::Problem(problem) => return problem.into_response(),
            Self::Refused(decision) => decision,
        };
        let (code, reason) = (decision.code.map(Into::into), decision.reason.as_deref());
        let problem = Problem::new(403, code.unwrap_or_default(), reason.unwrap_or_default());
        let members = [json!(problem), json!(decision)].map(|part| part.as_object().cloned());
        let body: Map<_, _> = members.into_iter().flatten().flatten().collect();
        problem.into_response().map(|_| Value::Object(body).to_string().into())
    }
}

pub(crate) type Reply = Result<Json<Value>, Failure>;

/// A call that the gate has just allowed.
pub(super) struct Allowed {
    pub(super) app: Arc<App>,
    pub(super) caller: Arc<Caller>,
    pub(super) run: Arc<Run>,
    id: Uuid,
    left: CancellationToken,
}

/// One call, as the gate is asked about it.
pub(super) struct Asked {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) args: Value,
    pub(super) bytes: usize,
    pub(super) findings: Findings,
    /// How long a repeated idempotency key waits for the first request.
    pub(super) patience: Duration,
}

impl Visit {
    /// Asks the gate and, if it allows, has `perform` act and record. That goes on in a task of its
    /// own, so that a caller who leaves ends the call but cannot keep its result off the record.
    pub(super) async fn call<F: Future<Output = Reply> + Send>(
        self,
        asked: Asked,
        perform: impl FnOnce(Allowed) -> F + Send + 'static,
    ) -> Reply {
        let Self { app, caller, agent, idempotency_key } = self;
        let place = app.sandboxes.place().await?;
        let stay = caller.run().and_then(|run| app.sandboxes.stay(run));
        let left = stay.as_ref().map(|stay| stay.over.child_token()).unwrap_or_default();
        let (_leaving, calls) = (left.clone().drop_guard(), app.sandboxes.calls.clone());
        let call = async move {
            let _held = (place, stay.map(|stay| stay.calls.token()));
            let request = Request {
                kind: asked.kind,
                name: &asked.name,
                args: &asked.args,
                bytes: asked.bytes,
                agent: agent.as_deref(),
                via: Via::Door,
                idempotency_key: idempotency_key.as_deref(),
            };
            let (decision, run) =
                app.gate.door_check_with(&caller, request, &asked.findings).await?;
            match decision.call_id.filter(|_| decision.allowed) {
                None => Err(Failure::Refused(decision.into())),
                Some(id) if decision.repeated => {
                    let first = left.run_until_cancelled(repeat(&app, &run, id, asked.patience));
                    first.await.unwrap_or_else(|| Err(Error::Busy.into()))
                }
                Some(id) => perform(Allowed { app, caller, run, id, left }).await,
            }
        };
        calls
            .spawn(doorward_gate::considerate(call))
            .await
            .map_err(|_| Problem::new(500, "internal", "the call failed"))?
    }
}

impl Allowed {
    /// Completes when the call has to be cut short.
    pub(super) async fn cut(&self, timeout: Duration) -> Cause {
        tokio::select! {
            biased;
            () = self.app.stopping.cancelled() => Cause::Shutdown,
            halt = self.app.gate.halt_of(&self.run) => halt.into(),
            () = self.left.cancelled() => Cause::CallerLeft,
            () = tokio::time::sleep(timeout) => Cause::TimeLimit,
        }
    }

    /// Records what came of the call, and gives it as the agent may see it.
    pub(super) async fn record(
        &self,
        result: Result<Value, Problem>,
        detail: Map<String, Value>,
        cites: Option<u64>,
    ) -> Reply {
        let error = result.as_ref().err().cloned();
        let output = result.ok();
        let texts = output.iter().filter_map(Value::as_object).flat_map(Map::values);
        let outcome = Outcome {
            via: Via::Door,
            bytes: texts.filter_map(Value::as_str).map(str::len).sum(),
            error: error.as_ref().map(|it| json!({"code": it.code, "message": it.detail})),
            output,
            detail,
        };
        let gate = &self.app.gate;
        let recorded = gate.record_citing(&self.caller, &self.run, self.id, outcome, cites).await?;
        match (recorded.denial, error) {
            (Some(denial), _) => {
                let decision =
                    Decision { call_id: Some(self.id), ..Decision::new(Some(denial), None) };
                Err(Failure::Refused(decision.into()))
            }
            (None, Some(problem)) => Err(problem.into()),
            (None, None) => Ok(Json(recorded.output.unwrap_or_default())),
        }
    }
}

/// The cause of an unsafe plan names the operator's files, so the agent is not told it.
pub(super) fn unavailable(error: doorward_sandbox::Error) -> Problem {
    tracing::warn!(%error, "a sandbox could not be made");
    let cause = match error {
        doorward_sandbox::Error::Unsafe(_) => "its paths are unsafe; see Doorward's log".to_owned(),
        error => error.to_string(),
    };
    let detail = format!("Nothing was run. Tell the person that there is no sandbox: {cause}.");
    Problem::new(503, "sandbox_unavailable", detail)
}

/// The answer that the first request with this idempotency key got.
async fn repeat(app: &App, run: &Run, id: Uuid, patience: Duration) -> Reply {
    let gone = |why| {
        Problem::new(
            409,
            "first_answer_unavailable",
            format!("this call is not run again, and {why}"),
        )
    };
    let first = app.gate.first_result(run, id, patience).await?;
    let first = first.ok_or_else(|| gone("its outcome is unknown"))?;
    match (first.event.code, first.member("error"), first.member("output")) {
        (Some(code), ..) => {
            Err(Problem::new(403, code.as_str(), first.event.text("reason").unwrap_or_default())
                .into())
        }
        (_, Some(error), _) => {
            let [code, message] =
                ["code", "message"].map(|it| error[it].as_str().unwrap_or_default());
            Err(Problem::new(503, code, message).into())
        }
        (_, _, Some(output)) => Ok(Json(output.clone())),
        _ => Err(gone("its answer was erased, or too large to keep").into()),
    }
}
