//! Signing in at the policy's identity provider.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect};
use doorward_gate::Error;
use doorward_web::SignIn;
use doorward_web::extract::Query;
use serde::Deserialize;

use super::page::Page;
use super::session::{self, Cookie};
use super::sign_in::{self, NextPage};
use crate::App;

pub(super) const BEGIN: &str = "/console/sign-in/oidc";
pub(super) const CALLBACK: &str = "/console/sign-in/callback";

/// Ties the way back to the browser that set out.
const BROWSER: Cookie = Cookie("doorward-oidc");

pub(super) async fn begin(
    State(app): State<Arc<App>>,
    Query(NextPage { next }): Query<NextPage>,
    headers: HeaderMap,
) -> Page {
    let browser = &BROWSER.read_or_invent(&app, &headers);
    let redirect_uri = &format!("{}{CALLBACK}", app.public_url);
    let next = session::within_console(&next);
    let provider = app.authenticator.begin_sign_in(SignIn { browser, redirect_uri }, next).await?;
    Ok((BROWSER.set(&app, browser), Redirect::to(&provider)).into_response())
}

/// The provider's `error` is not read: anyone can make a link that holds one.
#[derive(Deserialize)]
pub(super) struct Return {
    state: Option<String>,
    code: Option<String>,
}

pub(super) async fn finish(
    State(app): State<Arc<App>>,
    Query(Return { state, code }): Query<Return>,
    headers: HeaderMap,
) -> Page {
    let browser = &BROWSER.read_or_invent(&app, &headers);
    let redirect_uri = &format!("{}{CALLBACK}", app.public_url);
    let refusal = match state.zip(code) {
        None => "The identity provider did not sign you in.".to_owned(),
        Some((state, code)) => {
            match app
                .authenticator
                .finish_sign_in(SignIn { browser, redirect_uri }, &state, &code)
                .await
            {
                Ok((caller, next)) => return session::start(&app, &caller, &next).await,
                Err(Error::BadToken(why)) => format!("The provider's token was refused: {why}."),
                Err(error) => return Err(error.into()),
            }
        }
    };
    Ok(sign_in::form(&app, &headers, "", Some(&refusal)).await)
}
