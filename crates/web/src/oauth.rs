//! Requests to an authorisation server.

use std::time::Duration;

use doorward_gate::resolve;
use doorward_policy::{ClientAuth, OAuthClient};
use doorward_value::{Value, json};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, StatusCode};
use url::form_urlencoded;

use crate::client;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// The codes of OAuth's RFCs and of OpenID Connect. Any other text in a refusal could echo a token.
pub const ERROR_CODES: [&str; 12] = [
    "access_denied",
    "consent_required",
    "interaction_required",
    "invalid_client",
    "invalid_client_metadata",
    "invalid_grant",
    "invalid_redirect_uri",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
];

/// Why there is no answer. Fit for a log: it holds no secret and none of the server's own words.
#[derive(Debug, thiserror::Error)]
pub enum OAuthFailure {
    #[error("it refused with `{0}`")]
    Refused(&'static str),
    #[error("{0}")]
    Unusable(String),
}

/// Posts `form` to a token endpoint as `client`, and gives the answer.
pub async fn request_token(
    endpoint: (&str, bool),
    client: &OAuthClient,
    form: &[(&str, &str)],
) -> Result<Value, OAuthFailure> {
    send(form_request(endpoint, client, form)?, TIMEOUT).await
}

/// A request that posts `form` as `client`.
pub fn form_request(
    (endpoint, is_public_only): (&str, bool),
    client: &OAuthClient,
    form: &[(&str, &str)],
) -> Result<RequestBuilder, OAuthFailure> {
    let secret = client.secret.as_ref().map(resolve).transpose();
    let secret = secret.map_err(|error| OAuthFailure::Unusable(error.to_string()))?;
    let mut request =
        client::reaching(endpoint, is_public_only).map_err(OAuthFailure::Unusable)?.post(endpoint);
    let mut form = form.to_vec();
    match (&secret, client.auth) {
        (Some(secret), ClientAuth::Basic) => {
            // RFC 6749, section 2.3.1, has both parts form-encoded first.
            let encode =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encode(&client.id), Some(encode(secret)));
        }
        (secret, _) => {
            form.push(("client_id", &client.id));
            form.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
        }
    }
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    Ok(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body))
}

/// The JSON document at `url`.
pub async fn fetch(url: &str, bearer: Option<&str>) -> Result<Value, OAuthFailure> {
    let request = client::shared().map_err(OAuthFailure::Unusable)?.get(url);
    send(bearer.into_iter().fold(request, RequestBuilder::bearer_auth), TIMEOUT).await
}

/// The JSON object that answers `request`.
pub async fn send(request: RequestBuilder, timeout: Duration) -> Result<Value, OAuthFailure> {
    let answer = request.header(ACCEPT, "application/json").timeout(timeout).send().await;
    let answer = answer.map_err(|error| OAuthFailure::Unusable(client::describe(error)))?;
    let status = answer.status();
    let text = client::text(answer, MAX_ANSWER_BYTES).await.map_err(OAuthFailure::Unusable)?;
    let body = json::parse(text.as_bytes()).unwrap_or_default();
    match ERROR_CODES.into_iter().find(|code| body["error"] == *code) {
        Some(code) => Err(OAuthFailure::Refused(code)),
        None if !matches!(status, StatusCode::OK | StatusCode::CREATED) => {
            Err(OAuthFailure::Unusable(format!("it answered {status}")))
        }
        None if body.is_object() => Ok(body),
        None => Err(OAuthFailure::Unusable("its answer is not a JSON object".into())),
    }
}
