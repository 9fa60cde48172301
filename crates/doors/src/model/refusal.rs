//! Doorward's own refusals, in the shapes that the providers' SDKs read.

use axum::Json;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use doorward_gate::{Decision, Error};
use doorward_policy::Code;
use doorward_policy::model::Api;
use doorward_value::{Value, json};
use doorward_web::Problem;
use uuid::Uuid;

/// Both SDKs obey this header before they look at the status.
pub(super) const SHOULD_RETRY: &str = "x-should-retry";

#[derive(Debug)]
pub(super) struct ModelError {
    pub status: u16,
    pub code: String,
    pub message: String,
    /// The error's `type`, where it is not the usual one for the status.
    pub kind: Option<&'static str>,
    /// Whether the same request may succeed in a moment.
    is_passing: bool,
    approval: Option<Uuid>,
}

impl ModelError {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: code.to_owned(),
            message: message.into(),
            kind: None,
            is_passing: false,
            approval: None,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Problem::invalid(message).into()
    }

    /// The provider could not be reached, or broke off.
    pub fn passing(code: &str, message: impl Into<String>) -> Self {
        Self { is_passing: true, ..Self::new(502, code, message) }
    }

    pub fn unlisted() -> Self {
        let why = "the policy does not list this model under `models` with this route's `api`; GET /v1/models names those that it does";
        Self::new(404, "model_not_found", why)
    }

    pub fn suspended(reason: &str) -> Self {
        Self::new(403, "suspended", reason)
    }

    /// A denial or a hold. A spent budget is 403 as well, since 429 invites a retry.
    pub fn of(decision: Decision) -> Self {
        let mut message = decision.reason.unwrap_or_default();
        if let Some(id) = decision.approval_id.filter(|id| !message.contains(&id.to_string())) {
            message += &format!(" (Approval {id}.)");
        }
        let status = if decision.code == Some(Code::NotFound) { 404 } else { 403 };
        Self {
            approval: decision.approval_id,
            ..Self::new(status, decision.code.map_or("", Into::into), message)
        }
    }

    pub fn body(&self, api: Api) -> Value {
        let kind = match self.status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let mut error = json!({"type": self.kind.unwrap_or(kind), "code": self.code, "message": self.message, "param": null});
        if let Some(id) = self.approval {
            error["approvalId"] = json!(id);
        }
        match api {
            Api::OpenAi => json!({"error": error}),
            Api::Anthropic => json!({"type": "error", "error": error}),
        }
    }

    pub fn response(self, api: Api) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        let retry = HeaderValue::from_static(if self.is_passing { "true" } else { "false" });
        (status, [(SHOULD_RETRY, retry)], Json(self.body(api))).into_response()
    }
}

impl From<Problem> for ModelError {
    fn from(problem: Problem) -> Self {
        let is_passing = matches!(problem.status, 408 | 503);
        Self { is_passing, ..Self::new(problem.status, &problem.code, problem.detail) }
    }
}

impl From<Error> for ModelError {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}
