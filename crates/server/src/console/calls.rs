//! Finding calls.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use chrono::{DateTime, Utc};
use doorward_audit::{Audit, headline};
use doorward_gate::Record;
use doorward_ledger::{Event, EventType};
use doorward_value::Value;

use super::arguments::ArgumentBrief;
use super::page::{Page, Section};
use super::runs::VERDICTS;
use super::search::{self, Matches, SearchForm};
use super::{Visitor, links, text};
use crate::App;

pub(super) const PATH: &str = "/console/calls";

/// The box, and then the filters.
const FIELDS: [&str; 11] = [
    "find", "tool", "verdict", "rule", "approver", "person", "agent", "team", "since", "until",
    "where",
];

#[derive(Template)]
#[template(path = "calls.html")]
struct CallsScreen<'a> {
    visitor: &'a Visitor,
    teams: Vec<Arc<str>>,
    /// Those that are set, in words.
    filters: String,
    form: SearchForm,
    found: Matches<CallRow>,
}

struct CallRow {
    event: Event,
    name: String,
    arguments: ArgumentBrief,
    is_erased: bool,
    run_title: String,
}

impl CallRow {
    fn approvers(&self) -> Vec<&str> {
        let names = self.event.detail.get("approvedBy").and_then(Value::as_array);
        names.into_iter().flatten().filter_map(Value::as_str).collect()
    }
}

impl CallsScreen<'_> {
    fn rule_link(&self, event: &Event) -> Option<String> {
        let reads_policy = self.visitor.purview.covers(event.team.as_deref());
        event.rule.as_deref().filter(|_| reads_policy).map(|name| links::rule(event.seq, name))
    }

    /// Where the index finds the box's text as a whole argument, in all of the log at once.
    fn exact_search(&self) -> Option<String> {
        let (mut form, text) = (self.form.clone(), self.form.get("find"));
        form.set("find", "");
        (!text.is_empty()).then(|| form.with("arg", &format!("={text}")))
    }
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    mut form: SearchForm,
) -> Page {
    form.confine(&visitor)?;
    let filters = FIELDS[1..].iter().filter(|name| !form.get(name).is_empty()).map(|name| {
        let time = form.get(name).parse::<DateTime<Utc>>();
        format!(
            "{name} {}",
            time.map_or_else(|_| text::clip(form.get(name), 80).text, text::moment)
        )
    });
    let filters = filters.collect::<Vec<_>>().join(", ");
    let filter = form.filter(&[EventType::Call]);
    let words = filter.as_ref().ok().and_then(|filter| filter.find.clone());
    let conditions = ["where", "arg"].map(|name| form.get(name)).join(" ");
    let rows = move |audit: &Audit, records: Vec<Record>| {
        let titles = search::run_titles(audit, &records)?;
        let is_sought = |path: &str, value: &Value| {
            let mut names =
                conditions.split(|it: char| !it.is_alphanumeric() && !"._".contains(it));
            names.any(|name| name.trim_start_matches("args.") == path)
                || words.as_ref().is_some_and(|words| words.touches(value))
        };
        let row = |record: Record| CallRow {
            name: text::clip(&headline(&record), 120).text,
            arguments: ArgumentBrief::of(record.member("args"), is_sought),
            is_erased: record.erased,
            run_title: record
                .event
                .run
                .and_then(|run| titles.get(&run))
                .cloned()
                .unwrap_or_default(),
            event: record.event,
        };
        Ok(records.into_iter().map(row).collect())
    };
    let is_unindexed = form.count(&["find", "where", "arg", "value"]) > 0;
    let found = Matches::find(&app, filter, is_unindexed, rows).await?;
    let (status, teams) = (found.status(), visitor.teams(&app).await);
    let screen = CallsScreen { visitor: &visitor, teams, filters, form, found };
    Ok((status, visitor.page(Section::CALLS, screen)?).into_response())
}
