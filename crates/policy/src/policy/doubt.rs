//! Judging from a record with gaps: whether a verdict depends on what is missing, and which totals
//! the call may then have changed.

use doorward_content::holds_mask;
use doorward_value::{Map, Value};
use rust_decimal::Decimal;

use super::Policy;
use super::judgement::Judgement;
use crate::call::Call;
use crate::call::history::History;
use crate::cel::survey::HISTORY;
use crate::cel::{Expression, Facts};
use crate::counter::{Counter, Lifetime, key};
use crate::data::name::Names;
use crate::model::{self, Endpoint, Meter, UsageBound};
use crate::rules::claim::Claim;
use crate::rules::limit::{RuleLimit, Sum};
use crate::rules::prerequisite::Prerequisite;
use crate::rules::rule::{Effect, Rule};
use crate::rules::separation::Separation;
use crate::{Kind, Layer, RunFacts};

/// The parts of a call that are not known, as paths such as `args.to` or `run.prompt`.
#[derive(Clone, Debug, Default)]
pub struct Gaps(Vec<(&'static str, Option<String>)>);

impl Gaps {
    /// The arguments that were masked or, without any, all of them.
    pub fn in_arguments(args: Option<&Value>) -> Self {
        Self::in_members("args", args.and_then(Value::as_object))
    }

    /// What is left out of a request to a model, if it was abridged.
    pub fn in_turn(request: &Value) -> Self {
        let omitted = model::omitted_members(request);
        Self(omitted.map(|name| ("args", Some(name.to_owned()))).collect())
    }

    /// What was masked in a run's opening or, without one, all that it gives.
    pub fn in_run(run: Option<&RunFacts>) -> Self {
        let mut gaps = Self::in_members("run.context", run.map(|run| &run.context));
        for (name, text) in [
            ("run.label", run.map(|run| &run.label)),
            ("run.externalRef", run.map(|run| &run.external_ref)),
            ("run.prompt", run.map(|run| &run.prompt)),
        ] {
            let is_lost = text.is_none_or(|text| text.as_ref().is_some_and(|it| holds_mask(it)));
            gaps.0.extend(is_lost.then_some((name, None)));
        }
        gaps
    }

    /// All that a run tree has done and read.
    pub fn in_history() -> Self {
        Self(HISTORY.into_iter().chain(["run.prompt"]).map(|name| (name, None)).collect())
    }

    /// What the person said after the run was opened.
    pub fn in_prompts() -> Self {
        Self(vec![("run.prompt", None)])
    }

    /// The values that results vouched for.
    pub fn in_results() -> Self {
        Self(vec![("trusted", None)])
    }

    /// Where a history may be `known` or may be `possible`, which has one call more.
    pub fn between(known: &History, possible: &History) -> Self {
        let differences = [
            ("run.called", known.called != possible.called),
            ("run.untrusted", known.sources().is_empty() != possible.sources().is_empty()),
            ("run.labels", known.labels() != possible.labels()),
        ];
        Self(differences.into_iter().filter(|it| it.1).map(|(name, _)| (name, None)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    fn in_members(variable: &'static str, members: Option<&Map>) -> Self {
        match members.filter(|members| !members.keys().any(|name| holds_mask(name))) {
            Some(members) => {
                let masked = members.iter().filter(|(_, value)| has_mask(value));
                Self(masked.map(|(name, _)| (variable, Some(name.to_string()))).collect())
            }
            None => Self(vec![(variable, None)]),
        }
    }

    /// Whether any of what is under `path` is missing.
    pub(crate) fn touch(&self, path: &[&str]) -> bool {
        self.0.iter().any(|(variable, member)| {
            path.first() == Some(variable)
                && member.as_deref().zip(path.get(1)).is_none_or(|(lost, read)| lost == *read)
        })
    }

    fn hide(&self, expression: Option<&Expression>) -> bool {
        expression.is_some_and(|it| it.survey().paths.iter().any(|path| self.touch(path)))
    }
}

fn has_mask(value: &Value) -> bool {
    match value {
        Value::String(text) => holds_mask(text),
        Value::Array(items) => items.iter().any(has_mask),
        Value::Object(members) => members.iter().any(|(name, it)| holds_mask(name) || has_mask(it)),
        _ => false,
    }
}

/// What a call whose verdict is not known may have added to the totals.
#[derive(Debug, Default)]
pub struct Doubt {
    pub charges: Vec<PossibleCharge>,
    /// Each stands for all totals whose key starts with its own.
    pub families: Vec<Counter>,
}

#[derive(Debug)]
pub struct PossibleCharge {
    pub counter: Counter,
    /// Absent if it could be any amount.
    pub amount: Option<Decimal>,
    /// Present where the amount is a reservation.
    pub meter: Option<Meter>,
}

impl Policy {
    /// `None` if `judgement`, which was made of `call` as it stands, holds whatever fills the gaps.
    pub fn doubt(&self, call: &Call, judgement: &Judgement, gaps: &Gaps) -> Option<Doubt> {
        let reading = self.reading(call, gaps)?;
        let hidden: Vec<_> = reading.rules(self).filter(|rule| reading.hides(rule)).collect();
        let is_tool = call.kind == Kind::Tool;
        let (args, tool) = (gaps.touch(&["args"]), self.tools.get(reading.facts.name.bare));
        let grant_is_hidden = match call.kind {
            Kind::Exec => args,
            Kind::Http => reading.request_is_hidden(),
            Kind::Model => gaps.touch(&["args", Endpoint::KEY]),
            _ => reading.shell_is_hidden,
        };
        if let Some(denial) = &judgement.denial {
            let stands = match denial.layer {
                Layer::Identity => true,
                Layer::Grant => !grant_is_hidden,
                Layer::Schema | Layer::Document => !args,
                Layer::Rule => !hidden.iter().any(|rule| denial.rule.as_ref() == Some(&rule.name)),
                _ => false,
            };
            if stands {
                return None;
            }
        }
        let guard_reads: [&[&str]; 4] =
            [&["args"], &["run.prompt"], &["trusted"], &["run.context", "project"]];
        let guard_is_blind = gaps.touch(&["run.untrusted"])
            || !call.history.sources().is_empty() && guard_reads.iter().any(|it| gaps.touch(it));
        let is_in_doubt = grant_is_hidden
            || judgement.is_guarded && guard_is_blind
            || !hidden.is_empty()
            || is_tool
                && args
                && (!self.documents.is_empty() || tool.is_some_and(|it| it.schema.is_some()))
            || reading.separations(self).any(|it| reading.hides_case(it))
            || reading.prerequisites(self).any(|it| reading.hides_case_of(it));
        is_in_doubt.then(|| reading.doubt(self, judgement))
    }

    /// Whether a verdict can depend on the calls before it.
    pub fn remembers(&self) -> bool {
        let remembers = |rule: &Rule| match rule.effect {
            Effect::Deny(_) | Effect::Approval(_) | Effect::Audit => {
                rule.when.as_ref().is_some_and(|when| when.survey().reads_history())
            }
            _ => true,
        };
        self.has_guard()
            || !self.separations.all().is_empty()
            || self.rules.all().iter().any(|it| remembers(it))
    }

    /// Whether `agent` may have a provider run all that it could under `earlier`.
    pub fn keeps_provider_tools(&self, agent: &str, earlier: &Self) -> bool {
        let [now, then] = [self, earlier].map(|policy| {
            let roles = policy.agent(agent).into_iter().flat_map(|it| it.grants.and_ceiling());
            roles.map(|role| &role.provider_tools).collect::<Vec<_>>()
        });
        now == then || !earlier.has_provider_tools(agent)
    }

    pub fn has_provider_tools(&self, agent: &str) -> bool {
        self.agent(agent).is_some_and(|it| it.grants.provider_tools != Names::default())
    }

    /// Whether the results of such a call can vouch for anything.
    pub fn may_vouch(&self, kind: Kind, name: &str) -> bool {
        self.returns(kind, name).is_some_and(|returns| !returns.vouches.is_empty())
            || self.lends_ids(kind, name)
    }

    fn reading<'a>(&'a self, call: &'a Call, gaps: &'a Gaps) -> Option<PartialCall<'a>> {
        let (facts, tool) = self.facts(call, self.agent(call.agent)?);
        let arguments = || tool.into_iter().flat_map(|tool| tool.command_arguments());
        let has_commands = call.kind == Kind::Exec || arguments().next().is_some();
        let shell_is_hidden = arguments().any(|argument| gaps.touch(&["args", argument]));
        Some(PartialCall { facts, gaps, has_commands, shell_is_hidden })
    }
}

/// A call, as far as it can be read.
struct PartialCall<'a> {
    facts: Facts<'a>,
    gaps: &'a Gaps,
    has_commands: bool,
    shell_is_hidden: bool,
}

impl PartialCall<'_> {
    /// Those that may be about the call, or about a command in its shell line.
    fn rules<'p>(&self, policy: &'p Policy) -> impl Iterator<Item = &'p Rule> {
        let any_command = self.has_commands;
        policy.rules.candidates(self.facts.name.bare).map(|rule| &**rule).filter(move |rule| {
            rule.selects(&self.facts)
                || any_command && rule.is_about_commands(self.facts.role)
                || self.request_is_hidden() && rule.may_cover_request(self.facts.role)
        })
    }

    fn request_is_hidden(&self) -> bool {
        self.facts.call.kind == Kind::Http && self.gaps.touch(&["args", "path"])
    }

    fn command_is_hidden(&self) -> bool {
        self.shell_is_hidden || self.facts.call.kind == Kind::Exec && self.gaps.touch(&["args"])
    }

    fn separations<'p>(&self, policy: &'p Policy) -> impl Iterator<Item = &'p Separation> {
        let candidates = policy.separations.candidates(self.facts.name.bare).map(|it| &**it);
        candidates.filter(|it| self.facts.call.kind == Kind::Tool && it.covers(&self.facts))
    }

    /// Those that the call meets if it succeeds.
    fn prerequisites<'p>(&self, policy: &'p Policy) -> impl Iterator<Item = &'p Prerequisite> {
        policy.rules.candidates(self.facts.name.bare).filter_map(|rule| match &rule.effect {
            Effect::After(prerequisite) if prerequisite.is_met_by(&self.facts) => {
                Some(&**prerequisite)
            }
            _ => None,
        })
    }

    fn hides(&self, rule: &Rule) -> bool {
        let args = self.gaps.touch(&["args"]);
        let effect = match &rule.effect {
            Effect::Audit => return false,
            Effect::Limit(limit) => self.hides_amount(limit) || self.gaps.hide(limit.by.as_ref()),
            _ if rule.observe => return false,
            Effect::Deny(_) | Effect::Approval(_) => false,
            Effect::After(prerequisite) => self.hides_case_of(prerequisite),
            Effect::Mandate(_) => args || self.gaps.touch(&["run.context"]),
        };
        effect
            || self.command_is_hidden()
            || self.request_is_hidden()
            || args && rule.matches.is_some()
            || self.gaps.hide(rule.when.as_ref())
    }

    fn hides_amount(&self, limit: &RuleLimit) -> bool {
        match &limit.sum {
            Some(Sum::Expression(sum)) => self.gaps.hide(Some(sum)),
            Some(Sum::Meter(_)) => self.gaps.touch(&["args"]),
            None => false,
        }
    }

    fn hides_case(&self, separation: &Separation) -> bool {
        self.hides_scope(separation.case.as_ref())
    }

    fn hides_case_of(&self, prerequisite: &Prerequisite) -> bool {
        self.hides_scope(prerequisite.case.as_ref())
    }

    fn hides_scope(&self, case: Option<&Expression>) -> bool {
        match case {
            Some(case) => self.gaps.hide(Some(case)),
            None => self.gaps.touch(&["run.externalRef"]),
        }
    }

    /// The judgement's own claims will not do: a gap may have set off a denial that cut them short.
    fn doubt(&self, policy: &Policy, judgement: &Judgement) -> Doubt {
        let (facts, now) = (&self.facts, self.facts.call.now);
        let (mut doubt, mut claims) = (Doubt::default(), Vec::<Claim>::new());
        for separation in self.separations(policy) {
            if self.hides_case(separation) {
                let key = key(&["separate", &separation.identity]);
                doubt.families.push(Counter { key, lifetime: Lifetime::Forever });
            }
            // A case that cannot be read would have denied the call.
            drop(separation.claim(facts, false, &mut claims));
        }
        for prerequisite in self.prerequisites(policy) {
            let key = || prerequisite.identity.clone();
            let families =
                [Lifetime::Run, Lifetime::Forever].map(|lifetime| Counter { key: key(), lifetime });
            doubt.families.extend(families);
        }
        for rule in self.rules(policy) {
            let Effect::Limit(limit) = &rule.effect else { continue };
            let per_command = self.has_commands && rule.is_about_commands(facts.role);
            let condition_is_hidden = rule.matches.is_some() || self.gaps.hide(rule.when.as_ref());
            if per_command || self.gaps.hide(limit.by.as_ref()) {
                let key = key(&["limit", &limit.identity]);
                doubt.families.push(Counter { key, ..limit.per.counter("", now) });
            } else if !(condition_is_hidden
                || self.command_is_hidden()
                || self.request_is_hidden()
                || rule.applies(facts) == Ok(true))
            {
                continue;
            } else if self.hides_amount(limit) {
                let meter = match limit.sum {
                    Some(Sum::Meter(meter)) => Some(meter),
                    _ => None,
                };
                let counter = limit.key(facts).map(|key| limit.per.counter(&key, now));
                doubt.charges.extend(counter.map(|counter| PossibleCharge {
                    counter,
                    amount: None,
                    meter,
                }));
            } else {
                let model =
                    judgement.model.as_deref().map(|it| (it, UsageBound::of(it, facts.call.args)));
                claims.extend(limit.claim(facts, model, false));
            }
        }
        doubt.charges.extend(claims.iter().filter_map(|claim| {
            let (counter, amount) = claim.settle(now, &mut |_| Decimal::ZERO).1?;
            Some(PossibleCharge { counter, amount: Some(amount), meter: claim.meter })
        }));
        doubt
    }
}
