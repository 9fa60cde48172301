//! `doorward init`.

mod claude_code;
mod from_mcp;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::output::ExitStatus;
use crate::place::LocalArgs;
use crate::policy_file::{self, PolicyFile};

#[derive(clap::Args)]
pub struct Init {
    /// Govern Claude Code in this folder: write its policy, keys and hook settings
    #[arg(long)]
    claude_code: bool,
    /// Govern the MCP servers that a client's file, such as .mcp.json, lists
    #[arg(long, value_name = "FILE", conflicts_with = "claude_code")]
    from_mcp: Option<PathBuf>,
    #[command(flatten)]
    file: PolicyFile,
    #[command(flatten)]
    local: LocalArgs,
}

impl Init {
    pub fn run(self) -> Result<ExitStatus> {
        if self.claude_code {
            return claude_code::set_up(&self.file.policy, self.local.without_server()?);
        }
        let (file, shown) = (&self.file.policy, self.file.policy.display());
        let converted = self.from_mcp.as_deref().map(from_mcp::convert).transpose()?;
        let text =
            converted.as_ref().map_or(include_str!("../assets/starter.yaml"), |it| &it.policy);
        let written = File::create_new(file).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {shown}"))?;
        let option = policy_file::option_for(file);
        say!("Wrote {shown}. Next:")?;
        if let Some(converted) = converted {
            return Ok(converted.print_next_steps(&option).map(|()| ExitStatus::Success)?);
        }
        say!("  doorward policy test{option}")?;
        say!("  doorward key create --user you@example.com --agent helpdesk")?;
        say!("  doorward serve{option}")?;
        Ok(ExitStatus::Success)
    }
}
