//! Signing a person in by authorization code, with PKCE.
//!
//! Nothing is stored meanwhile, so any node can finish what another began. The `state` is sealed
//! to the browser's secret, and the nonce and the PKCE verifier are derived from it.

use std::sync::Arc;

use base64::prelude::*;
use chrono::{DateTime, TimeDelta, Utc};
use doorward_gate::{ActivePolicy, Caller, Error, Login, Result, later};
use doorward_ledger::Hash;
use doorward_policy::{OAuthClient, Oidc};
use doorward_value::json;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Authenticator;
use super::claims::Claims;
use super::jwt::Jwt;
use super::provider::unavailable;
use crate::oauth::{self, OAuthFailure};

const PATIENCE: TimeDelta = TimeDelta::minutes(10);

/// One browser's way through a sign-in.
#[derive(Clone, Copy)]
pub struct SignIn<'a> {
    /// A secret that only this browser holds.
    pub browser: &'a str,
    /// Where the provider sends the browser back to.
    pub redirect_uri: &'a str,
}

#[derive(Serialize, Deserialize)]
struct SignInState {
    next: String,
    expires: DateTime<Utc>,
}

impl SignIn<'_> {
    /// The issuer is part of it, so that a code never goes to a provider that did not issue it.
    fn place(self, oidc: &Oidc) -> String {
        json!(["sign-in", oidc.issuer, self.browser]).to_string()
    }
}

impl Authenticator {
    /// The address at the provider to send the browser to. `next` comes back at the end.
    pub async fn begin_sign_in(&self, sign_in: SignIn<'_>, next: &str) -> Result<String> {
        let active = self.gate.policies.active().await?;
        let (oidc, client) = console(&active)?;
        let published = self.provider.published(&oidc.issuer).await?;
        let endpoint = published.endpoint("authorization_endpoint").map_err(unavailable)?;
        let state = SignInState { next: next.to_owned(), expires: Utc::now() + PATIENCE };
        let state = json!(self.gate.keyring().seal(&sign_in.place(oidc), &state));
        let state = state.as_str().expect("a sealed value is text");
        let challenge = Hash::of(&[self.derived("verifier", state).as_bytes()]);
        let others = oidc.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
        let scopes: Vec<_> = ["openid"].into_iter().chain(others).collect();
        let query = [
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", sign_in.redirect_uri),
            ("scope", &scopes.join(" ")),
            ("state", state),
            ("nonce", &self.derived("nonce", state)),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(challenge.0)),
            ("code_challenge_method", "S256"),
        ];
        let url =
            Url::parse_with_params(endpoint, query).map_err(|_| Error::ProviderUnavailable)?;
        Ok(url.into())
    }

    /// The person whom the provider has sent back with `state` and `code`, and where they were going.
    pub async fn finish_sign_in(
        &self,
        sign_in: SignIn<'_>,
        state: &str,
        code: &str,
    ) -> Result<(Caller, String)> {
        let active = self.gate.policies.active().await?;
        let (oidc, client) = console(&active)?;
        let sealed = serde_json::from_value(state.into()).ok();
        let begun =
            sealed.and_then(|it| self.gate.keyring().unseal(&sign_in.place(oidc), &it).ok());
        let SignInState { next, .. } = begun
            .filter(|begun: &SignInState| Utc::now() < begun.expires)
            .ok_or(Error::BadToken("the sign-in began in another browser, or too long ago"))?;

        let published = self.provider.published(&oidc.issuer).await?;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", sign_in.redirect_uri),
            ("code_verifier", &self.derived("verifier", state)),
        ];
        let endpoint = published.endpoint("token_endpoint").map_err(unavailable)?;
        let answer = match oauth::request_token((endpoint, false), client, &form).await {
            Err(OAuthFailure::Refused("invalid_grant")) => {
                return Err(Error::BadToken("its code has been used, or has expired"));
            }
            answer => answer.map_err(unavailable)?,
        };
        let id_token = Jwt::parse(answer["id_token"].as_str().unwrap_or_default())?;
        let mut claims = self.provider.claims(oidc, id_token).await?;
        if !claims.is_for(&client.id)
            || claims.0.get("azp").is_some_and(|party| *party != *client.id)
            || claims.0["nonce"] != self.derived("nonce", state)
        {
            return Err(Error::BadToken("it was issued for another sign-in"));
        }
        let login = claims.login(oidc, &client.id)?;

        // Many providers keep the e-mail address and the groups out of the ID token.
        if (claims.person(oidc).is_err() || claims.get(&oidc.groups_claim).is_null())
            && let Ok(endpoint) = published.endpoint("userinfo_endpoint")
        {
            let more = oauth::fetch(endpoint, answer["access_token"].as_str()).await;
            claims.supplement(Claims(more.map_err(unavailable)?))?;
        }
        let login = Login { ends: later(Utc::now(), oidc.max_session), ..login };
        Ok((Caller::signed_in(claims.person(oidc)?, Arc::new(login)), next))
    }

    fn derived(&self, purpose: &str, state: &str) -> String {
        let parts = [purpose.as_bytes(), state.as_bytes()];
        BASE64_URL_SAFE_NO_PAD.encode(self.gate.keyring().tag("sign-in", &parts))
    }
}

fn console(active: &ActivePolicy) -> Result<(&Oidc, &OAuthClient)> {
    let oidc = active.policy.settings().oidc.as_ref();
    oidc.and_then(|oidc| Some((oidc, oidc.console.as_ref()?)))
        .ok_or(Error::NotFound("sign-in: the policy has no `oidc.console`"))
}
