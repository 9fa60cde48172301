//! Content policy for a proxy, which sees text, results and state but performs no call.

use std::sync::Arc;

use doorward_ledger::{Event, EventType, EventVerdict};
use doorward_policy::{Code, Layer, Objection, Screening};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Calls;
use crate::calls::results::denied;
use crate::database::sequencer::Priority;
use crate::database::transaction::Transaction;
use crate::log::attachment::Attachment;
use crate::log::refusals;
use crate::runs::state::RunRow;
use crate::{ActivePolicy, Caller, Error, Result, Run, name};

/// Something that an agent emits or is about to be given.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub kind: ContentKind,
    /// Text, or any other JSON.
    #[serde(deserialize_with = "doorward_policy::json::value")]
    pub content: Option<Value>,
    /// The tool that gave a result. Rules that list `tools` need it.
    pub tool: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ContentKind {
    /// Emitted text, which is masked.
    Text,
    /// A tool's result, which a rule may deny and which is otherwise masked.
    Result,
    /// A state mutation, which is denied if it holds a secret.
    State,
}

/// The verdict on content.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Inspection {
    Allow {
        content: Value,
    },
    Redact {
        content: Value,
    },
    Deny {
        #[schemars(with = "String")]
        code: Code,
        reason: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
    },
}

impl Calls {
    /// Applies the content policy. A redaction or a denial is durable by the time that this returns.
    pub async fn inspect(
        &self,
        caller: &Caller,
        run: &Arc<Run>,
        Content { kind, content, tool }: Content,
    ) -> Result<Inspection> {
        if !caller.acts_in(&run.opening) {
            return Err(Error::NotFound("run"));
        }
        tool.iter().try_for_each(|tool| name::check("the tool", tool))?;
        let (original, agent) = (content.unwrap_or_default(), run.agent().unwrap_or_default());
        let mut active = self.policies.known().await?;
        loop {
            let (screening, masked) = judge(&active, kind, agent, tool.as_deref(), &original);
            let event = Event {
                policy: Some(active.policy.hash().into()),
                name: tool.as_deref().map(|tool| active.redactor.mask(tool).into()),
                verdict: Some(if masked.is_some() {
                    EventVerdict::Redact
                } else {
                    EventVerdict::Allow
                }),
                ..Event::new(EventType::Inspected)
            };
            let event = event.with("content", kind).with("observed", &screening.observed);
            // What a rule withholds is not kept, since the agent may read its own run's events.
            let withheld = matches!(kind, ContentKind::Result) && screening.denial.is_some();
            let attachment = masked
                .as_ref()
                .filter(|_| !withheld)
                .map(|masked| Attachment::bounded(&json!({"content": masked})));
            let priority = Priority::Agent(attachment.as_ref().map_or(0, Attachment::len));
            let (key, judged_by, run) = (caller.key_slot(), active.clone(), run.clone());
            let step = move |transaction: &mut Transaction| {
                let suspension =
                    run.suspension(transaction, key.as_ref(), run.agent().unwrap_or_default())?;
                if !judged_by.is_active(transaction)? {
                    return Ok(None);
                }
                let denial = suspension.or(screening.denial);
                if denial.is_some() || attachment.is_some() || screening.observed.is_some() {
                    let attachment = attachment
                        .map(|content| refusals::keep(transaction, &run.opening, content))
                        .transpose()?;
                    RunRow::append(
                        transaction,
                        &run.slot,
                        denied(event, denial.as_ref()),
                        attachment,
                    )?;
                }
                Ok(Some(denial))
            };
            return Ok(match (self.db.sequencer.run(priority, Vec::new(), step).await?, masked) {
                (None, _) => {
                    active = self.policies.active().await?;
                    continue;
                }
                (Some(Some(Objection { code, reason, rule, .. })), _) => Inspection::Deny {
                    code,
                    reason: reason.to_string(),
                    rule: rule.as_deref().map(Into::into),
                },
                (Some(None), Some(content)) => Inspection::Redact { content },
                (Some(None), None) => Inspection::Allow { content: original },
            });
        }
    }
}

/// The objections to `content`, and its masked form if that differs.
fn judge(
    active: &ActivePolicy,
    kind: ContentKind,
    agent: &str,
    tool: Option<&str>,
    content: &Value,
) -> (Screening, Option<Value>) {
    let masked = active.masked(content);
    let screening = match kind {
        ContentKind::Result => active.policy.screen(agent, tool, &[content]),
        ContentKind::State if masked.is_some() => {
            let reason =
                "This change to the state holds a secret. Leave the secret out and send it again.";
            let denial = Objection::deny(Layer::Rule, Code::StateHoldsSecret, reason);
            Screening { denial: Some(denial), observed: None }
        }
        ContentKind::State | ContentKind::Text => Screening::default(),
    };
    (screening, masked)
}
