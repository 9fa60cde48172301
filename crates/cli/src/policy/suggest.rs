//! `doorward policy suggest`.

use anyhow::Result;
use chrono::{DateTime, Utc};
use doorward_policy::Suggestion;
use doorward_server::api::Since;
use reqwest::Method;

use super::reading::{follow, with_progress};
use crate::input::moment;
use crate::output::{self, ExitStatus};
use crate::place::{InstallationArgs, LocalOrRemote};

#[derive(clap::Args)]
pub struct SuggestArgs {
    /// Use only the calls from this time, date or age on
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<DateTime<Utc>>,
    /// Print JSON, with the policy's text under `policy`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: InstallationArgs,
}

impl SuggestArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let since = self.since;
        let suggestion: Suggestion =
            with_progress("Reading", |progress| match self.place.local_or_remote()? {
                LocalOrRemote::Local(local) => Ok(local.reader()?.suggest(since, progress)?),
                LocalOrRemote::Remote(remote) => {
                    let request = remote.request(Method::GET, "/v1/policy/suggestion")?;
                    follow(&remote, request.query(&Since { since }), progress)
                }
            })?;
        if self.json {
            output::json(&suggestion)?;
            return Ok(ExitStatus::Success);
        }
        suggestion.policy.lines().try_for_each(output::line)?;
        let idle = (suggestion.calls == 0).then_some("No call was allowed, so it grants nothing.");
        let warnings = suggestion.warnings.iter().map(String::as_str).chain(idle);
        warnings.for_each(|warning| output::note(&format!("warning: {warning}")));
        Ok(ExitStatus::Success)
    }
}
