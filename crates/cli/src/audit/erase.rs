//! `doorward audit erase`.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use doorward_ledger::Erasure;
use doorward_server::api;
use uuid::Uuid;

use crate::input::moment;
use crate::output::{self, ExitStatus, count};
use crate::place::{InstallationArgs, LocalOrRemote};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).args(["run", "person", "older_than"]))]
pub struct EraseArgs {
    /// Erase the payloads of this run and its descendants
    #[arg(long)]
    run: Option<Uuid>,
    /// Erase the payloads of this person's runs
    #[arg(long, value_name = "EMAIL")]
    person: Option<String>,
    /// Erase payloads older than this age, such as 90d, or than this date
    #[arg(long, value_name = "AGE", value_parser = moment)]
    older_than: Option<DateTime<Utc>>,
    /// Leave old copies in the database's files for a later erasure
    #[arg(long)]
    skip_purge: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: InstallationArgs,
}

impl EraseArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let of = self
            .run
            .map(Erasure::Run)
            .or(self.person.map(Erasure::Person))
            .or(self.older_than.map(Erasure::Before));
        let (of, skip_purge) = (of.context("say what to erase")?, self.skip_purge);
        let erased = match self.place.local_or_remote()? {
            LocalOrRemote::Local(local) => local.act(async |gate, operator| {
                Ok(gate.erasures.erase(operator, of, !skip_purge).await?)
            })?,
            LocalOrRemote::Remote(remote) => {
                remote.post("/v1/audit/erase", &api::EraseRequest { of, skip_purge })?
            }
        };
        if self.json {
            output::json(&erased)?;
        } else {
            say!(
                "Erased {}. Backups and bundles made earlier still hold them.",
                count(erased.erased, "payload")
            )?;
        }
        if !erased.purged && !skip_purge {
            output::note(
                "No query finds them, but old copies stay in PostgreSQL's files until their room is \
                 used again. To drop them now, run `VACUUM FULL doorward_events`, which pauses calls.",
            );
        }
        Ok(ExitStatus::Success)
    }
}
