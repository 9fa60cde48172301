//! What an agent is shown: exactly what it is granted, under the names that the policy uses.

use std::sync::Arc;

use doorward_gate::{Error, Result, task};
use doorward_policy::Kind;
use doorward_value::{Value, json};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::client::Client;
use super::upstream::{PATIENCE, Upstream, within};
use super::wire::{self, Era};
use super::{connect_tool, current_servers, own, short_names};
use crate::Doors;

/// Each list is one caller's, and a policy may change it at any time.
pub(super) fn mark_uncacheable(era: Era, result: &mut Value) {
    if era == Era::Stateless {
        (result["ttlMs"], result["cacheScope"]) = (json!(0), json!("private"));
    }
}

pub(super) async fn tools(doors: &Arc<Doors>, client: &Client) -> Result<Value> {
    let servers = current_servers(doors, client.run.team()).await?;
    let policy = &servers.active.policy;
    // Many clients list only once, so while there is nothing to show, waiting costs them least.
    if servers.upstreams.iter().all(|upstream| upstream.last_survey().is_none()) {
        let starts = servers.upstreams.iter().map(async |upstream| {
            upstream.wait_for_start(PATIENCE).await;
            upstream.last_survey()
        });
        starts.collect::<FuturesUnordered<_>>().any(async |survey| survey.is_some()).await;
    }
    let shown = join_all(servers.upstreams.iter().map(async |upstream| {
        let catalog = match upstream.server.service() {
            Some(_) => upstream.shown_to_account(doors, client).await,
            None => Ok(upstream.shown(doors, client).await),
        };
        if let Ok(Some(catalog)) = &catalog
            && !catalog.tools.values().all(|tool| upstream.accepts(tool))
        {
            upstream.read_acceptances(doors).await;
        }
        (upstream, catalog)
    }));
    let (shown, mut catalogs) = (shown.await, Vec::new());
    let mut tools = own::definitions(policy, client);
    for (upstream, catalog) in shown {
        match catalog {
            Ok(catalog) => catalogs.extend(catalog.map(|catalog| (upstream, catalog))),
            Err(_) => tools.extend(connect_tool::definition(policy, client, &upstream.server)),
        }
    }
    let count: usize = catalogs.iter().map(|(_, catalog)| catalog.tools.len()).sum();
    task::carry(count << 9).await.keep();
    for (upstream, catalog) in &catalogs {
        for (name, tool) in catalog.tools.iter().filter(|(_, tool)| upstream.accepts(tool)) {
            let Some(name) = servers.public_name(upstream, name) else { continue };
            if !client.is_offered(policy, Kind::Tool, &name)
                || own::serving(policy, client, &name).is_some()
            {
                continue;
            }
            let mut definition = tool.definition.clone();
            definition["name"] = name.as_str().into();
            // Such a schema would make a client of the handshake era refuse the whole list.
            if client.era != catalog.era
                && client.era == Era::Handshake
                && definition["outputSchema"]["type"] != "object"
            {
                wire::take(&mut definition, "outputSchema");
            }
            own::amend(policy, client, &mut definition);
            definition["name"] = short_names::listed(name).into();
            servers.active.for_agent.mask_json(&mut definition);
            tools.push(definition);
        }
    }
    Ok(Value::from_iter([("tools", tools)]))
}

/// A list that is asked of the servers each time, since it may be a person's own.
#[derive(Clone, Copy)]
pub(super) struct ListKind {
    method: &'static str,
    capability: &'static str,
    /// The member of the result that holds the items.
    items: &'static str,
    /// The member of an item by which it is granted.
    name: &'static str,
    kind: Kind,
}

const PROMPTS: ListKind = ListKind {
    method: "prompts/list",
    capability: "prompts",
    items: "prompts",
    name: "name",
    kind: Kind::Prompt,
};
pub(super) const RESOURCES: ListKind = ListKind {
    method: "resources/list",
    capability: "resources",
    items: "resources",
    name: "uri",
    kind: Kind::Resource,
};
pub(super) const TEMPLATES: ListKind = ListKind {
    method: "resources/templates/list",
    items: "resourceTemplates",
    name: "uriTemplate",
    ..RESOURCES
};

impl ListKind {
    pub(super) fn of(method: &str) -> Option<Self> {
        [PROMPTS, RESOURCES, TEMPLATES].into_iter().find(|list| list.method == method)
    }

    pub(super) async fn gather(self, doors: &Arc<Doors>, client: &Client) -> Result<Value> {
        let servers = current_servers(doors, client.run.team()).await?;
        let (policy, mut items) = (&servers.active.policy, Vec::new());
        if policy.offers_any(client.agent(), self.kind) {
            if let Some(suspension) = doors.gate.runs.confirm(&client.caller, &client.run).await? {
                return Err(Error::Refused(suspension));
            }
            let lists = servers.upstreams.iter().map(|upstream| self.ask(doors, client, upstream));
            for (upstream, list) in servers.upstreams.iter().zip(join_all(lists).await) {
                for (own, mut item) in list {
                    let Some(name) = servers.public_name(upstream, &own) else { continue };
                    if client.is_offered(policy, self.kind, &name) {
                        // A resource keeps its URI, because results link to it by that.
                        if self.kind == Kind::Prompt {
                            item["name"] = name.into();
                        }
                        servers.active.for_agent.mask_json(&mut item);
                        items.push(item);
                    }
                }
            }
        }
        Ok(Value::from_iter([(self.items, items)]))
    }

    /// One server's items, each with its name. A server that fails has none, and the others serve.
    pub(super) async fn ask(
        self,
        doors: &Arc<Doors>,
        client: &Client,
        upstream: &Upstream,
    ) -> Vec<(String, Value)> {
        let catalog = upstream.shown(doors, client).await;
        if catalog.is_none_or(|catalog| catalog.capabilities.get(self.capability).is_none()) {
            return Vec::new();
        }
        let Ok(access) = upstream.access(doors, client).await else { return Vec::new() };
        let list = async {
            upstream.link(doors, client, &access).await?.list(self.method, self.items).await
        };
        let items = within(list).await.inspect_err(|fault| {
            tracing::debug!(server = upstream.server.name, %fault, "a server gave no list");
        });
        let named = |item: Value| Some((item[self.name].as_str()?.to_owned(), item));
        items.unwrap_or_default().into_iter().filter_map(named).collect()
    }
}
