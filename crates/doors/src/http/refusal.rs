//! A refusal, in the form that its client will show. Most programs print little of a 403, and each
//! a different part.

use std::fmt::Write;

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use doorward_gate::Decision;
use doorward_policy::{Code, Layer, Verdict};
use doorward_value::{Map, Value, json};
use doorward_web::Problem;
use hyper::ext::ReasonPhrase;

const MAX_LINE_BYTES: usize = 900;

/// Why a client gets no answer from the host.
pub(super) enum HttpRefusal {
    /// Denied or held, or its answer withheld.
    Verdict(Box<Decision>),
    Problem(Problem),
}

impl<T: Into<Problem>> From<T> for HttpRefusal {
    fn from(problem: T) -> Self {
        Self::Problem(problem.into())
    }
}

/// Whom a refusal is for.
pub(super) struct Recipient {
    program: ClientProgram,
    /// The narrowest grant that admits the request. It has the path, so it is not in the reason.
    grant: String,
    push: Option<Push>,
}

#[derive(PartialEq)]
enum ClientProgram {
    Git,
    /// Like Git, Go shows a body only if it is plain text.
    Go,
    Npm,
    /// pip, asking an index for a project's page.
    PipIndex,
    Other,
}

/// A push whose client asked for a report on each ref.
struct Push {
    refs: Vec<String>,
    has_sidebands: bool,
}

impl Recipient {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let text = |name| {
            headers.get(name).and_then(|it: &HeaderValue| it.to_str().ok()).unwrap_or_default()
        };
        let program = match text(header::USER_AGENT).split('/').next().unwrap_or_default() {
            "git" => ClientProgram::Git,
            "Go-http-client" if text(header::ACCEPT).is_empty() => ClientProgram::Go,
            "npm" | "pnpm" | "yarn" => ClientProgram::Npm,
            "pip" if text(header::ACCEPT).contains("text/html") => ClientProgram::PipIndex,
            _ => ClientProgram::Other,
        };
        Self { program, grant: String::new(), push: None }
    }

    /// Takes in the call's arguments, and the start of its body.
    pub(super) fn note(&mut self, args: &Value, start: &[u8]) {
        let [method, host, path] =
            ["method", "host", "path"].map(|it| args[it].as_str().unwrap_or_default());
        self.grant = format!("{method} {host}{}", args["rawPath"].as_str().unwrap_or(path));
        let Some(updates) = args["git"]["updates"].as_array().filter(|it| !it.is_empty()) else {
            return;
        };
        let capabilities = start.split(|byte| *byte == 0).nth(1).unwrap_or_default();
        let asks = |name: &[u8]| capabilities.windows(name.len()).take(1024).any(|it| it == name);
        if self.program == ClientProgram::Git && asks(b"report-status") {
            let refs =
                updates.iter().filter_map(|it| it["ref"].as_str()).map(str::to_owned).collect();
            self.push = Some(Push { refs, has_sidebands: asks(b"side-band-64k") });
        }
    }

    pub(super) fn tell(&self, refusal: HttpRefusal) -> Response {
        let (problem, members, message) = match refusal {
            HttpRefusal::Problem(problem) => {
                let message = format!("Doorward: {}", problem.detail);
                (problem, Value::Null, message)
            }
            HttpRefusal::Verdict(decision) => {
                let (code, reason) = (decision.code.map(Into::into), decision.reason.as_deref());
                let problem =
                    Problem::new(403, code.unwrap_or_default(), reason.unwrap_or_default());
                let mut members = json!(decision);
                if self.lacks_grant(&decision) {
                    members["grant"] = self.grant.as_str().into();
                }
                (problem, members, self.message(&decision))
            }
        };
        let line: String = message
            .chars()
            .map(|it| if it.is_ascii_graphic() { it } else { ' ' })
            .take(MAX_LINE_BYTES)
            .collect();
        if let Some(push) = &self.push {
            return push.rejection(&line);
        }
        if self.program == ClientProgram::PipIndex && problem.status == 403 {
            // pip says nothing of an index's 403, but it warns of a page's type, and skips that page.
            let kind = format!("refused; 403 Forbidden. {line}");
            return (
                [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-store".into())],
                message,
            )
                .into_response();
        }

        // npm prints `error` if it is text. The clients of most APIs want it to have a `message`.
        let error = match self.program {
            ClientProgram::Npm => json!(message),
            _ => json!({"code": problem.code, "message": message}),
        };
        let parts = [json!(problem), members, json!({"message": message, "error": error})];
        let body: Map = parts.iter().filter_map(Value::as_object).flat_map(Map::clone).collect();
        let phrase = ReasonPhrase::try_from(format!("{}. {line}", problem.title));
        let mut response = problem.into_response().map(|_| Value::Object(body).to_string().into());
        if matches!(self.program, ClientProgram::Git | ClientProgram::Go) {
            *response.body_mut() = format!("{message}\n").into();
            response.headers_mut().insert(
                header::CONTENT_TYPE,
                HeaderValue::from_static("text/plain; charset=utf-8"),
            );
        }
        response.headers_mut().remove(header::CONTENT_LENGTH);
        if let Some(phrase) = phrase.ok().filter(|_| self.program != ClientProgram::Npm) {
            response.extensions_mut().insert(phrase);
        }
        response
    }

    fn lacks_grant(&self, decision: &Decision) -> bool {
        decision.code == Some(Code::HttpNotGranted)
            && decision.reason.as_ref().is_some_and(|it| !it.contains("never granted"))
    }

    fn message(&self, decision: &Decision) -> String {
        let reason = decision.reason.as_deref().unwrap_or_default();
        let rule =
            decision.rule.as_ref().map(|it| format!(" by the rule `{it}`")).unwrap_or_default();
        let done = if decision.verdict == Verdict::Hold { "held" } else { "refused" };
        let mut message = format!("Doorward {done} `{}`{rule}. {reason}", self.grant);
        if let Some(id) = decision.approval_id.filter(|_| decision.verdict == Verdict::Hold) {
            let _ =
                write!(message, " Send the same request again once the approval {id} is given.");
        }
        if decision.layer == Some(Layer::Mandate) {
            message += " In a request, the mandate's id goes in the header `Doorward-Mandate`.";
        }
        message
    }
}

impl Push {
    /// Git shows nothing of a 403 once it has begun to push, so it gets the protocol's own refusal.
    fn rejection(&self, reason: &str) -> Response {
        let packet = |data: &[u8]| [format!("{:04x}", data.len() + 4).as_bytes(), data].concat();
        let lines = self.refs.iter().map(|name| format!("ng {name} 403 Forbidden. {reason}\n"));
        let lines = ["unpack ok\n".to_owned()].into_iter().chain(lines);
        let mut report: Vec<_> =
            lines.flat_map(|line| packet(line.as_bytes())).chain(*b"0000").collect();
        if self.has_sidebands {
            let parts = report.chunks(60_000).flat_map(|part| packet(&[&[1], part].concat()));
            report = parts.chain(*b"0000").collect();
        }
        (StatusCode::OK, [(header::CONTENT_TYPE, "application/x-git-receive-pack-result")], report)
            .into_response()
    }
}
