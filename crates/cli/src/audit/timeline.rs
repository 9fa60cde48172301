//! A run tree as a timeline.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, bail};
use doorward_gate::{Record, Timeline, Tree};
use doorward_ledger::EventType;
use serde_json::Value;
use uuid::Uuid;

use super::memory::Memory;
use super::search::Search;
use super::{Source, bundle};
use crate::output::{self, Exit, clip, count, time};
use crate::place::Way;

const PAYLOAD_CHARS: usize = 300;

pub(super) fn show(source: &Source, run: Uuid, search: &Search, json: bool) -> Result<Exit> {
    let (mut timeline, filter) = (read(source, run)?, search.events());
    timeline
        .events
        .retain(|record| record.event.r#type == EventType::RunOpened || filter.admits(record));
    if json {
        output::json(&timeline)?
    } else {
        print(&timeline, !search.narrows())?
    }
    Ok(if timeline.ok { Exit::Success } else { Exit::DeniedOrDamaged })
}

fn read(source: &Source, run: Uuid) -> Result<Timeline> {
    let mut demands = source.demands();
    if let Some(file) = &source.bundle {
        let (mut tree, mut events) = (Tree::new(run), Vec::new());
        let verified = bundle::read_records(file, &demands, |record, cited| {
            events.extend((!cited && tree.depth(&record.event).is_some()).then_some(record));
            Ok(())
        })?;
        if verified.is_ok() && events.is_empty() {
            bail!("the bundle does not hold that run");
        }
        return Ok(Timeline::new(run, events, verified.map(|verified| verified.proven)));
    }
    match source.place.way()? {
        Way::Local(local) => {
            let reader = local.reader()?;
            demands.anchors.extend(Memory::of(&reader.log()?.origin)?.anchor());
            Ok(reader.timeline(run, &demands)?)
        }
        Way::Remote(_) if !demands.keys.is_empty() => {
            bail!("to hold a server to --key, use `doorward audit verify RUN`")
        }
        Way::Remote(remote) => {
            remote.get(&format!("/v1/runs/{run}/audit"), &()).context("cannot read the run")
        }
    }
}

/// With `whole`, the events are all of the run's, so a call without a result has none.
pub fn print(timeline: &Timeline, whole: bool) -> std::io::Result<()> {
    let Timeline { run, events, .. } = timeline;
    let opened = events.first().filter(|record| record.event.r#type == EventType::RunOpened);
    say!("Run        {run}")?;
    if let Some(Record { event, .. }) = opened {
        say!(
            "Person     {} (by {})",
            event.person.as_deref().unwrap_or_default(),
            event.text("identity").unwrap_or_default()
        )?;
    }
    match (&timeline.proven, &timeline.damage) {
        (Some(proven), _) => {
            say!("Integrity  verified: {}, none missing", count(proven.tally.events, "event"))?
        }
        (_, damage) => damage.iter().try_for_each(|damage| say!("Integrity  DAMAGED: {damage}"))?,
    }
    opened
        .and_then(|opened| opened.member("label")?.as_str())
        .into_iter()
        .try_for_each(|label| say!("Label      {label}"))?;
    opened.iter().try_for_each(|opened| say!("Opened     {}", time(opened.event.time)))?;
    let policies: BTreeSet<_> =
        events.iter().filter_map(|record| record.event.policy.as_deref()).collect();
    policies.iter().try_for_each(|policy| say!("Policy     {policy}"))?;
    say!()?;

    let results = events.iter().filter(|record| record.event.r#type == EventType::Result);
    let answered: HashSet<_> = results.filter_map(|record| record.call_id).collect();
    let (mut tree, mut day) =
        (Tree::new(*run), opened.map(|opened| opened.event.time.date_naive()));
    for record in events {
        let event = &record.event;
        if day.replace(event.time.date_naive()) != day {
            say!("{}", event.time.date_naive())?;
        }
        let indent = "    ".repeat(tree.depth(event).unwrap_or(0));
        let lead = format!(
            "{}  {indent}#{:<3} ",
            event.time.format("%H:%M:%S%.3f"),
            event.n.unwrap_or_default()
        );
        let unknown = whole
            && event.verdict.as_deref() == Some("allow")
            && record.call_id.is_none_or(|id| !answered.contains(&id));
        let child = event.run.filter(|child| child != run && event.r#type == EventType::RunOpened);
        let named = event.r#type == EventType::Call
            && opened.is_none_or(|opened| opened.event.agent != event.agent);
        let agent = event
            .agent
            .as_deref()
            .filter(|_| named)
            .map(|agent| format!("{agent}: "))
            .unwrap_or_default();
        say!(
            "{lead}{:<5} {agent}{}",
            event.verdict.as_deref().unwrap_or_default(),
            sentence(record)
        )?;
        let notes = unknown
            .then(|| "outcome unknown: no result was recorded".to_owned())
            .into_iter()
            .chain(child.map(|child| format!("child run {child}")));
        record
            .remarks()
            .into_iter()
            .chain(sides(record))
            .chain(notes)
            .try_for_each(|remark| say!("{:1$}{remark}", "", lead.len() + 6))?;
    }
    Ok(())
}

/// What a receipt sets side by side.
fn sides(record: &Record) -> Vec<String> {
    if record.event.r#type != EventType::Receipt {
        return Vec::new();
    }
    let [criteria, evidence, error] = ["criteria", "evidence", "error"].map(|it| record.member(it));
    crate::mandates::side_by_side(criteria, evidence, error.and_then(Value::as_str))
}

/// An event's headline, and the start of its payload.
pub(super) fn sentence(record: &Record) -> String {
    let payload = match (&record.payload, record.event.r#type) {
        _ if record.erased => "(erased)".to_owned(),
        (_, EventType::PolicyApplied | EventType::Receipt) | (None, _) => String::new(),
        (Some(payload), EventType::Result) if payload["output"]["output"].is_string() => {
            let printed = &payload["output"]["output"];
            match record.event.kind.as_deref() {
                Some("spawn") => format!("the child's own claim: {printed}"),
                Some("exec") => printed.to_string(),
                _ => payload["output"].to_string(),
            }
        }
        (Some(payload), _) => {
            match payload.as_object().map(|members| members.iter().collect::<Vec<_>>()).as_deref() {
                Some([]) => String::new(),
                Some([(_, Value::String(text))]) if text.is_empty() => String::new(),
                Some([(name, value), ..])
                    if ["args", "output", "reason", "criteria"].contains(&name.as_str())
                        && payload.get("error").is_none() =>
                {
                    value.to_string()
                }
                _ => payload.to_string(),
            }
        }
    };
    format!("{} {}", record.headline(), clip(&payload, PAYLOAD_CHARS)).trim_end().to_owned()
}
