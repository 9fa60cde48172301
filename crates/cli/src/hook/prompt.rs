//! The person's prompts, for the guard. Hosts send agents' words by the same event, and those must not count.

use anyhow::Result;
use doorward_value::{Value, json};

use super::HookInput;
use super::after::whole;
use super::conversation::Conversation;

/// As Claude Code calls a prompt that was typed, and one that came on its command line.
const FROM_PERSON: [&str; 2] = ["user", "sdk"];

pub(super) fn pass_on(conversation: &Conversation, input: &HookInput) -> Result<()> {
    let Some(prompt) = input.prompt.as_deref() else { return Ok(()) };
    let prompt: String = serde_json::from_str(whole(prompt)?.get())?;
    let is_from_person = match &input.source {
        Some(source) => FROM_PERSON.iter().any(|it| source == it),
        // A host wraps its own notices, such as a subagent's report, in a tag.
        None => !prompt.trim_start().starts_with('<') && !conversation.agent_may_prompt(),
    };
    if is_from_person && input.agent_id.is_none() {
        conversation.post::<Value>("prompts", &json!({"prompt": prompt}))?;
    }
    Ok(())
}
