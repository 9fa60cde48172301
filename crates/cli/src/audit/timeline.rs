//! A run tree as a timeline.

use std::collections::{BTreeSet, HashSet};
use std::io::{BufReader, Seek, Write};

use anyhow::{Context, Result, bail};
use doorward_audit::{RunTree, Spool, Timeline, headline, remarks, scratch_file};
use doorward_gate::Record;
use doorward_ledger::{EventType, Kind, Verdict};
use doorward_value::Value;
use uuid::Uuid;

use super::memory::VerifierMemory;
use super::search::SearchArgs;
use super::{RecordSource, bundle};
use crate::output::{self, ExitStatus, clip, count, time};
use crate::place::LocalOrRemote;

const PAYLOAD_CHARS: usize = 300;

pub(super) fn show(
    source: &RecordSource,
    run: Uuid,
    search: &SearchArgs,
    json: bool,
) -> Result<ExitStatus> {
    let (mut timeline, filter) = (read(source, run)?, search.events());
    if search.narrows() {
        std::mem::take(&mut timeline.events).each(|record| {
            let is_shown = record.event.r#type == EventType::RunOpened || filter.admits(&record);
            if is_shown { timeline.events.push(&record) } else { Ok(()) }
        })?;
    }
    if json {
        output::json(&timeline)?
    } else {
        print(&timeline, !search.narrows())?
    }
    Ok(if timeline.ok { ExitStatus::Success } else { ExitStatus::DeniedOrDamaged })
}

fn read(source: &RecordSource, run: Uuid) -> Result<Timeline> {
    let mut expectations = source.expectations();
    if let Some(file) = &source.bundle {
        let (mut tree, mut events, mut is_held) = (RunTree::new(run), Spool::default(), false);
        let verified = bundle::read_records(file, &expectations, |record, cited| {
            if !cited && tree.depth(&record.event).is_some() {
                is_held = true;
                events.push(&record)?;
            }
            Ok(())
        })?;
        verified.iter().try_for_each(bundle::Verified::require_whole_runs)?;
        if verified.is_ok() && !is_held {
            bail!("the bundle does not hold that run");
        }
        return Ok(Timeline::new(run, events, verified.map(|verified| verified.proven)));
    }
    match source.place.local_or_remote()? {
        LocalOrRemote::Local(local) => {
            let reader = local.reader()?;
            expectations.anchors.extend(VerifierMemory::of(&reader.log()?.origin)?.anchor());
            Ok(reader.timeline(run, &expectations)?)
        }
        LocalOrRemote::Remote(_) if !expectations.keys.is_empty() => {
            bail!("to hold a server to --key, use `doorward audit verify RUN`")
        }
        LocalOrRemote::Remote(remote) => {
            let (path, mut answer) = (format!("/v1/runs/{run}/audit"), scratch_file());
            remote.download(&path, &(), &mut answer).context("cannot read the run")?;
            answer.rewind()?;
            serde_json::from_reader(BufReader::new(answer.get_mut())).context("cannot read the run")
        }
    }
}

/// With `whole`, the events are all of the run's, so a call without a result has none.
pub fn print(timeline: &Timeline, whole: bool) -> std::io::Result<()> {
    let Timeline { run, events, .. } = timeline;
    let (mut first, mut policies, mut answered) = (None, BTreeSet::new(), HashSet::new());
    events.each(|record| {
        policies.extend(record.event.policy.clone());
        let of_team = record.event.team.as_ref().zip(record.event.team_policy.as_ref());
        policies.extend(of_team.map(|(team, hash)| format!("{hash} of the team {team}").into()));
        answered.extend(record.call_id.filter(|_| record.event.r#type == EventType::Result));
        first.get_or_insert(record);
        Ok(())
    })?;
    let opened = first.as_ref().filter(|record| record.event.r#type == EventType::RunOpened);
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
    policies.iter().try_for_each(|policy| say!("Policy     {policy}"))?;
    say!()?;

    let mut out = output::buffered();
    let mut line = |text: String| output::line_to(&mut out, &text);
    let (mut tree, mut day) =
        (RunTree::new(*run), opened.map(|opened| opened.event.time.date_naive()));
    events.each(|record| {
        let event = &record.event;
        if day.replace(event.time.date_naive()) != day {
            line(event.time.date_naive().to_string())?;
        }
        let indent = "    ".repeat(tree.depth(event).unwrap_or(0));
        let lead = format!(
            "{}  {indent}#{:<3} ",
            event.time.format("%H:%M:%S%.3f"),
            event.n.unwrap_or_default()
        );
        let unknown = whole
            && event.is_call_with(Verdict::Allow)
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
        let verdict = event.verdict.map_or("", Into::into);
        line(format!("{lead}{verdict:<5} {agent}{}", sentence(&record)))?;
        let notes = unknown
            .then(|| "outcome unknown: no result was recorded".to_owned())
            .into_iter()
            .chain(child.map(|child| format!("child run {child}")));
        remarks(&record)
            .into_iter()
            .chain(sides(&record))
            .chain(notes)
            .try_for_each(|remark| line(format!("{:1$}{remark}", "", lead.len() + 6)))
    })?;
    out.flush()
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
    let printed = || {
        let printed = record.member("output")?.get("output").filter(|it| it.is_string())?;
        Some(printed.to_string())
    };
    let payload = match (&record.payload, record.event.r#type, record.event.kind) {
        _ if record.erased => "(erased)".to_owned(),
        (_, EventType::PolicyApplied | EventType::Receipt, _) | (None, ..) => String::new(),
        (_, EventType::Result, Some(Kind::Spawn)) if let Some(printed) = printed() => {
            format!("the child's own claim: {printed}")
        }
        (_, EventType::Result, Some(Kind::Exec)) if let Some(printed) = printed() => printed,
        (Some(payload), ..) => payload.gist().to_owned(),
    };
    format!("{} {}", headline(record), clip(&payload, PAYLOAD_CHARS)).trim_end().to_owned()
}
