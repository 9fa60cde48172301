//! People who are known by a token of the policy's identity provider.

mod claims;
mod jwt;
mod provider;
mod sign_in;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_gate::{Caller, Error, PersonToken, Result, VerifiedToken};
use doorward_ledger::Hash;
use doorward_policy::{Oidc, Person};

use self::claims::Claims;
use self::jwt::Jwt;
use self::provider::Provider;
pub use self::sign_in::SignIn;
use crate::Gate;

/// How long a signature is taken as checked. Its key may be withdrawn meanwhile.
const REMEMBERED: Duration = Duration::from_mins(1);

/// Finds the caller behind any credential: a key, a run token or a person's token.
pub struct Authenticator {
    gate: Arc<Gate>,
    provider: Provider,
    checked: quick_cache::sync::Cache<Hash, CheckedToken>,
}

#[derive(Clone)]
struct CheckedToken {
    token: Arc<VerifiedToken>,
    /// The hash of the policy under which it was read.
    policy: Arc<str>,
    recheck: DateTime<Utc>,
}

/// Whether a credential is meant as a person's token. No key or run token has a dot.
pub fn is_person_token(credential: &str) -> bool {
    credential.contains('.')
}

impl Authenticator {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, provider: Provider::default(), checked: quick_cache::sync::Cache::new(2048) }
    }

    /// The caller behind `credential`, as of now.
    pub async fn authenticate(&self, credential: &str) -> Result<Arc<Caller>> {
        if !is_person_token(credential) {
            return self.gate.callers.authenticate(credential).await;
        }
        // Another node may have applied a policy under which it reads differently.
        self.gate.policies.active().await?;
        let caller = self.identify(credential).await?;
        self.gate.callers.confirm_live(&caller).await.map(|()| caller)
    }

    /// As [`Self::authenticate`], but a key may have been revoked. Only for requests whose step in
    /// the gate tests the key, which saves them a read.
    pub async fn identify(&self, credential: &str) -> Result<Arc<Caller>> {
        if !is_person_token(credential) {
            return self.gate.callers.identify(credential).await;
        }
        let verified = Box::pin(self.verify_token(credential)).await?;
        if verified.agents.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::BadToken("under this policy it counts only beside an agent key"));
        }
        Ok(Arc::new(Caller::of_token(&verified)))
    }

    /// The holder of an agent key, acting for the person whose token it presents.
    pub async fn on_behalf(&self, caller: &Caller, person_token: &str) -> Result<Caller> {
        caller.presenting(&*self.verify_token(person_token).await?)
    }

    /// Checks a bearer token. A recent check is not repeated while this node knows no newer policy.
    async fn verify_token(&self, token: &str) -> Result<Arc<VerifiedToken>> {
        let hash = Hash::of(&[token.as_bytes()]);
        if let Some(checked) = self.checked.get(&hash)
            && *checked.policy == *self.gate.policies.known().await?.policy.hash()
            && Utc::now() < checked.recheck
        {
            return Ok(checked.token);
        }
        let jwt = Jwt::parse(token)?;
        let active = self.gate.policies.active().await?;
        let oidc = active.policy.settings().oidc.as_ref();
        let oidc =
            oidc.ok_or(Error::BadToken("the policy names no identity provider; use a key"))?;
        let claims = self.provider.claims(oidc, jwt).await?;
        let (audience, is_for_api) = bearer_audience(oidc, &claims)?;
        let login = claims.login(oidc, audience)?;
        let person = claims.person(oidc)?;
        let recheck = login.ends.min(Utc::now() + REMEMBERED);
        let verified = Arc::new(VerifiedToken {
            person: Person { admin: person.admin && is_for_api, ..person },
            token: Arc::new(PersonToken { text: token.to_owned(), expires: login.ends }),
            agents: (!is_for_api).then(|| oidc.agents.clone()),

            login: Arc::new(login),
        });
        let policy = active.policy.hash().into();
        self.checked.insert(hash, CheckedToken { token: verified.clone(), policy, recheck });
        Ok(verified)
    }
}

/// The audience for which a bearer token counts, and whether that is the API's.
fn bearer_audience<'a>(oidc: &'a Oidc, claims: &Claims) -> Result<(&'a str, bool)> {
    // A token for both audiences may be in an agent's hands, so it counts for the lesser.
    if let Some(audience) = oidc.audience.as_ref().filter(|it| claims.is_for(it)) {
        return Ok((audience, false));
    }
    let api = oidc.api.as_ref().filter(|api| claims.is_for(&api.audience));
    let api = api.ok_or(Error::BadToken("it is meant for another audience"))?;
    if !api.clients.iter().any(|client| claims.client() == Some(client)) {
        return Err(Error::BadToken("its client is not among the policy's `oidc.api.clients`"));
    }
    Ok((&api.audience, true))
}
