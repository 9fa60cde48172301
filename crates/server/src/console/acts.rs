//! What happened outside any run: control acts, and runs that were refused.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use doorward_audit::{Audit, headline};
use doorward_gate::{Record, SuspensionTarget, Suspensions};
use doorward_ledger::{Event, EventType};
use doorward_value::json;

use super::page::{Page, Section};
use super::search::{Matches, SearchForm};
use super::{Visitor, text};
use crate::{App, Problem};

/// Each is a name, and its types of event.
const VIEWS: [(&str, &str); 7] = [
    ("All", ""),
    ("Policies", "policy_applied"),
    ("Keys", "key_created,key_revoked,signing_keys_changed"),
    ("Suspensions", "suspended,resumed"),
    ("Tools", "tools_pinned,tools_withheld,tools_accepted"),
    ("Erasures and holds", "payloads_erased,legal_hold_placed,legal_hold_lifted"),
    ("Archive", "events_archived"),
];
const FIELDS: [&str; 4] = ["find", "since", "until", "team"];

#[derive(Template)]
#[template(path = "acts.html")]
struct ActsScreen<'a> {
    visitor: &'a Visitor,
    are_refusals: bool,
    teams: Vec<Arc<str>>,
    form: SearchForm,
    /// Each with its headline.
    found: Matches<(Event, String)>,
}

impl ActsScreen<'_> {
    fn is_current(&self, types: &str) -> bool {
        self.form.get("type") == types
    }

    fn has_filters(&self) -> bool {
        self.form.count(&FIELDS[1..]) > 0
    }
}

pub(super) async fn list(State(app): State<Arc<App>>, visitor: Visitor, form: SearchForm) -> Page {
    if !visitor.is_lead() {
        visitor.require_auditor()?;
    }
    screen(&app, &visitor, form, EventType::CONTROL_ACTS, Section::ACTS).await
}

pub(super) async fn refused_runs(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    form: SearchForm,
) -> Page {
    screen(&app, &visitor, form, &[EventType::RunRefused], Section::RUNS).await
}

async fn screen(
    app: &App,
    visitor: &Visitor,
    mut form: SearchForm,
    types: &[EventType],
    section: Section,
) -> Page {
    form.confine(visitor)?;
    let rows = |_: &Audit, records: Vec<Record>| {
        let row = |record: Record| {
            let line = text::clip(&headline(&record), 400).text;
            (record.event, line)
        };
        Ok(records.into_iter().map(row).collect())
    };
    let found = Matches::find(app, form.filter(types), form.count(&["find"]) > 0, rows).await?;
    let (status, teams) = (found.status(), visitor.teams(app).await);
    let screen = ActsScreen { visitor, are_refusals: section == Section::RUNS, teams, form, found };
    Ok((status, visitor.page(section, screen)?).into_response())
}

/// The events that put suspensions in force.
pub(super) struct SuspensionActs(Vec<Event>);

impl SuspensionActs {
    pub(super) async fn of(app: &App, suspensions: &Suspensions) -> Result<Self, Problem> {
        let Suspensions { all, agents, runs, people, teams, .. } = suspensions.clone();
        let targets = (all.then_some(SuspensionTarget::All(true)).into_iter())
            .chain(agents.into_iter().map(SuspensionTarget::Agent))
            .chain(runs.into_iter().map(SuspensionTarget::Run))
            .chain(people.into_iter().map(SuspensionTarget::Person))
            .chain(teams.into_iter().map(SuspensionTarget::Team));
        let targets: Vec<_> = targets.map(|target| json!(target)).collect();
        if targets.is_empty() {
            return Ok(Self(Vec::new()));
        }
        Ok(Self(app.audit.read(move |audit| audit.suspensions_of(targets)).await?))
    }

    /// Who suspended the agent, run, person or team `name`, and when. Empty if nobody has.
    pub(super) fn credit(&self, kind: &str, name: impl serde::Serialize) -> String {
        let target = json!({kind: name});
        let act = self.0.iter().find(|event| event.detail.get("target") == Some(&target));
        act.map_or_else(String::new, |act| {
            let by = act.person.as_deref().unwrap_or_default();
            format!("Suspended by {by} on {}.", text::moment(act.time))
        })
    }
}
