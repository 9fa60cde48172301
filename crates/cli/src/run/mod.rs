//! `doorward run`, and [`RunOptions::run`], by which other commands run an agent in the same way.

mod central;
mod local;
mod policy;
mod summary;
mod terminal;

use std::path::PathBuf;

use anyhow::{Context, Result};
pub use doorward_doors::{Inside, Setup};
use doorward_doors::{Launch, RunError, Signals};
use doorward_gate::Brief;
use doorward_policy::Policy;
use doorward_value::Map;
use tokio::sync::mpsc;

use crate::guard::GuardedHost;
use crate::hosts::Host;
use crate::output::ExitStatus;
use crate::place::{InstallationArgs, LocalOrRemote};
use crate::runtime::start_logs;
use crate::start::StartArgs;

/// What an agent is told of the person's terminal and language.
const PASSED_ON: [&str; 5] = ["TERM", "COLORTERM", "NO_COLOR", "LANG", "TZ"];

#[derive(clap::Args)]
pub struct RunArgs {
    /// The agent to run as
    #[arg(long, value_name = "AGENT")]
    agent: String,
    /// The command that starts the agent [default: its `command` in the policy]
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    options: RunOptions,
}

impl RunArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let Self { agent, command, options } = self;
        if let Some(host) = command.first().and_then(|program| Host::started_by(program)) {
            return GuardedHost { host, agent: Some(agent), command, brings_all: false }
                .run(options);
        }
        let prepare = Box::new(|_: &Inside| Ok(Setup { command, ..Setup::default() }));
        options.run(AgentJob {
            agent,
            prepare,
            label: None,
            context: Map::new(),
            policy: None,
            farewell: None,
        })
    }
}

/// All that can be said of a run, apart from its agent and command.
#[derive(clap::Args)]
pub struct RunOptions {
    /// The policy, which is applied unless another is in use [default: the active one, or doorward.yaml]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Your key or OIDC token, which the agent never sees; prefer the variable [default: --api-key on a server, and otherwise the OS user]
    #[arg(long, value_name = "TOKEN")]
    token: Option<String>,
    /// A title for the run
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Your own name for this piece of work
    #[arg(long, value_name = "TEXT")]
    external_ref: Option<String>,
    /// Facts for rules, as a JSON object
    #[arg(long, value_name = "JSON")]
    context: Option<String>,
    /// Where people reach the console, for links to approvals [default: the server, or one on this data folder]
    #[arg(long, value_name = "URL")]
    public_url: Option<reqwest::Url>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    log: tracing::Level,
    #[command(flatten)]
    start: StartArgs,
    #[command(flatten)]
    place: InstallationArgs,
}

/// An agent to run in the current folder.
pub struct AgentJob {
    /// Its name in the policy.
    pub agent: String,
    /// Called once the run is open, and before its sandbox is made.
    pub prepare: Box<PrepareJob>,
    /// What the run has, where the options say nothing else.
    pub label: Option<&'static str>,
    pub context: Map,
    /// On this machine's installation, a policy for this run alone, with the path of its root.
    pub policy: Option<(PathBuf, Policy)>,
    /// A line to follow the summary.
    pub farewell: Option<String>,
}

pub type PrepareJob = dyn FnOnce(&Inside) -> Result<Setup> + Send;

impl RunOptions {
    /// Runs `job` to its end, prints the summary, and exits with the agent's status.
    pub fn run(self, mut job: AgentJob) -> Result<ExitStatus> {
        start_logs(self.log);
        let farewell = job.farewell.take();
        let status = match self.place()? {
            LocalOrRemote::Local(local) => self.run_locally(local, job)?,
            LocalOrRemote::Remote(server) => self.run_on(&server, job)?,
        };
        farewell.inspect(|line| crate::output::note(line));
        std::process::exit(status)
    }

    pub fn place(&self) -> Result<LocalOrRemote<'_>> {
        self.place.for_run(self.token.as_deref(), self.policy.is_some())
    }

    fn public_url(&self) -> Option<String> {
        self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned())
    }

    fn brief(&self, job: &AgentJob) -> Result<Brief> {
        let given = self.context.as_deref().map(crate::input::object).transpose()?;
        let mut context = job.context.clone();
        context.extend(given.clone().unwrap_or_default());
        Ok(Brief {
            agent: Some(job.agent.clone()),
            label: self.label.clone().or(job.label.map(str::to_owned)),
            external_ref: self.external_ref.clone(),
            context: if context.is_empty() { given } else { Some(context) },
            ..Brief::default()
        })
    }
}

impl AgentJob {
    /// Has `host` run the job on this terminal. `console` is where a console answers, if one does.
    async fn launch<T>(
        self,
        is_confined: bool,
        console: Option<String>,
        host: impl AsyncFnOnce(Launch, Signals) -> Result<T>,
    ) -> Result<T> {
        let variable = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        let (sender, signals) = mpsc::unbounded_channel();
        let (streams, relay) = terminal::connect(is_confined, sender)?;
        let launch = Launch {
            personal: true,
            console,
            streams,
            variables: PASSED_ON.into_iter().filter_map(variable).collect(),
            prepare: Box::new(|inside| (self.prepare)(inside).map_err(|it| format!("{it:#}"))),
        };
        tokio::select! {
            ended = host(launch, signals) => ended,
            never = relay => match never {},
        }
    }
}

fn workspace() -> Result<PathBuf> {
    std::env::current_dir().context("cannot read the current folder")
}

/// A refusal stays a refusal, so that it gets its exit status.
fn not_started(error: RunError) -> anyhow::Error {
    match error {
        RunError::Gate(error) => error.into(),
        error => anyhow::Error::from(error).context("the agent was not started"),
    }
}
