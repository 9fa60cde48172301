//! An allowed call, from its permit to its recorded result.

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use doorward_content::Redactor;
use doorward_gate::{Outcome, Permit, latest_redactor};
use doorward_policy::Setback;
use doorward_policy::model::{Endpoint, Meter, Usage};
use doorward_value::{Value, json};
use doorward_web::BodyShare;
use serde::Deserialize;

use super::format;
use super::in_flight::CountedCall;
use super::mask::{self, Masker};
use super::provider::{self, SendFailure};
use super::refusal::ModelError;
use super::repeats::Repeats;
use super::report::AnswerSummary;
use super::spelling::respell;
use super::stored::{self, StoredEnd, StoredPart};
use super::stream;
use crate::Doors;

/// A longer answer is not kept for a repeat.
pub(super) const MAX_REPLAY_BYTES: usize = 512 << 10;
const JSON: &str = "application/json";
const MAX_ERROR_BYTES: usize = 4 << 10;
const NOTHING_USED: Option<Usage> =
    Some(Usage { input: 0, output: 0, cache_read: 0, cache_write: 0 });

/// A call that was allowed, and that is owed one result.
pub(super) struct ModelCall {
    pub doors: Arc<Doors>,
    pub endpoint: Endpoint,
    pub permit: Permit,
    pub masker: Masker,
    /// The provider's name for the model.
    pub model_name: String,
    /// Present if its client reserves too much.
    pub counted: Option<CountedCall>,
    pub stored: StoredPart,
}

/// What the client asked for.
pub(super) struct Wanted {
    pub stream: bool,
    /// The count, in a stream.
    pub usage: bool,
    pub starting_after: Option<u64>,
}

/// What came of a call.
#[derive(Default)]
pub(super) struct ModelResult {
    pub report: AnswerSummary,
    pub setback: Option<Setback>,
    /// The provider's.
    pub status: Option<u16>,
    /// A code, and words for it.
    pub failure: Option<(String, String)>,
    /// The status, media type and body that the client got.
    pub replay: Option<(u16, String, String)>,
}

impl ModelCall {
    /// What was judged, masked and with the provider's name for the model.
    pub fn rewrite(&mut self, text: &str, args: &mut Value, repeats: &Repeats) -> String {
        self.permit.amendment().apply(args);
        args.as_object_mut().map(|members| members.remove(Endpoint::KEY));
        let mask = |redactor: &Redactor| {
            repeats.mask(redactor, args, |rest| _ = mask::request(self.endpoint, redactor, rest));
        };
        self.masker.originals = Arc::new(self.permit.mask_prompt(mask));
        args["model"] = self.model_name.as_str().into();
        if self.endpoint == Endpoint::Stored
            && let Some(members) = args.as_object_mut()
        {
            members.retain(|name, _| name != "model" && name != stored::REQUEST);
        }
        format::of(self.endpoint).ask_for_usage(args);
        repeats.respell(text, args)
    }

    pub async fn perform(
        mut self,
        request: reqwest::Request,
        wanted: Wanted,
        mut room: BodyShare,
    ) -> Result<Response, ModelError> {
        room.keep_only(request.body().and_then(reqwest::Body::as_bytes).map_or(0, <[u8]>::len));
        let answer = match self.unless_suspended(provider::send(request)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(SendFailure { refusal, was_sent: false })) => {
                return self.fail(refusal, Some(Setback::NotStarted)).await;
            }
            Ok(Err(SendFailure { refusal, .. })) | Err(refusal) => {
                return self.fail(refusal, None).await;
            }
        };
        drop(room);
        let (status, mut headers) = (answer.status(), provider::returned(&answer, &self.masker));
        if let Some(most) = self.permit.amendment().max_output {
            headers.insert("doorward-max-output-tokens", most.into());
        }
        if status.is_redirection() {
            let why =
                "the provider answered with a redirect, which is not followed; tell the operator";
            return self
                .fail(
                    ModelError::new(502, "provider_redirected", why),
                    Some(Setback::FailedUpstream),
                )
                .await;
        }
        // A stream that is read whole would be masked without regard to its splits.
        let is = |kind| headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(kind));
        let is_stream = is(stream::MEDIA_TYPE.as_bytes()) || wanted.stream && !is(JSON.as_bytes());
        if status.is_success() && is_stream {
            return Ok((status, headers, stream::relay(self, answer, wanted)).into_response());
        }
        let text = match self.unless_suspended(provider::text(answer)).await.flatten() {
            Ok(text) => text,
            Err(refusal) => return self.fail(refusal, None).await,
        };
        let (body, mut ending) = self.read(status, text);
        if let Some(id) = ending.report.id.as_deref().filter(|_| ending.report.is_unfinished)
            && let Err(refusal) = self.stored.leave_in_background(&self.permit, id).await
        {
            return self.fail(refusal, None).await;
        }
        if self.permit.is_repeatable() && body.len() <= MAX_REPLAY_BYTES {
            ending.replay = Some((status.as_u16(), media_type(&headers).to_owned(), body.clone()));
        }
        self.record(ending).await?;
        Ok((status, headers, body).into_response())
    }

    async fn unless_suspended<T>(&self, work: impl Future<Output = T>) -> Result<T, ModelError> {
        self.permit.watch(work).await.map_err(|objection| ModelError::suspended(&objection.reason))
    }

    /// A whole answer as the client may see it, and what to record of it.
    fn read(&self, status: StatusCode, text: String) -> (String, ModelResult) {
        #[derive(Deserialize)]
        struct Counted {
            #[serde(default)]
            usage: Value,
        }
        let mut ending = ModelResult { status: Some(status.as_u16()), ..ModelResult::default() };
        // Embeddings are millions of numbers and no text.
        if status.is_success()
            && self.endpoint == Endpoint::Embeddings
            && let Ok(Counted { usage }) = serde_json::from_str(&text)
        {
            ending.report.usage = format::usage(self.endpoint, &usage);
            return (self.masker.without_key(text), ending);
        }
        let body = match json::parse(text.as_bytes()) {
            Ok(mut answer) => {
                let mut changed = match status.is_success() {
                    true => self.masker.answer(&mut answer),
                    false => self.masker.redactor.mask_json(&mut answer),
                };
                ending.report = AnswerSummary::of(self.endpoint, &answer);
                changed |= status.is_success() && self.masker.restore(&mut answer);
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
                ending.setback = Some(Setback::FailedUpstream);
            }
        }
        (body, ending)
    }

    pub async fn fail(
        self,
        refusal: ModelError,
        setback: Option<Setback>,
    ) -> Result<Response, ModelError> {
        let replay =
            || (refusal.status, JSON.into(), refusal.body(self.endpoint.api()).to_string());
        let mut ending = ModelResult {
            failure: Some((refusal.code.clone(), refusal.message.clone())),
            replay: self.permit.is_repeatable().then(replay),
            setback,
            ..ModelResult::default()
        };
        ending.report.usage = setback.and(NOTHING_USED);
        self.record(ending).await?;
        Err(refusal)
    }

    /// Records the result and settles the budgets.
    pub async fn record(self, ending: ModelResult) -> Result<(), ModelError> {
        let ModelResult { report, setback, status, failure, replay } = ending;
        let StoredEnd { made, settles, recorded: usage, is_pending } =
            self.stored.end(&self.permit, &report, setback.is_some()).await;
        let (model, tools) = (self.permit.model(), report.tools());
        let cost = model.zip(usage).and_then(|(model, usage)| model.measure(Meter::Cost, usage));
        let facts = [
            (is_pending && self.endpoint == Endpoint::Responses)
                .then(|| ("outcome", "pending".into())),
            (status == Some(429)).then(|| ("outcome", "refused".into())),
            failure.as_ref().map(|(code, _)| ("failure", code.as_str().into())),
            model.map(|_| ("model", self.model_name.as_str().into())),
            status.filter(|&status| status != 200).map(|status| ("status", status.into())),
            usage.map(|usage| ("usage", json!(usage))),
            usage
                .zip(self.permit.amendment().max_output)
                .filter(|(usage, most)| usage.output >= *most)
                .map(|_| ("cutShort", true.into())),
            cost.and_then(|cost| cost.to_string().parse().ok())
                .map(|cost| ("cost", Value::Number(cost))),
            (!tools.is_empty()).then(|| {
                (
                    "tools",
                    tools
                        .iter()
                        .map(|it| self.masker.without_key(latest_redactor().mask(it).into_owned()))
                        .collect(),
                )
            }),
        ];
        let detail =
            facts.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect();

        let output = report.into_payload();
        let error = failure.map(|(_, words)| words.into());
        let reply = replay.map(|replay| json!(replay));
        let outcome = Outcome {
            output: Some(output.into()),
            error,
            detail,
            setback,
            usage: settles,
            made,
            reply,
            ..Outcome::default()
        };
        Ok(self.permit.finish(outcome).await.map(drop)?)
    }
}

fn media_type(headers: &HeaderMap) -> &str {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or(JSON)
}
