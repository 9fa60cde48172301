//! After a call: its result goes on the record, and the model gets what the policy allows of it.

use std::path::Path;

use anyhow::Result;
use doorward_content::without_half_characters;
use doorward_gate::Remedy;
use doorward_value::Value;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use super::conversation::Conversation;
use super::failure::Failure;
use super::{GUARDED_MARK, Hook, HookInput};
use crate::output;
use crate::remote::Refusal;

const UNCHECKED: &str =
    "Doorward could not check this output, so it is withheld. Tell the person you work for.";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HookReport {
    call_id: Uuid,
    output: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
    for_model: bool,
    can: Remedy,
}

#[derive(Deserialize)]
struct RecordAnswer {
    output: Box<RawValue>,
    code: Option<String>,
}

impl Hook {
    pub(super) fn after(&self, input: &HookInput) -> Result<()> {
        // The model door can turn its masks back before the host sees them, which a hook cannot.
        let has_door = Path::new(GUARDED_MARK).exists() || self.host.uses_model_door(&self.url);
        let can = match input.hook_event_name.as_str() {
            "PostToolUseFailure" => Remedy::Nothing,
            _ if has_door => Remedy::Withhold,
            _ => Remedy::Mask,
        };
        match can {
            Remedy::Nothing => Failure::Note.holds(),
            _ => Failure::Withhold(self.host.withhold(input, UNCHECKED)).holds(),
        }
        let conversation = self.conversation(input)?;
        let Some((run, call_id)) = conversation.take_call(&input.tool_use()) else { return Ok(()) };
        let [output, error] =
            [&input.tool_response, &input.error].map(|it| it.as_deref().map(whole));
        let (output, error) = (output.transpose()?, error.transpose()?);
        let report = HookReport { call_id, output, error, for_model: true, can };
        match record(&conversation, run, report)? {
            Shown::Same => Ok(()),
            Shown::Masked(output) => Ok(output::json(&self.host.replace(&output))?),
            Shown::Withheld(reason) => {
                Ok(output::json(&self.host.withhold(input, &format!("Doorward: {reason}")))?)
            }
        }
    }
}

enum Shown {
    Same,
    Masked(Value),
    Withheld(String),
}

fn record(conversation: &Conversation, run: Uuid, mut report: HookReport) -> Result<Shown> {
    let send =
        |report: &HookReport| conversation.gate.post(&format!("/v1/runs/{run}/record"), report);
    let mut sent: Result<RecordAnswer> = send(&report);
    // JSON that the gate refuses, such as for its depth, can still be judged as text.
    let as_text = matches!(
        sent.as_ref().map_err(anyhow::Error::downcast_ref),
        Err(Some(Refusal { status: 400, .. }))
    );
    if as_text {
        for part in report.output.iter_mut().chain(&mut report.error) {
            *part = to_raw_value(part.get())?;
        }
        sent = send(&report);
    }
    let RecordAnswer { output, code } = sent?;
    // Most results come back as they were sent, and then need not be parsed.
    if code.is_none() && report.output.as_ref().is_some_and(|it| it.get() == output.get()) {
        return Ok(Shown::Same);
    }
    let given = report.output.map(|it| it.get().parse::<Value>()).transpose()?;
    Ok(match output.get().parse()? {
        Value::String(reason) if code.is_some() => Shown::Withheld(reason),
        same if given.is_none_or(|given| given == same) => Shown::Same,
        Value::String(text) if as_text => Shown::Masked(text.parse()?),
        masked => Shown::Masked(masked),
    })
}

/// A host that cuts text short can cut a character in two.
pub(super) fn whole(json: &RawValue) -> Result<Box<RawValue>> {
    let bytes = without_half_characters(json.get().as_bytes()).into_owned();
    Ok(RawValue::from_string(String::from_utf8(bytes)?)?)
}
