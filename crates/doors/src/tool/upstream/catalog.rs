//! A server's tools, as one link saw them at one time.

use std::sync::Arc;
use std::time::Instant;

use doorward_gate::Definition;
use doorward_value::Value;
use indexmap::IndexMap;

use super::{ServerFault, ServerLink};
use crate::tool::headers::Mirrors;
use crate::tool::wire::Era;

pub(in crate::tool) struct Catalog {
    pub(in crate::tool) era: Era,
    pub(in crate::tool) capabilities: Value,
    /// By the server's own names, in its order.
    pub(in crate::tool) tools: IndexMap<String, Arc<ListedTool>>,
    pub(super) listed: Instant,
}

pub(in crate::tool) struct ListedTool {
    pub(in crate::tool) definition: Value,
    pub(in crate::tool) mirrors: Mirrors,
    pub(super) pin: Definition,
}

impl Catalog {
    /// With `is_personal`, the credential on a person's link is that person's.
    pub(super) async fn fetch(link: &ServerLink, is_personal: bool) -> Result<Self, ServerFault> {
        let listed = match link.list("tools/list", "tools").await {
            // It is asked all the same, since some servers declare less than they have.
            Err(ServerFault::Failed(_)) if link.capabilities.get("tools").is_none() => Vec::new(),
            listed => listed?,
        };
        let viewer = link.credential().and(link.board.person.as_deref());
        let tool = |definition: Value| {
            let name = definition["name"].as_str().filter(|name| is_callable(name))?.to_owned();
            let pin = Definition::new(&link.board.server, link.era.as_str(), &name, &definition);
            let pin = pin.seen_by(viewer.filter(|_| is_personal));
            Some((
                name,
                Arc::new(ListedTool { mirrors: Mirrors::of(&definition), definition, pin }),
            ))
        };
        Ok(Self {
            era: link.era,
            capabilities: link.capabilities.clone(),
            tools: listed.into_iter().filter_map(tool).collect(),
            listed: Instant::now(),
        })
    }

    pub(super) fn digests(&self) -> impl Iterator<Item = &str> {
        self.tools.values().map(|tool| tool.pin.digest())
    }
}

/// MCP keeps names within 128 characters. After an `@`, the policy would read a version.
fn is_callable(name: &str) -> bool {
    (1..=128).contains(&name.len()) && !name.contains(|it: char| it.is_control() || it == '@')
}
