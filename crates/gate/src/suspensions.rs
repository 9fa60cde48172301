//! The kill switch. It is state, not policy, so applying a policy does not undo it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use doorward_ledger::{Event, EventType};
use doorward_policy::{Code, Layer, Objection};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::state::Slot;
use crate::runs::state::RunRow;
use crate::{Caller, Error, Gate, Result, RunState, name};

/// What to suspend or resume.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Agent(String),
    /// A run and its descendants.
    Run(Uuid),
    /// Everything. Its value must be `true`.
    All(bool),
}

/// What is suspended. Each entry stands until it is resumed by its own name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Suspensions {
    pub all: bool,
    pub agents: BTreeSet<String>,
    pub runs: BTreeSet<Uuid>,
}

pub(crate) fn slot() -> &'static Slot<Suspensions> {
    static SLOT: LazyLock<Slot<Suspensions>> = LazyLock::new(|| Slot::new("suspensions"));
    &SLOT
}

impl Suspensions {
    /// Why `agent` may not act in `run`, if it may not.
    pub fn objection(&self, agent: &str, run: &RunState) -> Option<Objection> {
        let (code, what) = if self.all {
            (Code::AgentNotActive, "All agents are".to_owned())
        } else if self.agents.contains(agent) {
            (Code::AgentNotActive, format!("The agent `{agent}` is"))
        } else if run.ancestors.iter().chain([&run.id]).any(|id| self.runs.contains(id)) {
            (Code::RunSuspended, "This run is".to_owned())
        } else {
            return None;
        };
        let reason = format!(
            "{what} suspended. Stop, and tell the person; only an administrator can lift this."
        );
        Some(Objection::deny(Layer::Identity, code, reason))
    }

    /// Whether anything changed.
    fn set(&mut self, target: &Target, suspended: bool) -> bool {
        match (target, suspended) {
            (Target::All(_), _) => std::mem::replace(&mut self.all, suspended) != suspended,
            (Target::Agent(agent), true) => self.agents.insert(agent.clone()),
            (Target::Agent(agent), false) => self.agents.remove(agent),
            (Target::Run(run), true) => self.runs.insert(*run),
            (Target::Run(run), false) => self.runs.remove(run),
        }
    }
}

impl Gate {
    /// Suspends or resumes `target`, from the very next call, and gives what is then suspended.
    pub async fn set_suspended(
        &self,
        caller: &Caller,
        target: Target,
        suspended: bool,
    ) -> Result<Suspensions> {
        caller.require_admin()?;
        match &target {
            Target::All(false) => return Err(Error::Invalid("`all` must be true".into())),
            Target::Agent(agent) => {
                name::check("the agent", agent)?;
                // A misspelt name must not look like a stopped agent.
                if suspended && self.active_policy().await?.policy.agent(agent).is_none() {
                    return Err(Error::NotFound("agent in the active policy"));
                }
            }
            _ => {}
        }
        let kind = if suspended { EventType::Suspended } else { EventType::Resumed };
        self.administer(
            caller,
            Event::new(kind).with("target", &target),
            move |transaction, event| {
                if let Target::Run(run) = target {
                    transaction.get(&RunRow::slot(run))?.ok_or(Error::NotFound("run"))?;
                }
                let mut suspensions = transaction.get(slot())?.cloned().unwrap_or_default();
                if suspensions.set(&target, suspended) {
                    transaction.append(event, None);
                    transaction.put(slot(), suspensions.clone());
                }
                Ok(suspensions)
            },
        )
        .await
    }

    /// What is suspended now. Work in flight on this node hears of any change.
    pub async fn suspensions(&self) -> Result<Suspensions> {
        let now = self.read(|connection| slot().read(connection)).await?.unwrap_or_default();
        self.suspended.send_if_modified(|known| std::mem::replace(known, now.clone()) != now);
        Ok(now)
    }
}
