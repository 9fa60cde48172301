//! Tokens from an authorisation server, kept until they are about to expire.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use chrono::{DateTime, TimeDelta, Utc};
use doorward_gate::PersonToken;
use doorward_ledger::Hash;
use doorward_policy::Grant;
use doorward_value::{Value, json};
use doorward_web::oauth;
use doorward_web::oauth::OAuthFailure;
use quick_cache::sync::Cache;
use tokio::sync::Mutex;

use super::{Credential, CredentialError, unavailable};

const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const MAX_TOKENS: usize = 4096;
pub(super) const MAX_TOKEN_BYTES: usize = 16 << 10;
/// The life in seconds of a token that comes with none, and the most that any is given.
const USUAL_LIFE: i64 = 60;
const MAX_LIFE: i64 = 3600;
/// Calls that queued behind a failed request share its failure, rather than each repeat it.
const FAILURE_LIFE: TimeDelta = TimeDelta::seconds(1);

/// Whose token to ask for.
#[derive(Clone, Copy)]
pub(super) enum TokenOwner<'a> {
    Client,
    /// The client's, in place of a person's.
    Nobody,
    Person {
        token: &'a PersonToken,
        r#type: &'a str,
    },
    /// A person's, by Entra's grant.
    OnBehalfOf(&'a PersonToken),
}

/// Outcomes by a digest of the request. That covers the person's token, so none reaches another.
/// Each one's lock is held while it is being fetched.
pub(super) struct Mint(Cache<Hash, Arc<Mutex<Option<KeptToken>>>>);

struct KeptToken {
    outcome: Result<Credential, CredentialError>,
    until: DateTime<Utc>,
}

impl Default for Mint {
    fn default() -> Self {
        Self(Cache::new(MAX_TOKENS))
    }
}

impl Mint {
    pub(super) async fn token(
        &self,
        grant: &Grant,
        subject: TokenOwner<'_>,
        mode: &'static str,
    ) -> Result<Credential, CredentialError> {
        let form = form(grant, subject);
        let stands_in = matches!(subject, TokenOwner::Nobody);
        // With the place of its secret, or whoever names a client would get that client's token.
        let client = format!("{:?}", grant.client);
        let request =
            json!([grant.token_url, grant.is_public_only, client, form, stands_in]).to_string();
        let empty = || Ok::<_, CredentialError>(Arc::default());
        let place = self.0.get_or_insert_with(&Hash::of(&[request.as_bytes()]), empty)?;
        let mut place = place.lock().await;
        if let Some(KeptToken { outcome, until }) = &*place
            && Utc::now() < *until
            && !outcome.as_ref().is_ok_and(|it| it.0.forgotten.load(Ordering::Relaxed))
        {
            return outcome.clone();
        }
        let asked = Utc::now();
        let answer =
            oauth::request_token((&grant.token_url, grant.is_public_only), &grant.client, &form)
                .await;
        let minted = answer.map_err(|failure| explain(&failure, subject)).and_then(|answer| {
            Ok((
                Credential::bearer(access_token(&answer).map_err(unavailable)?, mode)?,
                asked + life(&answer),
            ))
        });
        let until = minted.as_ref().map_or(Utc::now() + FAILURE_LIFE, |(_, until)| *until);
        let outcome = minted.map(|(credential, _)| credential);
        *place = Some(KeptToken { outcome: outcome.clone(), until });
        outcome
    }
}

fn form<'a>(grant: &'a Grant, subject: TokenOwner<'a>) -> Vec<(&'static str, &'a str)> {
    let mut form = match subject {
        TokenOwner::Client | TokenOwner::Nobody => vec![("grant_type", "client_credentials")],
        TokenOwner::Person { token, r#type } => vec![
            ("grant_type", TOKEN_EXCHANGE),
            ("subject_token", &token.text),
            ("subject_token_type", r#type),
        ],
        TokenOwner::OnBehalfOf(token) => vec![
            ("grant_type", JWT_BEARER),
            ("assertion", &token.text),
            ("requested_token_use", "on_behalf_of"),
        ],
    };
    let wanted =
        [("scope", &grant.scope), ("audience", &grant.audience), ("resource", &grant.resource)];
    form.extend(wanted.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))));
    form
}

fn explain(failure: &OAuthFailure, subject: TokenOwner) -> CredentialError {
    match (failure, subject) {
        (OAuthFailure::Refused(_), TokenOwner::Nobody)
        | (
            OAuthFailure::Refused(
                "invalid_grant"
                | "invalid_request"
                | "access_denied"
                | "interaction_required"
                | "consent_required",
            ),
            TokenOwner::Person { .. } | TokenOwner::OnBehalfOf(_),
        ) => {
            tracing::info!(cause = %failure, "the authorisation server wants a person to sign in");
            CredentialError::SignIn
        }
        _ => unavailable(format_args!("asking the authorisation server: {failure}")),
    }
}

pub(super) fn access_token(answer: &Value) -> Result<String, &'static str> {
    let is_bearer =
        answer["token_type"].as_str().is_none_or(|it| it.eq_ignore_ascii_case("bearer"));
    let token = answer["access_token"].as_str().map(str::trim);
    let token = token.filter(|token| is_bearer && (1..=MAX_TOKEN_BYTES).contains(&token.len()));
    token.map(str::to_owned).ok_or("the answer holds no bearer token")
}

/// How long to serve a token: a tenth less than it lasts, so that it does not expire on the way.
fn life(answer: &Value) -> TimeDelta {
    TimeDelta::milliseconds(seconds_of(answer).unwrap_or(USUAL_LIFE).clamp(0, MAX_LIFE) * 900)
}

/// How long the token in `answer` lasts.
pub(super) fn seconds_of(answer: &Value) -> Option<i64> {
    // Some providers write the number as text.
    let given = &answer["expires_in"];
    given.as_i64().or_else(|| given.as_str()?.parse().ok())
}
