//! `doorward completions`.

use std::io::Write;

use anyhow::Result;

use crate::output::ExitStatus;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell to write a script for
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut root: clap::Command) -> Result<ExitStatus> {
        // The generator panics if it cannot write, as to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "doorward", &mut script);
        std::io::stdout().write_all(&script)?;
        Ok(ExitStatus::Success)
    }
}
