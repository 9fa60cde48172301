//! A change that waits for a second person: what its approver sees, and making it afterwards.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use doorward_audit::Replay;
use doorward_gate::{ApprovalView, ChangeDetails, ChangeKind, Error, KeyRotation};
use doorward_value::Value;
use doorward_web::extract::Id;
use serde::de::DeserializeOwned;

use super::page::{self, Page};
use super::{Visitor, keys, text};
use crate::{App, Problem};

const REPLAY_GROUPS: usize = 30;

#[derive(Template)]
#[template(path = "change.html")]
pub(super) struct ChangeEvidence {
    details: ChangeDetails,
    replay: Option<Replay>,
}

impl ChangeEvidence {
    pub(super) fn of(approval: &ApprovalView) -> Option<Self> {
        let mut details = approval.change()?;
        let replay = details.replay.take().and_then(|replay| replay.read().ok());
        Some(Self { details, replay })
    }

    /// Whether it fits in the inbox.
    pub(super) fn is_short(&self) -> bool {
        let passages = self.details.differences.iter().flat_map(|it| &it.passages);
        passages.flat_map(|it| &it.lines).map(|line| 1 + line.text.len() / 100).sum::<usize>() <= 40
    }
}

/// The change's name, for people.
pub(super) fn title(approval: &ApprovalView) -> String {
    text::sentence(&approval.tool.replace('_', " ")).trim_end_matches('.').to_owned()
}

/// Whether the console has a form for this change, so that it can send the request again.
pub(super) fn has_form(approval: &ApprovalView) -> bool {
    use ChangeKind::{AcceptTools, IssueKey, Resume, RotateKey};
    matches!(approval.tool.parse(), Ok(IssueKey | RotateKey | AcceptTools | Resume))
}

/// Sends the visitor's approved request again. The gate judges it as it would any other.
pub(super) async fn make(State(app): State<Arc<App>>, visitor: Visitor, Id(id): Id) -> Page {
    let (gate, caller) = (&app.gate, &visitor.caller);
    let approval = gate.approvals.get(caller, id, Duration::ZERO).await?;
    let back = || page::after_action(&format!("/console/approvals/{id}"));
    let Some(ChangeDetails { request, .. }) = approval.change().filter(|_| approval.can_use) else {
        return back();
    };
    match approval.tool.parse() {
        Ok(ChangeKind::IssueKey) => {
            return keys::reveal(&visitor, gate.keys.issue(caller, read(request)?).await?);
        }
        Ok(ChangeKind::RotateKey) => {
            let (key, rotation): (String, KeyRotation) = read(request)?;
            return keys::reveal(&visitor, gate.keys.rotate(caller, &key, rotation).await?);
        }
        Ok(ChangeKind::AcceptTools) => gate.pins.accept(caller, read(request)?).await?,
        Ok(ChangeKind::Resume) => drop(gate.kill_switch.set(caller, read(request)?, false).await?),
        _ => return Err(Problem::invalid("this change is made by sending its request again")),
    }
    back()
}

fn read<T: DeserializeOwned>(request: Value) -> Result<T, Error> {
    request.read().map_err(Error::unavailable)
}
