//! Errors, as RFC 9457 problems.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use doorward_gate::{Conflict, Error};
use serde::Serialize;

/// Why a request failed. A verdict on a call is not a problem.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Problem {
    r#type: &'static str,
    pub title: &'static str,
    pub status: u16,
    /// Stable, for programs.
    pub code: String,
    pub detail: String,
    /// A body that would be accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Box<doorward_value::Value>>,
    /// The approval that a change waits for.
    #[serde(rename = "approvalId", skip_serializing_if = "Option::is_none")]
    pub approval: Option<uuid::Uuid>,
    /// For a 401, where it can say more than `Bearer`.
    #[serde(skip)]
    pub challenge: Option<Box<HeaderValue>>,
}

pub type Answer<T> = Result<Json<T>, Problem>;

impl Problem {
    pub fn new(status: u16, code: &str, detail: impl Into<String>) -> Self {
        let title = StatusCode::from_u16(status)
            .ok()
            .and_then(|status| status.canonical_reason())
            .unwrap_or("Error");
        Self {
            r#type: "about:blank",
            title,
            status,
            code: code.to_owned(),
            detail: detail.into(),
            example: None,
            approval: None,
            challenge: None,
        }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Error::Invalid(detail.into()).into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => 400,
            Error::Unauthenticated | Error::BadToken(_) => 401,
            Error::Forbidden(_)
            | Error::NotAnApprover(_)
            | Error::Refused(_)
            | Error::Held { .. } => 403,
            Error::NotFound(_) => 404,
            Error::Conflict { code: Conflict::StaleBase, .. } => 412,
            Error::Conflict { .. } => 409,
            Error::Busy
            | Error::ProviderUnavailable
            | Error::Unavailable(_)
            | Error::Damaged(_) => 503,
        };
        // The cause may name paths and hosts, which are the operator's business.
        if let Error::Unavailable(cause) = &error {
            tracing::debug!(cause, "a request failed");
            return Self::new(
                status,
                error.code(),
                "the ledger is unavailable, so nothing is allowed; try again shortly",
            );
        }
        let approval = if let Error::Held { approval, .. } = error { Some(approval) } else { None };
        Self { approval, ..Self::new(status, error.code(), error.to_string()) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(&self)).into_response();
        let advice = match self.status {
            401 => Some((header::WWW_AUTHENTICATE, "Bearer")),
            429 => Some((header::RETRY_AFTER, "60")),
            503 => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        for (name, value) in
            advice.into_iter().chain([(header::CONTENT_TYPE, "application/problem+json")])
        {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        if let Some(challenge) = self.challenge.as_deref() {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge.clone());
        }
        // An adapter whose clients expect another shape finds it here.
        response.extensions_mut().insert(self);
        response
    }
}
