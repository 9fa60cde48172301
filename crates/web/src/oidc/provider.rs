//! The provider's discovery document and keys, fetched seldom and by one request at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use doorward_gate::{Error, Result, task};
use doorward_policy::{Oidc, is_private_endpoint};
use doorward_value::Value;
use parking_lot::RwLock;
use tokio::sync::Mutex;

use super::claims::Claims;
use super::jwt::Jwt;
use crate::oauth::{self, OAuthFailure};

/// Older keys are not used, even if the provider is down: one may have been withdrawn.
const MAX_AGE: Duration = Duration::from_mins(10);
/// The least time between two fetches, however many unknown keys are named.
const PAUSE: Duration = Duration::from_secs(3);
const MAX_KEYS: usize = 100;

#[derive(Clone, Default)]
pub(super) struct Provider {
    published: Arc<RwLock<Option<Arc<Published>>>>,
    /// Held during a fetch. Tokens whose key is known never wait for it.
    last_attempt: Arc<Mutex<Option<LastFetch>>>,
}

struct LastFetch {
    issuer: String,
    ended: Instant,
    outcome: Result<Arc<Published>>,
}

/// What a provider says of itself.
pub(super) struct Published {
    discovery: Value,
    keys: Vec<Value>,
    fetched: Instant,
}

impl Provider {
    /// The claims of `jwt`, if this provider signed them.
    pub(super) async fn claims(&self, oidc: &Oidc, jwt: Jwt<'_>) -> Result<Claims> {
        if jwt.claims["iss"] != *oidc.issuer {
            return Err(Error::BadToken("it comes from another issuer"));
        }
        let signed = |published: &Published| published.keys.iter().any(|key| jwt.is_signed_by(key));
        let published = self.published(&oidc.issuer).await?;
        let may_be_new = || !published.keys.iter().any(|key| jwt.names(key));
        if signed(&published) || may_be_new() && signed(&*self.refresh(&oidc.issuer).await?) {
            return Ok(Claims(jwt.claims));
        }
        Err(Error::BadToken("none of the provider's keys signed it"))
    }

    pub(super) async fn published(&self, issuer: &str) -> Result<Arc<Published>> {
        let known = self.published.read().clone();
        match known.filter(|it| it.discovery["issuer"] == issuer && it.fetched.elapsed() < MAX_AGE)
        {
            Some(known) => Ok(known),
            None => self.refresh(issuer).await,
        }
    }

    async fn refresh(&self, issuer: &str) -> Result<Arc<Published>> {
        let mut last = self.last_attempt.clone().lock_owned().await;
        if let Some(last) = last.as_ref()
            && last.issuer == issuer
            && last.ended.elapsed() < PAUSE
        {
            return last.outcome.clone();
        }
        // A task of its own, so that a caller who hangs up cannot cut the pause short.
        let (issuer, published) = (issuer.to_owned(), self.published.clone());
        let fetch = task::spawn(async move {
            let outcome = Published::fetch(&issuer).await.map(Arc::new).map_err(unavailable);
            if let Ok(fresh) = &outcome {
                *published.write() = Some(fresh.clone());
            }
            *last = Some(LastFetch { issuer, ended: Instant::now(), outcome: outcome.clone() });
            outcome
        });
        fetch.await.map_err(|_| Error::ProviderUnavailable)?
    }
}

impl Published {
    async fn fetch(issuer: &str) -> Result<Self, OAuthFailure> {
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let discovery = oauth::fetch(&url, None).await?;
        if discovery["issuer"] != issuer {
            return Err(OAuthFailure::Unusable("its `issuer` is not exactly the policy's".into()));
        }
        let mut published = Self { discovery, keys: Vec::new(), fetched: Instant::now() };
        let set = oauth::fetch(published.endpoint("jwks_uri")?, None).await?;
        let keys =
            set["keys"].as_array().ok_or(OAuthFailure::Unusable("it lists no keys".into()))?;
        published.keys = keys.iter().take(MAX_KEYS).cloned().collect();
        Ok(published)
    }

    pub(super) fn endpoint(&self, name: &str) -> Result<&str, OAuthFailure> {
        let url = self.discovery[name].as_str().filter(|url| is_private_endpoint(url));
        url.ok_or_else(|| OAuthFailure::Unusable(format!("its `{name}` is absent or not https")))
    }
}

/// Tells the operator why, and the caller only that.
pub(super) fn unavailable(cause: OAuthFailure) -> Error {
    tracing::warn!(%cause, "the identity provider cannot be used");
    Error::ProviderUnavailable
}
