//! The approvals that are waiting.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::view::Viewer;
use super::{Approval, ApprovalStatus, ApprovalView, Approvals, pending};
use crate::database::state;
use crate::{Caller, Result};

const MAX_LISTED: usize = 500;
/// A list leaves out arguments larger than this.
const MAX_LISTED_ARGS_BYTES: usize = 64 << 10;

/// Enough of a pending approval to count it, and to notice a change.
#[derive(Hash)]
pub struct PendingApproval {
    pub id: Uuid,
    pub can_decide: bool,
    pub decisions: usize,
}

impl Approvals {
    /// All pending approvals that the caller may see, oldest first.
    pub async fn waiting(&self, caller: &Caller) -> Result<Vec<PendingApproval>> {
        caller.require_person()?;
        self.review_all().await?;
        let (viewer, now) = (self.viewer(caller).await?, self.db.clock.now());
        let approvals = self.db.read(pending).await?;
        let waiting =
            approvals.iter().filter(|it| viewer.lists(it, now)).map(|it| PendingApproval {
                id: it.id,
                can_decide: viewer.has_a_say(it),
                decisions: it.votes.len(),
            });
        Ok(waiting.collect())
    }

    /// The first 500 of them, in full.
    pub async fn pending(&self, caller: &Caller) -> Result<Vec<ApprovalView>> {
        let mut waiting = self.waiting(caller).await?;
        waiting.truncate(MAX_LISTED);
        self.views(caller, &waiting).await
    }

    /// These calls in full, except those that have ended since or do not verify.
    pub async fn views(
        &self,
        caller: &Caller,
        calls: &[PendingApproval],
    ) -> Result<Vec<ApprovalView>> {
        let slots: Vec<_> = calls.iter().map(|call| Approval::slot(call.id)).collect();
        let (viewer, now) = (self.viewer(caller).await?, self.db.clock.now());
        let reader = self.db.reader.clone();
        self.db
            .read(move |connection| {
                let approvals = state::read_all(connection, &slots)?.into_iter();
                approvals
                    .filter(|approval| viewer.lists(approval, now))
                    .map(|approval| viewer.view(connection, approval, MAX_LISTED_ARGS_BYTES))
                    .filter_map(|view| reader.unless_damaged(view).transpose())
                    .collect()
            })
            .await
    }
}

impl Viewer {
    fn lists(&self, approval: &Approval, now: DateTime<Utc>) -> bool {
        approval.status_at(now) == ApprovalStatus::Pending && self.sees(approval)
    }
}
