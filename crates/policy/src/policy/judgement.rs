//! Judging a call: the layers in their order, then the claims that they leave.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_value::Value;
use rust_decimal::Decimal;

use super::Policy;
use super::http::refuse_blind_approval;
use super::shell::CommandJudge;
use crate::call::Call;
use crate::cel::Facts;
use crate::counter::Counter;
use crate::data::name::Name;
use crate::mandate::{self, Demand};
use crate::model::{Amendment, Endpoint, Model, Reservation, UsageBound};
use crate::rules::claim::{Claim, Guard};
use crate::rules::limit::Sum;
use crate::rules::role::Agent;
use crate::rules::rule::Effect;
use crate::rules::tool::Tool;
use crate::verdict::{CallSort, Objection, Requirement};
use crate::{Kind, ToolEffect};

/// All that the policy can say about a call without knowing the totals.
#[derive(Clone, Debug, Default)]
pub struct Judgement {
    /// The enforced denial of the first layer that gave one.
    pub denial: Option<Objection>,
    /// The strictest objection that `mode: observe` kept from being enforced.
    pub observed: Option<Objection>,
    pub claims: Vec<Claim>,
    /// Every one of these has to be met.
    pub approvals: Vec<Requirement>,
    /// The sort of call, for each of those that may be met for the rest of the run.
    pub sorts: Vec<CallSort>,
    /// Whoever has worked on one of these cases may not approve the call, unless it is their own.
    pub cases: Vec<String>,
    /// The cases that the run's person has worked on, once the call is allowed.
    pub works_on: Vec<String>,
    /// What later calls wait for, which this call's success provides.
    pub provides: Vec<Counter>,
    /// Every one of these has to be met, by a mandate that only the gate can look up.
    pub mandates: Vec<Demand>,
    /// The audit rules that matched.
    pub tags: Vec<Arc<str>>,
    pub role: Option<Arc<str>>,
    /// Whether the agent itself is only observed.
    pub observing: bool,
    /// Whether the answer depended on the call's `history`.
    pub read_history: bool,
    /// Whether the guard had a say.
    pub is_guarded: bool,
    /// Where a model call leads.
    pub model: Option<Arc<Model>>,
    /// The most that it can use, if a budget covers it.
    pub bound: Option<UsageBound>,
    /// How the model door changes it.
    pub amendment: Amendment,
}

/// A judgement, once its claims have met the totals.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settlement {
    pub denial: Option<Objection>,
    pub observed: Option<Objection>,
    /// The new totals, to be applied together and only if the call is finally allowed.
    pub writes: Vec<(Counter, Decimal)>,
}

/// The verdict on a call that has no past and no approval.
#[derive(Clone, Debug, Default)]
pub struct DryRun {
    /// Absent if the call is allowed.
    pub objection: Option<Objection>,
    pub observed: Option<Objection>,
    pub tags: Vec<Arc<str>>,
    pub mandates: Vec<Demand>,
}

impl Policy {
    /// The call's arguments are those that [`mandate::split`] leaves.
    pub fn judge(&self, call: &Call) -> Judgement {
        self.judge_knowing(call, None)
    }

    /// `effect` is what the tool's server or host says of it. The policy's own word comes first.
    pub fn judge_knowing(&self, call: &Call, effect: Option<ToolEffect>) -> Judgement {
        let mut judgement = self.judge_as_given(call, effect);
        // A call that a host asked about may have run or not, and neither may let this one through.
        if judgement.read_history
            && judgement.denial.is_none()
            && let Some(history) = &call.history.if_all_ran()
        {
            judgement.tighten(self.judge_as_given(&Call { history, ..*call }, effect));
        }
        judgement
    }

    fn judge_as_given(&self, call: &Call, effect: Option<ToolEffect>) -> Judgement {
        let agent = match self.identify(call.agent) {
            Ok(agent) => agent,
            Err(denial) => return Judgement { denial: Some(denial), ..Judgement::default() },
        };
        let mut judgement = Judgement {
            denial: agent.admits(call.person).err(),
            role: Some(Arc::clone(&agent.role)),
            observing: agent.observe,
            model: (call.kind == Kind::Model).then(|| self.model_for(call).cloned()).flatten(),
            ..Judgement::default()
        };
        if judgement.denial.is_some() {
            return judgement;
        }
        let (facts, tool) = self.facts(call, agent);
        self.ask_layers(&facts, agent, tool, &mut judgement);
        if agent.guard && call.kind == Kind::Tool && judgement.denial.is_none() {
            judgement.ask_guard(&facts, tool, effect);
        }
        self.describe_holds(&facts, tool, &mut judgement);
        refuse_blind_approval(call, &mut judgement);
        judgement.read_history |= facts.read_history.get();
        if let Some(denial) = &judgement.denial {
            judgement.approvals.clear();
            judgement.mandates.clear();
            // Only a claim of an earlier layer can still change which denial is named.
            judgement.claims.retain(|claim| claim.refusal.layer < denial.layer);
        }
        judgement
    }

    /// A call that no door makes names no route, so a model of any API stands in.
    fn model_for(&self, call: &Call) -> Option<&Arc<Model>> {
        let by_route = self.model(call.name, Endpoint::of(call.args).api());
        by_route.or_else(|| self.models.covering(call.name).next())
    }

    /// The arguments that an approval of the call binds.
    pub fn bound_arguments<'a>(&self, call: &Call<'a>) -> Cow<'a, Value> {
        let tool = self.tools.get(Name::new(call.kind, call.name).bare);
        match (tool.filter(|it| call.kind == Kind::Tool && !it.unbound.is_empty()), call.args) {
            (Some(tool), Value::Object(members)) => {
                let bound =
                    members.iter().filter(|(name, _)| !tool.unbound.iter().any(|it| it == *name));
                Cow::Owned(bound.map(|(name, value)| (name.clone(), value.clone())).collect())
            }
            _ => Cow::Borrowed(call.args),
        }
    }

    /// Judges a call against empty totals, with every approval still to be given.
    pub fn dry_run(&self, call: &Call) -> DryRun {
        self.dry_run_under(call, None)
    }

    /// As [`Self::dry_run`], supposing that the call names a mandate with these `criteria`.
    pub fn dry_run_under(&self, call: &Call, criteria: Option<&Value>) -> DryRun {
        let (args, named) = mandate::split(call.kind, call.args);
        let mut judgement = self.judge(&Call { args: &args, ..*call });
        // The calls that a dry run is told of are supposed to have succeeded.
        judgement.claims.retain(|claim| !claim.follows_any(&call.history.called));
        let mandates = std::mem::take(&mut judgement.mandates);
        for demand in &mandates {
            if let Some(objection) = demand.dry_run_objection(named.is_some(), criteria) {
                judgement.object(objection, demand.observed);
            }
        }
        let Settlement { denial, observed, .. } =
            judgement.settle(call.now, &mut |_| Decimal::ZERO);
        let objection = denial.or_else(|| judgement.approvals.first().map(Requirement::hold));
        DryRun { objection, observed, tags: judgement.tags, mandates }
    }

    pub(crate) fn facts<'a>(
        &'a self,
        call: &'a Call,
        agent: &'a Agent,
    ) -> (Facts<'a>, Option<&'a Tool>) {
        let mut name = Name::new(call.kind, call.name);
        let tool = self.tools.get(name.bare).map(|it| &**it).filter(|_| call.kind == Kind::Tool);
        name.version = name.version.or_else(|| tool?.version.as_deref());
        let risk = tool.map_or("", |tool| tool.risk);
        (
            Facts {
                call,
                name,
                role: &agent.role,
                team: self.team_name(),
                risk,
                command: None,
                read_history: Cell::new(false),
            },
            tool,
        )
    }

    fn ask_layers(
        &self,
        facts: &Facts,
        agent: &Agent,
        tool: Option<&Tool>,
        judgement: &mut Judgement,
    ) {
        let Facts { call, name, .. } = *facts;
        let declared = tool.and_then(|tool| tool.version.as_deref());
        let tool_list = self.tool_list.as_ref().filter(|_| call.kind == Kind::Tool);
        let granted = self.grant_to_command(call, agent);
        if judgement.stops_at(granted.unwrap_or_else(|| agent.grants.check(call, name, declared)))
            || tool_list.is_some_and(|list| judgement.stops_at(list.check(name)))
            || tool.is_some_and(|tool| judgement.stops_at(tool.check_arguments(call.args)))
        {
            return;
        }
        if call.kind == Kind::Tool {
            for documents in &self.documents {
                let answer = documents.judge(call, name, &mut judgement.tags);
                if judgement.stops_at(answer) {
                    return;
                }
            }
            for separation in self.separations.candidates(name.bare) {
                if let Err(objection) =
                    separation.claim(facts, agent.observe, &mut judgement.claims)
                {
                    judgement.object(objection, agent.observe);
                }
                if separation.covers(facts) {
                    judgement.works_on.extend(separation.case_for_people(facts));
                }
            }
        }
        if call.kind == Kind::Exec {
            return CommandJudge { policy: self, agent, call, judgement }.exec();
        }
        self.ask_rules(facts, judgement);
        if let Some(tool) = tool {
            CommandJudge { policy: self, agent, call, judgement }.tool(tool);
        }
        if let Some(requirement) = tool.and_then(|tool| tool.approval.as_ref()) {
            judgement.require(requirement, agent.observe);
        }
    }

    pub(super) fn ask_rules(&self, facts: &Facts, judgement: &mut Judgement) {
        let Facts { call, name, .. } = *facts;
        let may_match = self.rule_sieve.sift(std::slice::from_ref(&call.args));
        for position in self.rules.positions(name.bare) {
            let rule = &self.rules.all()[position];
            if let Effect::After(prerequisite) = &rule.effect {
                judgement.provides.extend(prerequisite.provided_by(facts));
            }
            if !may_match(position) {
                continue;
            }
            let observed = judgement.observing || rule.observe;
            match rule.applies(facts) {
                Ok(true) => judgement.apply(&rule.name, &rule.effect, facts, observed),
                Ok(false) => {}
                Err(objection) => judgement.object(objection, observed),
            }
        }
    }
}

impl Judgement {
    /// The totals that `settle` will ask for.
    pub fn counters(&self, now: DateTime<Utc>) -> Vec<Counter> {
        let others = self.claims.iter().filter_map(|claim| claim.second_total(now));
        self.claims.iter().map(|claim| claim.reads(now)).chain(others).collect()
    }

    /// For a call through a door. Whoever can report a success can make one up, and must not thereby
    /// steer a credential that only Doorward holds.
    pub fn insist_on_first_hand(&mut self) {
        self.claims.iter_mut().for_each(Claim::insist_on_first_hand);
    }

    /// What a model call that is allowed at `now` holds of its budgets.
    pub fn reservations(&self, now: DateTime<Utc>) -> Vec<Reservation> {
        self.claims.iter().filter_map(|claim| claim.reservation(now)).collect()
    }

    /// Settles the claims against `total`. An observed claim is charged even where it is not met,
    /// because the call runs all the same.
    pub fn settle(
        &self,
        now: DateTime<Utc>,
        total: &mut dyn FnMut(&Counter) -> Decimal,
    ) -> Settlement {
        let (mut denial, mut observed) = (self.denial.clone(), self.observed.clone());
        let mut writes = Vec::new();
        for claim in &self.claims {
            let (met, write) = claim.settle(now, total);
            if !met {
                let slot = if claim.observed { &mut observed } else { &mut denial };
                (*claim.refusal).clone().keep_if_stricter(slot);
            }
            // Each limit has a total of its own, and there may be thousands.
            let is_limit = matches!(claim.guard, Guard::Add { .. });
            writes.extend(write.filter(|write| is_limit || !writes.contains(write)));
        }
        if denial.is_some() {
            writes.clear();
        }
        Settlement { denial, observed, writes }
    }

    /// Takes in the judgement on the same call after another history. The stricter stands.
    fn tighten(&mut self, mut other: Self) {
        if other.denial.is_some() {
            return *self = other;
        }
        other.claims.retain(|claim| !self.claims.iter().any(|it| it.is_on_same_total(claim)));
        other.mandates.retain(|demand| self.mandates.iter().all(|it| it.rule() != demand.rule()));
        self.mandates.append(&mut other.mandates);
        self.absorb(other);
    }

    /// Takes in the judgement on one command of this call's shell line.
    pub(crate) fn absorb(&mut self, mut part: Self) {
        self.add_holds(&mut part);
        part.denial.into_iter().for_each(|denial| self.object(denial, false));
        part.observed.into_iter().for_each(|observed| self.object(observed, true));
        for claim in part.claims {
            if !self.claims.iter_mut().any(|earlier| earlier.merge(&claim)) {
                self.claims.push(claim);
            }
        }

        for tag in part.tags {
            self.tags.extend(Some(tag).filter(|it| !self.tags.contains(it)));
        }
        self.read_history |= part.read_history;
    }

    fn apply(&mut self, rule: &Arc<str>, effect: &Effect, facts: &Facts, observed: bool) {
        match effect {
            Effect::Deny(objection) => self.object(objection.clone(), observed),
            Effect::Approval(requirement) => self.require(requirement, observed),
            Effect::Mandate(terms) => self.mandates.push(terms.demand(facts, observed)),
            Effect::Audit => self.tags.push(Arc::clone(rule)),
            Effect::After(prerequisite) => match prerequisite.claim(facts, observed) {
                Ok(claim) => self.claims.push(claim),
                Err(objection) => self.object(objection, observed),
            },
            Effect::Limit(limit) => {
                let model =
                    self.model.as_deref().filter(|_| matches!(limit.sum, Some(Sum::Meter(_))));
                let bound = |model| {
                    *self.bound.get_or_insert_with(|| UsageBound::of(model, facts.call.args))
                };
                match limit.claim(facts, model.zip(model.map(bound)), observed) {
                    Ok(claim) => self.claims.push(claim),
                    Err(objection) => self.object(objection, observed),
                }
            }
        }
    }

    /// Takes the answer of a whole layer, and says whether the later ones can be skipped.
    pub(super) fn stops_at(&mut self, answer: Result<(), Objection>) -> bool {
        if let Err(objection) = answer {
            self.object(objection, self.observing);
        }
        self.denial.is_some()
    }

    pub(crate) fn object(&mut self, objection: Objection, observed: bool) {
        objection.keep_if_stricter(if observed { &mut self.observed } else { &mut self.denial });
    }

    pub(crate) fn require(&mut self, requirement: &Requirement, observed: bool) {
        if observed {
            self.object(requirement.hold(), true);
        } else {
            self.approvals.push(requirement.clone());
            if requirement.approvers.for_run {
                // `describe_holds` names the call.
                let rule = requirement.rule.clone();
                self.sorts.push(CallSort {
                    rule,
                    kind: Kind::Tool,
                    name: String::new(),
                    command: None,
                });
            }
        }
    }
}
