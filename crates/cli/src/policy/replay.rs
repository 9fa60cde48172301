//! `doorward policy replay`, and its summary before `policy apply`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use chrono::{DateTime, Utc};
use doorward_audit::{Change, Example, Replay, ReplaySpan, UnknownCause};
use doorward_server::api::PolicyFiles;
use reqwest::Method;

use super::Draft;
use super::reading::{follow, with_progress};
use super::team::Tried;
use crate::input::moment;
use crate::output::{self, ExitStatus, count, time};
use crate::place::InstallationArgs;

/// `--json` has them all.
const GROUPS_SHOWN: usize = 30;

#[derive(clap::Args)]
pub struct ReplayArgs {
    #[command(flatten)]
    draft: Draft,
    /// The draft is this team's, and only its calls are replayed
    #[arg(long, value_parser = super::team::team_name)]
    team: Option<String>,
    /// Replay as if the draft had been applied at this time, date or age
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<DateTime<Utc>>,
    #[command(flatten)]
    place: InstallationArgs,
}

impl ReplayArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let draft = self.draft.load(self.team.as_deref(), &self.place)?;
        let replay = replay(&draft, ReplaySpan { since: self.since, last: None }, &self.place)?;
        if self.draft.json { output::json(&replay) } else { print(&replay) }?;
        Ok(ExitStatus::Success)
    }
}

/// The replay of recent history.
pub fn preview(draft: &Tried, place: &InstallationArgs) -> Result<Replay> {
    replay(draft, ReplaySpan::RECENT, place)
}

/// Asks a person at a terminal whether to go on. Anything else is not asked.
pub fn is_confirmed(replay: &Replay) -> io::Result<bool> {
    if replay.changed == 0 || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(true);
    }
    eprint!("Apply it? [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn replay(draft: &Tried, span: ReplaySpan, place: &InstallationArgs) -> Result<Replay> {
    with_progress("Replaying", |progress| match draft {
        Tried::Here(policy) => {
            Ok(place.local().reader()?.replay(policy.compiled_again()?, span, progress)?)
        }
        Tried::ByServer { remote, path, files } => {
            let files = PolicyFiles { files: files.clone(), base: None };
            let request = remote.request(Method::POST, &format!("{path}/replay"))?;
            follow(remote, request.query(&span).json(&files), progress)
        }
    })
}

pub fn print(replay: &Replay) -> io::Result<()> {
    let Replay { calls, changed, unknown, unchanged, .. } = *replay;
    let since = replay.since.map(|first| format!(" since {}", time(first))).unwrap_or_default();
    say!(
        "Replayed {}{since}: {changed} changed, {unknown} unknown, {unchanged} unchanged.",
        count(calls, "call")
    )?;
    if replay.bounded {
        say!(
            "That is only the last {} events; `doorward policy replay` reads them all.",
            replay.events
        )?;
    }
    if replay.policies > 1 && changed > 0 {
        say!(
            "They were judged by {} different policies; `policy replay --since` leaves out the earlier ones.",
            replay.policies
        )?;
    }
    print_changes("Verdicts that would change:", &replay.changes)?;
    print_changes(
        "Allowed only because they are observed; enforcing would change:",
        &replay.observed,
    )?;
    if unknown > 0 {
        say!()?;
        say!("Verdicts that cannot be known:")?;
    }
    for group in &replay.unknowns {
        let why = match group.cause {
            UnknownCause::Masked => "the arguments, context or prompt were masked",
            UnknownCause::Erased => "the arguments, context or prompt were erased",
            UnknownCause::Omitted => {
                "a request's earlier turns, or where a link led, are not on record"
            }
            UnknownCause::Earlier => {
                "depends on an earlier call whose verdict or result is unknown"
            }
            UnknownCause::Older => "depends on events before those that were read",
            UnknownCause::State => {
                "depends on mandates, waiting approvals, servers or child agents that the record does not show"
            }
        };
        say!("  {why}: {}", count(group.count, "call"))?;
        print_examples(&group.examples)?;
    }
    Ok(())
}

fn print_changes(heading: &str, changes: &[Change]) -> io::Result<()> {
    if !changes.is_empty() {
        say!()?;
        say!("{heading}")?;
    }
    for change in changes.iter().take(GROUPS_SHOWN) {
        let (from, to) = (change.from.as_str(), change.to.as_str());
        say!("  {from} -> {to}, {}: {}", change.cause(), count(change.count, "call"))?;
        print_examples(&change.examples)?;
    }
    match changes.len().saturating_sub(GROUPS_SHOWN) {
        0 => Ok(()),
        more => say!("  and {more} smaller groups, which --json lists"),
    }
}

fn print_examples(examples: &[Example]) -> io::Result<()> {
    examples.iter().try_for_each(|Example { seq, time: at, run, agent, name, .. }| {
        let [agent, name] = [agent, name].map(|text| output::clip(text, 80));
        say!("    event {seq}  {}  run {run}  {agent} {name}", time(*at))
    })
}
