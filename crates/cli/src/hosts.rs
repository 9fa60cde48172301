//! The coding agents that Doorward knows. All that is particular to one is in its own folder here,
//! behind [`CodingHost`], so a further one is a new folder and a new [`Host`].

mod claude;
mod codex;
mod hook_settings;
mod provider;
pub mod settings;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use doorward_policy::model::Api;
use doorward_value::{Map, Value};

pub use self::provider::{OwnProvider, PROVIDERS_FILE};
use crate::hook::HookInput;
use crate::run::Setup;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    ClaudeCode,
    Codex,
}

impl Host {
    pub const ALL: [Self; 2] = [Self::ClaudeCode, Self::Codex];

    /// The host that `program` starts, if it starts one.
    pub fn started_by(program: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|host| Path::new(program).ends_with(host.about().program))
    }

    /// The shell line that runs its hook with these options.
    pub fn hook_line<'a>(self, options: impl IntoIterator<Item = &'a str>) -> Result<String> {
        let program = std::env::current_exe()?;
        let mut words =
            vec![program.to_str().context("a path is not text")?, "hook", self.about().agent];
        words.extend(options.into_iter().map(|option| -> &str { option }));
        Ok(shlex::try_join(words)?)
    }
}

impl std::ops::Deref for Host {
    type Target = dyn CodingHost;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::ClaudeCode => &claude::Claude,
            Self::Codex => &codex::Codex,
        }
    }
}

/// A coding agent, in each of the ways in which Doorward meets it.
pub trait CodingHost: Hooked + Guarded + Connected + Sync {
    fn about(&self) -> &'static About;

    /// Where the person's environment sends its model calls, and with what.
    fn provider(&self) -> Result<OwnProvider>;

    /// Has the host renew its own login, if that is about to expire.
    fn renew_login(&self) -> Result<()>;
}

pub struct About {
    pub title: &'static str,
    pub program: &'static str,
    /// Its agent in the starter policy, and its name in `doorward hook` and `doorward init`.
    pub agent: &'static str,
    pub api: Api,
    pub package: &'static str,
    /// The tools whose paths start in the folder that the hook is told of.
    pub tools_with_folder: &'static [&'static str],
    /// Its own tools that read, plan or delegate, which the guard lets pass. Blanks part them.
    pub tools_without_effect: &'static str,
    /// Likewise, those whose text can come back as if the person had typed it.
    pub tools_that_prompt: &'static str,
    /// How the names of its own variables start.
    pub variables: &'static [&'static str],
    /// Whether it passes over a hook that it has not been told to trust.
    pub must_trust_hooks: bool,
}

/// How it talks to `doorward hook`.
pub trait Hooked {
    /// The project's folder, if the host tells its hooks.
    fn project(&self) -> Option<String>;

    /// Whether a question from the hook would reach a person.
    fn can_ask(&self, input: &HookInput) -> bool;

    /// Whether its model calls are known to pass the model door at `url`.
    fn uses_model_door(&self, url: &str) -> bool;

    /// The decision that has to stand beside a changed input, if one does.
    fn decision_for_new_input(&self) -> Option<&'static str>;

    /// The answer that gives the model `output` in place of the tool's own.
    fn replace(&self, output: &Value) -> Value;

    /// The answer that gives the model only `reason`.
    fn withhold(&self, input: &HookInput, reason: &str) -> Value;
}

/// How it runs in the sandbox.
pub trait Guarded {
    /// The MCP servers that it would start with these arguments, as entries of an `.mcp.json`.
    fn servers(&self, args: &[String]) -> Result<Map>;

    fn confine(&self, confined: HostSandbox) -> Result<Setup>;
}

/// What a host's settings in the sandbox are made from.
pub struct HostSandbox<'a> {
    pub args: Vec<String>,
    pub url: &'a str,
    pub token: &'a str,
    /// The shell line that runs its hook, if it gets one.
    pub hook: Option<String>,
    /// Its MCP servers, as entries of an `.mcp.json`. None holds a credential.
    pub servers: Map,
    /// The provider expects the calls of a subscription.
    pub is_subscription: bool,
}

/// How it is set up with hooks alone.
pub trait Connected {
    /// Adds the hooks and the model door to its settings. Gives a sentence that says where.
    fn connect(&self, connection: &HookSetup) -> Result<String>;

    /// Takes them out again. Gives whether they were there.
    fn disconnect(&self) -> Result<bool>;

    /// What its settings have of Doorward, if they have its hook.
    fn connection(&self) -> Result<Option<FoundSetup>>;

    /// One turn with the person's settings and no questions, against the provider at `url`.
    fn trial(&self, url: &str) -> Command;

    /// The events with which that provider answers `request`: it asks for `line`, or else ends.
    fn trial_answer(&self, request: &str, line: Option<&str>) -> Vec<Value>;

    /// What to do if it runs a call that its hook should have stopped.
    fn how_to_enable_hooks(&self) -> &'static str;
}

pub struct HookSetup<'a> {
    /// The shell line that runs the hook.
    pub hook: &'a str,
    pub model_door: Option<ModelRoute<'a>>,
}

pub struct ModelRoute<'a> {
    pub url: &'a str,
    pub key: &'a str,
    pub agent: &'a str,
    /// The host sends its own credential for the provider, beside the key.
    pub passes_own_credential: bool,
}

pub struct FoundSetup {
    pub hook: String,
    /// The server to which its model calls go.
    pub model_door: Option<String>,
}

/// The root of the Git repository that holds `folder`, or else `folder` itself.
pub fn project_of(folder: &Path) -> PathBuf {
    folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder).to_owned()
}
