//! An allowed call, until it has its result.

use std::sync::Arc;

use doorward_content::Originals;
use doorward_ledger::{Event, SmolStr, Via};
use doorward_policy::model::Amendment;
use doorward_policy::{History, Kind, Screening, Vouched};
use doorward_value::Value;

use crate::limits::budgets::Budgets;
use crate::limits::successes;
use crate::permits::spent::Spent;
use crate::{ActivePolicy, MandateRef, Run};

/// What a result repeats from its call.
#[derive(Clone)]
pub(crate) struct AllowedCall {
    pub(crate) seq: u64,
    pub(crate) n: u64,
    pub(crate) agent: Option<SmolStr>,
    pub(crate) kind: Option<Kind>,
    pub(crate) name: Option<SmolStr>,
    pub(crate) through_door: bool,
    /// It was held, and runs only if the person says yes to the host's question.
    pub(crate) is_asked_by_host: bool,
    /// A rule waits for its success.
    pub(crate) is_awaited: bool,
    pub(crate) mandates: Vec<MandateRef>,
    pub(crate) budgets: Option<Budgets>,
    pub(crate) amendment: Amendment,
    /// Present while the door that was permitted the call is at work on it.
    pub(crate) spent: Option<Arc<Spent>>,
    /// What was restored into its arguments. It is not on record, so only the node that allowed it knows.
    pub(crate) restored: Originals,
}

impl AllowedCall {
    pub(crate) fn of(call: &Event) -> Self {
        let (agent, kind, name) = (call.agent.clone(), call.kind, call.name.clone());
        let through_door = call.via == Some(Via::Door);
        let mandates = call.detail.get("mandates").and_then(|it| it.read().ok());
        let mandates = mandates.unwrap_or_default();
        Self {
            seq: call.seq,
            n: call.n.unwrap_or_default(),
            agent,
            kind,
            name,
            through_door,
            is_asked_by_host: call.is_asked_by_host(),
            is_awaited: call.detail.contains_key(successes::AWAITED),
            mandates,
            budgets: None,
            amendment: Amendment::default(),
            spent: None,
            restored: Originals::default(),
        }
    }

    /// What the tool vouches for, before any mask, since rules judge restored calls.
    pub(super) fn vouched(
        &self,
        active: &ActivePolicy,
        run: &Run,
        history: &History,
        payload: &Value,
    ) -> Vec<Vouched> {
        let failed = payload.get("error").is_some() || payload["output"]["isError"] == true;
        let Some(kind) = self.kind.filter(|_| !failed) else { return Vec::new() };
        let (name, agent) =
            (self.name.as_deref().unwrap_or_default(), self.agent.as_deref().unwrap_or_default());
        active.policy.vouched(
            kind,
            name,
            agent,
            &run.opening.person,
            (&run.facts, history),
            &payload["output"],
        )
    }

    /// What the rules say of this call's result. A model's answer is only masked.
    pub(super) fn screen(&self, active: &ActivePolicy, payload: &Value) -> Screening {
        let is = |kind: Kind| self.kind == Some(kind);
        if is(Kind::Model) {
            return Screening::default();
        }
        let (agent, tool) =
            (self.agent.as_deref(), self.name.as_deref().filter(|_| is(Kind::Tool)));
        active.screen(agent.unwrap_or_default(), tool, &[&payload["output"], &payload["error"]])
    }
}
