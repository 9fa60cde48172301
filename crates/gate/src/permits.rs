//! What every door needs of the gate: a run for its caller, a first answer, and word of a suspension.

mod ticket;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

pub use self::ticket::Paused;
use crate::database::state::Slot;
use crate::runs::open::Occasion;
use crate::runs::positions;
use crate::{
    Brief, Caller, Conflict, Decision, Error, Findings, Gate, Record, Request, Result, Run,
};

const POLL: Duration = Duration::from_millis(50);

/// The run that the doors keep for a credential and an agent. It may have closed since.
pub(crate) type Cache = quick_cache::sync::Cache<(String, String), Arc<Run>>;

pub(crate) fn cache() -> Cache {
    Cache::new(4096)
}

impl Gate {
    /// The run in which a door's caller acts: a token's own, or the one kept for a key on all nodes.
    /// `agent` chooses among a key's agents, and is needed only where there is a choice.
    pub async fn door_run(&self, caller: &Caller, agent: Option<&str>) -> Result<Arc<Run>> {
        if let Some(id) = caller.run() {
            return self.run(caller, id).await;
        }
        caller.require_fit_for_agents()?;
        let owner = owner(caller, agent)?;
        if let Some(run) = self.door_runs.get(&owner) {
            return Ok(run);
        }
        let slot = Slot::new(format!("door-run/{}/{}", owner.0, owner.1));
        let brief = Brief { agent: Some(owner.1.clone()), ..Brief::default() };
        let run = Box::pin(self.open_on(Occasion::ForDoors(&slot), caller, brief)).await?;
        self.door_runs.insert(owner, run.clone());
        Ok(run)
    }

    /// [`Self::check`] in the caller's [`Self::door_run`]. A key whose run has closed gets a new one.
    pub async fn door_check(
        &self,
        caller: &Caller,
        request: Request<'_>,
    ) -> Result<(Decision, Arc<Run>)> {
        self.door_check_with(caller, request, &Findings::default()).await
    }

    /// [`Self::door_check`] with what the door has found out about the call.
    pub async fn door_check_with(
        &self,
        caller: &Caller,
        request: Request<'_>,
        findings: &Findings,
    ) -> Result<(Decision, Arc<Run>)> {
        loop {
            let run = self.door_run(caller, request.agent).await?;
            match self.check_with(caller, &run, request, findings).await {
                Ok(decision) => return Ok((decision, run)),
                Err(error) => self.renew_door_run(caller, request.agent, error)?,
            }
        }
    }

    /// Passes `error` on, unless it says that a key's run has closed: the next one is then new.
    pub(crate) fn renew_door_run(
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
        self.door_runs.remove(&owner(caller, agent)?);
        Ok(())
    }

    /// For what a door serves without a check, such as a list: fails if the caller's key has been
    /// revoked, or its token's run has closed.
    pub async fn door_admit(&self, caller: &Caller, run: &Run) -> Result<()> {
        self.confirm_live(caller).await?;
        if caller.run().is_none() {
            return Ok(());
        }
        let slot = run.slot.clone();
        let state = self.read(move |connection| slot.read(connection)).await?;
        state
            .filter(|run| run.closed.is_none())
            .map(drop)
            .ok_or_else(crate::runs::close::closed_error)
    }

    /// For what a door asks of a server without a check.
    pub async fn require_unsuspended(&self, run: &Run) -> Result<()> {
        require_active(&self.suspensions().await?, run)
    }

    /// The recorded result of the call `id`, for a repeated idempotency key. While the first
    /// request may still be at work, waits up to `wait` for it.
    pub async fn first_result(
        &self,
        run: &Run,
        id: Uuid,
        wait: Duration,
    ) -> Result<Option<Record>> {
        let call = self.allowed_call(run.id(), id).await?;
        let (run, n, deadline) = (run.id(), call.n, Instant::now() + wait);
        loop {
            let found = self
                .read(move |connection| {
                    let call = positions::read(connection, run, n..n + 1)?.pop();
                    let result = call.and_then(|call| call.result);
                    result.map(|seq| Record::read(connection, seq)).transpose()
                })
                .await?;
            if found.is_some() || Instant::now() >= deadline {
                return Ok(found);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Completes once `run` is suspended, on this node or another, so that work in flight can be
    /// ended. Gives the reason.
    pub async fn suspension_of(&self, run: &Run) -> Arc<str> {
        let mut changes = self.suspended.subscribe();
        loop {
            // The call was just allowed, so what is known now is either older or a new suspension.
            let known = changes
                .borrow_and_update()
                .objection(run.agent().unwrap_or_default(), &run.opening);
            if known.is_some()
                && let Ok(Some(objection)) = self
                    .suspensions()
                    .await
                    .map(|now| now.objection(run.agent().unwrap_or_default(), &run.opening))
            {
                return objection.reason;
            }
            if known.is_some() {
                tokio::time::sleep(POLL).await;
            } else {
                let _ = changes.changed().await;
            }
        }
    }
}

pub(crate) fn require_active(suspensions: &crate::Suspensions, run: &Run) -> Result<()> {
    suspensions
        .objection(run.agent().unwrap_or_default(), &run.opening)
        .map(Error::Refused)
        .map_or(Ok(()), Err)
}

fn owner(caller: &Caller, agent: Option<&str>) -> Result<(String, String)> {
    let choice = || {
        Error::Invalid(
            "this key acts as more than one agent; name one in the header `Doorward-Agent`".into(),
        )
    };
    Ok((caller.holder(), agent.or(caller.only_agent()).ok_or_else(choice)?.to_owned()))
}
