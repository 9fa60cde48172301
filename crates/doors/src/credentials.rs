//! Credentials for upstream servers. Doorward holds them, and the agent never sees one.

mod mint;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderName, HeaderValue};
use chrono::Utc;
use doorward_content::MASK;
use doorward_gate::{Caller, PersonToken, Run, resolve};
use doorward_policy::Auth;
use serde_json::Value;

use self::mint::{Mint, Subject};

/// Looks up and mints credentials.
#[derive(Default)]
pub(crate) struct Credentials {
    mint: Mint,
}

/// Why there is no credential, in words for the model. The cause is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CredentialError {
    #[error(
        "This server is called as the person, and Doorward has no valid token of theirs for it. \
         Ask them to sign in, then call again with their new token."
    )]
    SignIn,
    #[error(
        "Doorward could not get its credential for this server. Try again shortly; if that \
         fails, ask the operator to read Doorward's log."
    )]
    Unavailable,
}

impl Credentials {
    /// The credential for a call that `caller` makes in `run`.
    pub(crate) async fn for_call(
        &self,
        auth: &Auth,
        caller: &Caller,
        run: &Run,
    ) -> Result<Credential, CredentialError> {
        self.obtain(auth, run.person_token(caller).map(Arc::as_ref)).await
    }

    /// The credential for asking a server what it offers, where no person is at hand. In place of
    /// an exchange, the same client asks for a token of its own: `SignIn` says that it gets none.
    pub(crate) async fn for_listing(&self, auth: &Auth) -> Result<Credential, CredentialError> {
        match auth {
            Auth::TokenExchange { grant, .. } => {
                self.mint.token(grant, Subject::Nobody, "client_credentials").await
            }
            _ => self.obtain(auth, None).await,
        }
    }

    /// Stops serving a credential that the server has refused. A newer one is left alone.
    pub(crate) fn forget(&self, credential: &Credential) {
        credential.0.forgotten.store(true, Ordering::Relaxed);
    }

    async fn obtain(
        &self,
        auth: &Auth,
        person: Option<&PersonToken>,
    ) -> Result<Credential, CredentialError> {
        // Read for each call, so that a file which is rotated takes effect at once.
        let read = |secret| resolve(secret).map_err(unavailable);
        match auth {
            Auth::Bearer(secret) => Credential::bearer(read(secret)?, auth.mode()),
            Auth::Header { name, value } => {
                let (name, value) = (name.parse().map_err(unavailable)?, read(value)?);
                Credential::new(name, &value, value.clone(), auth.mode())
            }
            Auth::ClientCredentials(grant) => {
                Box::pin(self.mint.token(grant, Subject::Client, auth.mode())).await
            }
            Auth::TokenExchange { grant, subject_token_type: r#type } => {
                let token = person.filter(|token| Utc::now() < token.expires);
                let token = token.ok_or(CredentialError::SignIn)?;
                Box::pin(self.mint.token(grant, Subject::Person { token, r#type }, auth.mode()))
                    .await
            }
        }
    }
}

fn unavailable(cause: impl std::fmt::Display) -> CredentialError {
    tracing::warn!(%cause, "there is no credential for an upstream server");
    CredentialError::Unavailable
}

/// A secret, ready to be sent. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Credential(Arc<Held>);

struct Held {
    header: (HeaderName, HeaderValue),
    token: String,
    mode: &'static str,
    forgotten: AtomicBool,
}

impl Credential {
    fn bearer(token: String, mode: &'static str) -> Result<Self, CredentialError> {
        Self::new(AUTHORIZATION, &format!("Bearer {token}"), token, mode)
    }

    fn new(
        name: HeaderName,
        value: &str,
        token: String,
        mode: &'static str,
    ) -> Result<Self, CredentialError> {
        let mut value = HeaderValue::from_str(value)
            .map_err(|_| unavailable("the secret holds characters that a header cannot carry"))?;
        value.set_sensitive(true);
        Ok(Self(Arc::new(Held { header: (name, value), token, mode, forgotten: false.into() })))
    }

    pub(crate) fn header(&self) -> (HeaderName, HeaderValue) {
        self.0.header.clone()
    }

    pub(crate) fn token(&self) -> &str {
        &self.0.token
    }

    /// How it was obtained, for the event.
    pub(crate) fn mode(&self) -> &'static str {
        self.0.mode
    }

    /// Hides the token in what came back from upstream. The policy's redactor knows neither a
    /// minted token nor one from a file that has been rotated since.
    pub(crate) fn mask(&self, value: &mut Value) {
        // Of a header such as `Token abc`, a server may echo the last word alone.
        let token = self.token();
        let secret = token.rsplit(' ').next().filter(|word| word.len() >= 8).unwrap_or(token);
        // A tool's text often holds JSON, in which the token is escaped.
        let escaped = secret.replace('\\', r"\\").replace('"', r#"\""#);
        let mut forms = vec![secret.to_owned(), escaped.clone(), escaped.replace('/', r"\/")];
        forms.dedup();
        forms.iter().rev().for_each(|form| hide(form, value));
    }
}

fn hide(secret: &str, value: &mut Value) {
    let text = match value {
        Value::Null | Value::Bool(_) => return,
        Value::Number(number) => number.as_str(),
        Value::String(text) => text.as_str(),
        Value::Array(items) => return items.iter_mut().for_each(|item| hide(secret, item)),
        Value::Object(members) => {
            if members.keys().any(|key| key.contains(secret)) {
                let all = std::mem::take(members).into_iter();
                members.extend(all.map(|(key, value)| (key.replace(secret, MASK), value)));
            }
            return members.values_mut().for_each(|member| hide(secret, member));
        }
    };
    if text.contains(secret) {
        *value = text.replace(secret, MASK).into();
    }
}
