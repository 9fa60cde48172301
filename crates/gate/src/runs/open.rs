//! Opening a run.

use std::sync::Arc;

use doorward_ledger::{Event, EventType};
use doorward_policy::{Objection, Person};
use uuid::Uuid;

use super::close::{self, Closer};
use super::index::Facet;
use super::state::RunRow;
use super::{Brief, Run, Runs, brief_slot};
use crate::database::sequencer::Priority;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::identity::caller;
use crate::installation::keyring::Sealed;
use crate::log::attachment::Attachment;
use crate::{
    ActivePolicy, Caller, Error, Key, Login, PersonToken, PolicyVersion, Result, RunState, name,
};

/// A sealed brief is base64, so this is 4 MiB of JSON.
const MAX_SEALED_BYTES: usize = (4 << 20) * 4 / 3;
const MAX_LABEL_BYTES: usize = 4096;

/// How a run comes to be opened.
#[derive(Clone, Copy)]
pub(crate) enum RunOrigin<'a> {
    Requested,
    /// Requested by another machine, which starts the agent.
    Remote,
    ChildOf(&'a Run),
    /// The doors keep it in this slot, unless an open run is there already.
    ForDoors(&'a Slot<Uuid>),
    /// Likewise, on request.
    Kept(&'a Slot<Uuid>),
}

impl Runs {
    /// Opens a run for the caller's person, under `parent` if given. Gives the run and its token.
    pub async fn open(
        &self,
        caller: &Caller,
        brief: Brief,
        parent: Option<&Run>,
    ) -> Result<(Arc<Run>, String)> {
        let origin = parent.map_or(RunOrigin::Requested, RunOrigin::ChildOf);
        let run = match brief.conversation.clone().filter(|_| parent.is_none()) {
            Some(id) => Box::pin(self.join(caller, id, brief)).await?,
            None => self.open_on(origin, caller, brief).await?,
        };
        Ok((run.clone(), self.token(run.id())))
    }

    pub(crate) async fn open_on(
        &self,
        origin: RunOrigin<'_>,
        caller: &Caller,
        brief: Brief,
    ) -> Result<Arc<Run>> {
        if caller.run().is_some() && !matches!(origin, RunOrigin::ChildOf(_)) {
            return Err(Error::forbidden("a run token opens no runs; use an agent key"));
        }
        brief.agent.iter().try_for_each(|agent| name::check("the agent", agent))?;
        if [&brief.label, &brief.external_ref]
            .into_iter()
            .flatten()
            .any(|text| text.len() > MAX_LABEL_BYTES)
        {
            return Err(Error::Invalid(format!(
                "`label` and `externalRef` are limited to {MAX_LABEL_BYTES} bytes"
            )));
        }
        let agent = brief.agent.clone();
        let team = match origin {
            RunOrigin::ChildOf(parent) => parent.team(),
            _ => caller.team_for(agent.as_deref()),
        };
        let mut active = self.policies.known_in(team).await?;
        let token = match origin {
            RunOrigin::ChildOf(parent) => parent.person_token(caller),
            _ => caller.token(),
        };
        loop {
            caller.require_trusted(&active, &self.db.clock)?;
            let new = self.prepare(origin, caller, &brief, token, active)?;
            let (bytes, reads) = (new.brief.len(), self.db.sequencer.reads(|| new.reads()));
            match self
                .db
                .sequencer
                .run(Priority::Agent(2 * bytes), reads, |transaction| new.apply(transaction))
                .await?
            {
                OpenAttempt::New(state) => {
                    let confidential = Some((brief, token.cloned()));
                    let run = Arc::new(Run::new(&self.db.keyring, *state, confidential, bytes));
                    self.remember(&run);
                    return Ok(run);
                }
                OpenAttempt::Already(id) => {
                    return self.load(id).await?.ok_or(Error::NotFound("run"));
                }
                OpenAttempt::Refused(error) => return Err(error),
                OpenAttempt::StalePolicy => active = self.policies.active_in(team).await?,
            }
        }
    }

    fn prepare(
        &self,
        origin: RunOrigin,
        caller: &Caller,
        brief: &Brief,
        token: Option<&Arc<PersonToken>>,
        active: Arc<ActivePolicy>,
    ) -> Result<NewRun> {
        let id = self.db.clock.new_id();
        let sealed = self.db.keyring.seal(brief_slot(id).key(), &(brief, token));
        if sealed.len() > MAX_SEALED_BYTES {
            return Err(Error::Invalid(
                "a run's `prompt` and `context` are limited to 4 MiB".into(),
            ));
        }

        let (ancestors, kept_in) = match origin {
            RunOrigin::Requested | RunOrigin::Remote => (Vec::new(), None),
            RunOrigin::ChildOf(parent) => {
                ([&parent.opening.ancestors[..], &[parent.id()]].concat(), None)
            }
            RunOrigin::ForDoors(slot) | RunOrigin::Kept(slot) => (Vec::new(), Some(slot.clone())),
        };
        let refusal = brief.agent.as_deref().and_then(|agent| {
            // A child's agent is granted by the spawn call, not by the key.
            let on_key = || {
                if ancestors.is_empty() { caller.may_open(&active.policy, agent) } else { Ok(()) }
            };
            active.policy.admits(agent, caller.person()).and_then(|()| on_key()).err()
        });
        let event = Event {
            agent: brief.agent.as_deref().map(|agent| active.recorded_agent(agent)),
            ..active.stamp(caller.sign(Event::new(EventType::RunOpened)))
        };
        Ok(NewRun {
            id,
            person: caller.person().clone(),
            agent: brief.agent.clone(),
            agents: brief.agent.is_none().then(|| caller.agents().unwrap_or_default().to_vec()),
            key: caller.key_slot(),
            login: caller.login_for_run(&active, self.db.clock.now()),
            event: event
                .with("parent", ancestors.last())
                .with("remote", matches!(origin, RunOrigin::Remote).then_some(true)),
            attachment: shown(brief, &active),
            is_for_doors: matches!(origin, RunOrigin::ForDoors(_)),
            is_conversation: brief.conversation.is_some(),
            brief: sealed,
            ancestors,
            kept_in,
            refusal,
            active,
        })
    }
}

/// A brief as its event's payload has it.
pub(super) fn shown(brief: &Brief, active: &ActivePolicy) -> Attachment {
    let mut shown = doorward_value::json!(brief);
    shown.as_object_mut().and_then(|members| members.remove("agent"));
    active.redactor.mask_json(&mut shown);
    Attachment::new(&shown)
}

struct NewRun {
    id: Uuid,
    person: Person,
    agent: Option<String>,
    agents: Option<Vec<String>>,
    key: Option<Slot<Key>>,
    login: Option<Arc<Login>>,
    ancestors: Vec<Uuid>,
    kept_in: Option<Slot<Uuid>>,
    is_for_doors: bool,
    is_conversation: bool,
    refusal: Option<Objection>,
    active: Arc<ActivePolicy>,
    event: Event,
    attachment: Attachment,
    brief: Sealed,
}

enum OpenAttempt {
    New(Box<RunState>),
    Already(Uuid),
    /// The refusal is on record, so the step itself succeeds.
    Refused(Error),
    StalePolicy,
}

impl NewRun {
    fn reads(&self) -> Vec<Arc<str>> {
        let mut reads: Vec<_> =
            PolicyVersion::slots_for(self.event.team.as_deref()).map(Into::into).collect();
        reads.extend(self.key.clone().map(Into::into));
        reads.extend(self.kept_in.clone().map(Into::into));
        if let Some(&parent) = self.ancestors.last() {
            reads.extend([RunRow::slot(parent).into(), super::children::slot(parent).into()]);
        }
        reads
    }

    fn apply(self, transaction: &mut Transaction) -> Result<OpenAttempt> {
        let Self { id, person, login, agent, agents, ancestors, active, event, .. } = self;
        caller::require_live(transaction, self.key.as_ref())?;
        if !active.is_active(transaction)? {
            return Ok(OpenAttempt::StalePolicy);
        }
        if let Some(refusal) = self.refusal {
            let reason: Arc<str> = active.redactor.mask(&refusal.reason).into();
            let refused = Event {
                r#type: EventType::RunRefused,
                verdict: Some(refusal.verdict.into()),
                code: Some(refusal.code),
                ..event
            };
            transaction.append(refused.with("reason", &reason), None);
            return Ok(OpenAttempt::Refused(Error::Refused(Objection { reason, ..refusal })));
        }
        if let Some(&parent) = ancestors.last() {
            crate::runs::children::adopt(transaction, parent, id)?;
        }
        if let Some(slot) = &self.kept_in {
            if let Some(&kept) = transaction.get(slot)?
                && transaction.get(&RunRow::slot(kept))?.is_some_and(|run| run.closed.is_none())
            {
                return Ok(OpenAttempt::Already(kept));
            }
            transaction.put(slot, id);
        }
        let event = Event { seq: transaction.log_size(), time: transaction.now, ..event };
        let key = self.key.as_ref().map(|slot| Key::id_in(slot).to_owned());
        let (run, slot) = (
            RunState {
                person,
                agent,
                agents,
                key,
                login,
                ancestors,
                provisional: self.is_for_doors && self.is_conversation,
                ..RunState::before(id, &event)
            },
            RunRow::slot(id),
        );
        Facet::of_new(&run).for_each(|facet| transaction.put_first(&facet.slot(id), ()));
        transaction.put_first(&brief_slot(id), self.brief);
        transaction.assume_empty(&close::idle_slot(id));
        let conversation = self.kept_in.filter(|_| self.is_conversation).map(|it| it.key().clone());
        transaction.put_first(
            &slot,
            RunRow {
                state: run.clone(),
                newest: Default::default(),
                conversation,
                agent_is_running: false,
            },
        );
        RunRow::append(transaction, &slot, event, Some(self.attachment))?;
        let closer = if self.is_for_doors { Closer::Doors } else { Closer::Opener };
        close::watch(transaction, id, closer, active.policy.settings().abandon_after)?;
        Ok(OpenAttempt::New(Box::new(run)))
    }
}
