//! People who are known by a token of the policy's identity provider.

mod claims;
mod jwt;
mod provider;
mod sign_in;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_ledger::Hash;
use doorward_policy::{Oidc, Person};
use serde::{Deserialize, Serialize};

use self::claims::Claims;
use self::jwt::Jwt;
use self::provider::Provider;
pub use self::sign_in::SignIn;
use crate::{ActivePolicy, Caller, Error, Gate, Result, Run};

/// How long a signature is taken as checked. Its key may be withdrawn meanwhile.
const REMEMBERED: Duration = Duration::from_mins(1);

/// What the identity provider vouched for.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Login {
    pub issuer: String,
    pub subject: String,
    pub audience: String,
    /// The OAuth client that the token was issued to.
    pub client: Option<String>,
    /// When the credential that rests on it stops working.
    pub ends: DateTime<Utc>,
}

impl Login {
    /// The same for each token that one client gets for one person.
    pub(crate) fn holder(&self) -> [&str; 4] {
        [&self.issuer, &self.subject, &self.audience, self.client.as_deref().unwrap_or_default()]
    }

    pub(crate) fn require_trusted(&self, person: &Person, active: &ActivePolicy) -> Result<()> {
        let trusts = |oidc: &Oidc| {
            oidc.issuer == self.issuer && oidc.audiences().any(|it| *it == self.audience)
        };
        let Some(oidc) = active.policy.settings().oidc.as_ref().filter(|oidc| trusts(oidc)) else {
            return Err(Error::BadToken("the policy no longer trusts its issuer or audience"));
        };
        if person.admin && !oidc.administers(&person.groups) {
            return Err(Error::BadToken("the person is no longer an administrator"));
        }
        if self.ends <= Utc::now() {
            return Err(Error::BadToken("the person's sign-in has expired"));
        }
        Ok(())
    }
}

/// A person's own token, which is kept only to be exchanged.
#[derive(Serialize, Deserialize)]
pub struct PersonToken {
    pub text: String,
    pub expires: DateTime<Utc>,
}

/// What a token that has passed every check says.
pub(crate) struct Verified {
    pub(crate) person: Person,
    pub(crate) login: Arc<Login>,
    pub(crate) token: Arc<PersonToken>,
    /// The agents that it acts as. Absent if it carries all of the person's rights.
    pub(crate) agents: Option<Vec<String>>,
    policy: String,
    recheck: DateTime<Utc>,
}

/// This node's memory of the provider and of its tokens.
pub(crate) struct Tokens {
    provider: Provider,
    verified: quick_cache::sync::Cache<Hash, Arc<Verified>>,
}

impl Default for Tokens {
    fn default() -> Self {
        Self { provider: Provider::default(), verified: quick_cache::sync::Cache::new(2048) }
    }
}

/// Whether a credential is meant as a person's token. No key or run token has a dot.
pub fn is_person_token(credential: &str) -> bool {
    credential.contains('.')
}

impl Run {
    /// The freshest token of this run's person: the one that the caller came with, or else the
    /// one that the run was opened with. It may have expired.
    pub fn person_token<'a>(&'a self, caller: &'a Caller) -> Option<&'a Arc<PersonToken>> {
        caller.acts_in(&self.opening).then(|| caller.token().or(self.token.as_ref()))?
    }
}

impl Gate {
    /// The holder of an agent key, acting for the person whose token it presents.
    pub async fn on_behalf(&self, caller: &Caller, person_token: &str) -> Result<Caller> {
        let verified = self.verify_token(person_token).await?;
        if verified.agents.is_none() {
            return Err(Error::BadToken(NOT_FOR_AGENTS));
        }
        caller.presenting(&verified)
    }

    /// Checks a bearer token. A recent check is not repeated while this node knows no newer policy.
    pub(crate) async fn verify_token(&self, token: &str) -> Result<Arc<Verified>> {
        let hash = Hash::of(&[token.as_bytes()]);
        if let Some(verified) = self.tokens.verified.get(&hash)
            && verified.policy == self.known_policy().await?.policy.hash()
            && Utc::now() < verified.recheck
        {
            return Ok(verified);
        }
        let jwt = Jwt::parse(token)?;
        let active = self.active_policy().await?;
        let oidc = active.policy.settings().oidc.as_ref();
        let oidc =
            oidc.ok_or(Error::BadToken("the policy names no identity provider; use a key"))?;
        let claims = self.tokens.provider.claims(oidc, jwt).await?;
        let (audience, is_for_api) = bearer_audience(oidc, &claims)?;
        let login = claims.login(oidc, audience)?;
        let person = claims.person(oidc)?;
        let verified = Arc::new(Verified {
            person: Person { admin: person.admin && is_for_api, ..person },
            token: Arc::new(PersonToken { text: token.to_owned(), expires: login.ends }),
            agents: (!is_for_api).then(|| oidc.agents.clone()),
            policy: active.policy.hash().to_owned(),
            recheck: login.ends.min(Utc::now() + REMEMBERED),
            login: Arc::new(login),
        });
        self.tokens.verified.insert(hash, verified.clone());
        Ok(verified)
    }
}

pub(crate) const NOT_FOR_AGENTS: &str =
    "it can approve calls, so no agent may hold it; use one for the policy's `oidc.audience`";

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
