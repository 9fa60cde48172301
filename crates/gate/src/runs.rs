//! Runs, and who may act in or read one.

pub(crate) mod brief;
pub(crate) mod children;
pub(crate) mod close;
pub(crate) mod conversations;
pub(crate) mod for_doors;
pub(crate) mod halt;
pub(crate) mod hosting;
pub mod index;
pub(crate) mod open;
pub mod positions;
pub(crate) mod prompts;
pub(crate) mod state;

use std::sync::Arc;

use doorward_policy::History;
use doorward_value::{Map, Value};
use parking_lot::Mutex;

use uuid::Uuid;

use self::brief::{Brief, BriefDigest, RunReach};
use self::state::RunRow;
use crate::database::Database;
use crate::database::state::Slot;
use crate::installation::keyring::Sealed;
use crate::masks::stored::MaskTally;
use crate::{Caller, Error, Keyring, KillSwitch, PersonToken, Policies, Result, RunState};

pub(crate) const RUN_TOKEN_PREFIX: &str = "dwr_";
/// Far more than most values take as text.
const BYTES_PER_VALUE: usize = 100;

#[derive(Clone)]
struct RunWeight;

impl quick_cache::Weighter<Uuid, Arc<Run>> for RunWeight {
    fn weight(&self, _: &Uuid, run: &Arc<Run>) -> u64 {
        run.weight as u64
    }
}

/// A run that a caller may act in.
pub struct Run {
    /// Its state at some time: only what is fixed at the opening can be relied on.
    pub(crate) opening: RunState,
    pub(crate) slot: Slot<RunRow>,
    pub(crate) facts: doorward_policy::RunFacts,
    pub(crate) reach: RunReach,
    /// About how much memory it takes, in bytes.
    weight: usize,
    pub(crate) token: Option<Arc<PersonToken>>,
    pub(crate) history_slot: Slot<Arc<History>>,
    pub(crate) masks_slot: Slot<MaskTally>,
    /// The tree's history as last seen. A verdict that read it claims that it still holds.
    pub(crate) history: Mutex<Arc<History>>,
}

impl Run {
    /// A closed run has no `confidential`.
    fn new(
        keyring: &Keyring,
        opening: RunState,
        confidential: Option<Confidential>,
        brief_bytes: usize,
    ) -> Self {
        let is_open = confidential.is_some();
        let (brief, token) = confidential.unwrap_or_default();
        let Brief { label, external_ref, prompt, context, .. } = brief;
        let (id, root) = (opening.id.to_string(), opening.root().to_string());
        let values: usize = context.iter().flat_map(Map::values).map(count_values).sum();
        let context = context.unwrap_or_default();
        let facts = doorward_policy::RunFacts { id, root, label, external_ref, prompt, context };
        Self {
            slot: RunRow::slot(opening.id),
            history_slot: history_slot(opening.root()),
            masks_slot: MaskTally::slot(opening.root()),
            reach: RunReach {
                run: opening.id,
                brief: is_open.then(|| BriefDigest::of(keyring, &facts)),
            },
            facts,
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
    pub fn facts(&self) -> &doorward_policy::RunFacts {
        &self.facts
    }

    pub fn is_remote(&self) -> bool {
        self.opening.remote
    }

    pub fn team(&self) -> Option<&str> {
        self.opening.team.as_deref()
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

/// Opens, finds and closes runs.
pub struct Runs {
    db: Arc<Database>,
    policies: Arc<Policies>,
    kill_switch: Arc<KillSwitch>,
    cache: quick_cache::sync::Cache<Uuid, Arc<Run>, RunWeight>,
    /// By its slot, a run that the doors keep. It may have closed since.
    for_doors: quick_cache::sync::Cache<Arc<str>, Arc<Run>>,
}

impl Runs {
    pub(crate) fn new(
        db: &Arc<Database>,
        policies: &Arc<Policies>,
        kill_switch: &Arc<KillSwitch>,
    ) -> Self {
        Self {
            db: db.clone(),
            policies: policies.clone(),
            kill_switch: kill_switch.clone(),
            cache: quick_cache::sync::Cache::with_weighter(1000, 24 << 20, RunWeight),
            for_doors: quick_cache::sync::Cache::new(4096),
        }
    }

    /// The run `id`, if the caller may act in it.
    pub async fn get(&self, caller: &Caller, id: Uuid) -> Result<Arc<Run>> {
        self.load(id)
            .await?
            .filter(|run| caller.acts_in(&run.opening))
            .ok_or(Error::NotFound("run"))
    }

    /// The state of the run `id`, if the caller may read it.
    pub async fn readable(&self, caller: &Caller, id: Uuid) -> Result<RunState> {
        let run = self.db.read(move |connection| RunState::read(connection, id)).await?;
        let own = |run: &RunState| {
            caller.require_person().is_ok_and(|person| person.name == run.person.name)
        };
        match run {
            Some(run)
                if caller.acts_in(&run)
                    || own(&run)
                    || self.policies.purview(caller).await?.covers(run.team.as_deref()) =>
            {
                Ok(run)
            }
            _ => Err(Error::NotFound("run")),
        }
    }

    /// Derived rather than stored, so the database holds nothing that opens a run.
    pub(crate) fn token(&self, run: Uuid) -> String {
        let tag = self.db.keyring.tag("run token", &[run.as_bytes()]);
        format!("{RUN_TOKEN_PREFIX}{}{}", run.simple(), hex::encode(&tag[..16]))
    }

    pub(crate) async fn load(&self, id: Uuid) -> Result<Option<Arc<Run>>> {
        if let Some(run) = self.cache.get(&id) {
            return Ok(Some(run));
        }
        let keyring = self.db.keyring.clone();
        let load = self.db.read(move |connection| {
            // The brief is read first: if it has gone, the state read after it says closed.
            let sealed = brief_slot(id).read(connection)?;
            let Some(opening) = RunState::read(connection, id)? else { return Ok(None) };
            let sealed = match opening.briefed {
                Some(_) => brief_slot(id).read(connection)?.or(sealed),
                None => sealed,
            };
            let run = match sealed {
                Some(sealed) => {
                    let confidential = keyring.unseal(brief_slot(id).key(), &sealed)?;
                    Run::new(&keyring, opening, Some(confidential), sealed.len())
                }
                None if opening.closed.is_some() => Run::new(&keyring, opening, None, 0),
                None => {
                    return Err(Error::damaged(format!(
                        "the brief of the open run {id} is missing"
                    )));
                }
            };
            Ok(Some(Arc::new(run)))
        });
        Ok(load.await?.inspect(|run| self.remember(run)))
    }

    /// A provisional run is read afresh each time, since any node may give it its brief.
    fn remember(&self, run: &Arc<Run>) {
        if !run.opening.provisional {
            self.cache.insert(run.id(), run.clone());
        }
    }
}
