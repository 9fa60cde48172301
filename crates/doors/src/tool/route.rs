//! Which server a call is for, and whether the door could make it. This is settled before the gate
//! is asked, so that a call which cannot be made uses up no approval and no limit.

use std::sync::Arc;

use doorward_gate::Result;
use doorward_policy::Code;
use doorward_policy::{Kind, Layer, Objection};
use futures_util::future::join_all;

use super::call::Call;
use super::client::Client;
use super::lists::{RESOURCES, TEMPLATES};
use super::upstream::{Access, Fault, Link, Tool, Upstream};
use super::{Servers, current_servers, known_servers};
use crate::App;
use crate::credentials::CredentialError;

pub(super) struct Route {
    pub(super) servers: Arc<Servers>,
    /// What the policy calls it.
    pub(super) name: String,
    pub(super) way: Result<Way, Objection>,
}

/// All that making the call needs.
pub(super) struct Way {
    pub(super) upstream: Arc<Upstream>,
    pub(super) access: Access,
    pub(super) link: Arc<Link>,
    /// The server's own name for what is called.
    pub(super) target: String,
    pub(super) tool: Option<Arc<Tool>>,
}

impl Way {
    pub(super) fn hide_credential(&self, value: &mut serde_json::Value) {
        self.access.credential.iter().for_each(|credential| credential.mask(value));
    }
}

pub(super) async fn find(app: &Arc<App>, client: &Client, call: &Call) -> Result<Route> {
    let route = find_among(app, known_servers(app).await?, client, call).await;
    if route.way.is_ok() {
        return Ok(route);
    }
    // The gate notices a new policy for a call that the door could make, but not for one it could not.
    let current = current_servers(app).await?;
    if Arc::ptr_eq(&current, &route.servers) {
        return Ok(route);
    }
    Ok(Box::pin(find_among(app, current, client, call)).await)
}

async fn find_among(app: &Arc<App>, servers: Arc<Servers>, client: &Client, call: &Call) -> Route {
    let owner = match call.kind {
        Kind::Resource => Box::pin(resource_owner(app, &servers, client, &call.target)).await,
        _ => servers.owner(&call.target),
    };
    let Some((upstream, target)) = owner else {
        return Route { name: call.target.clone(), way: Err(not_found(call)), servers };
    };
    let name = format!("{}{target}", upstream.server.prefix);
    let way = if client.is_offered(&servers.active.policy, call.kind, &name) {
        match prepare(app, upstream, client, call, target).await {
            // The link has closed itself, so another attempt opens a new one.
            Err(Hindrance::Fault(Fault::Gone)) => {
                Box::pin(prepare(app, upstream, client, call, target)).await
            }
            way => way,
        }
    } else {
        Err(Box::pin(ungranted(app, upstream, client, call, target)).await)
    };
    let way = way.map_err(|hindrance| hindrance.objection(upstream, call));
    Route { servers, name, way }
}

#[derive(Debug, thiserror::Error)]
enum Hindrance {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Credential(#[from] CredentialError),
    #[error(
        "Its server has added or changed this tool, so it is withheld until a person accepts it. \
         Go on without it, or ask the person you work for to have an administrator run \
         `doorward tools`."
    )]
    Withheld,
    #[error("This is not granted.")]
    Ungranted,
    #[error("There is no such tool.")]
    NotFound,
}

impl Hindrance {
    /// A denial by the policy, being of an earlier layer, is named in place of these.
    fn objection(self, upstream: &Upstream, call: &Call) -> Objection {
        let code = match &self {
            Self::NotFound => return not_found(call),
            Self::Fault(fault) => {
                let server = &upstream.server.name;
                let reason = format!(
                    "The server `{server}` is unavailable: {fault}. Nothing was done. Try again shortly."
                );
                return Objection::deny(Layer::Door, Code::ServerUnavailable, reason);
            }
            Self::Credential(CredentialError::SignIn) => Code::SignInRequired,
            Self::Credential(_) => Code::CredentialUnavailable,
            Self::Withheld => Code::ToolWithheld,
            Self::Ungranted => Code::NotGranted,
        };
        Objection::deny(Layer::Door, code, self.to_string())
    }
}

fn not_found(call: &Call) -> Objection {
    let kind = call.kind.as_str();
    let reason = format!("There is no such {kind}. List the {kind}s, and use one of those.");
    Objection::deny(Layer::Grant, Code::NotFound, reason)
}

async fn prepare(
    app: &Arc<App>,
    upstream: &Arc<Upstream>,
    client: &Client,
    call: &Call,
    target: &str,
) -> Result<Way, Hindrance> {
    let access = upstream.access(app, client).await?;
    let link = upstream.link(app, client, &access).await?;
    let mut tool = None;
    if call.kind == Kind::Tool {
        let catalog = upstream.catalog(app, &link).await?;
        let found = tool.insert(catalog.tools.get(target).ok_or(Hindrance::NotFound)?.clone());
        if !upstream.accepts(found) {
            Box::pin(upstream.read_acceptances(app)).await;
            upstream.accepts(found).then_some(()).ok_or(Hindrance::Withheld)?;
        }
    }
    Ok(Way { upstream: upstream.clone(), access, link, target: target.to_owned(), tool })
}

/// Tells a tool that is hidden from one that does not exist, by what is known already.
async fn ungranted(
    app: &Arc<App>,
    upstream: &Upstream,
    client: &Client,
    call: &Call,
    target: &str,
) -> Hindrance {
    match upstream.shown(app, client).await {
        Some(catalog) if call.kind == Kind::Tool && !catalog.tools.contains_key(target) => {
            Hindrance::NotFound
        }
        _ => Hindrance::Ungranted,
    }
}

/// A URI does not name its server. Among those on which it is granted, it goes to the one that
/// lists the most similar.
async fn resource_owner<'a>(
    app: &Arc<App>,
    servers: &'a Servers,
    client: &Client,
    uri: &'a str,
) -> Option<(&'a Arc<Upstream>, &'a str)> {
    let catalogs =
        join_all(servers.upstreams.iter().map(|upstream| upstream.shown(app, client))).await;
    let holders = servers.upstreams.iter().zip(catalogs).filter_map(|(upstream, catalog)| {
        let name = servers.public_name(upstream, uri)?;
        let has_resources = catalog.is_none_or(|it| it.capabilities.get("resources").is_some());
        has_resources
            .then(|| (upstream, client.is_offered(&servers.active.policy, Kind::Resource, &name)))
    });
    let holders: Vec<_> = holders.collect();
    let granted: Vec<_> =
        holders.iter().filter(|(_, granted)| *granted).map(|(it, _)| *it).collect();
    let owner = match granted[..] {
        [] => holders.first()?.0,
        [only] => only,
        _ => {
            let likeness = join_all(granted.iter().map(async |upstream| {
                let lists =
                    join_all([RESOURCES, TEMPLATES].map(|list| list.ask(app, client, upstream)))
                        .await;
                let shared = |listed: &str| {
                    listed.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count()
                };
                lists.iter().flatten().map(|(listed, _)| (listed == uri, shared(listed))).max()
            }));
            let scheme = uri.find(':')?;
            let alike = granted
                .iter()
                .zip(likeness.await)
                .filter(|(_, it)| it.is_some_and(|it| it.1 > scheme));
            alike.max_by_key(|(_, likeness)| *likeness)?.0
        }
    };
    Some((owner, uri))
}
