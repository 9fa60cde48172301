//! Tool definitions are pinned when their server is first seen. Any other waits for a person.

mod difference;
mod digest;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType};
use doorward_policy::team_in;
use doorward_store::Order;
use doorward_value::{Value, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::difference::Difference;
use self::digest::digest_of;
use crate::ActivePolicy;
use crate::changes::Proposal;
use crate::database::Database;
use crate::database::state::{self, Slot};
use crate::database::transaction::Transaction;
use crate::log::attachment::Attachment;
use crate::task::blocking;
use crate::{Caller, ChangeKind, Conflict, Error, Policies, Result};

const PREFIX: &str = "pins/";
/// A server that keeps inventing definitions gets no more room than this.
const MAX_WAITING: usize = 2000;

/// A tool as a server described it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    tool: String,
    /// The protocol era in which it was described. A server may word a tool differently in each.
    era: String,
    /// Of the definition with its sets in order, and with the server's name.
    digest: String,
    /// As JSON text, masked before it is stored.
    text: String,
    /// The person with whose credential it was first seen. A server may word a tool differently for each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    viewer: Option<String>,
    /// False if release 1 pinned it, whose digests depend on the order of a schema's sets.
    #[serde(default)]
    has_sorted_sets: bool,
}

impl Definition {
    pub fn new(server: &str, era: &str, tool: &str, definition: &Value) -> Self {
        Self {
            tool: tool.into(),
            era: era.into(),
            digest: digest_of(server, definition.clone()),
            text: json::canonical(definition),
            viewer: None,
            has_sorted_sets: true,
        }
    }

    pub fn seen_by(self, person: Option<&str>) -> Self {
        Self { viewer: person.map(str::to_owned), ..self }
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    fn value(&self) -> Value {
        json::parse(self.text.as_bytes()).unwrap_or_default()
    }
}

/// What is known of one server's tools.
#[derive(Clone, Serialize, Deserialize)]
struct ServerPins {
    server: String,
    accepted: Vec<Definition>,
    /// By digest, each with the time at which it was first seen.
    waiting: BTreeMap<String, (Definition, DateTime<Utc>)>,
}

/// A definition that is withheld until a person accepts it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolChange {
    /// Names this exact definition, so that what is accepted is what was seen.
    pub id: String,
    pub server: String,
    /// The server's own name for the tool.
    pub tool: String,
    /// Whether the server had no such tool before.
    pub new: bool,
    pub seen: DateTime<Utc>,
    pub differences: Vec<Difference>,
}

impl ServerPins {
    fn slot(server: &str) -> Slot<Self> {
        Slot::new(format!("{PREFIX}{server}"))
    }

    fn digests(&self) -> HashSet<String> {
        let older = self.accepted.iter().filter(|it| !it.has_sorted_sets);
        let older = older.map(|it| digest_of(&self.server, it.value()));
        self.accepted.iter().map(|definition| definition.digest.clone()).chain(older).collect()
    }

    /// Those of `seen` that are neither accepted nor waiting, each once, as far as there is room.
    fn unknown(&self, mut seen: Vec<Definition>, room: usize) -> Vec<Definition> {
        let mut known = self.digests();
        seen.retain(|it| !self.waiting.contains_key(&it.digest) && known.insert(it.digest.clone()));
        seen.truncate(room.saturating_sub(self.waiting.len()));
        seen
    }

    fn changes(&self) -> impl Iterator<Item = ToolChange> {
        self.waiting.values().map(|(definition, seen)| {
            let namesakes = self.accepted.iter().filter(|it| it.tool == definition.tool);
            let before = namesakes.max_by_key(|it| it.era == definition.era).map(Definition::value);
            ToolChange {
                id: definition.digest.clone(),
                server: self.server.clone(),
                tool: definition.tool.clone(),
                new: before.is_none(),
                seen: *seen,
                differences: Difference::between(before.as_ref(), &definition.value()),
            }
        })
    }

    fn accept(&mut self, ids: &HashSet<String>) -> Vec<Definition> {
        let taken: Vec<_> = ids.iter().filter_map(|id| Some(self.waiting.remove(id)?.0)).collect();
        let replaced: HashSet<_> = taken.iter().map(|it| (&it.tool, &it.era, &it.viewer)).collect();
        self.accepted.retain(|it| !replaced.contains(&(&it.tool, &it.era, &it.viewer)));
        self.accepted.extend(taken.iter().cloned());
        taken
    }
}

fn not_waiting() -> Error {
    let reason = "no waiting change has that id: it was accepted, or the server changed the tool again; read the changes again";
    Error::conflict(Conflict::ChangeNotWaiting, reason)
}

/// Appends `event`, with `definitions` as its payload.
fn append(transaction: &mut Transaction, event: Event, server: &str, definitions: &[Definition]) {
    let tools: Vec<_> = definitions.iter().map(Definition::value).collect();
    let event = Event { team: team_in(server).map(Into::into), ..event };
    let event = event.with("server", server).with("tools", tools.len());
    transaction.append(event, Some(Attachment::new(&doorward_value::json!({"tools": tools}))));
}

/// Keeps each server's tools to the definitions that were accepted.
pub struct Pins {
    db: Arc<Database>,
    policies: Arc<Policies>,
}

impl Pins {
    pub(crate) fn new(db: &Arc<Database>, policies: &Arc<Policies>) -> Self {
        Self { db: db.clone(), policies: policies.clone() }
    }

    /// Notes what `server` offers now, and the digests of what it has stopped offering.
    /// Gives the digests of the definitions that agents may see.
    pub async fn note(
        &self,
        server: &str,
        mut seen: Vec<Definition>,
        mut gone: Vec<String>,
    ) -> Result<HashSet<String>> {
        let (slot, server) = (ServerPins::slot(server), server.to_owned());
        let reading = slot.clone();
        if let Some(pins) = self.db.read(move |connection| reading.read(connection)).await? {
            gone.retain(|digest| pins.waiting.contains_key(digest));
            seen = pins.unknown(seen, MAX_WAITING);
            if seen.is_empty() && gone.is_empty() {
                return Ok(pins.digests());
            }
        }
        let redactor = self.policies.known_in(team_in(&server)).await?.redactor.clone();
        let seen = blocking(move || {
            for definition in &mut seen {
                let mut value = definition.value();
                redactor.mask_json(&mut value);
                definition.text = value.to_string();
                definition.tool = redactor.mask(&definition.tool).into_owned();
            }
            Ok(seen)
        });
        let seen = seen.await?;
        let step = move |transaction: &mut Transaction| {
            let known = transaction.get(&slot)?.cloned();
            let first_sight = known.is_none();
            let mut pins = known.unwrap_or(ServerPins {
                server,
                accepted: Vec::new(),
                waiting: BTreeMap::new(),
            });
            gone.iter().for_each(|digest| drop(pins.waiting.remove(digest)));
            let new = pins.unknown(seen, if first_sight { usize::MAX } else { MAX_WAITING });
            if first_sight {
                append(transaction, Event::new(EventType::ToolsPinned), &pins.server, &new);
                pins.accepted = new;
            } else if !new.is_empty() {
                append(transaction, Event::new(EventType::ToolsWithheld), &pins.server, &new);
                let now = transaction.now;
                pins.waiting.extend(new.into_iter().map(|it| (it.digest.clone(), (it, now))));
            }
            let digests = pins.digests();
            transaction.put(&slot, pins);
            Ok(digests)
        };
        self.db.sequencer.control(step).await
    }

    /// The digests of the definitions of `server` that wait for a person, whichever node saw them.
    /// They are those that were seen with the credential of `viewer`, or with no person's.
    pub async fn waiting(&self, server: &str, viewer: Option<&str>) -> Result<Vec<String>> {
        let slot = ServerPins::slot(server);
        let pins = self.db.read(move |connection| slot.read(connection)).await?;
        let waiting = pins.into_iter().flat_map(|pins| pins.waiting.into_values());
        Ok(waiting
            .filter(|(it, _)| it.viewer.as_deref() == viewer)
            .map(|(it, _)| it.digest)
            .collect())
    }

    /// The server and the tool of the change `id`, if it has been accepted and still holds.
    pub async fn accepted(&self, caller: &Caller, id: &str) -> Result<Option<(String, String)>> {
        let purview = self.policies.purview(caller).await?.require_any()?;
        let servers = self.all_pins().await?.into_iter();
        Ok(servers.filter(|pins| purview.covers_name(&pins.server)).find_map(
            |ServerPins { server, accepted, .. }| {
                Some((server, accepted.into_iter().find(|it| it.digest == id)?.tool))
            },
        ))
    }

    /// The definitions that wait for a person, by server and tool.
    pub async fn changes(&self, caller: &Caller) -> Result<Vec<ToolChange>> {
        let (purview, mut changes) =
            (self.policies.purview(caller).await?.require_any()?, Vec::new());
        for pins in self.all_pins().await? {
            let is_wanted = !pins.waiting.is_empty() && purview.covers_name(&pins.server);
            let has_it = |active: Arc<ActivePolicy>| {
                active.policy.servers().iter().any(|it| it.name == pins.server)
            };
            if is_wanted && self.policies.active_for(&pins.server).await.is_ok_and(has_it) {
                changes.extend(pins.changes());
            }
        }
        changes.sort_by(|a, b| (&a.server, &a.tool).cmp(&(&b.server, &b.tool)));
        Ok(changes)
    }

    /// Accepts the changes with these ids: all of them or, if one is no longer waiting, none.
    pub async fn accept(&self, caller: &Caller, ids: Vec<String>) -> Result<()> {
        let ids: HashSet<_> = ids.into_iter().collect();
        let mut servers = self.all_pins().await?;
        if let Err(refusal) = caller.require_admin() {
            let purview = self.policies.purview(caller).await?;
            servers.retain(|pins| purview.leads(team_in(&pins.server)));
            if servers.is_empty() {
                return Err(refusal);
            }
        }
        servers.retain(|pins| ids.iter().any(|id| pins.waiting.contains_key(id)));
        let waiting: Vec<_> = servers
            .iter()
            .flat_map(ServerPins::changes)
            .filter(|it| ids.contains(&it.id))
            .collect();
        if waiting.len() != ids.len() {
            return Err(not_waiting());
        }
        let basis = (!ids.is_empty()).then(String::new);
        let proposal = Proposal::new(ChangeKind::AcceptTools, BTreeSet::from_iter(&ids))
            .based_on(|_| Ok(basis));
        let details = blocking(move || Ok(difference::for_approver(&waiting)));
        let accept = move |transaction: &mut Transaction, event: Event| {
            let mut accepted = Vec::new();
            for ServerPins { server, .. } in &servers {
                if let Some(mut pins) = transaction.get(&ServerPins::slot(server))?.cloned() {
                    accepted.push((pins.accept(&ids), pins));
                }
            }
            if accepted.iter().map(|(taken, _)| taken.len()).sum::<usize>() != ids.len() {
                return Err(not_waiting());
            }
            for (taken, pins) in accepted {
                let ids: Vec<_> = taken.iter().map(Definition::digest).collect();
                append(transaction, event.clone().with("changes", ids), &pins.server, &taken);
                transaction.put(&ServerPins::slot(&pins.server), pins);
            }
            Ok(())
        };
        self.policies
            .change(caller, proposal, details, Event::new(EventType::ToolsAccepted), accept)
            .await
    }

    async fn all_pins(&self) -> Result<Vec<ServerPins>> {
        self.db
            .read(|connection| {
                let rows = state::scan(connection, PREFIX, Order::Ascending, u32::MAX)?;
                rows.iter().map(state::decode).collect()
            })
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_first_release_pinned_is_still_accepted() {
        let text = r#"{"inputSchema":{"required":["to","body"]},"name":"send"}"#;
        let old = doorward_value::json!({"tool": "send", "era": "handshake", "digest": "another", "text": text});
        let pins = doorward_value::json!({"server": "mail", "accepted": [old], "waiting": {}});
        let pins: ServerPins = pins.read().unwrap();
        let seen = Definition::new("mail", "handshake", "send", &text.parse().unwrap());
        assert!(pins.digests().contains(seen.digest()));
    }
}
