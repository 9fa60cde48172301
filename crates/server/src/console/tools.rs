//! Tool definitions that wait for a person.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use doorward_gate::ToolChange;
use serde::Deserialize;

use super::page::{Page, Section};
use super::session::Fields;
use super::{Visitor, text};
use crate::App;

#[derive(Template)]
#[template(path = "tools.html")]
struct ToolsScreen<'a> {
    visitor: &'a Visitor,
    changes: Vec<ToolChange>,
}

pub(super) async fn list(State(app): State<Arc<App>>, visitor: Visitor) -> Page {
    let changes = app.gate.pins.changes(&visitor.caller).await?;
    visitor.page(Section::TOOLS, ToolsScreen { visitor: &visitor, changes })
}

#[derive(Deserialize)]
pub(super) struct AcceptForm {
    id: String,
}

pub(super) async fn accept(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Fields(AcceptForm { id }): Fields<AcceptForm>,
) -> Page {
    app.gate.pins.accept(&visitor.caller, vec![id]).await?;
    Ok(Redirect::to("/console/tools").into_response())
}
