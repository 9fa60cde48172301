//! MandatePage, with commitment and delivery side by side.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use doorward_gate::{MandateFilter, MandatePage, MandateStatus, MandateView, pair_up};
use doorward_web::extract::Query;
use serde_json::Value;

use super::page::{Page, Section};
use super::{Visitor, text};
use crate::App;

const VALUE_CHARACTERS: usize = 400;

/// Each is a name, and its query.
const VIEWS: [(&str, &str); 4] = [
    ("All", ""),
    ("Overdue or failed", "attention=true&"),
    ("Waiting for a receipt", "status=USED&"),
    ("Unused", "status=ACTIVE&"),
];

#[derive(Template)]
#[template(path = "mandates.html")]
struct MandatesScreen {
    page: MandatePage,
    query: String,
}

impl MandatesScreen {
    fn is_current(&self, view: &str) -> bool {
        self.query == view
    }
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Query(filter): Query<MandateFilter>,
) -> Page {
    let attention = filter.attention.then(|| "attention=true&".to_owned());
    let status = filter.status.map(|status| format!("status={}&", status.as_str()));
    let query = attention.into_iter().chain(status).collect();
    let page = app.gate.mandates.list(&visitor.caller, filter).await?;
    visitor.page(Section::MANDATES, MandatesScreen { page, query })
}

/// Each member's name, what was committed to, and what was delivered.
#[derive(Template)]
#[template(path = "sides.html")]
pub(super) struct Sides(Vec<[String; 3]>);

impl Sides {
    pub(super) fn new(criteria: Option<&Value>, evidence: Option<&Value>) -> Self {
        let row = |(name, sides): (&str, [Option<&Value>; 2])| {
            let [committed, delivered] =
                sides.map(|it| it.map(Value::to_string).unwrap_or_default());
            [name, &committed, &delivered].map(|cell| text::clip(cell, VALUE_CHARACTERS).text)
        };
        Self(pair_up(criteria, evidence).into_iter().map(row).collect())
    }

    fn of(mandate: &MandateView) -> Self {
        Self::new(mandate.criteria.as_ref(), mandate.evidence.as_ref())
    }
}

/// The classes of its status.
fn look(mandate: &MandateView) -> &'static str {
    match mandate.status {
        MandateStatus::Fulfilled => "badge allow",
        MandateStatus::Failed => "badge deny",
        MandateStatus::Used => "badge hold",
        _ => "tag",
    }
}
