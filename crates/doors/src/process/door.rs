//! What the exec and spawn doors share: passing the gate, seeing a call through, and the answer.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use doorward_gate::{
    Admission, CallRequest, Caller, Decision, Error, Findings, Outcome, Permit, Recorded,
};
use doorward_policy::{Kind, Setback};
use doorward_value::{Map, Value, json};
use doorward_web::auth::Actor;
use doorward_web::extract::IdempotencyKey;
use doorward_web::{Problem, agent_header};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::ending::EndedBy;
use crate::Doors;

/// Who has come to the door.
pub(crate) struct ProcessCaller {
    pub(crate) doors: Arc<Doors>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) agent: Option<String>,
    pub(crate) idempotency_key: Option<String>,
}

impl FromRequestParts<Arc<Doors>> for ProcessCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, doors: &Arc<Doors>) -> Result<Self, Problem> {
        let Actor(caller) = Actor::from_request_parts(parts, doors).await?;
        let IdempotencyKey(idempotency_key) =
            IdempotencyKey::from_request_parts(parts, doors).await?;
        let agent = agent_header::read(&parts.headers)?.map(str::to_owned);
        Ok(Self { doors: doors.clone(), caller, agent, idempotency_key })
    }
}

/// Why there is no answer from a command or a child.
pub(crate) enum ProcessFailure {
    /// Denied or held, or its result withheld.
    Refused(Box<Decision>),
    Problem(Problem),
}

impl<T: Into<Problem>> From<T> for ProcessFailure {
    fn from(problem: T) -> Self {
        Self::Problem(problem.into())
    }
}

impl IntoResponse for ProcessFailure {
    fn into_response(self) -> Response {
        let decision = match self {
            Self::Problem(problem) => return problem.into_response(),
            Self::Refused(decision) => decision,
        };
        let (code, reason) = (decision.code.map(Into::into), decision.reason.as_deref());
        let problem = Problem::new(403, code.unwrap_or_default(), reason.unwrap_or_default());
        let members = [json!(problem), json!(decision)].map(|part| part.as_object().cloned());
        let body: Map = members.into_iter().flatten().flatten().collect();
        problem.into_response().map(|_| Value::Object(body).to_string().into())
    }
}

pub(crate) type ProcessReply = Result<Json<Value>, ProcessFailure>;

/// A call that the gate has just allowed.
pub(super) struct PermittedProcess {
    pub(super) doors: Arc<Doors>,
    pub(super) permit: Permit,
    left: CancellationToken,
}

/// One call, as the gate is asked about it.
pub(super) struct ProcessCall {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) args: Value,

    pub(super) findings: Findings,
}

impl ProcessCaller {
    /// Asks the gate and, if it allows, has `perform` act and record. A caller who leaves ends the call.
    pub(super) async fn call<F: Future<Output = ProcessReply> + Send>(
        self,
        asked: ProcessCall,
        perform: impl FnOnce(PermittedProcess) -> F + Send + 'static,
    ) -> ProcessReply {
        let Self { doors, caller, agent, idempotency_key } = self;
        let place = doors.processes.place(&caller).await?;
        let hosted = caller.run().and_then(|run| doors.processes.hosted(run));
        let left = hosted.as_ref().map(|hosted| hosted.over.child_token()).unwrap_or_default();
        let (_leaving, all) = (left.clone().drop_guard(), doors.clone());
        let call = async move {
            let _held = (place, hosted.map(|hosted| hosted.calls.token()));
            let request = CallRequest {
                kind: asked.kind,
                name: &asked.name,
                args: &asked.args,

                agent: agent.as_deref(),

                idempotency_key: idempotency_key.as_deref(),
            };
            match doors.gate.permits.admit(&caller, request, &asked.findings).await? {
                Admission::Refused(decision) => Err(ProcessFailure::Refused(decision.into())),
                Admission::Repeat(repeat) => {
                    let first = left
                        .run_until_cancelled(repeat.first_answer())
                        .await
                        .ok_or(Error::Busy)??;
                    let first = first.map_err(|why| {
                        Problem::new(
                            409,
                            "first_answer_unavailable",
                            format!("this call is not run again, and {why}"),
                        )
                    })?;
                    reply(repeat.id(), first, 503)
                }
                Admission::Permitted(permit) => {
                    perform(PermittedProcess { doors, permit, left }).await
                }
            }
        };
        all.see_through(call).await.map_err(|_| Problem::new(500, "internal", "the call failed"))?
    }
}

impl PermittedProcess {
    /// Completes when the call has to be cut short.
    pub(super) async fn cut(&self, timeout: Duration) -> EndedBy {
        tokio::select! {
            biased;
            () = self.doors.overdue.cancelled() => EndedBy::Shutdown,
            halt = self.doors.gate.runs.halted(self.permit.run(), self.permit.agent()) => halt.into(),
            () = self.left.cancelled() => EndedBy::CallerLeft,
            () = tokio::time::sleep(timeout) => EndedBy::TimeLimit,
        }
    }

    /// Records what came of the call, and gives it as the agent may see it.
    /// A problem means that no process was started.
    pub(super) async fn record(
        self,
        result: Result<Value, Problem>,
        detail: Map,
        cites: Option<u64>,
    ) -> ProcessReply {
        let (id, status) =
            (self.permit.id(), result.as_ref().err().map_or(200, |problem| problem.status));
        let error = result.as_ref().err().map(|it| json!({"code": it.code, "message": it.detail}));
        let setback = match &result {
            Err(_) => Some(Setback::NotStarted),
            Ok(ran) if ran["exit"] != 0 && ran.get("endedBy").is_none() => {
                Some(Setback::FailedUpstream)
            }
            Ok(_) => None,
        };
        let outcome =
            Outcome { output: result.ok(), error, detail, cites, setback, ..Outcome::default() };
        reply(id, self.permit.finish(outcome).await?, status)
    }
}

/// The answer that a recorded result stands for. `status` is for an error.
fn reply(call: Uuid, recorded: Recorded, status: u16) -> ProcessReply {
    match recorded {
        Recorded { denial: Some(denial), .. } => {
            let decision = Decision { call_id: Some(call), ..Decision::new(Some(denial), None) };
            Err(ProcessFailure::Refused(decision.into()))
        }
        Recorded { error: Some(error), .. } => {
            let [code, message] =
                ["code", "message"].map(|it| error[it].as_str().unwrap_or_default());
            Err(Problem::new(status, code, message).into())
        }
        Recorded { output, .. } => Ok(Json(output.unwrap_or_default())),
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
