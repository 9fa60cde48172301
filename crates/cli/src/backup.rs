//! `doorward backup` and `doorward restore`.

use std::path::PathBuf;

use anyhow::Result;
use doorward_gate::{Gate, Installation};

use crate::output::{Exit, count};
use crate::place::Local;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Backup {
    /// The new folder for the backup. It will hold the signing key, so guard it
    folder: PathBuf,
    #[command(flatten)]
    local: Local,
}

impl Backup {
    pub fn run(self) -> Result<Exit> {
        let proven = self.local.reader()?.back_up(&self.folder)?;
        say!("Verified and copied {} to {}.", count(proven.size, "event"), self.folder.display())?;
        Ok(Exit::Success)
    }
}

#[derive(clap::Args)]
pub struct Restore {
    /// The backup's folder
    backup: PathBuf,
    #[command(flatten)]
    local: Local,
}

impl Restore {
    pub fn run(self) -> Result<Exit> {
        let (backup, target) = (Installation::in_folder(self.backup), self.local.installation()?);
        let (size, log) = block_on(async {
            Gate::restore(backup, target)
                .await?
                .audit(|reader| Ok((reader.size()?, reader.log()?)))
                .await
        })?;
        say!(
            "Restored. The log has {}, and goes on under a new origin. Give auditors and witnesses its key:",
            count(size, "event")
        )?;
        log.keys.last().into_iter().try_for_each(|key| say!("{key}"))?;
        say!(
            "Open approvals were expired. Revocations, suspensions and erasures made after the backup have to be made again."
        )?;
        Ok(Exit::Success)
    }
}
