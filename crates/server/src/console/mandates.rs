//! Mandates, with commitment and delivery side by side.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::Uri;
use doorward_gate::{Error, MandateFilter, MandatePage, MandateStatus, MandateView, pair_up};
use doorward_policy::team_in;
use doorward_value::Value;
use doorward_web::extract::{Id, Query};

use super::arguments::ArgumentBrief;
use super::page::{Page, Section};
use super::{Visitor, links, text};
use crate::App;

const ROWS: usize = 25;
/// With more than this many, each is folded to one row.
const UNFOLDED: usize = 3;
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
    /// This page's own address.
    address: String,
}

impl MandatesScreen {
    fn is_current(&self, view: &str) -> bool {
        self.query == view
    }

    fn link_to(&self, mandate: &MandateView) -> String {
        links::to(&format!("/console/mandates/{}", mandate.id), [("back", &*self.address)])
    }
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    address: Uri,
    Query(filter): Query<MandateFilter>,
) -> Page {
    let attention = filter.attention.then(|| "attention=true&".to_owned());
    let status = filter.status.map(|status| format!("status={}&", status.as_str()));
    let query = attention.into_iter().chain(status).collect();
    let filter = MandateFilter { limit: filter.limit.or(Some(ROWS)), ..filter };
    let page = app.gate.mandates.list(&visitor.caller, filter).await?;
    let address = address.path_and_query().map(ToString::to_string).unwrap_or_default();
    visitor.page(Section::MANDATES, MandatesScreen { page, query, address })
}

#[derive(Template)]
#[template(path = "mandate.html")]
struct MandateScreen<'a> {
    visitor: &'a Visitor,
    mandate: MandateView,
}

pub(super) async fn show(State(app): State<Arc<App>>, visitor: Visitor, Id(id): Id) -> Page {
    let mandate = match app.gate.mandates.get(&visitor.caller, id).await {
        Err(Error::NotFound(_)) => app.audit.read(move |audit| audit.past_mandate(id)).await?,
        mandate => mandate?,
    };
    if !visitor.reads(&mandate.person, team_in(&mandate.agent)) {
        return Err(Error::NotFound("mandate").into());
    }
    visitor.page(Section::MANDATES, MandateScreen { visitor: &visitor, mandate })
}

fn brief(mandate: &MandateView) -> ArgumentBrief {
    ArgumentBrief::of(mandate.criteria.as_ref(), |_, _| false)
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
