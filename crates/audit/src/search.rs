//! Searching events.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use doorward_gate::index::unversioned;
use doorward_gate::{Keyring, Record, WantedTerms, positions};
use doorward_ledger::{Code, EventType};
use doorward_policy::Verdict;
use doorward_value::{Map, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::page_search::{OnDamage, PageSearch};
use crate::word_search::WordSet;
use crate::{ArgumentSearch, Audit, ConditionSearch, Result, WordSearch, known_value};

const DEFAULT_LIMIT: usize = 500;
const MAX_LIMIT: usize = 5000;

/// What to look for. All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventFilter {
    /// Words, each of which is in the arguments, in a name such as the tool's or an approver's, or
    /// in the run's label, reference or context.
    #[schemars(with = "Option<String>")]
    pub find: Option<WordSearch>,
    /// Types of event, with commas between.
    #[schemars(with = "Option<String>")]
    pub r#type: Option<EventTypes>,
    /// Events of this person's runs, and what they decided or changed.
    pub person: Option<String>,
    pub agent: Option<String>,
    /// A lead who is no auditor searches only a team that they lead.
    pub team: Option<String>,
    /// Without a version, this matches every version.
    pub tool: Option<String>,
    pub verdict: Option<Verdict>,
    /// The rule that held or denied or, where no rule did, the code.
    pub rule: Option<String>,
    /// Calls that ran with this person's approval.
    pub approver: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    /// `PATH=VALUE`, or with `!=`, `>`, `>=`, `<` or `<=`, where dots in the path descend. Or a bare
    /// value to find in any argument.
    #[schemars(with = "Option<String>")]
    pub arg: Option<ArgumentSearch>,
    /// A condition in CEL over `args` and the event's members.
    #[schemars(with = "Option<String>")]
    pub r#where: Option<ConditionSearch>,
    /// A value anywhere in an event's payload, even if it is masked there.
    pub value: Option<String>,
    /// The `next` of the page before.
    pub from: Option<u64>,
    /// Go backwards, from just before `from` or from the log's end.
    #[serde(default, rename = "newestFirst", skip_serializing_if = "std::ops::Not::not")]
    pub newest_first: bool,
    /// 500 unless given, and at most 5,000.
    pub limit: Option<usize>,
}

/// One page of events.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventPage {
    #[schemars(with = "Vec<Map>")]
    pub events: Vec<Record>,
    /// Where the next page starts, and where events that come later will be found.
    pub next: u64,
    /// Whether there is already more to read from `next`.
    pub more: bool,
}

/// Such as `suspended,resumed`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct EventTypes(pub Vec<EventType>);

impl EventTypes {
    fn wanted(&self) -> WantedTerms {
        match &self.0[..] {
            // Nearly every block has one, so its shard is not worth reading.
            [EventType::Call] => WantedTerms::ANYTHING,
            [_, _, ..] if self.0.iter().all(|it| EventType::CONTROL_ACTS.contains(it)) => {
                WantedTerms::ControlAct
            }
            types => WantedTerms::Any(
                types.iter().map(|it| WantedTerms::in_event(it.as_str())).collect(),
            ),
        }
    }
}

impl TryFrom<String> for EventTypes {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = |name: &str| {
            let known = serde_json::from_value(name.trim().into()).ok();
            known
                .filter(|it| *it != EventType::Other)
                .ok_or_else(|| format!("no event has the type `{name}`"))
        };
        text.split(',').map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl From<EventTypes> for String {
    fn from(types: EventTypes) -> Self {
        types.0.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(",")
    }
}

impl EventFilter {
    /// For one event alone. It cannot tell what a mask stands for, which takes the signing key, nor
    /// which words the event's run has.
    pub fn admits(&self, record: &Record) -> bool {
        self.admits_with(record, None, WordSet::default())
    }

    /// As [`Self::admits`], for events that come in order, so that each run's opening comes first.
    pub fn in_order(&self) -> impl FnMut(&Record) -> bool {
        let mut runs = HashMap::new();
        move |record| {
            let event = &record.event;
            if let Some(words) = self.find.as_ref().filter(|_| event.r#type == EventType::RunOpened)
            {
                runs.insert(event.run, words.found_in(record, None));
            }
            self.admits_with(record, None, runs.get(&event.run).copied().unwrap_or_default())
        }
    }

    pub(crate) fn admits_with(
        &self,
        record: &Record,
        keyring: Option<&Keyring>,
        in_run: WordSet,
    ) -> bool {
        let event = &record.event;
        let is = |wanted: &Option<String>, found: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == found
        };
        let person = self.person.as_deref().map(str::to_lowercase);
        (is(&person, event.person.as_deref()) || person.as_deref() == event.text("by"))
            && self.from.is_none_or(|from| (event.seq >= from) != self.newest_first)
            && self.r#type.as_ref().is_none_or(|types| types.0.contains(&event.r#type))
            && is(&self.agent, event.agent.as_deref())
            && is(&self.team, event.team.as_deref())
            && (is(&self.tool, event.name.as_deref())
                || self.tool.as_deref() == event.name.as_deref().map(unversioned))
            && self.verdict.is_none_or(|verdict| event.verdict == Some(verdict.into()))
            && is(&self.rule, event.rule.as_deref().or(event.code.map(Code::as_str)))
            && self.approver.as_deref().is_none_or(|approver| {
                let names = event.detail.get("approvedBy").and_then(Value::as_array);
                names.is_some_and(|names| names.contains(&approver.to_lowercase().into()))
            })
            && self.since.is_none_or(|since| event.time >= since)
            && self.until.is_none_or(|until| event.time < until)
            && self.arg.as_ref().is_none_or(|arg| {
                record.member("args").is_some_and(|args| {
                    arg.matches(args)
                        || keyring.is_some_and(|keyring| {
                            arg.matches_masked(args, |value| record.masks_value(keyring, value))
                        })
                })
            })
            && self.value.as_deref().is_none_or(|value| known_value::is_in(record, value, keyring))
            && self.r#where.as_ref().is_none_or(|condition| condition.matches(record))
            && self.find.as_ref().is_none_or(|it| it.are_all(in_run | it.found_in(record, keyring)))
    }

    /// What the search index must have of an event that is admitted.
    pub(crate) fn wanted(&self) -> WantedTerms {
        let [person, approver] =
            [&self.person, &self.approver].map(|it| it.as_deref().map(str::to_lowercase));
        let verdict = self.verdict.map(|verdict| verdict.as_str().to_owned());
        let texts = [&approver, &self.rule, &self.tool, &person, &self.agent, &self.team, &verdict];
        let texts = texts.into_iter().flatten().map(|text| WantedTerms::in_event(text));
        let texts = texts.chain(self.r#type.iter().map(EventTypes::wanted));
        let arg = self.arg.iter().map(ArgumentSearch::wanted);
        WantedTerms::All(
            texts.chain(arg).chain(self.r#where.iter().map(ConditionSearch::wanted)).collect(),
        )
    }
}

impl Audit {
    /// The next page of the events that `filter` admits.
    pub fn search(&self, filter: &EventFilter) -> Result<EventPage> {
        self.search_with(filter, OnDamage::Fail)
    }

    /// The same, but an event that does not verify is left out, and the damage becomes known.
    pub fn search_intact(&self, filter: &EventFilter) -> Result<EventPage> {
        self.search_with(filter, OnDamage::Skip)
    }

    fn search_with(&self, filter: &EventFilter, on_damage: OnDamage) -> Result<EventPage> {
        if filter.value.is_some() && self.keyring().is_none() {
            return Err(doorward_gate::Error::Invalid(
                "finding a masked value takes the signing key".into(),
            ));
        }
        let limit = filter.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
        self.store.with_tiers(|connection| {
            PageSearch::new(self, filter, limit, on_damage).run(connection)
        })
    }

    /// A page of one run's own events, from its event number `from`.
    pub fn run_events(&self, run: Uuid, from: u64, limit: Option<usize>) -> Result<EventPage> {
        let limit = limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT) as u64;
        self.store.with(|connection| {
            let places = positions::read(connection, run, from..from.saturating_add(limit + 1))?;
            let events = Record::read_all(connection, &places[..places.len().min(limit as usize)])?;
            self.prove(connection, &events)?;
            for (record, n) in events.iter().zip(from..) {
                record.confirm((record.event.run, record.event.n) == (Some(run), Some(n)))?;
            }
            let next = events.last().and_then(|record| record.event.n).map_or(from, |n| n + 1);
            let more = events.len() < places.len();
            Ok(EventPage { events, next, more })
        })
    }
}
