//! Finding runs.

use chrono::{DateTime, Utc};
use doorward_gate::index::{self, Facet};
use doorward_gate::{Caller, Error, Gate, RUN_PREFIX, Record, Result, RunState, name};
use doorward_policy::Verdict;
use doorward_store::{Connection, Order};
use doorward_value::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Audit;

/// A search reads at most this many pages of each facet, then hands back a cursor.
const MAX_ROUNDS: usize = 8;
const PAGE: u32 = 256;
/// A run's id is made just before the sequencer gives it its time, in milliseconds at most this long.
const ID_SLACK: i64 = 30_000 + 2 * doorward_gate::MAX_SKEW.num_milliseconds();

/// What to look for. All that is given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunFilter {
    pub person: Option<String>,
    pub agent: Option<String>,
    pub team: Option<String>,
    /// Runs that called this, in any version.
    pub tool: Option<String>,
    /// Runs that got this verdict at least once: with `tool`, on a call of that tool.
    pub verdict: Option<Verdict>,
    /// Runs opened at or after this time.
    pub since: Option<DateTime<Utc>>,
    /// Runs opened before this time.
    pub until: Option<DateTime<Utc>>,
    /// The `next` of the page before.
    pub before: Option<Uuid>,
    /// 50 unless given, and at most 500.
    pub limit: Option<usize>,
}

impl RunFilter {
    fn page_size(&self) -> usize {
        self.limit.unwrap_or(50).clamp(1, 500)
    }

    pub fn admits_opening(&self, time: DateTime<Utc>) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

/// A run, with the names that its opener gave it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    #[serde(flatten)]
    pub state: RunState,
    pub label: Option<String>,
    pub external_ref: Option<String>,
    /// Why the run's opening does not verify. Its label and reference are then left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl RunSummary {
    pub fn new(state: RunState, opened: &Record) -> Self {
        let text = |name| opened.member(name).and_then(Value::as_str).map(str::to_owned);
        Self { label: text("label"), external_ref: text("externalRef"), damage: None, state }
    }
}

/// One page of runs, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunPage {
    pub runs: Vec<RunSummary>,
    /// Present if there may be more, even when this page is short.
    pub next: Option<Uuid>,
}

impl RunPage {
    /// The newest runs of several searches, as far back as each of them has looked.
    fn merged(pages: Vec<Self>, size: usize) -> Self {
        let mut next = pages.iter().filter_map(|page| page.next).max();
        let mut runs: Vec<_> = pages.into_iter().flat_map(|page| page.runs).collect();
        runs.retain(|run| Some(run.state.id) >= next);
        runs.sort_by_key(|run| std::cmp::Reverse(run.state.id));
        runs.dedup_by_key(|run| run.state.id);
        if runs.len() > size {
            runs.truncate(size);
            next = runs.last().map(|run| run.state.id);
        }
        Self { runs, next }
    }
}

impl Audit {
    /// The runs that `filter` admits.
    pub fn runs(&self, filter: &RunFilter) -> Result<RunPage> {
        let person = filter.person.as_deref().map(str::to_lowercase);
        [&person, &filter.agent, &filter.team, &filter.tool]
            .into_iter()
            .flatten()
            .try_for_each(|it| name::check("a filter", it))?;
        let facets = [
            person.as_deref().map(Facet::Person),
            filter.agent.as_deref().map(Facet::Agent),
            filter.team.as_deref().map(Facet::Team),
            filter.tool.as_deref().map(Facet::Name),
            filter.verdict.map(Facet::Verdict),
        ];
        let mut prefixes: Vec<String> = facets.iter().flatten().map(Facet::prefix).collect();
        if prefixes.is_empty() {
            prefixes.push(RUN_PREFIX.to_owned());
        }
        let oldest = filter.since.map_or(Uuid::nil(), |since| first_id_at(since, -ID_SLACK));
        let end = filter
            .until
            .map(|until| first_id_at(until, 1))
            .into_iter()
            .chain(filter.before)
            .min()
            .unwrap_or(Uuid::max());
        let limit = filter.page_size();
        self.store.with(|connection| {
            let call = filter.tool.as_deref().zip(filter.verdict);
            let admits = |connection: &mut dyn Connection, run| {
                call.map_or(Ok(true), |(name, verdict)| {
                    index::has_call(connection, run, name, verdict)
                })
            };
            let (ids, next) = intersect(connection, &prefixes, oldest..end, limit, admits)?;
            let mut states = RunState::read_all(connection, ids)?;
            states.retain(|run| filter.admits_opening(run.opened));
            Ok(RunPage { runs: self.marked_summaries(connection, states)?, next })
        })
    }

    /// The runs that `filter` admits, among those that the caller may read.
    pub async fn readable_runs(
        &self,
        gate: &Gate,
        caller: &Caller,
        filter: RunFilter,
    ) -> Result<RunPage> {
        let person = &caller.require_person()?.name;
        let purview = gate.policies.purview(caller).await?;
        let is_own = filter.person.as_ref().map(|other| other.to_lowercase() == *person);
        if purview.covers(filter.team.as_deref()) {
            return self.read(move |reader| reader.runs(&filter)).await;
        }
        let led = purview.teams.iter().filter(|_| filter.team.is_none());
        let mut parts: Vec<_> =
            led.map(|team| RunFilter { team: Some(team.to_string()), ..filter.clone() }).collect();
        parts.extend(
            (is_own != Some(false))
                .then(|| RunFilter { person: Some(person.clone()), ..filter.clone() }),
        );
        if parts.is_empty() {
            return Err(Error::forbidden(
                "only an administrator or an auditor reads other people's runs",
            ));
        }
        self.read(move |reader| {
            let pages = parts.iter().map(|part| reader.runs(part)).collect::<Result<_>>()?;
            Ok(RunPage::merged(pages, filter.page_size()))
        })
        .await
    }

    pub fn run(&self, id: Uuid) -> Result<RunSummary> {
        Ok(self.run_with_opening(id)?.0)
    }

    /// The opening is absent if it does not verify.
    pub(crate) fn run_with_opening(&self, id: Uuid) -> Result<(RunSummary, Option<Record>)> {
        self.store.with(|connection| {
            let state = RunState::read(connection, id)?.ok_or(Error::NotFound("run"))?;
            self.summary(connection, state)
        })
    }

    /// Those of these runs that exist.
    pub fn runs_by_id(&self, ids: impl IntoIterator<Item = Uuid>) -> Result<Vec<RunSummary>> {
        self.store.with(|connection| {
            let states = self.unless_damaged(RunState::read_all(connection, ids))?;
            self.marked_summaries(connection, states.unwrap_or_default())
        })
    }

    fn marked_summaries(
        &self,
        connection: &mut dyn Connection,
        states: Vec<RunState>,
    ) -> Result<Vec<RunSummary>> {
        match self.unless_damaged(self.summaries(connection, &states))? {
            Some(runs) => Ok(runs),
            None => {
                states.into_iter().map(|state| Ok(self.summary(connection, state)?.0)).collect()
            }
        }
    }

    /// One proof serves all of these runs.
    fn summaries(
        &self,
        connection: &mut dyn Connection,
        states: &[RunState],
    ) -> Result<Vec<RunSummary>> {
        let (mut runs, mut openings) = (Vec::new(), Vec::new());
        for state in states {
            let mut opening = opening_of(connection, state)?;
            runs.push(RunSummary::new(state.clone(), &opening));
            // It has been checked against the event, and may be large.
            opening.payload = None;
            openings.push(opening);
        }
        self.prove(connection, &openings).map(|()| runs)
    }

    /// A damaged run is still given, and marked, since someone may want to suspend it.
    fn summary(
        &self,
        connection: &mut dyn Connection,
        state: RunState,
    ) -> Result<(RunSummary, Option<Record>)> {
        let opening = opening_of(connection, &state).and_then(|opening| {
            self.prove(connection, std::slice::from_ref(&opening)).map(|()| opening)
        });
        match opening.inspect_err(|error| self.note_damage(error)) {
            Ok(opening) => Ok((RunSummary::new(state, &opening), Some(opening))),
            Err(Error::Damaged(damage)) => {
                let damage = Some(damage.to_string());
                Ok((RunSummary { state, label: None, external_ref: None, damage }, None))
            }
            Err(error) => Err(error),
        }
    }
}

/// The event that opened a run. It agrees with the run's state, and is yet to be proven.
fn opening_of(connection: &mut dyn Connection, state: &RunState) -> Result<Record> {
    let opening = Record::read(connection, state.seq)?;
    let event = &opening.event;
    opening.confirm(
        (event.run, event.n, event.time) == (Some(state.id), Some(0), state.opened)
            && event.person.as_deref() == Some(&state.person.name),
    )?;
    Ok(opening)
}

pub(crate) fn first_id_at(time: DateTime<Utc>, shift: i64) -> Uuid {
    Uuid::from_u128(((time.timestamp_millis() + shift).clamp(0, (1 << 48) - 1) as u128) << 80)
}

/// The newest ids within `range` that stand under every prefix and that `admits` takes, and where to go on from.
fn intersect(
    connection: &mut dyn Connection,
    prefixes: &[String],
    mut range: std::ops::Range<Uuid>,
    limit: usize,
    admits: impl Fn(&mut dyn Connection, Uuid) -> Result<bool>,
) -> Result<(Vec<Uuid>, Option<Uuid>)> {
    let size = if prefixes.len() == 1 { limit as u32 + 1 } else { PAGE };
    let mut found = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let mut pages = Vec::new();
        for prefix in prefixes {
            let (from, to) = (
                format!("{prefix}{}", range.start.simple()),
                format!("{prefix}{}", range.end.simple()),
            );
            let rows = connection.scan(&from..&to, Order::Descending, size)?;
            pages.push(
                rows.iter()
                    .filter_map(|row| row.key[prefix.len()..].parse().ok())
                    .collect::<Vec<Uuid>>(),
            );
        }
        // Below the end of a full page, nothing is known yet about that facet.
        let known_to = pages
            .iter()
            .filter(|page| page.len() == size as usize)
            .filter_map(|page| page.last())
            .max();
        let in_all = |id: &&Uuid| {
            pages.iter().all(|page| page.binary_search_by(|other| (*id).cmp(other)).is_ok())
        };
        for &id in pages.iter().take(1).flatten().filter(in_all) {
            if found.len() <= limit && admits(connection, id)? {
                found.push(id);
            }
        }
        if found.len() > limit {
            found.truncate(limit);
            let next = found.last().copied();
            return Ok((found, next));
        }
        match known_to.filter(|_| pages.iter().all(|page| !page.is_empty())) {
            Some(&id) => range.end = id,
            None => return Ok((found, None)),
        }
    }
    Ok((found, Some(range.end)))
}
