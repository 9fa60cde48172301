//! Runs, and who may act in or read one.

pub(crate) mod children;
pub(crate) mod close;
pub(crate) mod hosting;
pub(crate) mod index;
pub(crate) mod open;
pub(crate) mod positions;
pub(crate) mod state;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_policy::{History, json};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use self::state::RunRow;
use crate::database::state::Slot;
use crate::installation::keyring::Sealed;
use crate::{Caller, Error, Gate, PersonToken, Result, RunFilter, RunState, Runs};

/// Far more than most values take as text.
const BYTES_PER_VALUE: usize = 100;

pub(crate) type Cache = quick_cache::sync::Cache<Uuid, Arc<Run>, RunWeight>;

#[derive(Clone)]
pub(crate) struct RunWeight;

impl quick_cache::Weighter<Uuid, Arc<Run>> for RunWeight {
    fn weight(&self, _: &Uuid, run: &Arc<Run>) -> u64 {
        run.weight as u64
    }
}

pub(crate) fn cache() -> Cache {
    Cache::with_weighter(1000, 24 << 20, RunWeight)
}

/// What whoever opens a run says about it. It is fixed for the run.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("required" = ["agent"]))]
pub struct Brief {
    /// The agent that acts in the run, or null if each call names its own.
    // This way of reading it refuses a body that simply leaves it out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub agent: Option<String>,
    /// A title for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The caller's own name for this piece of work. Runs that share one share a separation of duties.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_ref: Option<String>,
    /// What the person asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Facts for rules, which read them as `run.context`.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "json::object")]
    pub context: Option<Map<String, Value>>,
    /// With an agent key: the OIDC token of the person whom the run is for. It is never recorded.
    #[serde(default, skip_serializing)]
    pub person_token: Option<String>,
}

/// A run that a caller may act in.
pub struct Run {
    /// Its state at some time: only what is fixed at the opening can be relied on.
    pub(crate) opening: RunState,
    pub(crate) slot: Slot<RunRow>,
    pub(crate) facts: doorward_policy::Run,
    /// About how much memory it takes, in bytes.
    weight: usize,
    pub(crate) token: Option<Arc<PersonToken>>,
    pub(crate) history_slot: Slot<Arc<History>>,
    /// The tree's history as last seen. A verdict that read it claims that it still holds.
    pub(crate) history: Mutex<Arc<History>>,
}

impl Run {
    fn new(opening: RunState, (brief, token): Confidential, brief_bytes: usize) -> Self {
        let Brief { label, external_ref, prompt, context, .. } = brief;
        let (id, root) = (opening.id.to_string(), opening.root().to_string());
        let values: usize = context.iter().flat_map(Map::values).map(count_values).sum();
        Self {
            slot: RunRow::slot(opening.id),
            history_slot: history_slot(opening.root()),
            facts: doorward_policy::Run {
                id,
                root,
                label,
                external_ref,
                prompt,
                context: context.unwrap_or_default(),
            },
            opening,
            weight: 2000 + brief_bytes + values * BYTES_PER_VALUE,
            token,
            history: Mutex::default(),
        }
    }

    pub fn id(&self) -> Uuid {
        self.opening.id
    }

    /// What was said of it when it was opened, unmasked.
    pub fn facts(&self) -> &doorward_policy::Run {
        &self.facts
    }

    pub fn agent(&self) -> Option<&str> {
        self.opening.agent.as_deref()
    }
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(members) => members.values().map(count_values).sum(),
        _ => 0,
    }
}

fn history_slot(root: Uuid) -> Slot<Arc<History>> {
    Slot::new(format!("history/{root}"))
}

/// Rules need the brief unmasked, and an exchange needs the person's token.
type Confidential = (Brief, Option<Arc<PersonToken>>);

/// Holds what is [`Confidential`]: sealed, and only while the run is open.
fn brief_slot(run: Uuid) -> Slot<Sealed> {
    Slot::new(format!("brief/{run}"))
}

impl Gate {
    /// The run `id`, if the caller may act in it.
    pub async fn run(&self, caller: &Caller, id: Uuid) -> Result<Arc<Run>> {
        self.load_run(id)
            .await?
            .filter(|run| caller.acts_in(&run.opening))
            .ok_or(Error::NotFound("run"))
    }

    /// The state of the run `id`, if the caller may read it.
    pub async fn readable_run(&self, caller: &Caller, id: Uuid) -> Result<RunState> {
        let run = self.read(move |connection| RunState::read(connection, id)).await?;
        let own = |run: &RunState| {
            caller.require_person().is_ok_and(|person| person.name == run.person.name)
        };
        match run {
            Some(run) if caller.acts_in(&run) || own(&run) || self.is_auditor(caller).await? => {
                Ok(run)
            }
            _ => Err(Error::NotFound("run")),
        }
    }

    /// The runs that `filter` admits, among those that the caller may read.
    pub async fn readable_runs(&self, caller: &Caller, mut filter: RunFilter) -> Result<Runs> {
        let person = &caller.require_person()?.name;
        if !self.is_auditor(caller).await? {
            if filter.person.is_some_and(|other| other.to_lowercase() != *person) {
                return Err(Error::forbidden(
                    "only an administrator or an auditor reads other people's runs",
                ));
            }
            filter.person = Some(person.clone());
        }
        self.audit(move |reader| reader.runs(&filter)).await
    }

    pub(crate) async fn load_run(&self, id: Uuid) -> Result<Option<Arc<Run>>> {
        if let Some(run) = self.runs.get(&id) {
            return Ok(Some(run));
        }
        let keyring = self.keyring.clone();
        let load = self.read(move |connection| {
            // The brief is read first: if it has gone, the state read after it says closed.
            let sealed = brief_slot(id).read(connection)?;
            let Some(opening) = RunState::read(connection, id)? else { return Ok(None) };
            let run = match sealed {
                Some(sealed) => {
                    Run::new(opening, keyring.unseal(brief_slot(id).key(), &sealed)?, sealed.len())
                }
                None if opening.closed.is_some() => Run::new(opening, Default::default(), 0),
                None => {
                    return Err(Error::damaged(format!(
                        "the brief of the open run {id} is missing"
                    )));
                }
            };
            Ok(Some(Arc::new(run)))
        });
        Ok(load.await?.inspect(|run| self.runs.insert(id, run.clone())))
    }
}

/// `time + wait`, where a wait of more than a century is as good as one.
pub(crate) fn later(time: DateTime<Utc>, wait: Duration) -> DateTime<Utc> {
    time + wait.min(Duration::from_hours(100 * 365 * 24))
}
