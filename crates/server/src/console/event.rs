//! One event in full, with links to all that it rests on. Everything here is read from the record.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use doorward_audit::{Audit, Surroundings, headline, remarks};
use doorward_gate::{Choice, Error, Record, TextDifference};
use doorward_ledger::{Event, EventType};
use doorward_policy::Verdict;
use doorward_web::extract::{Id, Path, Query};
use serde::Deserialize;
use uuid::Uuid;

use super::arguments::{self, ShownMember};
use super::links::{self, PageLink};
use super::page::{Page, Section};
use super::{Visitor, calls, runs, text};
use crate::{App, Problem};

#[derive(Template)]
#[template(path = "event.html")]
struct EventScreen<'a> {
    visitor: &'a Visitor,
    section: Section,
    record: Record,
    around: Surroundings,
    differences: Vec<TextDifference>,
}

impl EventScreen<'_> {
    fn is_call(&self) -> bool {
        self.record.event.r#type == EventType::Call
    }

    fn is_unknown(&self) -> bool {
        self.record.event.is_call_with(Verdict::Allow) && !self.around.is_answered
    }

    fn way_back(&self) -> PageLink {
        let (words, to) = match (&self.visitor.back, &self.around.run) {
            (Some(search), _) => ("Back to the list".into(), search.clone()),
            (None, Some(run)) => (runs::title(run), self.place_in_run(&run.state.id)),
            (None, None) => (self.section.name.into(), self.section.path.into()),
        };
        PageLink { words, to }
    }

    fn place_in_run(&self, run: &Uuid) -> String {
        let n = self.record.event.n.unwrap_or_default();
        format!("/console/runs/{run}?from={}#event-{}", n - n % runs::EVENTS, self.record.event.seq)
    }

    /// A lead searches within a team, and anyone else among their own calls.
    fn calls_with(&self, name: &str, value: &str) -> String {
        let team = self.record.event.team.as_deref().unwrap_or_default();
        links::to(calls::PATH, [(name, value), ("team", team)])
    }

    fn links(&self) -> Vec<PageLink> {
        let event = &self.record.event;
        let is_covered = self.visitor.purview.covers(event.team.as_deref());
        let mut links = links::from_event(event, is_covered);
        let mut add = |words: &str, to| links.push(PageLink { words: words.into(), to });
        for hold in self.around.holds.iter().filter(|_| is_covered && event.rule.is_none()) {
            if let Some(name) = &hold.rule {
                add(&format!("The rule {name}"), links::rule(hold.seq, name));
            }
        }
        let version =
            |team: &str, hash: &str| links::to("/console/policy", [("team", team), ("hash", hash)]);
        let team = event.team.as_deref().unwrap_or_default();
        match event.policy.as_deref() {
            Some(hash) if event.r#type == EventType::PolicyApplied => {
                add("The whole policy", version(team, hash))
            }
            Some(hash) if self.visitor.auditor => add("The policy of that day", version("", hash)),
            _ => {}
        }
        if let Some(hash) = event.team_policy.as_deref().filter(|_| is_covered) {
            add("The team's policy of that day", version(team, hash));
        }
        if let Some(key) = event.text("key").filter(|_| self.visitor.manages(event.team.as_deref()))
        {
            add("The key", format!("/console/keys/{key}"));
        }
        if let Some(run) = event.detail.get("target").and_then(|it| it["run"].as_str()) {
            add("The run", format!("/console/runs/{run}"));
        }
        links
    }

    /// A call's arguments, or any other payload that is not shown as a difference.
    fn content(&self) -> Vec<ShownMember> {
        let is_compared =
            self.record.event.r#type == EventType::PolicyApplied || !self.differences.is_empty();
        match self.record.member("args").filter(|_| self.is_call()) {
            Some(args) => arguments::in_full(args),
            None if is_compared => Vec::new(),
            None => payload(&self.record),
        }
    }

    fn as_recorded(&self) -> Vec<ShownMember> {
        let mut members = doorward_value::json!(self.record.event);
        if let Some(payload) = self.record.payload.as_ref().and_then(|it| it.value().as_object())
            && self.is_call()
            && payload.contains_key("args")
        {
            let rest = payload.iter().filter(|(name, _)| *name != "args");
            rest.for_each(|(name, value)| members["payload"][name] = value.clone());
        }
        arguments::in_full(&members)
    }
}

fn payload(record: &Record) -> Vec<ShownMember> {
    record.payload.as_ref().map(|it| arguments::in_full(it.value())).unwrap_or_default()
}

/// The event `seq`, if it is the visitor's to read.
async fn readable(app: &App, visitor: &Visitor, seq: u64) -> Result<Record, Problem> {
    let record = app.audit.read(move |audit| audit.event(seq)).await?;
    let Event { run, r#type, person, team, .. } = &record.event;
    let is_of_a_run = run.is_some() || *r#type == EventType::RunRefused;
    let person = person.as_deref().filter(|_| is_of_a_run).unwrap_or_default();
    match visitor.reads(person, team.as_deref()) {
        true => Ok(record),
        false => Err(Error::NotFound("event").into()),
    }
}

async fn screen(app: &App, visitor: &Visitor, record: Record) -> Page {
    let read = move |audit: &Audit| {
        Ok((audit.surroundings(&record)?, audit.differences(&record)?, record))
    };
    let (around, differences, record) = app.audit.read(read).await?;
    let section = match (record.event.r#type, record.event.run) {
        (EventType::Call, _) => Section::CALLS,
        (EventType::RunRefused, _) | (_, Some(_)) => Section::RUNS,
        (_, None) => Section::ACTS,
    };
    visitor.page(section, EventScreen { visitor, section, record, around, differences })
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Path(seq): Path<u64>,
) -> Page {
    screen(&app, &visitor, readable(&app, &visitor, seq).await?).await
}

#[derive(Deserialize)]
pub(super) struct Number {
    n: u64,
}

pub(super) async fn show_in_run(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Id(run): Id,
    Query(Number { n }): Query<Number>,
) -> Page {
    let length = app.gate.runs.readable(&visitor.caller, run).await?.events;
    let read = move |audit: &Audit| {
        let page = (n < length).then(|| audit.run_events(run, n, Some(1))).transpose()?;
        page.and_then(|mut page| page.events.pop()).ok_or(Error::NotFound("event"))
    };
    screen(&app, &visitor, app.audit.read(read).await?).await
}

#[derive(Deserialize)]
pub(super) struct RuleName {
    name: String,
}

/// Finds whose rule it is, the root's or the team's, and leads to that policy as it then was.
pub(super) async fn lead_to_rule(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Path(seq): Path<u64>,
    Query(RuleName { name }): Query<RuleName>,
) -> Page {
    let Event { policy, team, team_policy, .. } = readable(&app, &visitor, seq).await?.event;
    let root = policy.ok_or(Error::NotFound("policy"))?;
    let mut team = team.zip(team_policy);
    if team.is_some() {
        let (hash, name) = (root.clone(), name.clone());
        let read = move |audit: &Audit| {
            Ok(audit
                .policy_text(audit.policy_version(Some(&hash))?.seq)?
                .find_rule(&name)
                .is_some())
        };
        let is_the_roots = app.audit.read(read).await?;
        team.take_if(|_| is_the_roots);
    }
    if team.is_none() && !visitor.auditor {
        let why = "this rule is in the root policy, which administrators and auditors read";
        return Err(Error::forbidden(why).into());
    }
    let (team, hash) = team.unwrap_or((Default::default(), root));
    let page = links::to("/console/policy", [("team", &*team), ("hash", &*hash), ("rule", &*name)]);
    Ok(Redirect::to(&format!("{page}#rule")).into_response())
}
