//! How much of each limit is used, and by whom.
//!
//! A total is stored under a keyed digest of its holder, so holders cannot be listed. Each likely
//! one is looked up: the policy's agents, the people who have runs, or those of the newest calls.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_gate::{Gate, Purview, Record, RunState, index};
use doorward_policy::{Call, History, Kind, Person, Policy, PolicyLimit, RunFacts, Verdict};
use doorward_value::Value;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::{Audit, EventFilter, Result};

pub const LIMITS_ON_A_PAGE: usize = 50;
const NEWEST_CALLS: usize = 200;
const MAX_PEOPLE: usize = 5000;

pub struct LimitPage {
    pub limits: Vec<LimitUse>,
    /// On all pages.
    pub total: usize,
}

impl LimitPage {
    /// Whether a holder that is sought by name could be one more.
    pub fn has_unlisted_holders(&self) -> bool {
        self.limits.iter().any(|limit| limit.is_sampled && limit.per != "run")
    }
}

pub struct LimitUse {
    pub rule: String,
    pub team: Option<String>,
    pub is_observed: bool,
    /// What is summed. Absent where calls are counted.
    pub sum: Option<String>,
    pub max: Decimal,
    pub per: &'static str,
    pub by: String,
    /// Whether its holders were taken from the newest calls, so that there may be others.
    pub is_sampled: bool,
    /// Those that have used some of it in the present window, the fullest first.
    pub holders: Vec<LimitHolder>,
}

pub struct LimitHolder {
    /// Empty where all share one total, and for the agents that are in no team.
    pub name: String,
    /// For a limit per run, the top of the tree.
    pub run: Option<Uuid>,
    pub used: Decimal,
}

/// Where the holders of a limit are found.
#[derive(PartialEq)]
enum HolderSource {
    Agents,
    People,
    NewestCalls,
}

impl HolderSource {
    fn of(limit: &PolicyLimit) -> Self {
        match limit.by {
            _ if limit.per == "run" => Self::NewestCalls,
            "all" | "agent" | "role" | "team" => Self::Agents,
            "person" | "person.name" => Self::People,
            _ => Self::NewestCalls,
        }
    }
}

/// What is known of who may hold a total.
struct LikelyHolders<'a> {
    /// Those whose agents the reader may see.
    policies: &'a [Arc<Policy>],
    people: Vec<String>,
    calls: Vec<(Record, RunState)>,
    sought: Option<&'a str>,
    now: DateTime<Utc>,
}

impl Audit {
    /// The limits in force that `purview` covers, after the first `skip`. `sought` is a holder to
    /// look up besides.
    pub async fn limit_use(
        &self,
        gate: &Gate,
        purview: Purview,
        skip: usize,
        sought: Option<String>,
    ) -> Result<LimitPage> {
        let (root, now) = (gate.policies.active().await?.policy.clone(), gate.clock().now());
        let mut policies = Vec::from_iter(purview.is_whole.then(|| root.clone()));
        for team in root.teams().filter(|team| purview.covers(Some(&team.name))) {
            policies.push(gate.policies.active_in(Some(&team.name)).await?.policy.clone());
        }
        self.read(move |audit| {
            // Any other total of the root's is shared with other teams.
            let may_see = |limit: &PolicyLimit| {
                purview.is_whole || limit.per == "run" || matches!(limit.by, "agent" | "team")
            };
            let of_teams = policies.iter().filter_map(|it| Some((&*it.team()?.name, it)));
            let of_teams = of_teams
                .flat_map(|(team, policy)| policy.own_limits().map(move |it| (Some(team), it)));
            let limits: Vec<_> =
                root.own_limits().filter(may_see).map(|it| (None, it)).chain(of_teams).collect();
            let shown: Vec<_> = limits.iter().skip(skip).take(LIMITS_ON_A_PAGE).collect();

            let needs = |source| shown.iter().any(|(_, limit)| HolderSource::of(limit) == source);
            let (policies, sought) = (&policies[..], sought.as_deref());
            let mut likely = LikelyHolders { policies, people: vec![], calls: vec![], sought, now };
            if needs(HolderSource::People) {
                likely.people = audit.store.live.with(|it| index::people(it, MAX_PEOPLE))?;
            }
            if needs(HolderSource::NewestCalls) {
                likely.calls = audit.newest_calls(&purview)?;
            }
            let shown = shown.into_iter().map(|(team, it)| audit.use_of(*team, it, &likely));
            Ok(LimitPage { limits: shown.collect::<Result<_>>()?, total: limits.len() })
        })
        .await
    }

    fn newest_calls(&self, purview: &Purview) -> Result<Vec<(Record, RunState)>> {
        let teams = match purview.is_whole {
            true => vec![None],
            false => purview.teams.iter().map(|team| Some(team.to_string())).collect(),
        };
        let (verdict, limit, mut calls) = (Some(Verdict::Allow), Some(NEWEST_CALLS), Vec::new());
        for team in teams {
            let newest =
                EventFilter { team, verdict, limit, newest_first: true, ..Default::default() };
            calls.extend(self.search(&newest)?.events);
        }
        let ids: BTreeSet<_> = calls.iter().filter_map(|call| call.event.run).collect();
        let runs = self.store.with(|connection| RunState::read_all(connection, ids))?;
        let runs: HashMap<_, _> = runs.into_iter().map(|run| (run.id, run)).collect();
        let with_run = |call: Record| {
            let run = runs.get(&call.event.run?)?.clone();
            Some((call, run))
        };
        Ok(calls.into_iter().filter_map(with_run).collect())
    }

    fn use_of(
        &self,
        team: Option<&str>,
        limit: &PolicyLimit,
        likely: &LikelyHolders,
    ) -> Result<LimitUse> {
        let holders = likely.of(team, limit);
        let counters = holders
            .iter()
            .map(|(run, name)| (run.unwrap_or_default(), limit.counter(name, likely.now)));
        let totals = self.totals(counters)?;
        let holders = holders.into_iter().zip(totals).filter(|(_, used)| !used.is_zero());
        let mut holders: Vec<_> =
            holders.map(|((run, name), used)| LimitHolder { name, run, used }).collect();
        holders.sort_by_key(|holder| Reverse(holder.used));
        Ok(LimitUse {
            rule: limit.rule.to_owned(),
            team: team.map(str::to_owned),
            is_observed: limit.is_observed,
            sum: limit.sum.map(str::to_owned),
            max: limit.max,
            per: limit.per,
            by: limit.by.to_owned(),
            is_sampled: HolderSource::of(limit) == HolderSource::NewestCalls,
            holders,
        })
    }
}

impl LikelyHolders<'_> {
    /// For a limit of `team`, or of the root.
    fn of(&self, team: Option<&str>, limit: &PolicyLimit) -> BTreeSet<(Option<Uuid>, String)> {
        let (person, run, history) =
            (&Person::default(), &RunFacts::default(), &History::default());
        let (kind, args, now) = (Kind::Tool, &Value::Null, self.now);
        let blank = Call { kind, name: "", args, agent: "", person, run, history, now };
        let beneath = |policy: &&Arc<Policy>| team.is_none() || team_of(policy) == team;
        let policies = self.policies.iter().filter(beneath);
        let sought = self.sought.filter(|_| limit.per != "run").map(str::to_owned);
        let names: Vec<_> = match HolderSource::of(limit) {
            HolderSource::Agents => policies
                .flat_map(|policy| policy.agents().map(move |agent| (policy, &*agent.name)))
                .filter_map(|(policy, agent)| policy.holder(limit, &Call { agent, ..blank }))
                .collect(),
            HolderSource::People => self.people.iter().cloned().chain(sought).collect(),
            HolderSource::NewestCalls => {
                let holder = |(record, state): &(Record, RunState)| {
                    let policy =
                        policies.clone().find(|it| team_of(it) == state.team.as_deref())?;
                    let (id, root) = (state.id.to_string(), state.root().to_string());
                    let call = Call {
                        kind: record.event.kind?,
                        name: record.event.name.as_deref()?,
                        args: record.member("args").unwrap_or(args),
                        agent: record.event.agent.as_deref()?,
                        person: &state.person,
                        run: &RunFacts { id, root, ..RunFacts::default() },
                        ..blank
                    };
                    let tree = (limit.per == "run").then(|| state.root());
                    Some((tree, policy.holder(limit, &call)?))
                };
                let sought = sought.map(|name| (None, name));
                return self.calls.iter().filter_map(holder).chain(sought).collect();
            }
        };
        names.into_iter().map(|name| (None, name)).collect()
    }
}

fn team_of(policy: &Policy) -> Option<&str> {
    policy.team().map(|team| &*team.name)
}
