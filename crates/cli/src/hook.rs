//! `doorward hook`: the gate as a coding agent's hook.
//!
//! These hosts go on when a hook fails. So every failure, a panic and the deadline included, ends
//! as something that they do obey: a refusal before a call, and a withheld output after one.

mod after;
mod before;
mod conversation;
mod failure;
mod prompt;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use doorward_gate::files::{read_text, text_of};
use doorward_value::{Value, json};
use serde::Deserialize;
use serde_json::value::RawValue;

use self::conversation::Conversation;
use self::failure::Failure;
use crate::hosts::Host;
use crate::login::SavedLogin;
use crate::output::ExitStatus;
use crate::place::DEFAULT_ADDRESS;
use crate::remote::Remote;

/// It exists only in the sandbox of `doorward claude` and `doorward codex`, which bring a hook of their own.
pub const GUARDED_MARK: &str = "/etc/doorward/guarded";
const MAX_INPUT_BYTES: usize = 128 << 20;

#[derive(clap::Args)]
pub struct Hook {
    /// The coding agent that runs the hook
    host: Host,
    /// The agent in the policy [default: the key's only one, or else the host's name]
    #[arg(long)]
    agent: Option<String>,
    /// The server
    #[arg(long, default_value = format!("http://{DEFAULT_ADDRESS}"))]
    url: String,
    /// Where people reach the console [default: the server, unless that is a run's own door]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// An agent key; prefer --key-file, which keeps it out of the agent's environment
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// A file that holds the agent key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// The host's names for MCP servers that lead to the tool door, which judges their calls; "" for none
    #[arg(long, value_name = "NAME", default_value = "doorward", value_delimiter = ',')]
    door: Vec<String>,
    /// How long a held call waits for its approval before it is refused
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// How long the gate has to answer, besides that. Keep the host's timeout above the two together
    #[arg(long, value_name = "TIME", default_value = "8s", value_parser = humantime::parse_duration)]
    deadline: Duration,
}

/// What the hosts send. They add members often, so unknown ones are passed over.
#[derive(Deserialize)]
pub struct HookInput {
    hook_event_name: String,
    session_id: String,
    cwd: Option<String>,
    pub permission_mode: Option<String>,
    pub tool_name: Option<String>,
    tool_use_id: Option<String>,
    /// These are passed on unread, for the gate to judge or refuse.
    tool_input: Option<Box<RawValue>>,
    pub tool_response: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
    prompt: Option<Box<RawValue>>,
    /// Who wrote a prompt, if the host says.
    source: Option<Value>,
    /// Given within a subagent.
    agent_id: Option<Value>,
}

impl HookInput {
    /// Pairs the events before and after one call.
    fn tool_use(&self) -> String {
        self.tool_use_id
            .clone()
            .unwrap_or_else(|| format!("{:?} {:?}", self.tool_name, self.tool_input))
    }
}

impl Hook {
    pub fn run(mut self) -> Result<ExitStatus> {
        std::panic::set_hook(Box::new(|panic| failure::end(&panic.to_string())));
        let allowed = self.deadline.saturating_add(self.wait);
        std::thread::spawn(move || {
            std::thread::sleep(allowed);
            failure::end("the gate did not answer in time");
        });
        self.answer()
            .map(|()| ExitStatus::Success)
            .or_else(|error| failure::end(&format!("{error:#}")))
    }

    fn answer(&mut self) -> Result<()> {
        let text = text_of(std::io::stdin(), MAX_INPUT_BYTES).context("the hook's input")?;
        // In a sandbox, the hook that `init` set up has neither its key nor its server.
        if self.key_file.is_some() && std::env::var_os("DOORWARD_RUN_ID").is_some() {
            if Path::new(GUARDED_MARK).exists() {
                return Ok(());
            }
            (self.key_file, self.url) = (None, std::env::var("DOORWARD_URL")?);
        }
        let input: HookInput = serde_json::from_str(&text).context("the hook's input")?;
        match input.hook_event_name.as_str() {
            "PreToolUse" => self.before(&self.conversation(&input)?, &input),
            "PostToolUse" | "PostToolUseFailure" => self.after(&input),
            "SessionStart" => {
                Failure::Warn.holds();
                self.conversation(&input)?.run(None).map(drop)
            }
            "UserPromptSubmit" => {
                Failure::Note.holds();
                prompt::pass_on(&self.conversation(&input)?, &input)
            }
            "SessionEnd" => {
                Failure::Note.holds();
                self.conversation(&input)?.end()
            }
            // A tool event by a name that is not known here must not pass as approved.
            _ if input.tool_name.is_some() && input.tool_response.is_none() => bail!(
                "this hook is for SessionStart, UserPromptSubmit, PreToolUse, PostToolUse, PostToolUseFailure and SessionEnd"
            ),
            _ => Ok(()),
        }
    }

    fn conversation(&self, input: &HookInput) -> Result<Conversation> {
        let key = match &self.key_file {
            Some(file) => {
                read_text(file).with_context(|| format!("cannot read {}", file.display()))?
            }
            None => match &self.api_key {
                Some(key) => key.clone(),
                None => SavedLogin::key_for(&self.url)?
                    .context("the hook has no key; give --key-file, or set DOORWARD_API_KEY")?,
            },
        };
        let (label, project) = (self.host.about().agent, self.host.project().or(input.cwd.clone()));
        let brief = json!({"agent": self.agent, "label": label, "externalRef": input.session_id, "conversation": input.session_id, "context": {"project": project}});
        let name = format!("{} {} {:?} {}", self.url, key.trim(), self.agent, input.session_id);
        Conversation::new(Remote::new(&self.url, key.trim()), &name, brief)
    }
}
