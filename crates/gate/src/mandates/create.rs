//! Creating a mandate.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_ledger::{Event, EventType};
use doorward_policy::mandate::Contract;
use doorward_value::{Value, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Mandate, MandateStatus, MandateView, Mandates, NextStep, OpenMandates, measure};
use crate::database::Database;
use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::installation::keyring::Sealed;
use crate::log::attachment::Attachment;
use crate::{ActivePolicy, Caller, Conflict, Error, Key, Result, Run, later, name};

/// What an agent commits to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Commitment {
    /// One of those that `GET /v1/schemas` lists.
    pub contract_type: String,
    /// As the contract type's schema describes them.
    #[serde(default, deserialize_with = "json::value")]
    pub criteria: Option<Value>,
    /// The agent that commits, if the key has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

impl Commitment {
    /// A body that would be accepted.
    pub fn example(contract: &Contract) -> Value {
        json!({"contractType": contract.name, "criteria": contract.criteria.example})
    }
}

impl Mandates {
    /// Creates a mandate for the caller's person and agent, in their [`Runs::for_door`].
    pub async fn create(&self, caller: &Caller, commitment: &Commitment) -> Result<MandateView> {
        let named = commitment.agent.as_deref();
        // A refusal lists the contract types, so a team's are only for those who act in its runs.
        let team = match caller.team_for(named) {
            Some(_) => self.runs.for_door(caller, named).await?.team().map(str::to_owned),
            None => None,
        };
        let mut active = self.policies.known_in(team.as_deref()).await?;
        loop {
            let draft = match NewMandate::new(&self.db, commitment, active.clone()) {
                Ok(draft) => draft,
                // Another node may have applied a policy under which it is sound.
                Err(error) => match self.policies.active_in(team.as_deref()).await? {
                    newer if newer.policy.hash() == active.policy.hash() => return Err(error),
                    newer => {
                        active = newer;
                        continue;
                    }
                },
            };
            let run = self.runs.for_door(caller, named).await?;
            match self.commit(caller, run, named, draft).await {
                Ok(Some(mandate)) => return Ok(mandate),
                Ok(None) => active = self.policies.active_in(team.as_deref()).await?,
                Err(error) => self.runs.renew_for_door(None, caller, named, error)?,
            }
        }
    }

    /// `None` if the draft's policy is no longer in force.
    async fn commit(
        &self,
        caller: &Caller,
        run: Arc<Run>,
        named: Option<&str>,
        mut draft: NewMandate,
    ) -> Result<Option<MandateView>> {
        let unnamed = || Error::Invalid("the mandate must name its `agent`".into());
        let agent = named.or(run.agent()).ok_or_else(unnamed)?.to_owned();
        name::check("the agent", &agent)?;
        caller.speaks_for(&agent).map_err(Error::Refused)?;
        caller.require_trusted(&draft.active, &self.db.clock)?;
        let (key, book) = (caller.key_slot(), OpenMandates::slot(&caller.person().name, &agent));
        let mut reads = run.reads(key.as_ref());
        reads.extend([book.into(), super::key(draft.id)]);
        let (shown, next_steps) = (draft.shown.take(), std::mem::take(&mut draft.next_steps));
        let priority = Priority::Agent(2 * draft.attachment.len());
        let step = move |transaction: &mut Transaction| draft.apply(transaction, key, &run, agent);
        let created = self.db.sequencer.run(priority, reads, step).await?;
        Ok(created.map(|it| MandateView {
            next_steps,
            ..MandateView::new(it, Some(shown), self.db.clock.now())
        }))
    }
}

/// All of a mandate that can be made before it joins the sequencer's queue.
struct NewMandate {
    id: Uuid,
    contract: String,
    deadline: Option<DateTime<Utc>>,
    sealed: Sealed,
    /// The criteria as the ledger has them.
    shown: Value,
    attachment: Attachment,
    next_steps: Vec<NextStep>,
    active: Arc<ActivePolicy>,
}

impl NewMandate {
    fn new(db: &Database, commitment: &Commitment, active: Arc<ActivePolicy>) -> Result<Self> {
        let policy = &active.policy;
        let Some(contract) = policy.contract(&commitment.contract_type) else {
            let types: Vec<_> = policy.contracts().map(|contract| &*contract.name).collect();
            return Err(Error::Invalid(format!(
                "`contractType` must be one of {}",
                types.join(", ")
            )));
        };
        let given = commitment.criteria.as_ref().unwrap_or(&Value::Null);
        measure("criteria", given)?;
        let criteria = contract.criteria.read(given).map_err(Error::Invalid)?;
        let deadline = contract.deadline(&criteria, db.clock.now()).map_err(Error::Invalid)?;
        let (id, shown) =
            (db.clock.new_id(), active.masked(given).unwrap_or_else(|| given.clone()));
        Ok(Self {
            id,
            contract: contract.name.clone(),
            deadline,
            sealed: db.keyring.seal(Mandate::slot(id).key(), &criteria),
            attachment: Attachment::new(&json!({"criteria": shown})),
            shown,
            next_steps: vec![NextStep::call(id), NextStep::receipt(id, contract, &criteria)],
            active: active.clone(),
        })
    }

    fn apply(
        self,
        transaction: &mut Transaction,
        key: Option<Slot<Key>>,
        run: &Run,
        agent: String,
    ) -> Result<Option<Mandate>> {
        let suspension = run.suspension(transaction, key.as_ref(), &agent)?;
        if !self.active.is_active(transaction)? {
            return Ok(None);
        }
        let (policy, person) = (&self.active.policy, &run.opening.person);
        policy.admits(&agent, person).map_err(Error::Refused)?;
        if let Some(objection) = suspension {
            return Err(Error::Refused(objection));
        }
        let settings = &policy.settings().mandates;
        let book = transaction.get(&OpenMandates::slot(&person.name, &agent))?;
        if let Some(OpenMandates { open, owed }) =
            book.filter(|book| book.open >= settings.max_open)
        {
            let reason = format!(
                "this agent has {open} open mandates, {} of which wait for a receipt; file those \
                 or cancel unused ones (GET /v1/mandates lists them), then try again",
                owed.len()
            );
            return Err(Error::conflict(Conflict::TooManyOpenMandates, reason));
        }
        let mandate = Mandate {
            id: self.id,
            status: MandateStatus::Active,
            contract: self.contract,
            person: person.name.clone(),
            agent,
            run: run.id(),
            seq: transaction.log_size(),
            brief: run.reach.brief.clone(),
            created: transaction.now,
            expires: self.deadline.unwrap_or_else(|| later(transaction.now, settings.expires)),
            has_deadline: self.deadline.is_some(),
            criteria: Some(self.sealed),
            used: None,
            ended: None,
        };
        let event = Event {
            cites: Vec::new(),
            ..self
                .active
                .stamp(mandate.event(EventType::MandateCreated).with("expires", mandate.expires))
        };
        mandate.record(transaction, event, Some(self.attachment))?;
        mandate.book(transaction)?.open += 1;
        mandate.save(transaction);
        Ok(Some(mandate))
    }
}
