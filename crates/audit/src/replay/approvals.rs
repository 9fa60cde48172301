//! The approvals that a call really got, held against what a draft demands.

use doorward_gate::Record;
use doorward_ledger::EventType;
use doorward_policy::{Judgement, Person, Requirement, Verdict};
use doorward_value::Value;
use foldhash::{HashMap, HashSet};

use super::Replayer;
use crate::Result;
use crate::feed::RunEvent;

/// By case, the people who have worked on it.
#[derive(Default)]
pub(super) struct CaseWorkers(HashMap<String, HashSet<String>>);

impl CaseWorkers {
    pub fn note(&mut self, cases: &[String], person: &str) {
        for case in cases {
            self.0.entry(case.clone()).or_default().insert(person.to_owned());
        }
    }

    fn include(&self, cases: &[String], person: &str) -> bool {
        cases.iter().filter_map(|case| self.0.get(case)).any(|people| people.contains(person))
    }
}

impl Replayer<'_> {
    /// The first of the judgement's requirements that the approvals which the call got do not meet.
    pub(super) fn unmet<'j>(
        &self,
        event: &RunEvent,
        requester: &Person,
        judgement: &'j Judgement,
    ) -> Result<Option<&'j Requirement>> {
        if judgement.approvals.is_empty() || event.verdict != Some(Verdict::Allow) {
            return Ok(judgement.approvals.first());
        }
        let votes = self.cited(event, EventType::ApprovalDecided)?;
        let standing = event.detail::<doorward_value::Map>()?.remove("forRun").unwrap_or_default();
        let is_standing = |vote: &Record| {
            standing
                .as_array()
                .zip(vote.event.detail.get("approval"))
                .is_some_and(|(all, id)| all.contains(id))
        };
        Ok(judgement.approvals.iter().find(|Requirement { approvers, .. }| {
            let fitting = votes.iter().filter(|vote| {
                (approvers.for_run || !is_standing(vote))
                    && (!approvers.needs_reason || may_have_reason(vote))
            });
            let counted = fitting.map(voter).filter(|voter| {
                approvers.admit(voter, &requester.name)
                    && (voter.name == requester.name
                        || !self.people.include(&judgement.cases, &voter.name))
            });
            counted.map(|voter| voter.name).collect::<HashSet<_>>().len() < approvers.count as usize
        }))
    }
}

fn may_have_reason(vote: &Record) -> bool {
    vote.erased
        || vote
            .member("reason")
            .and_then(Value::as_str)
            .is_some_and(|it| it.contains(char::is_alphanumeric))
}

fn voter(Record { event, .. }: &Record) -> Person {
    Person {
        name: event.text("by").unwrap_or_default().to_owned(),
        groups: event.detail.get("groups").and_then(|it| it.read().ok()).unwrap_or_default(),
        admin: event.detail.get("admin").is_some_and(|admin| *admin == true),
    }
}
