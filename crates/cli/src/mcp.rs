//! `doorward mcp`.

use anyhow::{Context, Result};

use crate::output::ExitStatus;
use crate::place::DEFAULT_ADDRESS;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Mcp {
    /// The server
    #[arg(long, value_name = "URL", default_value = format!("http://{DEFAULT_ADDRESS}"))]
    url: String,
    /// An agent key or a run token; prefer the variable, since others can see a command line
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// The agent to act as, if the key has several
    #[arg(long)]
    agent: Option<String>,
}

impl Mcp {
    pub fn run(self) -> Result<ExitStatus> {
        let key = self.api_key.context("this needs an agent key: set DOORWARD_API_KEY")?;
        let door = format!("{}/mcp", self.url.trim_end_matches('/').trim_end_matches("/mcp"));
        block_on(doorward_doors::tool::relay::run(&door, key.trim(), self.agent.as_deref()))?;
        Ok(ExitStatus::Success)
    }
}
