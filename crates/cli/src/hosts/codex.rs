//! Codex.

mod alone;
mod config;
mod login;
mod sandbox;

use anyhow::Result;
use doorward_policy::model::Api;
use doorward_value::{Value, json};

use self::config::CodexFiles;
use super::{About, CodingHost, Hooked, OwnProvider};
use crate::hook::HookInput;

pub struct Codex;

const ABOUT: About = About {
    title: "Codex",
    program: "codex",
    agent: "codex",
    api: Api::OpenAi,
    package: "@openai/codex",
    tools_with_folder: &["Bash", "apply_patch"],
    tools_without_effect: "view_image update_plan request_user_input tool_search spawn_agent \
        wait_agent close_agent resume_agent list_agents send_input send_message followup_task \
        list_mcp_resources list_mcp_resource_templates read_mcp_resource",
    tools_that_prompt: "",
    variables: &["CODEX_"],
    must_trust_hooks: true,
};
const EVENTS: [&str; 5] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "SessionEnd"];
/// No hook sees what is typed into a command's terminal, so commands get none.
const FEATURES: &str = "[features]\nhooks = true\nunified_exec_tty = false\n";

impl CodingHost for Codex {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn provider(&self) -> Result<OwnProvider> {
        login::provider(&CodexFiles::read()?)
    }

    fn renew_login(&self) -> Result<()> {
        login::renew(&CodexFiles::read()?)
    }
}

impl Hooked for Codex {
    fn project(&self) -> Option<String> {
        None
    }

    /// It takes a hook's question for a failure.
    fn can_ask(&self, _: &HookInput) -> bool {
        false
    }

    /// An option can choose another provider, and a hook is not told.
    fn uses_model_door(&self, _: &str) -> bool {
        false
    }

    fn decision_for_new_input(&self) -> Option<&'static str> {
        Some("allow")
    }

    /// It cannot replace an output, but gives the model a blocking reason in its place.
    fn replace(&self, output: &Value) -> Value {
        json!({"decision": "block", "reason": format!("The tool ran. Its output, as the policy allows it: {output}")})
    }

    fn withhold(&self, _: &HookInput, reason: &str) -> Value {
        json!({"decision": "block", "reason": format!("The tool ran. {reason}")})
    }
}
