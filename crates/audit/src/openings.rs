//! What was fixed when each run was opened, for the runs that are open at a place in the log.

use std::rc::Rc;

use doorward_gate::{Error, Record, RunState};
use doorward_policy::{Call, Gaps, History, Person};
use doorward_value::{Map, Value, json};
use foldhash::HashMap;
use serde::Deserialize;
use uuid::Uuid;

use super::feed::RunEvent;
use crate::{Audit, Result};

pub(crate) struct OpenedRun {
    pub root: Uuid,
    pub person: Rc<Person>,
    pub facts: doorward_policy::RunFacts,
    pub gaps: Gaps,
    pub is_erased: bool,
}

pub(crate) struct OpenRuns<'a> {
    reader: &'a Audit,
    open: HashMap<Uuid, Rc<OpenedRun>>,
    /// By `identity`. A key's person never changes, where a token's groups may.
    key_holders: HashMap<String, Rc<Person>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RecordedBrief {
    label: Option<String>,
    external_ref: Option<String>,
    prompt: Option<String>,
    #[serde(deserialize_with = "json::object")]
    context: Option<Map>,
}

impl<'a> OpenRuns<'a> {
    pub fn new(reader: &'a Audit) -> Self {
        Self { reader, open: HashMap::default(), key_holders: HashMap::default() }
    }

    pub fn open(&mut self, opened: &RunEvent) -> Result<Rc<OpenedRun>> {
        #[derive(Default, Deserialize)]
        struct Detail {
            identity: String,
            parent: Option<Uuid>,
        }
        let (id, Detail { identity, parent }) = (opened.run, opened.detail()?);
        let person = match self.key_holders.get(&identity) {
            Some(person) => Rc::clone(person),
            None => Rc::new(self.state(id)?.person),
        };
        if identity.starts_with("key:") {
            self.key_holders.entry(identity).or_insert_with(|| Rc::clone(&person));
        }
        let root = parent.map_or(Ok(id), |parent| self.of(parent, opened).map(|it| it.root))?;
        let brief = (!opened.is_erased).then(|| opened.payload()).transpose()?;
        let opening = Rc::new(OpenedRun::new(id, root, person, brief));
        self.open.insert(id, Rc::clone(&opening));
        Ok(opening)
    }

    /// Forgets what was read of `run`.
    pub fn close(&mut self, run: Uuid) {
        self.open.remove(&run);
    }

    /// `run` as it is at the event `now`. One that was opened before the reading began is looked up.
    pub fn of(&mut self, run: Uuid, now: &RunEvent) -> Result<Rc<OpenedRun>> {
        if let Some(opening) = self.open.get(&run) {
            return Ok(Rc::clone(opening));
        }
        let state = self.state(run)?;
        let seq = state.briefed.filter(|&seq| seq < now.seq).unwrap_or(state.seq);
        let record = self.reader.store.with(|connection| Record::read(connection, seq))?;
        let brief = record.payload.and_then(|it| it.read());
        let opening = Rc::new(OpenedRun::new(run, state.root(), Rc::new(state.person), brief));
        if state.closed.is_none_or(|closed| closed > now.time) {
            self.open.insert(run, Rc::clone(&opening));
        }
        Ok(opening)
    }

    fn state(&self, run: Uuid) -> Result<RunState> {
        let state = self.reader.store.with(|connection| RunState::read(connection, run))?;
        state.ok_or_else(|| Error::damaged(format!("the state of run {run} is missing")))
    }
}

impl OpenedRun {
    fn new(id: Uuid, root: Uuid, person: Rc<Person>, brief: Option<RecordedBrief>) -> Self {
        let is_erased = brief.is_none();
        let RecordedBrief { label, external_ref, prompt, context } = brief.unwrap_or_default();
        let facts = doorward_policy::RunFacts {
            id: id.to_string(),
            root: root.to_string(),
            label,
            external_ref,
            prompt,
            context: context.unwrap_or_default(),
        };
        let gaps = Gaps::in_run((!is_erased).then_some(&facts));
        Self { root, person, facts, gaps, is_erased }
    }

    /// The call that `event` records or answers.
    pub fn call<'c>(
        &'c self,
        event: &RunEvent<'c>,
        args: &'c Value,
        history: &'c History,
    ) -> Call<'c> {
        Call {
            kind: event.kind.unwrap_or(doorward_policy::Kind::Tool),
            name: event.name(),
            args,
            agent: event.agent(),
            person: &self.person,
            run: &self.facts,
            history,
            now: event.time,
        }
    }
}
