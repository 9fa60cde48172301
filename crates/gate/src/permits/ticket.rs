//! What a door hands to a caller and takes back later, on any node.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_policy::json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::identity::caller;
use crate::installation::keyring::Sealed;
use crate::runs::state::RunRow;
use crate::{Caller, Error, Gate, Request, Result, Run, runs, suspensions};

/// An allowed call that has paused, and the door's own notes on it.
#[derive(Serialize, Deserialize)]
pub struct Paused<T> {
    pub call: Uuid,
    pub notes: T,
}

#[derive(Serialize, Deserialize)]
struct Ticket<T> {
    id: Uuid,
    run: Uuid,
    expires: DateTime<Utc>,
    paused: Paused<T>,
}

impl Gate {
    /// A tag on `text` that only this installation can make, and that differs for each caller.
    pub fn door_tag(&self, caller: &Caller, text: &str) -> String {
        let (holder, run) = (caller.holder(), caller.run().unwrap_or_default());
        self.keyring.fingerprint("door", &[holder.as_bytes(), run.as_bytes(), text.as_bytes()])
    }

    /// A ticket with which the caller can take up `request` again, once, within `patience`.
    pub fn pause(
        &self,
        caller: &Caller,
        run: &Run,
        request: Request,
        paused: Paused<impl Serialize>,
        patience: Duration,
    ) -> String {
        let expires = runs::later(Utc::now(), patience);
        let ticket = Ticket { id: Uuid::now_v7(), run: run.id(), expires, paused };
        self.keyring.seal(&self.binding(caller, request), &ticket).0
    }

    /// Spends a ticket of [`Self::pause`]. Nothing is judged or charged again, so the caller and
    /// the request have to be the same, and the run still free to act.
    pub async fn resume<T: DeserializeOwned>(
        &self,
        caller: &Caller,
        request: Request<'_>,
        ticket: &str,
    ) -> Result<(Paused<T>, Arc<Run>)> {
        caller.require_trusted(&*self.known_policy().await?)?;
        let refusal = |why: &str| Error::Invalid(format!("{why}; make the call afresh"));
        let Ticket { id, run, expires, paused } = self
            .keyring
            .unseal(&self.binding(caller, request), &Sealed(ticket.to_owned()))
            .map_err(|_| refusal("this state is not from the same call by the same caller"))?;
        let (run, key) = (self.run(caller, run).await?, caller.key_slot());
        let (spent, acting) = (Slot::new(format!("ticket/{id}")), run.clone());
        let spend = move |transaction: &mut Transaction| {
            caller::require_live(transaction, key.as_ref())?;
            for id in [acting.opening.root(), acting.id()] {
                if transaction.get(&RunRow::slot(id))?.is_none_or(|run| run.closed.is_some()) {
                    return Err(runs::close::closed_error());
                }
            }
            if let Some(suspensions) = transaction.get(suspensions::slot())? {
                super::require_active(suspensions, &acting)?;
            }
            if transaction.now >= expires || transaction.get(&spent)?.is_some() {
                return Err(refusal("this state has been used, or has expired"));
            }
            transaction.put_until(&spent, (), Some(expires));
            Ok(())
        };
        self.sequencer.run(Priority::Agent(0), Vec::new(), spend).await?;
        Ok((paused, run))
    }

    fn binding(&self, caller: &Caller, request: Request) -> String {
        let Request { kind, name, args, agent, .. } = request;
        let call = serde_json::json!([agent, kind, name, json::canonical(args)]);
        self.door_tag(caller, &call.to_string())
    }
}
