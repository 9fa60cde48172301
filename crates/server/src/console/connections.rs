//! A person's own accounts at services.

use std::sync::Arc;

use askama::Template;
use axum::Json;
use axum::extract::State;
use axum::http::header::REFRESH;
use axum::response::IntoResponse;
use doorward_doors::connect::{self, Authorization};
use doorward_gate::{AccountStatus, AccountView};
use doorward_value::Value;
use doorward_web::extract::Query;
use serde::Deserialize;

use super::page::{self, Page, Section};
use super::session::Fields;
use super::{Visitor, text};
use crate::App;

#[derive(Template)]
#[template(path = "connections.html")]
struct ConnectionsScreen<'a> {
    visitor: &'a Visitor,
    accounts: Vec<AccountView>,
    link: ConnectionsLink,
    /// The link is from the refusal of a call that was made for someone else.
    is_anothers: bool,
}

/// What the address of the page says. Anyone can write one, so only what is listed is spoken of.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ConnectionsLink {
    service: String,
    #[serde(rename = "for")]
    invitation: String,
    /// What was just done: `connected`, `revoked` or `forgotten`.
    done: String,
}

impl ConnectionsScreen<'_> {
    fn is_asked_for(&self, account: &AccountView) -> bool {
        account.service == self.link.service
            && !self.link.invitation.is_empty()
            && !self.is_anothers
    }

    fn is_just_connected(&self, account: &AccountView) -> bool {
        self.link.done == "connected"
            && account.service == self.link.service
            && account.status == AccountStatus::Connected
    }
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Query(link): Query<ConnectionsLink>,
) -> Page {
    let (caller, keeper) = (&visitor.caller, &app.gate.accounts);
    let services = keeper.services(caller, (&link.service, &link.invitation)).await?;
    let mut accounts = keeper.list(caller, None, &services).await?;
    accounts.sort_by_key(|account| account.service != link.service);
    let own = keeper.invitation(&caller.person().name, &link.service);
    let is_anothers = !link.invitation.is_empty() && link.invitation != own;
    visitor.page(
        Section::CONNECTIONS,
        ConnectionsScreen { visitor: &visitor, accounts, link, is_anothers },
    )
}

#[derive(Template)]
#[template(path = "leaving.html")]
struct LeavingScreen<'a> {
    service: &'a str,
    host: &'a str,
    url: &'a str,
}

pub(super) async fn begin(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Fields(form): Fields<ConnectionsLink>,
) -> Page {
    let service =
        app.gate.accounts.service(&visitor.caller, &form.service, &form.invitation).await?;
    let back = format!("{}{}", app.public_url, connect::CALLBACK);
    let url = connect::begin(&app.gate, &visitor.caller, None, &service, &back).await?;
    let screen = LeavingScreen { service: &service.name, host: url.authority(), url: url.as_str() };
    // The console's forms may not lead to another site, even by a redirect.
    Ok(([(REFRESH, format!("0; url={url}"))], visitor.page(Section::CONNECTIONS, screen)?)
        .into_response())
}

pub(super) async fn finish(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Query(answer): Query<Authorization>,
) -> Page {
    after(&connect::finish(&app.gate, &visitor.caller, answer).await?, "connected")
}

pub(super) async fn disconnect(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Fields(form): Fields<ConnectionsLink>,
) -> Page {
    match connect::disconnect(&app.gate, &visitor.caller, None, &form.service).await {
        // A second click finds it gone.
        Err(problem) if problem.status == 404 => after(&form.service, ""),
        revoked => after(&form.service, if revoked? { "revoked" } else { "forgotten" }),
    }
}

fn after(service: &str, done: &str) -> Page {
    let query = serde_urlencoded::to_string([("service", service), ("done", done)]);
    page::after_action(&format!("{}?{}", connect::PAGE, query.unwrap_or_default()))
}

pub(super) async fn client_document(State(app): State<Arc<App>>) -> Json<Value> {
    Json(connect::client_document(&app.public_url))
}
