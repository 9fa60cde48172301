//! What a report says of one event.

use std::io;

use doorward_gate::{Record, Spending};
use doorward_ledger::{Event, EventType, Verdict};
use doorward_policy::Setback;
use doorward_value::Value;
use uuid::Uuid;

use super::cell::ReportCell;
use super::shelf::{Shelf, ShelfMark};
use super::{arguments, exception};
use crate::words::without_advice;
use crate::{headline, remarks};

const ERASED: &str = "(erased)";

#[derive(Default)]
pub(super) struct ReportRow {
    pub(super) exception: Option<&'static str>,
    /// Empty for a call.
    pub(super) what: ReportCell,
    pub(super) time: ReportCell,
    pub(super) kind: ReportCell,
    pub(super) tool: ReportCell,
    pub(super) verdict: Option<&'static str>,
    pub(super) outcome: ReportCell,
    pub(super) person: ReportCell,
    pub(super) agent: ReportCell,
    pub(super) team: ReportCell,
    pub(super) approved_by: ReportCell,
    pub(super) rejected_by: ReportCell,
    pub(super) decided: ReportCell,
    pub(super) approver_reason: ReportCell,
    pub(super) rule: ReportCell,
    pub(super) refusal: ReportCell,
    pub(super) arguments: Vec<(String, ReportCell)>,
    /// Why the record no longer has the arguments.
    pub(super) lost: Option<&'static str>,
    pub(super) tokens: ReportCell,
    pub(super) cost: ReportCell,
    pub(super) run: ReportCell,
    pub(super) seq: u64,
    pub(super) policy: ReportCell,
}

impl ReportRow {
    /// `None` if only `exceptions` are wanted, and this is none.
    pub(super) fn new(
        record: &Record,
        shelf: &mut Shelf,
        exceptions: bool,
    ) -> io::Result<Option<Self>> {
        let event = &record.event;
        let is_call = event.r#type == EventType::Call;
        let result = shelf.get(Some(ShelfMark::ResultOf(event.seq)))?.map(|it| it.event);
        let exception = exception::kind(event, result.as_ref()).filter(|_| exceptions);
        if if exceptions { exception.is_none() } else { !is_call } {
            return Ok(None);
        }
        let spending = result.as_ref().and_then(Spending::of);
        let mut row = Self {
            exception,
            what: ReportCell::text((!is_call).then(|| what(record))),
            time: ReportCell::Time(event.time),
            kind: ReportCell::text(event.kind.map(|kind| kind.as_str())),
            tool: ReportCell::text(event.name.as_ref()),
            verdict: event.verdict.map(|verdict| verdict.as_str()),
            person: ReportCell::text(event.person.as_ref()),
            agent: ReportCell::text(event.agent.as_ref()),
            team: ReportCell::text(event.team.as_ref()),
            rule: ReportCell::text(event.rule.as_deref().or(event.code.map(Into::into))),
            refusal: ReportCell::text(refusal(event)),
            tokens: spending.map(|it| ReportCell::Number(it.tokens().into())).unwrap_or_default(),
            cost: (spending.filter(|it| it.unpriced == 0))
                .map(|it| ReportCell::Number(it.cost))
                .unwrap_or_default(),
            run: ReportCell::text(event.run.map(String::from)),
            seq: event.seq,
            policy: ReportCell::text(event.policy.as_ref()),
            ..Self::default()
        };
        row.add_decisions(&decisions(record, shelf)?);
        if is_call {
            row.add_arguments(record);
            row.add_outcome(event, result.as_ref());
        } else if event.r#type == EventType::ApprovalDecided
            && let Some(hold) = shelf.get(approval_of(event).map(ShelfMark::Hold))?
        {
            row.add_arguments(&hold);
        }
        Ok(Some(row))
    }

    /// What it is counted under.
    pub(super) fn heading(&self) -> Option<&'static str> {
        self.exception.or(self.verdict)
    }

    fn add_decisions(&mut self, decisions: &[Record]) {
        let Some(last) = decisions.last() else { return };
        let by = |decision: &Record| decision.event.text("by").unwrap_or_default().to_owned();
        let names = ReportCell::text(Some(Vec::from_iter(decisions.iter().map(by)).join(", ")));
        *(if is_rejection(&last.event) { &mut self.rejected_by } else { &mut self.approved_by }) =
            names;
        self.decided = ReportCell::Time(last.event.time);
        let reasons = decisions.iter().filter_map(|decision| {
            let reason = decision.member("reason").and_then(Value::as_str).unwrap_or(ERASED);
            let whose = if decisions.len() > 1 { by(decision) + ": " } else { String::new() };
            (!reason.is_empty()).then(|| whose + reason)
        });
        self.approver_reason = ReportCell::text(Some(Vec::from_iter(reasons).join("\n")));
    }

    fn add_arguments(&mut self, call: &Record) {
        match call.member("args") {
            Some(args) => self.arguments = arguments::flatten(args),
            None if call.payload.is_none() => self.lost = Some(ERASED),
            None => self.lost = Some("(only an excerpt is on record)"),
        }
    }

    fn add_outcome(&mut self, call: &Event, result: Option<&Event>) {
        self.outcome = ReportCell::text(match result {
            Some(it) if Setback::recorded_in(&it.detail) == Some(Setback::NotStarted) => {
                Some("not started")
            }
            Some(result) => result.text("outcome"),
            None if call.is_call_with(Verdict::Allow) => Some("unknown"),
            None if self.rejected_by.is_empty() => Some("not run"),
            None => Some("rejected"),
        });
        if call.is_asked_by_host() && result.is_some() {
            let person = call.person.as_ref().map(|it| format!("{it} (on the host's word)"));
            self.approved_by = ReportCell::text(person);
        }
    }
}

/// The approvals that let the event happen, or the rejection that stopped it.
fn decisions(record: &Record, shelf: &mut Shelf) -> io::Result<Vec<Record>> {
    let event = &record.event;
    if event.r#type == EventType::ApprovalDecided {
        return Ok(vec![record.clone()]);
    }
    let Some(Value::Array(names)) = event.detail.get("approvedBy") else {
        return Ok(Vec::from_iter(shelf.get(approval_of(event).map(ShelfMark::Rejection))?));
    };
    let mut decisions = Vec::new();
    for &seq in &event.cites {
        decisions.extend(shelf.get(Some(ShelfMark::Decision(seq)))?);
    }
    // A vote may have ceased to count.
    decisions.retain(|it| it.event.detail.get("by").is_some_and(|by| names.contains(by)));
    Ok(decisions)
}

fn what(record: &Record) -> String {
    let checks = (record.event.r#type == EventType::Receipt).then(|| remarks(record));
    Vec::from_iter([headline(record)].into_iter().chain(checks.into_iter().flatten())).join("\n")
}

fn refusal(event: &Event) -> Option<String> {
    let observed = || event.detail.get("observed")?["reason"].as_str();
    let observed = || observed().map(|reason| format!("Observed, not enforced: {reason}"));
    event.text("reason").map(|reason| without_advice(reason).replace('`', "")).or_else(observed)
}

pub(super) fn approval_of(event: &Event) -> Option<Uuid> {
    event.text("approval")?.parse().ok()
}

pub(super) fn is_rejection(event: &Event) -> bool {
    event.r#type == EventType::ApprovalDecided && event.text("decision") == Some("reject")
}

pub(super) fn may_have_result(event: &Event) -> bool {
    event.is_call_with(Verdict::Allow)
        || event.is_call_with(Verdict::Hold) && event.is_asked_by_host()
}
