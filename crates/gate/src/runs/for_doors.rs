//! The run that the doors keep for a caller who has opened none.

use std::sync::Arc;

use super::open::RunOrigin;
use super::{Brief, Run, Runs};
use crate::database::state::Slot;
use crate::{Caller, Conflict, Error, Result};

impl Runs {
    /// The run in which a door's caller acts: a token's own, or the one kept for a key on all nodes.
    /// `agent` chooses among a key's agents, and is needed only where there is a choice.
    pub async fn for_door(&self, caller: &Caller, agent: Option<&str>) -> Result<Arc<Run>> {
        if let Some(id) = caller.run() {
            return self.get(caller, id).await;
        }
        caller.require_fit_for_agents()?;
        let owner = owner(caller, agent)?;
        if let Some(run) = self.for_doors.get(&owner) {
            return Ok(run);
        }
        let slot = Slot::new(format!("door-run/{}/{}", owner.0, owner.1));
        let brief = Brief { agent: Some(owner.1.clone()), ..Brief::default() };
        let run = Box::pin(self.open_on(RunOrigin::ForDoors(&slot), caller, brief)).await?;
        self.for_doors.insert(owner, run.clone());
        Ok(run)
    }

    /// Passes `error` on, unless it says that a key's run has closed: the next one is then new.
    pub(crate) fn renew_for_door(
        &self,
        caller: &Caller,
        agent: Option<&str>,
        error: Error,
    ) -> Result<()> {
        if !matches!(error, Error::Conflict { code: Conflict::RunClosed, .. })
            || caller.run().is_some()
        {
            return Err(error);
        }
        self.for_doors.remove(&owner(caller, agent)?);
        Ok(())
    }
}

fn owner(caller: &Caller, agent: Option<&str>) -> Result<(String, String)> {
    let choice = || {
        Error::Invalid(
            "this key acts as more than one agent; name one in the header `Doorward-Agent`".into(),
        )
    };
    Ok((caller.holder(), agent.or(caller.only_agent()).ok_or_else(choice)?.to_owned()))
}
