//! `doorward policy`.

mod apply;
mod eval;
mod lint;
mod reading;
mod replay;
mod suggest;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use doorward_policy::Policy;
use serde_json::json;

use crate::output::{self, ExitStatus};
use crate::place::InstallationArgs;
use crate::policy_file::{self, PolicyFile};

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// Show which recent verdicts a policy would change, then make it the active one on every node
    Apply {
        #[command(flatten)]
        file: Draft,
        /// At a terminal, do not ask before changing verdicts
        #[arg(long, short)]
        yes: bool,
        /// Apply it only in place of the policy with this hash [default: the one that is active now]
        #[arg(long, value_name = "HASH")]
        base: Option<String>,
        #[command(flatten)]
        place: InstallationArgs,
    },
    /// Find rules that cannot fire, misspelt fields and grants that admit too much
    Lint(Draft),
    /// Show which recorded verdicts a draft would change
    Replay(replay::ReplayArgs),
    /// Print a least-privilege policy, from what agents were allowed to do
    Suggest(suggest::SuggestArgs),
    /// Run the policy's own tests
    Test(Draft),
    /// Judge JSON contexts, one a line on standard input, by AGT documents alone
    Eval {
        /// The documents, in the order in which they are pooled
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Changes nothing: the output is always JSON Lines
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Print the JSON Schema of the policy file, for editors
    Schema,
}

#[derive(clap::Args)]
pub struct Draft {
    /// The policy, in place of --policy
    file: Option<PathBuf>,
    #[command(flatten)]
    default: PolicyFile,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Draft {
    fn path(&self) -> &Path {
        self.file.as_ref().unwrap_or(&self.default.policy)
    }

    fn load(&self) -> Result<Policy> {
        policy_file::load(self.path())
    }
}

impl PolicyCommand {
    pub fn run(self) -> Result<ExitStatus> {
        match self {
            Self::Apply { file, yes, base, place } => apply::run(&file, yes, base, &place),
            Self::Lint(draft) => lint::run(&draft),
            Self::Replay(replay) => replay.run(),
            Self::Suggest(suggest) => suggest.run(),
            Self::Test(draft) => test(&draft),
            Self::Eval { files, .. } => eval::run(&files),
            Self::Schema => Ok(writeln!(io::stdout(), "{:#}", doorward_policy::schema())
                .map(|()| ExitStatus::Success)?),
        }
    }
}

fn test(draft: &Draft) -> Result<ExitStatus> {
    let results = draft.load()?.run_tests(chrono::Utc::now());
    let failures: Vec<_> = results.iter().filter(|result| !result.passed).collect();
    let (passed, failed) = (results.len() - failures.len(), failures.len());
    if draft.json {
        output::json(&json!({"passed": passed, "failed": failed, "tests": results}))?;
    } else {
        failures.iter().try_for_each(|it| {
            say!("{}:{}: {}: {}", it.file, it.line, it.description, it.detail)
        })?;
        say!("{passed} passed, {failed} failed")?;
    }
    Ok(if failed == 0 { ExitStatus::Success } else { ExitStatus::DeniedOrDamaged })
}
