//! A new policy, as its approver is shown it.

use std::sync::Arc;

use doorward_policy::{Policy, Sources, TeamFiles};
use doorward_value::{Value, json};

use super::Policies;
use super::text::PolicyText;
use super::versions::PolicyVersion;
use crate::changes::Proposal;
use crate::changes::rule::ChangeRule;
use crate::{ChangeDetails, ChangeKind, Error, Reader, Result, TextDifference};

/// Replays recent calls against a draft. It blocks.
pub(super) type DraftReplay = Arc<dyn Fn(Policy) -> Result<Value> + Send + Sync>;

/// To put `next`, which is the root's or a team's, in place of `current`.
pub(super) fn proposal(current: Option<&PolicyVersion>, next: &Policy) -> Proposal {
    let team = next.team().map(|team| team.name.to_string());
    let (from, to) = (current.map(|it| it.hash.clone()), next.team_hash().unwrap_or(next.hash()));
    let slot = team.as_deref().map_or_else(PolicyVersion::active, PolicyVersion::of_team);
    let (request, is_news) =
        (json!({"team": team, "from": from, "to": to}), from.as_deref() != Some(to));
    Proposal::new(ChangeKind::ApplyPolicy, request)
        .based_on(move |transaction| {
            if transaction.get(&slot)?.map(|it| &it.hash) != from.as_ref() {
                return Err(crate::changes::policy_changed());
            }
            Ok(is_news.then(String::new))
        })
        .of_team(team)
}

impl Policies {
    /// Reading the record is not the gate's job, so the process that serves it says how.
    pub fn replay_drafts_with(
        &self,
        replay: impl Fn(Policy) -> Result<Value> + Send + Sync + 'static,
    ) {
        let _ = self.replay.set(Arc::new(replay));
    }

    /// All of it is worked out here, and none taken from whoever asks.
    pub(super) async fn details_of(
        &self,
        current: Option<PolicyVersion>,
        next: Arc<Policy>,
    ) -> Result<ChangeDetails> {
        let (root, replay) = (self.active().await?.policy.clone(), self.replay.get().cloned());
        let (reader, now) = (self.db.reader.clone(), self.db.clock.now());
        let describe = move || {
            let mut details = compare(&reader, current.as_ref(), &next)?;
            let draft = match next.team() {
                Some(team) => root.with_team(&team.name, next.sources(), TeamFiles::New),
                None => {
                    details.notes = ChangeRule::review(&reader, &next, now)?;
                    if root.settings().oidc != next.settings().oidc {
                        details.notes.push("It changes `oidc`, which decides who a person is, and in which groups.".into());
                    }
                    if next.settings().retention_floor < root.settings().retention_floor {
                        details.notes.push(
                            "It lowers the retention floor, so more of the record can be erased."
                                .into(),
                        );
                    }
                    Policy::from_record(next.sources())
                }
            };
            let draft = draft.map_err(|it| Error::Invalid(it.to_string()))?;
            // A policy must be able to change whatever state the log is in.
            details.replay = replay.and_then(|replay| replay(draft).ok());
            if details.replay.is_none() {
                details.notes.push("Recent calls could not be replayed against it.".into());
            }
            Ok(details)
        };
        self.db.reader.read_at_length(describe).await
    }
}

/// The approver reads the text as it is written: a new literal under `redact` would otherwise hide
/// from them whatever it matches. The record gets the stand-ins.
fn compare(
    reader: &Reader,
    current: Option<&PolicyVersion>,
    next: &Policy,
) -> Result<ChangeDetails> {
    let [old, old_on_record] = match current {
        Some(version) => [reader.policy_as_written(version)?, reader.policy_text(version.seq)?],
        None => [Sources::default(), Sources::default()],
    };
    let on_record =
        PolicyText::of(next, reader.keyring().ok_or(Error::NotFound("signing key"))?).sources;
    let whose = next
        .team()
        .map_or("the policy".to_owned(), |team| format!("the policy of the team {}", team.name));
    let summary = match current {
        Some(current) => {
            format!("Replace {whose}, {:.12}, with {:.12}.", current.hash, on_record.hash())
        }
        None => format!("Apply {:.12} as {whose}, which has none yet.", on_record.hash()),
    };
    Ok(ChangeDetails {
        differences: TextDifference::of_policies(&old, next.sources()),
        differences_on_record: Some(TextDifference::of_policies(&old_on_record, &on_record)),
        ..ChangeDetails::saying(summary)
    })
}
