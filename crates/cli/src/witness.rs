//! `doorward witness`.

use std::path::PathBuf;

use anyhow::Result;
use doorward_ledger::VerifierKey;
use doorward_server::witness;

use crate::input::verifier_key;
use crate::output::ExitStatus;
use crate::place::state_folder;
use crate::runtime::{block_on, stop_signal};
use crate::serve::Serving;

#[derive(clap::Args)]
pub struct WitnessArgs {
    /// A log to witness: its verifier key, or a file that holds it. Without any, the witness's own key is printed
    #[arg(long, value_name = "VKEY", value_parser = verifier_key)]
    log_key: Vec<VerifierKey>,
    /// The name in the witness's key and signatures
    #[arg(long, default_value = "doorward-witness")]
    name: String,
    /// Where the witness keeps its key and its memory [default: the user's state folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7374")]
    listen: String,
    #[command(flatten)]
    serving: Serving,
}

impl WitnessArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let folder =
            self.data.map_or_else(|| state_folder().map(|state| state.join("witness")), Ok)?;
        say!("{}", witness::WitnessServer::key(&folder, &self.name)?)?;
        if self.log_key.is_empty() {
            return Ok(ExitStatus::Success);
        }
        let witness = witness::WitnessServer::open(&folder, &self.name, self.log_key)?;
        block_on(async {
            let (listener, stop) = (self.serving.start(&self.listen).await?, stop_signal()?);
            tracing::info!(url = listener.url(), "listening");
            witness.serve(listener, stop).await;
            Ok(ExitStatus::Success)
        })
    }
}
