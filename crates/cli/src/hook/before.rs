//! Before a call: the gate's verdict, in the host's words.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use doorward_gate::Decision;
use doorward_policy::{PROBE, Verdict};
use doorward_value::{Value, json};
use serde_json::value::RawValue;

use super::conversation::Conversation;
use super::{Hook, HookInput};
use crate::output;

const FOLDER: &str = "workdir";

impl Hook {
    /// With no objection it decides nothing, so that the host still asks its own questions.
    pub(super) fn before(&self, conversation: &Conversation, input: &HookInput) -> Result<()> {
        let tool = input.tool_name.as_deref().context("the hook's input names no tool")?;
        if self.leaves_to_door(tool, conversation)? {
            return Ok(());
        }
        let given = input.tool_input.as_deref().map_or("{}", RawValue::get);
        let project = conversation.run(None)?.project;
        let has_folder = self.host.about().tools_with_folder.contains(&tool);
        let folder =
            input.cwd.as_deref().filter(|&it| has_folder && Some(it) != project.as_deref());
        let is_probe = has_folder && given.contains(&format!("# {PROBE}\""));
        let (name, args) = (json!(if is_probe { PROBE } else { tool }), arguments(given, folder));
        let can_ask = self.wait.is_zero() && self.host.can_ask(input);
        let is_among = |tools: &str| tools.split_whitespace().any(|it| it == tool);
        let only_reads = is_among(self.host.about().tools_without_effect);
        is_among(self.host.about().tools_that_prompt)
            .then(|| conversation.note_own_prompt())
            .transpose()?;
        let call = RawValue::from_string(format!(
            r#"{{"tool":{name},"args":{args},"canAsk":{can_ask},"onlyReads":{only_reads}}}"#
        ))?;

        let (mut run, mut decision) = conversation.post::<Decision>("check", &call)?;
        let started = Instant::now();
        while let (Verdict::Hold, Some(approval), Some(left)) =
            (decision.verdict, decision.approval_id, self.wait.checked_sub(started.elapsed()))
        {
            let approval: Value = conversation
                .gate
                .get(&format!("/v1/approvals/{approval}"), &[("wait", left.as_secs_f64())])?;
            if approval["status"] != "pending" {
                (run, decision) = conversation.post("check", &call)?;
            }
        }

        let mut answer = json!({"hookEventName": "PreToolUse"});
        let is_allowed = decision.verdict == Verdict::Allow && decision.allowed;
        let is_question = decision.verdict == Verdict::Hold && decision.ask && can_ask;
        let call = decision.call_id.filter(|_| is_allowed || is_question);
        call.map(|call| conversation.note_call(&input.tool_use(), run, call)).transpose()?;
        if call.is_none() || is_question {
            ensure!(decision.verdict != Verdict::Allow, "the gate's answer makes no sense");
            answer["permissionDecision"] = if call.is_some() { "ask" } else { "deny" }.into();
            answer["permissionDecisionReason"] = self.reason(&decision).into();
        } else if decision.args.is_none() {
            return Ok(());
        } else if let Some(word) = self.host.decision_for_new_input() {
            answer["permissionDecision"] = word.into();
        }
        // The arguments with their stand-ins turned back.
        if let Some(mut args) = decision.args.filter(|_| call.is_some()) {
            args.as_object_mut().filter(|_| folder.is_some()).and_then(|it| it.remove(FOLDER));
            answer["updatedInput"] =
                if given.starts_with('{') { args } else { args["input"].take() };
        }
        Ok(output::json(&json!({"hookSpecificOutput": answer}))?)
    }

    fn reason(&self, decision: &Decision) -> String {
        let reason = decision.reason.as_deref().unwrap_or_default();
        let held = decision.approval_id.filter(|_| decision.verdict == Verdict::Hold);
        // The doors in a sandbox serve no console.
        let is_outside = std::env::var_os("DOORWARD_RUN_ID").is_none();
        let advice =
            held.map(|id| match self.public_url.as_ref().or(is_outside.then_some(&self.url)) {
                Some(url) => format!(" Ask the person to decide at {url}/console/approvals/{id}"),
                None if reason.contains("doorward approve") => String::new(),
                None => format!(
                    " Ask the person to run this in another terminal: doorward approve {id}"
                ),
            });
        format!("Doorward: {reason}{}", advice.unwrap_or_default())
    }

    /// Any server can be given the door's name, so that counts only where the door is in use.
    fn leaves_to_door(&self, tool: &str, conversation: &Conversation) -> Result<bool> {
        // Hosts differ in which signs they keep in a name.
        let plain = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let mut doors = self.door.iter().filter(|door| !door.is_empty());
        if !doors.any(|door| plain(tool).starts_with(&format!("mcp__{}__", plain(door)))) {
            return Ok(false);
        }
        let caller = conversation.whoami()?;
        Ok(caller.has_servers || caller.run.is_some())
    }
}

/// The host's input as an object, with the folder in which its paths start.
fn arguments(given: &str, folder: Option<&str>) -> String {
    let members =
        given.strip_prefix('{').map_or_else(|| format!(r#""input":{given}}}"#), str::to_owned);
    match folder.filter(|_| members.trim() != "}") {
        Some(folder) => format!(r#"{{"{FOLDER}":{},{members}"#, json!(folder)),
        None => format!("{{{members}"),
    }
}
