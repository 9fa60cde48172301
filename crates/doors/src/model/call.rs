//! One call, from its check to its recorded result.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use doorward_gate::{Admission, Caller, Outcome, Request, Run, Via, resolve, sized};
use doorward_policy::model::{Endpoint, Meter, Usage};
use doorward_policy::{Kind, json};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::OwnedSemaphorePermit;
use uuid::Uuid;

use super::mask::Masker;
use super::provider::{self, Failure};
use super::refusal::{Refusal, SHOULD_RETRY};
use super::report::{self, Report};
use super::spelling::respell;
use super::stream;
use crate::App;

/// How long a repeat waits for the answer to the first request.
const REPEAT_WAIT: Duration = Duration::from_mins(2);
/// A longer answer is not kept for a repeat.
pub(super) const MAX_REPLAY_BYTES: usize = 512 << 10;
const JSON: &str = "application/json";
const MAX_ERROR_BYTES: usize = 4 << 10;
const NOTHING_USED: Option<Usage> =
    Some(Usage { input: 0, output: 0, cache_read: 0, cache_write: 0 });

/// A request that has been authenticated and read.
pub(super) struct Arrival {
    pub app: Arc<App>,
    pub endpoint: Endpoint,
    pub caller: Arc<Caller>,
    pub head: Parts,
    pub idempotency_key: Option<String>,
    pub body: Bytes,
    pub room: Option<OwnedSemaphorePermit>,
}

/// A call that was allowed, and that is owed one result.
pub(super) struct Call {
    pub app: Arc<App>,
    pub endpoint: Endpoint,
    pub run: Arc<Run>,
    pub masker: Masker,
    /// Whether the answer has to be kept for a repeat.
    pub is_repeatable: bool,
    caller: Arc<Caller>,
    admission: Admission,
}

/// What the client asked for.
struct Wanted {
    stream: bool,
    usage: bool,
}

/// What came of a call.
#[derive(Default)]
pub(super) struct Ending {
    pub report: Report,
    /// The provider's.
    pub status: Option<u16>,
    /// A code, and words for it.
    pub failure: Option<(String, String)>,
    /// The status, media type and body that the client got.
    pub replay: Option<(u16, String, String)>,
}

impl Arrival {
    pub async fn answer(self) -> Result<Response, Refusal> {
        let Self { app, endpoint, caller, head, idempotency_key, body, room } = self;
        let (text, name, mut args) = sized(body.len(), || parse(&body, endpoint))?;
        let request = Request {
            kind: Kind::Model,
            name: &name,
            args: &args,
            bytes: body.len(),
            agent: crate::agent_header::read(&head.headers)?,
            via: Via::Door,
            idempotency_key: idempotency_key.as_deref(),
        };
        let (mut decision, run) = app.gate.door_check(&caller, request).await?;
        let Some(id) = decision.call_id.filter(|_| decision.allowed) else {
            return Err(Refusal::of(decision));
        };
        let Some(admission) = decision.admission.take() else {
            return repeat(&app, &run, id).await;
        };

        let key =
            admission.model.as_ref().and_then(|model| model.key.as_ref()).map(resolve).transpose();
        let masker = Masker::new(admission.active.redactor.clone(), key.clone().ok().flatten());
        let is_repeatable = idempotency_key.is_some();
        let call = Call { app, endpoint, run, masker, is_repeatable, caller, admission };
        let wanted = Wanted {
            stream: args["stream"] == true,
            usage: args["stream_options"]["include_usage"] == true,
        };
        let request = key.map_err(|_| provider::unusable_key()).and_then(|key| {
            sized(text.len(), || call.rewrite(text, &mut args, key.as_deref(), &head))
        });
        drop((args, body, head));
        match request {
            Ok(request) => call.perform(request, wanted, room).await,
            Err(refusal) => call.fail(refusal, NOTHING_USED).await,
        }
    }
}

/// The body as text, the model that it names, and the call's arguments.
fn parse(body: &[u8], endpoint: Endpoint) -> Result<(&str, String, Value), Refusal> {
    let text = str::from_utf8(body).map_err(|_| Refusal::invalid("the body must be UTF-8"))?;
    let args = json::parse(body)
        .map_err(|error| Refusal::invalid(format!("the body is not valid: {error}")));
    let mut args = args?;
    let name = args["model"].as_str().map(str::to_owned);
    let name =
        name.ok_or_else(|| Refusal::invalid("the body must be an object that names its `model`"))?;
    if let Some(key) =
        args.as_object().into_iter().flat_map(Map::keys).find(|key| Endpoint::is_ambiguous(key))
    {
        return Err(Refusal::invalid(format!(
            "`{key}` could be taken for another member; leave it out"
        )));
    }
    args[Endpoint::KEY] = endpoint.path().into();
    Ok((text, name, args))
}

/// The first answer to an idempotency key.
async fn repeat(app: &App, run: &Run, id: Uuid) -> Result<Response, Refusal> {
    let first = app.gate.first_answer(run, id, REPEAT_WAIT).await?;
    let (status, media_type, body) = first.ok_or_else(|| {
        let why = "this call has been made, and its answer is unfinished or was not kept; use a new Idempotency-Key to make it again";
        Refusal::new(409, "answer_not_kept", why)
    })?;
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    Ok((status, [(CONTENT_TYPE.as_str(), &*media_type), (SHOULD_RETRY, "false")], body)
        .into_response())
}

impl Call {
    /// What was judged, masked and with the provider's name for the model.
    fn rewrite(
        &self,
        text: &str,
        args: &mut Value,
        key: Option<&str>,
        head: &Parts,
    ) -> Result<reqwest::Request, Refusal> {
        let model = self.admission.model.as_ref().filter(|model| model.api == self.endpoint.api());
        let model = model.ok_or_else(|| {
            let why = "the policy does not list this model under `models` with this route's `api`; GET /v1/models names those that it does";
            Refusal::new(404, "model_not_found", why)
        })?;
        args.as_object_mut().map(|members| members.shift_remove(Endpoint::KEY));
        self.masker.message(args);
        args["model"] = model.name.as_str().into();
        if self.endpoint == Endpoint::Chat && args["stream"] == true {
            let options = &mut args["stream_options"];
            if !options.is_object() {
                *options = json!({});
            }
            options["include_usage"] = true.into();
        }
        provider::request(model, self.endpoint, key, head, respell(text, args))
    }

    async fn perform(
        self,
        request: reqwest::Request,
        wanted: Wanted,
        room: Option<OwnedSemaphorePermit>,
    ) -> Result<Response, Refusal> {
        let answer = match self.unless_suspended(provider::send(request)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(Failure { refusal, was_sent: false })) => {
                return self.fail(refusal, NOTHING_USED).await;
            }
            Ok(Err(Failure { refusal, .. })) | Err(refusal) => {
                return self.fail(refusal, None).await;
            }
        };
        drop(room);
        let (status, headers) = (answer.status(), provider::returned(&answer, &self.masker));
        if status.is_redirection() {
            let why =
                "the provider answered with a redirect, which is not followed; tell the operator";
            return self.fail(Refusal::new(502, "provider_redirected", why), NOTHING_USED).await;
        }
        // A stream that is read whole would be masked without regard to its splits.
        let is = |kind| headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(kind));
        let is_stream = is(stream::MEDIA_TYPE.as_bytes()) || wanted.stream && !is(JSON.as_bytes());
        if status.is_success() && is_stream {
            return Ok((status, headers, stream::relay(self, answer, wanted.usage)).into_response());
        }
        let text = match self.unless_suspended(provider::text(answer)).await.flatten() {
            Ok(text) => text,
            Err(refusal) => return self.fail(refusal, None).await,
        };
        let (body, mut ending) = sized(text.len(), || self.read(status, text));
        if self.is_repeatable && body.len() <= MAX_REPLAY_BYTES {
            ending.replay = Some((status.as_u16(), media_type(&headers).to_owned(), body.clone()));
        }
        self.record(ending).await?;
        Ok((status, headers, body).into_response())
    }

    async fn unless_suspended<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            reason = self.app.gate.suspension_of(&self.run) => Err(Refusal::suspended(&reason)),
        }
    }

    /// A whole answer as the client may see it, and what to record of it.
    fn read(&self, status: StatusCode, text: String) -> (String, Ending) {
        #[derive(Deserialize)]
        struct Counted {
            #[serde(default)]
            usage: Value,
        }
        let mut ending = Ending { status: Some(status.as_u16()), ..Ending::default() };
        // Embeddings are millions of numbers and no text.
        if status.is_success()
            && self.endpoint == Endpoint::Embeddings
            && let Ok(Counted { usage }) = serde_json::from_str(&text)
        {
            ending.report.usage = report::usage(self.endpoint, &usage);
            return (self.masker.without_key(text), ending);
        }
        let body = match json::parse(text.as_bytes()) {
            Ok(mut answer) => {
                let changed = match status.is_success() {
                    true => self.masker.message(&mut answer),
                    false => self.masker.redactor.mask_json(&mut answer),
                };
                ending.report = Report::of(self.endpoint, &answer);
                self.masker.without_key(if changed { respell(&text, &answer) } else { text })
            }
            Err(_) => self.masker.plain(&text),
        };
        if !status.is_success() {
            let code = if status == 429 { "provider_rate_limited" } else { "provider_error" };
            let words = &body[..body.floor_char_boundary(MAX_ERROR_BYTES)];
            ending.failure = Some((code.to_owned(), words.to_owned()));
            // These turn a request away. After any other error, the model may have run.
            if matches!(status.as_u16(), 400..=407 | 409..=498 | 503 | 529) {
                ending.report.usage = ending.report.usage.or(NOTHING_USED);
            }
        }
        (body, ending)
    }

    async fn fail(&self, refusal: Refusal, usage: Option<Usage>) -> Result<Response, Refusal> {
        let replay =
            || (refusal.status, JSON.into(), refusal.body(self.endpoint.api()).to_string());
        let mut ending = Ending {
            failure: Some((refusal.code.clone(), refusal.message.clone())),
            replay: self.is_repeatable.then(replay),
            ..Ending::default()
        };
        ending.report.usage = usage;
        self.record(ending).await?;
        Err(refusal)
    }

    /// Records the result and settles the budgets.
    pub async fn record(&self, ending: Ending) -> Result<(), Refusal> {
        let Ending { report, status, failure, replay } = ending;
        let (model, usage, tools) = (self.admission.model.as_ref(), report.usage, report.tools());
        let cost = model.zip(usage).and_then(|(model, usage)| model.measure(Meter::Cost, usage));
        let facts = [
            (status == Some(429)).then(|| ("outcome", "refused".into())),
            failure.as_ref().map(|(code, _)| ("failure", code.as_str().into())),
            model.map(|model| ("model", model.name.as_str().into())),
            status.filter(|&status| status != 200).map(|status| ("status", status.into())),
            usage.map(|usage| ("usage", json!(usage))),
            cost.and_then(|cost| cost.to_string().parse().ok())
                .map(|cost| ("cost", Value::Number(cost))),
            (!tools.is_empty())
                .then(|| ("tools", tools.iter().map(|it| self.masker.plain(it)).collect())),
        ];
        let detail =
            facts.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect();
        let bytes = report.bytes() + replay.as_ref().map_or(0, |(.., body)| body.len());
        let output = report.into_payload();
        let error = failure.map(|(_, words)| words.into());
        let outcome = Outcome { via: Via::Door, output: Some(output.into()), error, bytes, detail };
        let Self { app, caller, run, admission, .. } = self;
        Ok(app.gate.record_usage(caller, run, admission, outcome, usage, replay).await?)
    }
}

fn media_type(headers: &HeaderMap) -> &str {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or(JSON)
}
