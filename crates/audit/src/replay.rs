//! Running the record against a draft policy.
//!
//! The policy crate judges and settles each call, as it does for the gate. This module stands in for
//! the gate's state, in memory, and keeps apart what is known from what only may be.

mod approvals;
mod call;
mod doors;
mod mandates;
mod policies;
mod report;
mod spent;
mod totals;
mod trees;

use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_gate::{Error, events_between};
use doorward_ledger::EventType;
use doorward_policy::model::Usage;
use doorward_policy::{Policy, Setback};
use doorward_value::{Map, Value, json};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::policies::ReplayPolicies;
use self::report::ReportBuilder;
pub use self::report::{Change, Example, Replay, Unknown, UnknownCause};
use self::spent::ChargedClaims;
use self::totals::PossibleTotals;
use self::trees::TreeHistory;
use super::feed::{Progress, RunEvent};
use super::openings::OpenRuns;
use super::requests::Requests;
use crate::{Audit, Result};

/// Which part of the log to replay. With nothing given, all of it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplaySpan {
    /// As if the draft had been applied at this time. Earlier calls count as they really ran.
    pub since: Option<DateTime<Utc>>,
    /// Read only this many of the newest events. What depends on older ones is unknown.
    pub last: Option<u64>,
}

impl ReplaySpan {
    /// What is replayed before a policy is applied.
    pub const RECENT: Self = Self { since: None, last: Some(100_000) };
}

impl Audit {
    /// Which verdicts `draft` would change. The `POLICY_*` variables in force narrow it too.
    /// A team's draft judges only that team's calls, and the others count as they really ran.
    pub fn replay(&self, draft: Policy, span: ReplaySpan, progress: Progress) -> Result<Replay> {
        let active = self.policy_history(1)?.pop();
        let variables = active.map(|it| self.variables_of(&it)).transpose()?.unwrap_or_default();
        let draft = if draft.team().is_some() { Ok(draft) } else { draft.narrowed(&variables) };
        let draft = Arc::new(self.as_recorded(draft.map_err(|it| Error::Invalid(it.to_string()))?));
        let Range { start: asked, end } = self.events_since(span.since)?;
        let oldest = span.last.map_or(0, |last| end.saturating_sub(last));
        let from = asked.max(oldest);
        let start = if draft.remembers() || draft.team().is_none() && draft.teams().next().is_some()
        {
            oldest
        } else {
            from
        };
        let mut replayer = Replayer {
            reader: self,
            tally: ReportBuilder::new(
                draft.team_hash().unwrap_or(draft.hash()),
                end - from,
                oldest > asked,
            ),
            policies: ReplayPolicies::new(self, &draft),
            shares_totals: draft.root().remembers(),
            draft,
            from,
            since: span.since,

            openings: OpenRuns::new(self),
            requests: Requests::new(self),
            trees: HashMap::default(),
            totals: PossibleTotals::default(),
            people: Default::default(),
            ran: HashMap::default(),
            charged: HashMap::default(),
            is_cut: start > 0,
            began: None,
        };
        self.feed(start..end, progress, |event| replayer.follow(event))?;
        Ok(replayer.tally.finish())
    }

    /// The log from its first event at or after `since`. If the clock was set back, earlier times follow.
    pub(crate) fn events_since(&self, since: Option<DateTime<Utc>>) -> Result<Range<u64>> {
        self.store.with(|connection| {
            let size = connection.head()?.size;
            Ok(events_between(connection, since, None, size)?.first().map_or(size, |it| it.start)
                ..size)
        })
    }

    pub(crate) fn compiled_policy(&self, hash: Option<&str>) -> Result<Policy> {
        self.compiled_policy_of(&self.policy_version(hash)?)
    }
}

struct Replayer<'a> {
    reader: &'a Audit,
    /// The draft as it judges the call at hand.
    draft: Arc<Policy>,
    /// The first event that the draft judges. Those before it only build up the state.
    from: u64,
    since: Option<DateTime<Utc>>,
    policies: ReplayPolicies<'a>,
    /// Whether one team's calls can matter to another's, by a limit of the root's.
    shares_totals: bool,
    openings: OpenRuns<'a>,
    requests: Requests<'a>,
    trees: HashMap<Uuid, TreeHistory>,
    totals: PossibleTotals,
    people: approvals::CaseWorkers,
    /// The approvals of held calls that the draft lets run at once, so that repeats do not run again.
    ran: HashMap<Uuid, Option<ChargedClaims>>,
    /// By run and number, the calls through doors that have no result yet.
    charged: HashMap<(Uuid, u64), ChargedClaims>,
    /// Whether there are events before those that are read, and when the reading began.
    is_cut: bool,
    began: Option<DateTime<Utc>>,
    tally: ReportBuilder,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApprovalDetail {
    approval: Option<Uuid>,
    asked_by_host: bool,
}

impl Replayer<'_> {
    fn follow(&mut self, event: &RunEvent) -> Result<()> {
        let run = event.run;
        self.began.get_or_insert(event.time);
        self.totals.advance(event.time);
        if !self.shares_totals && self.policies.is_foreign(event) {
            return Ok(());
        }
        match event.r#type {
            EventType::Call => self.call(event)?,
            EventType::Result => self.result(event)?,
            EventType::RunOpened => {
                let is_root = self.openings.open(event)?.root == run;
                self.trees.extend(is_root.then(|| (run, TreeHistory::default())));
            }
            EventType::RunBriefed => self.openings.close(run),
            EventType::RunPrompted => {
                let said: Map = event.payload()?;
                if let Some(tree) = self.trees.get_mut(&run) {
                    tree.hear(said.get("prompt").and_then(Value::as_str));
                }
            }
            EventType::RunClosed => {
                self.openings.close(run);
                self.trees.remove(&run);
                self.totals.release(run);
            }
            EventType::ApprovalExpired | EventType::ApprovalWithdrawn => {
                self.ran.remove(&event.detail::<ApprovalDetail>()?.approval.unwrap_or_default());
            }
            _ => {}
        }
        Ok(())
    }

    /// The policy that judged `call` when it was made.
    fn recorded_policy(&mut self, call: &RunEvent) -> Result<Arc<Policy>> {
        self.policies.recorded(call)
    }

    /// A result corrects what its call reserved or used up, and may vouch for values.
    fn result(&mut self, event: &RunEvent) -> Result<()> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Detail {
            #[serde(default)]
            asked_by_host: bool,
            call: u64,
            outcome: String,
            usage: Option<Usage>,
        }
        #[derive(Default, Deserialize)]
        struct Stored {
            #[serde(default, deserialize_with = "json::value")]
            output: Option<Value>,
            omitted: Option<Value>,
        }
        let Detail { asked_by_host, call, outcome, usage } = event.detail()?;
        let call = (event.run, call);
        self.totals.correct(call, usage);
        if let Some(charged) = self.charged.remove(&call).filter(|_| outcome != "succeeded")
            && let Some(setback) = Setback::recorded_in(&event.detail::<Map>()?)
        {
            charged.give_back(&mut self.totals, setback);
        }
        if self.totals.awaits(call) {
            let is_error =
                event.payload::<Stored>()?.output.is_some_and(|it| it["isError"] == true);
            let succeeded = outcome == "succeeded" && event.verdict.is_none() && !is_error;
            self.totals.conclude(
                call,
                succeeded.then(|| doorward_policy::success_level(event.through_door)),
            );
        }
        let opening = self.openings.of(event.run, event)?;
        let Some(tree) = self.trees.get_mut(&opening.root) else { return Ok(()) };
        if asked_by_host {
            tree.say_yes(event.name());
        }
        let Some(policy) = tree.awaited.remove(&call) else { return Ok(()) };
        if outcome != "succeeded" || event.verdict.is_some() {
            return Ok(());
        }
        let Stored { output, omitted } = event.payload()?;
        if event.is_erased || omitted.is_some() {
            tree.lose_results();
        } else if let Some(output) = output.filter(|output| output["isError"] != true) {
            let values = policy.vouched(
                event.kind.unwrap_or(doorward_policy::Kind::Tool),
                event.name(),
                event.agent(),
                &opening.person,
                (&opening.facts, &tree.history),
                &output,
            );
            tree.vouch(&values, event.through_door);
        }
        Ok(())
    }
}
