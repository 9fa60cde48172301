//! An answer that has been read whole: what the record keeps of it, and what the client then gets.

use axum::Extension;
use axum::body::Bytes;
use axum::http::response::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use doorward_gate::{Decision, NoAnswer, Outcome, Recorded};
use doorward_policy::Setback;
use doorward_value::{Map, Value, json};
use doorward_web::Problem;

use super::answer::{Answering, Breakdown};
use super::call::HttpReply;
use super::refusal::HttpRefusal;

/// A longer body is recorded only by its size, unless it is screened.
pub(super) const MAX_RECORDED_BYTES: usize = 64 << 10;

pub(super) struct WholeAnswer {
    pub(super) head: Parts,
    /// With held credentials masked.
    pub(super) content: Bytes,
    /// The same content, if it is to go on compressed.
    pub(super) packed: Option<Bytes>,
}

impl WholeAnswer {
    pub(super) async fn record(self, answering: Answering) {
        let (status, size) = (self.head.status, self.content.len() as u64);
        if !answering.is_screened {
            let text =
                is_recorded_as_text(&self.head.headers) && self.content.len() <= MAX_RECORDED_BYTES;
            let outcome = Outcome {
                output: Some(output(status, size, text.then_some(&self.content))),
                reply: answering.permit.is_repeatable().then(|| self.saved()),
                is_passed_on: true,
                ..answered(status, answering.detail)
            };
            let recorded = answering.permit.finish(outcome).await;
            return drop(
                answering.reply.send(recorded.map(|_| self.into_response()).map_err(Into::into)),
            );
        }

        let mut shown = output(status, size, Some(&self.content));
        shown["headers"] = self.headers().collect();
        let is_binary = shown.get("body").is_none() && size > 0;
        if is_binary && !answering.is_for_model {
            let text = Value::from(String::from_utf8_lossy(&self.content));
            let mut masked = text.clone();
            if !answering.permit.screen(&mut masked) || masked != text {
                let why = "it is not text, and holds something that the content policy keeps back";
                return answering.fail(Breakdown::Withheld(why.to_owned())).await;
            }
        }
        let outcome = Outcome { output: Some(shown.clone()), ..answered(status, answering.detail) };
        let reply = match answering.permit.finish(outcome).await {
            Ok(recorded) => reply(recorded, Some((self, shown)), answering.is_for_model),
            Err(error) => Err(error.into()),
        };
        drop(answering.reply.send(reply));
    }

    /// Each name with its values, as lines.
    fn headers(&self) -> impl Iterator<Item = (String, Value)> {
        self.head.headers.keys().map(|name| {
            let values = self.head.headers.get_all(name).into_iter();
            let values: Vec<_> = values.map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
            (name.to_string(), values.join("\n").into())
        })
    }

    fn saved(&self) -> Value {
        let bytes = BASE64_STANDARD.encode(self.packed.as_ref().unwrap_or(&self.content));
        json!({"status": self.head.status.as_u16(), "headers": self.headers().collect::<Value>(), "bytes": bytes})
    }

    fn into_response(self) -> Response {
        Response::from_parts(self.head, self.packed.unwrap_or(self.content).into())
    }
}

/// A 4xx says that nothing was done. After a 5xx, that is in doubt.
pub(super) fn answered(status: StatusCode, detail: Map) -> Outcome {
    let setback = status.is_client_error().then_some(Setback::FailedUpstream);
    Outcome { detail, setback, ..Outcome::default() }
}

/// Pages and packages are recorded by their size. What an API says is worth keeping.
pub(super) fn is_recorded_as_text(headers: &HeaderMap) -> bool {
    let given =
        headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
    given.contains("json") || given.starts_with("text/plain")
}

/// A result as the record, receipts and `vouches` see it.
pub(super) fn output(status: StatusCode, size: u64, content: Option<&[u8]>) -> Value {
    let mut output = json!({"status": status.as_u16(), "size": size});
    let text = content
        .and_then(|it| str::from_utf8(it).ok())
        .filter(|it| !it.is_empty() && !it.contains('\0'));
    if let Some(text) = text {
        let value = json::parse(text.as_bytes()).ok().filter(|it| it.is_object() || it.is_array());
        output["body"] = value.unwrap_or_else(|| text.into());
    }
    output
}

/// What a recorded result stands for. `first` is the answer before it was screened, with its output.
pub(super) fn reply(
    recorded: Recorded,
    first: Option<(WholeAnswer, Value)>,
    is_for_model: bool,
) -> HttpReply {
    let Recorded { output, error, denial, reply, .. } = recorded;
    if denial.is_some() {
        return Err(HttpRefusal::Verdict(Decision::new(denial, None).into()));
    }
    if let Some(error) = error {
        let [code, message] = ["code", "message"].map(|it| error[it].as_str().unwrap_or_default());
        let status = error["status"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(502);
        return Err(Problem::new(status, code, message).into());
    }
    let output = output.unwrap_or_default();
    if is_for_model {
        return Ok(Extension(output).into_response());
    }
    if let Some(saved) = reply {
        let bytes = saved["bytes"].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
        return Ok(rebuilt(&saved, bytes.unwrap_or_default().into()));
    }
    let content = match (first, output.get("body")) {
        (Some((answer, shown)), _) if shown == output => return Ok(answer.into_response()),
        (Some((answer, shown)), body) if shown.get("body") == body => answer.content,
        _ if output.get("headers").is_none() => {
            return Err(no_first_answer(NoAnswer::NotKept).into());
        }
        (_, Some(Value::String(text))) => text.clone().into(),
        (_, Some(value)) => value.to_string().into(),
        (_, None) if output["size"] == 0 => Bytes::new(),
        (_, None) => return Err(no_first_answer(NoAnswer::NotKept).into()),
    };
    let mut response = rebuilt(&output, content);
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.headers_mut().remove(header::CONTENT_ENCODING);
    Ok(response)
}

pub(super) fn no_first_answer(why: NoAnswer) -> Problem {
    Problem::new(
        409,
        "first_answer_unavailable",
        format!("this request is not sent again, and {why}"),
    )
}

fn rebuilt(described: &Value, content: Bytes) -> Response {
    let mut response = Response::new(content.into());
    let status =
        described["status"].as_u64().and_then(|it| StatusCode::from_u16(it.try_into().ok()?).ok());
    *response.status_mut() = status.unwrap_or(StatusCode::BAD_GATEWAY);
    for (name, values) in described["headers"].as_object().into_iter().flatten() {
        let values = values.as_str().unwrap_or_default().split('\n');
        for (name, value) in values
            .filter_map(|it| HeaderName::try_from(&**name).ok().zip(HeaderValue::try_from(it).ok()))
        {
            response.headers_mut().append(name, value);
        }
    }
    response
}
