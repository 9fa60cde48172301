//! What an identity provider has vouched for. The tokens themselves are checked above the gate.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_policy::{Oidc, Person};
use serde::{Deserialize, Serialize};

use super::caller::Caller;
use crate::{ActivePolicy, Error, Result, Run};

pub(crate) const NOT_FOR_AGENTS: &str =
    "it can approve calls, so no agent may hold it; use one for the policy's `oidc.audience`";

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

    pub(crate) fn require_trusted(
        &self,
        person: &Person,
        active: &ActivePolicy,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let trusts = |oidc: &Oidc| {
            oidc.issuer == self.issuer && oidc.audiences().any(|it| *it == self.audience)
        };
        let Some(oidc) = active.policy.settings().oidc.as_ref().filter(|oidc| trusts(oidc)) else {
            return Err(Error::BadToken("the policy no longer trusts its issuer or audience"));
        };
        if person.admin && !oidc.administers(&person.groups) {
            return Err(Error::BadToken("the person is no longer an administrator"));
        }
        if self.ends <= now {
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
pub struct VerifiedToken {
    pub person: Person,
    pub login: Arc<Login>,
    pub token: Arc<PersonToken>,
    /// The agents that it acts as. Absent if it carries all of the person's rights.
    pub agents: Option<Vec<String>>,
}

impl Run {
    /// The freshest token of this run's person: the one that the caller came with, or else the
    /// one that the run was opened with. It may have expired.
    pub fn person_token<'a>(&'a self, caller: &'a Caller) -> Option<&'a Arc<PersonToken>> {
        caller.acts_in(&self.opening).then(|| caller.token().or(self.token.as_ref()))?
    }
}
