//! What the person is told when their agent has ended.

use anyhow::Result;
use doorward_audit::{CallCount, Recap, StoppedCalls, visible};
use doorward_doors::{EndedBy, RunEnded};
use doorward_policy::Verdict;
use doorward_value::json;

use crate::output::{self, count};

const MAX_NAMES: usize = 8;
const MAX_STOPPED: usize = 6;
const NAME_CHARS: usize = 60;
const REASON_CHARS: usize = 140;

/// On standard error, since standard output is the agent's. `place` is the options that lead
/// another command to the same installation.
pub(super) fn print(
    RunEnded { run, ending, undone }: &RunEnded,
    recap: Result<Recap>,
    place: &str,
) {
    let why = match ending.cause {
        Some(EndedBy::Uncovered) => ", ended because a file could not be kept from it".into(),
        Some(cause) => format!(", ended by {}", json!(cause).as_str().unwrap_or_default()),
        None => String::new(),
    };
    let start = format!("Run {run}: exit {}{why}", ending.exit);
    let mut lines = match recap {
        Ok(recap) => describe(&start, &recap),
        Err(error) => vec![format!("{start}."), format!("warning: {error:#}")],
    };
    lines.extend(undone.iter().map(|note| format!("  Guarded {note}")));
    lines.push(format!("To read it: doorward investigate --run {run}{place}"));
    // Line by line, so that a break within a name cannot start a line of its own.
    lines.iter().for_each(|line| output::note(&visible(line)));
}

fn describe(start: &str, recap: &Recap) -> Vec<String> {
    let Recap { allowed, held, denied, input_tokens, output_tokens, .. } = recap;
    let unconfined = if recap.unconfined { ", UNCONFINED" } else { "" };
    let mut lines = vec![format!(
        "{start}{unconfined}. Calls: {allowed} allowed, {held} held, {denied} denied; {}.",
        count(recap.children, "child run")
    )];
    let mut add = |label: &str, text: String| lines.push(format!("  {label:8}{text}"));
    for (label, tallies) in [("Allowed", &recap.ran), ("Hosts", &recap.hosts)] {
        if !tallies.is_empty() {
            add(label, list(tallies));
        }
    }
    for stopped in recap.stopped.iter().take(MAX_STOPPED) {
        add(if stopped.verdict == Verdict::Hold { "Held" } else { "Denied" }, explain(stopped));
    }
    if recap.stopped.len() > MAX_STOPPED {
        let rest = recap.stopped[MAX_STOPPED..].iter().map(|it| it.calls).sum();
        add("", format!("and {} held or denied", count(rest, "more call")));
    }
    if !recap.models.is_empty() {
        let cost = match (&recap.cost, recap.unpriced) {
            (None, _) => "cost unknown".to_owned(),
            (Some(cost), 0) => format!("cost {cost}"),
            (Some(cost), calls) => format!("cost {cost}, and {} unpriced", count(calls, "call")),
        };
        let models = list(&recap.models);
        add("Models", format!("{models}; {input_tokens} tokens in, {output_tokens} out; {cost}"));
    }
    lines
}

fn list(tallies: &[CallCount]) -> String {
    let shown = tallies.iter().take(MAX_NAMES).map(|it| times(&it.name, it.calls));
    let rest =
        (tallies.len() > MAX_NAMES).then(|| format!("and {} more", tallies.len() - MAX_NAMES));
    shown.chain(rest).collect::<Vec<_>>().join(", ")
}

fn explain(stopped: &StoppedCalls) -> String {
    let StoppedCalls { name, calls, cause, approved, reason, .. } = stopped;
    let approved = match approved {
        0 => String::new(),
        _ => format!(", {approved} approved"),
    };
    let reason = shorten(reason, REASON_CHARS);
    format!("{} ({cause}{approved}): {reason}", times(name, *calls))
}

fn times(name: &str, calls: u64) -> String {
    let name = shorten(name, NAME_CHARS);
    if calls == 1 { name } else { format!("{name} ×{calls}") }
}

fn shorten(text: &str, limit: usize) -> String {
    let end = text.char_indices().nth(limit);
    end.map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
