//! `doorward backup` and `doorward restore`.

use std::path::PathBuf;

use anyhow::Result;
use doorward_audit::Audit;
use doorward_gate::Installation;
use doorward_value::json;

use crate::output::{self, ExitStatus, count};
use crate::place::LocalArgs;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Backup {
    /// The new folder for the backup. It will hold the signing key, so guard it
    folder: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    local: LocalArgs,
}

impl Backup {
    pub fn run(self) -> Result<ExitStatus> {
        let proven = self.local.without_server()?.reader()?.back_up(&self.folder)?;
        let (size, folder) = (proven.size, self.folder.display().to_string());
        if self.json {
            output::json(&json!({"folder": folder, "size": size, "root": proven.root}))?;
        } else {
            say!("Verified and copied {} to {folder}.", count(size, "event"))?;
        }
        Ok(ExitStatus::Success)
    }
}

#[derive(clap::Args)]
pub struct Restore {
    /// The backup's folder
    backup: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    local: LocalArgs,
}

impl Restore {
    pub fn run(self) -> Result<ExitStatus> {
        let (backup, target) =
            (Installation::in_folder(self.backup), self.local.without_server()?.installation()?);
        let (size, log) = block_on(async {
            let gate = doorward_audit::restore(backup, target).await?;
            Audit::of(&gate).read(|reader| Ok((reader.size()?, reader.log()?))).await
        })?;
        let key = log.keys.last().map(ToString::to_string).unwrap_or_default();
        if self.json {
            output::json(&json!({"size": size, "origin": log.origin, "key": key}))?;
            return Ok(ExitStatus::Success);
        }
        say!(
            "Restored. The log has {}, and goes on under a new origin. Give auditors and witnesses its key:",
            count(size, "event")
        )?;
        say!("{key}")?;
        say!(
            "Open approvals were expired. Revocations, suspensions and erasures made after the backup have to be made again."
        )?;
        Ok(ExitStatus::Success)
    }
}
