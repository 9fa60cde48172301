//! What a door hands to a caller and takes back later, on any node.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use doorward_value::json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Permits;
use super::permit::Permit;
use crate::calls::allowed::AllowedCall;
use crate::database::Database;
use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::installation::keyring::Sealed;
use crate::masks::restoration::Restoration;
use crate::masks::source::ValueSource;
use crate::{CallRequest, Caller, Error, Result, later};

#[derive(Serialize, Deserialize)]
struct Ticket<T> {
    id: Uuid,
    run: Uuid,
    expires: DateTime<Utc>,
    call: Uuid,
    source: ValueSource,
    /// The door's own.
    notes: T,
}

impl Permit {
    /// A ticket with which the caller can take up `request` again, once, within `patience`.
    pub fn pause(&self, request: CallRequest, notes: impl Serialize, patience: Duration) -> String {
        let Database { clock, keyring, .. } = &*self.permits.db;
        let expires = later(clock.now(), patience);
        let ticket = Ticket {
            id: clock.new_id(),
            run: self.run.id(),
            expires,
            call: self.id,
            source: self.masking.source.clone(),
            notes,
        };
        keyring.seal(&self.permits.binding(&self.caller, request), &ticket).0
    }
}

impl Permits {
    /// Spends a ticket of [`Permit::pause`]. Nothing is judged or charged again, so the caller and
    /// the request have to be the same, and the run still free to act.
    pub async fn resume<T: DeserializeOwned>(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        request: CallRequest<'_>,
        ticket: &str,
    ) -> Result<(Permit, T)> {
        let refusal = |why: &str| Error::Invalid(format!("{why}; make the call afresh"));
        let Ticket { id, run, expires, call: call_id, source, notes } = self
            .db
            .keyring
            .unseal(&self.binding(caller, request), &Sealed(ticket.to_owned()))
            .map_err(|_| refusal("this state is not from the same call by the same caller"))?;
        let (run, key) = (self.runs.get(caller, run).await?, caller.key_slot());
        let active = self.policies.known_in(run.team()).await?;
        caller.require_trusted(&active, &self.db.clock)?;
        let call = self.calls.allowed_call(run.id(), call_id).await?;
        let agent = call.agent.clone().unwrap_or_default();
        let mut masking = self.calls.masking(&run, source);
        masking.refresh(self.calls.vaults.current(run.opening.root()).await?);
        let Restoration { originals, leftovers, .. } =
            Restoration::of(&masking, request.kind, request.args);
        let masking = masking.after(&originals);
        let call = Arc::new(AllowedCall { restored: originals, ..Arc::unwrap_or_clone(call) });
        let (spent, acting) = (Slot::<()>::new(format!("ticket/{id}")), run.clone());
        let mut reads = run.reads(key.as_ref());
        reads.extend(leftovers.reads().chain([spent.key().clone()]));
        let spend = move |transaction: &mut Transaction| {
            acting.require_free(transaction, key.as_ref(), &agent)?;
            if transaction.now >= expires || transaction.get(&spent)?.is_some() {
                return Err(refusal("this state has been used, or has expired"));
            }
            leftovers
                .objection(transaction, &acting)?
                .map_or(Ok(()), |it| Err(Error::Refused(it)))?;
            transaction.put_until(&spent, (), Some(expires));
            Ok(())
        };
        self.db.sequencer.run(Priority::Agent(0), reads, spend).await?;
        Ok((Permit::new(self, caller, run, (call_id, call), active, masking, None), notes))
    }

    fn binding(&self, caller: &Caller, request: CallRequest) -> String {
        let CallRequest { kind, name, args, agent, .. } = request;
        let call = doorward_value::json!([agent, kind, name, json::canonical(args)]);
        caller.tag(&self.db.keyring, &call.to_string())
    }
}
