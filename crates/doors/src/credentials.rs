//! Credentials for upstream servers. Doorward holds them, and the agent never sees one.

mod mint;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderName, HeaderValue};
use chrono::Utc;
use doorward_gate::{Caller, Gate, PersonToken, Run};
use doorward_policy::Auth;

use self::mint::{Mint, TokenOwner};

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
        gate: &Gate,
        auth: &Auth,
        caller: &Caller,
        run: &Run,
    ) -> Result<Credential, CredentialError> {
        self.obtain(gate, auth, run.person_token(caller).map(Arc::as_ref)).await
    }

    /// The credential for asking a server what it offers, where no person is at hand. In place of
    /// an exchange, the same client asks for a token of its own: `SignIn` says that it gets none.
    pub(crate) async fn for_listing(
        &self,
        gate: &Gate,
        auth: &Auth,
    ) -> Result<Credential, CredentialError> {
        match auth {
            Auth::TokenExchange { grant, .. } => {
                self.mint.token(grant, TokenOwner::Nobody, "client_credentials").await
            }
            _ => self.obtain(gate, auth, None).await,
        }
    }

    /// Stops serving a credential that the server has refused. A newer one is left alone.
    pub(crate) fn forget(&self, credential: &Credential) {
        credential.0.forgotten.store(true, Ordering::Relaxed);
    }

    async fn obtain(
        &self,
        gate: &Gate,
        auth: &Auth,
        person: Option<&PersonToken>,
    ) -> Result<Credential, CredentialError> {
        // Read for each call, so that a file which is rotated takes effect at once.
        let read = |secret| gate.policies.hand_out(secret).map_err(unavailable);
        match auth {
            Auth::Bearer(secret) => Credential::bearer(read(secret)?, auth.mode()),
            Auth::Header { name, value } => {
                let (name, value) = (name.parse().map_err(unavailable)?, read(value)?);
                Credential::new(name, &value, value.clone(), auth.mode())
            }
            Auth::ClientCredentials(grant) => {
                Box::pin(self.mint.token(grant, TokenOwner::Client, auth.mode())).await
            }
            Auth::TokenExchange { grant, subject_token_type: r#type } => {
                let token = person.filter(|token| Utc::now() < token.expires);
                let token = token.ok_or(CredentialError::SignIn)?;
                Box::pin(self.mint.token(grant, TokenOwner::Person { token, r#type }, auth.mode()))
                    .await
            }
        }
    }
}

pub(crate) fn unavailable(cause: impl std::fmt::Display) -> CredentialError {
    tracing::warn!(%cause, "there is no credential for an upstream server");
    CredentialError::Unavailable
}

/// A secret, ready to be sent. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Credential(Arc<CredentialParts>);

struct CredentialParts {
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
        Ok(Self(Arc::new(CredentialParts {
            header: (name, value),
            token,
            mode,
            forgotten: false.into(),
        })))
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
}
