//! What the state has forgotten, or never knew, put together from the record.

use std::collections::HashMap;
use std::ops::ControlFlow;

use doorward_gate::{
    ApprovalStatus, ApprovalView, Difference, Error, MandateCall, MandateStatus, MandateView,
    Record, RequirementView, TextDifference, VoteView,
};
use doorward_ledger::{Event, EventType, Kind, Via};
use doorward_value::Value;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::{Audit, ConditionSearch, EventFilter, EventTypes, Result};

/// How many events are read at a time, where the first few may be enough.
const FEW: usize = 16;

fn detail<T: DeserializeOwned>(event: &Event, name: &str) -> Option<T> {
    event.detail.get(name)?.read().ok()
}

fn text(name: &Option<impl ToString>) -> String {
    name.as_ref().map(ToString::to_string).unwrap_or_default()
}

impl Audit {
    /// Shows each event that `filter` admits to `seen`, until it has had enough.
    fn each_match(
        &self,
        mut filter: EventFilter,
        mut seen: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<()> {
        loop {
            let page = self.search(&filter)?;
            if page.events.into_iter().try_for_each(&mut seen).is_break() || !page.more {
                return Ok(());
            }
            filter.from = Some(page.next);
        }
    }

    /// The first `limit` events, from the event `from` on, for which `condition` holds.
    fn first(&self, limit: usize, from: u64, condition: String) -> Result<Vec<Record>> {
        let r#where = Some(ConditionSearch::try_from(condition).map_err(Error::Invalid)?);
        let filter =
            EventFilter { r#where, from: Some(from), limit: Some(limit), ..EventFilter::default() };
        let mut found = Vec::new();
        self.each_match(filter, |record| {
            found.push(record);
            if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(found)
    }

    /// The approval `id`, on which nobody can act through this view. The record does not have how
    /// many people it needed, nor when it would have expired.
    pub fn past_approval(&self, id: Uuid) -> Result<ApprovalView> {
        let named = format!("detail.approval == '{id}'");
        let hold = self.first(1, 0, named.clone())?.pop().ok_or(Error::NotFound("approval"))?;
        let (args, event) = (hold.member("args").cloned(), hold.event);
        // An agent can repeat its call, and a stranger can try to decide, without end.
        let acts = format!("{named} && type != 'call' && type != 'approval_refused'");
        let reason = event.text("reason").unwrap_or("The policy asked for a second person.");
        let mut view = ApprovalView {
            id,
            status: ApprovalStatus::Pending,
            person: text(&event.person),
            agent: text(&event.agent),
            kind: event.kind.unwrap_or(Kind::Tool),
            tool: text(&event.name),
            run: event.run,
            seq: event.seq,
            args,
            requirements: vec![RequirementView {
                rule: event.rule.as_deref().map(Into::into),
                // The rest told the agent how to wait.
                reason: reason.split(" It is waiting as approval").next().unwrap_or(reason).into(),
                ..RequirementView::default()
            }],
            read: Vec::new(),
            labels: Vec::new(),
            decisions: Vec::new(),
            created: event.time,
            expires: event.time,
            can_decide: false,
            can_use: false,
            same_hands: None,
            can_withdraw: false,
            same_kind: Vec::new(),
            for_run: false,
            worked_on_case: false,
            withdrawn_by: None,
        };
        for act in self.first(FEW * FEW, event.seq, acts)? {
            follow(&mut view, &act);
        }
        if view.status == ApprovalStatus::Approved && !view.for_run {
            let used = self.first(1, event.seq, format!("{named} && has(detail.approvedBy)"))?;
            view.status = if used.is_empty() { view.status } else { ApprovalStatus::Used };
        }
        Ok(view)
    }

    /// The mandate `id`, which has ended.
    pub fn past_mandate(&self, id: Uuid) -> Result<MandateView> {
        let events = self.first(FEW, 0, format!("detail.mandate == '{id}'"))?;
        let [creation, .., end] = &events[..] else { return Err(Error::NotFound("mandate")) };
        let (first, last) = (&creation.event, &end.event);
        let status = match last.r#type {
            EventType::Receipt => detail(last, "status").unwrap_or(MandateStatus::Failed),
            EventType::MandateCancelled => MandateStatus::Cancelled,
            _ => MandateStatus::Expired,
        };
        // An event about a used mandate cites its creation and then the call, and is in that run.
        let call = last.cites.get(1).zip(last.run).map(|(&seq, run)| MandateCall {
            run,
            seq,
            tool: text(&last.name),
            receipt_due: last.time,
        });
        Ok(MandateView {
            id,
            status,
            contract_type: text(&first.text("contract")),
            person: text(&first.person),
            agent: text(&first.agent),
            run: first.run.unwrap_or_default(),
            created: first.time,
            expires: detail(first, "expires").unwrap_or(last.time),
            criteria: creation.member("criteria").cloned(),
            overdue: status == MandateStatus::Expired && call.is_some(),
            call,
            evidence: end.member("evidence").cloned(),
            error: end.member("error").and_then(Value::as_str).map(Into::into),
            checks: detail(last, "checks").unwrap_or_default(),
            first_hand: last.via == Some(Via::Door),
            next_steps: Vec::new(),
        })
    }

    /// The newest suspension of each of `targets`, such as `{"agent": "bot"}`.
    pub fn suspensions_of(&self, mut targets: Vec<Value>) -> Result<Vec<Event>> {
        let mut found = Vec::new();
        let search =
            self.each_match(newest(&[EventType::Suspended], None), |Record { event, .. }| {
                if let Some(at) =
                    targets.iter().position(|it| event.detail.get("target") == Some(it))
                {
                    targets.swap_remove(at);
                    found.push(event);
                }
                if targets.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
        self.unless_damaged(search).map(|_| found)
    }

    /// What an event that applied a policy, or that withheld or accepted tools, changed.
    pub fn differences(&self, record: &Record) -> Result<Vec<TextDifference>> {
        match record.event.r#type {
            EventType::PolicyApplied => self.policy_differences(&record.event),
            EventType::ToolsWithheld | EventType::ToolsAccepted => self.tool_differences(record),
            _ => Ok(Vec::new()),
        }
    }

    fn policy_differences(&self, applied: &Event) -> Result<Vec<TextDifference>> {
        let history = match &applied.team {
            Some(team) => self.team_history(team, u32::MAX)?,
            None => self.policy_history(u32::MAX)?,
        };
        // A coding agent's own policy is in no history, and follows none.
        let before = history.iter().skip_while(|it| it.seq != applied.seq).nth(1);
        let before =
            before.map(|it| self.prove_version(it).and_then(|()| self.policy_text(it.seq)));
        let before = before.transpose()?.unwrap_or_default();
        Ok(TextDifference::of_policies(&before, &self.policy_text(applied.seq)?))
    }

    fn tool_differences(&self, record: &Record) -> Result<Vec<TextDifference>> {
        fn tools(record: &Record) -> impl Iterator<Item = (&str, &Value)> {
            let tools = record.member("tools").and_then(Value::as_array).into_iter().flatten();
            tools.map(|tool| (tool["name"].as_str().unwrap_or_default(), tool))
        }
        let (server, mut before) = (record.event.text("server"), HashMap::new());
        let types = [EventType::ToolsPinned, EventType::ToolsAccepted];
        self.each_match(newest(&types, Some(record.event.seq)), |earlier| {
            if earlier.event.text("server") != server {
                return ControlFlow::Continue(());
            }
            for (name, tool) in tools(&earlier) {
                before.entry(name.to_owned()).or_insert_with(|| tool.clone());
            }
            let is_done = earlier.event.r#type == EventType::ToolsPinned
                || tools(record).all(|(name, _)| before.contains_key(name));
            if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let deadline = TextDifference::deadline();
        let compare = |(name, tool): (&str, &Value)| {
            let members = Difference::between(before.get(name), tool);
            let new = if before.contains_key(name) { "" } else { " (new)" };
            TextDifference::of_members(format!("{name}{new}"), &members, deadline)
        };
        Ok(tools(record).map(compare).collect())
    }
}

/// Events of these types, newest first, from just before the event `from`.
fn newest(types: &[EventType], from: Option<u64>) -> EventFilter {
    let r#type = Some(EventTypes(types.to_vec()));
    EventFilter { r#type, from, newest_first: true, limit: Some(FEW), ..EventFilter::default() }
}

/// Takes an approval's next event into account.
fn follow(view: &mut ApprovalView, act: &Record) {
    let event = &act.event;
    match event.r#type {
        EventType::ApprovalDecided => {
            view.decisions.extend(VoteView::of(act));
            view.status = detail(event, "status").unwrap_or(view.status);
            let kinds = act.member("sameKind").and_then(|it| it.read().ok());
            (view.for_run, view.same_kind) =
                (event.detail.contains_key("forRun"), kinds.unwrap_or_default());
        }
        EventType::ApprovalExpired => view.status = ApprovalStatus::Expired,
        EventType::ApprovalWithdrawn => {
            (view.status, view.withdrawn_by) = (ApprovalStatus::Withdrawn, detail(event, "by"));
        }
        _ => {}
    }
}
