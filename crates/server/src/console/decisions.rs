//! What the visitor has approved and rejected.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use doorward_audit::Audit;
use doorward_gate::{Choice, Record, VoteView};
use doorward_ledger::{Event, EventType};
use doorward_value::json;

use super::arguments::ArgumentBrief;
use super::page::{Page, Section};
use super::search::{self, Matches, SearchForm};
use super::{Visitor, text};
use crate::App;

#[derive(Template)]
#[template(path = "decisions.html")]
struct DecisionsScreen {
    form: SearchForm,
    found: Matches<DecisionRow>,
}

struct DecisionRow {
    event: Event,
    vote: VoteView,
    page: String,
    arguments: ArgumentBrief,
    run_title: Option<String>,
}

pub(super) async fn list(State(app): State<Arc<App>>, visitor: Visitor, form: SearchForm) -> Page {
    let mut own = form.clone();
    own.set("where", &format!("detail.by == {}", json!(visitor.caller.person().name)));
    let mut filter = own.filter(&[EventType::ApprovalDecided]);
    // The words may be in the call that was held, which is another event.
    let words = filter.as_mut().ok().and_then(|filter| filter.find.take());
    let is_unindexed = words.is_some();
    let rows = move |audit: &Audit, records: Vec<Record>| {
        let (titles, mut rows) = (search::run_titles(audit, &records)?, Vec::new());
        for record in records {
            let (Some(vote), event) = (VoteView::of(&record), record.event) else { continue };
            if let Some(words) = &words
                && !audit.have_words(&[&event.cites[..], &[event.seq]].concat(), words)?
            {
                continue;
            }
            // A decision that 0.1.0 recorded does not cite its call.
            let hold = event.cites.first().map(|&seq| audit.event(seq)).transpose();
            let hold = audit.unless_damaged(hold)?.flatten();
            let is_sought = |_: &str, value: &_| words.as_ref().is_some_and(|it| it.touches(value));
            let args = hold.as_ref().and_then(|hold| hold.member("args"));
            let summary =
                args.filter(|_| event.run.is_none()).map(|it| json!({"change": it["summary"]}));
            rows.push(DecisionRow {
                vote,
                page: format!("/console/approvals/{}", event.text("approval").unwrap_or_default()),
                arguments: ArgumentBrief::of(summary.as_ref().or(args), is_sought),
                run_title: event.run.and_then(|run| titles.get(&run)).cloned(),
                event,
            });
        }
        Ok(rows)
    };
    let found = Matches::find(&app, filter, is_unindexed, rows).await?;
    let status = found.status();
    Ok((status, visitor.page(Section::APPROVALS, DecisionsScreen { form, found })?).into_response())
}
