//! `doorward tools`.

use anyhow::Result;
use doorward_gate::ToolChange;
use doorward_server::api::{Acceptance, ToolChanges};

use crate::output::{self, ExitStatus};
use crate::place::{InstallationArgs, LocalOrRemote};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct ToolsArgs {
    #[command(subcommand)]
    command: Option<ToolsCommand>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum ToolsCommand {
    /// Let agents see and call the definitions with these ids
    Accept {
        /// As `doorward tools` prints them
        #[arg(required = true)]
        ids: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: InstallationArgs,
}

impl ToolsArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let (ids, options) = match self.command {
            Some(ToolsCommand::Accept { ids, options }) => (ids, options),
            None => (Vec::new(), self.options),
        };
        let accepted = ids.len() as u64;
        let waiting = match options.place.local_or_remote()? {
            LocalOrRemote::Local(local) => local.act(async |gate, operator| {
                if accepted > 0 {
                    gate.pins.accept(operator, ids).await?;
                }
                Ok(ToolChanges { changes: gate.pins.changes(operator).await? })
            })?,
            LocalOrRemote::Remote(remote) if accepted > 0 => {
                remote.post("/v1/tools/accept", &Acceptance { ids })?
            }
            LocalOrRemote::Remote(remote) => remote.get("/v1/tools/changes", &())?,
        };
        match waiting.changes.as_slice() {
            _ if options.json => output::json(&waiting)?,
            left if accepted > 0 => {
                say!("Accepted {}; {} left.", output::count(accepted, "change"), left.len())?;
            }
            [] => say!("No tool is withheld.")?,
            changes => changes.iter().try_for_each(show)?,
        }
        Ok(ExitStatus::Success)
    }
}

/// Nothing is cut short: an instruction for the model could stand at the very end.
fn show(change: &ToolChange) -> std::io::Result<()> {
    let ToolChange { id, server, tool, new, seen, differences } = change;
    let what = if *new { "added" } else { "changed" };
    say!("{server} {what} the tool {tool} (seen {})", output::time(*seen))?;
    for difference in differences {
        say!("  {}", difference.path)?;
        difference.before.iter().try_for_each(|before| say!("    - {before}"))?;
        difference.after.iter().try_for_each(|after| say!("    + {after}"))?;
    }
    say!("  To accept: doorward tools accept {id}")?;
    say!()
}
