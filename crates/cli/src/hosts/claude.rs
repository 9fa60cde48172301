//! Claude Code.

mod alone;
mod hook;
mod login;
mod sandbox;

use std::path::PathBuf;

use anyhow::Result;
use doorward_policy::model::Api;
use doorward_value::Value;

use super::settings::{self, variable};
use super::{About, CodingHost, OwnProvider, project_of};

pub struct Claude;

const ABOUT: About = About {
    title: "Claude Code",
    program: "claude",
    agent: "claude-code",
    api: Api::Anthropic,
    package: "@anthropic-ai/claude-code",
    tools_with_folder: &["Bash", "Monitor", "PowerShell"],
    tools_without_effect: "Read Grep Glob LSP WebFetch WebSearch ToolSearch Agent Task Workflow SendMessage \
        TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop AskUserQuestion \
        EnterPlanMode ExitPlanMode EnterWorktree ExitWorktree ReportFindings StructuredOutput \
        ListMcpResourcesTool ReadMcpResourceTool ReadNotifications CronList ScheduleWakeup",
    tools_that_prompt: "CronCreate ScheduleWakeup RemoteTrigger SendMessage ProposeGoal",
    variables: &[
        "CLAUDE_",
        "ANTHROPIC_",
        "MAX_",
        "DISABLE_",
        "ENABLE_",
        "BASH_",
        "MCP_",
        "API_TIMEOUT",
    ],
    must_trust_hooks: false,
};
const EVENTS: [&str; 6] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "SessionEnd",
];
/// These settings name paths on this machine, so they go in the file that is not committed.
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
const AUTH_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
/// With one of these, its model calls go to a cloud whose API the model door does not speak.
const CLOUDS: [&str; 3] =
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

impl CodingHost for Claude {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn provider(&self) -> Result<OwnProvider> {
        login::provider(&ClaudeFiles::read()?)
    }

    fn renew_login(&self) -> Result<()> {
        login::renew(&ClaudeFiles::read()?)
    }
}

/// What Claude Code keeps of the person, and where.
struct ClaudeFiles {
    folder: PathBuf,
    state_file: PathBuf,
    state: Value,
    settings: Value,
    local_settings: Value,
    here: PathBuf,
    project: PathBuf,
}

impl ClaudeFiles {
    fn read() -> Result<Self> {
        let (named, home) = (variable("CLAUDE_CONFIG_DIR").map(PathBuf::from), settings::home()?);
        let state_file = named.as_ref().unwrap_or(&home).join(".claude.json");
        let (folder, here) = (named.unwrap_or(home.join(".claude")), std::env::current_dir()?);
        Ok(Self {
            state: settings::json(&state_file)?,
            settings: settings::json(&folder.join("settings.json"))?,
            local_settings: settings::json(&here.join(LOCAL_SETTINGS))?,
            project: project_of(&here),
            folder,
            state_file,
            here,
        })
    }

    /// What it remembers of this project.
    fn remembered(&self) -> &Value {
        &self.state["projects"][&*self.project.to_string_lossy()]
    }
}
