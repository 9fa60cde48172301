//! Content policy for a proxy, which sees text, results and state but performs no call.

use doorward_ledger::{Event, EventType, EventVerdict};
use doorward_policy::{Code, Layer, Objection, Screening};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::calls::results::{denied, summarise};
use crate::database::sequencer::Priority;
use crate::database::transaction::{Attachment, Transaction};
use crate::identity::caller;
use crate::runs::close::closed_error;
use crate::runs::state::RunRow;
use crate::{ActivePolicy, Caller, Error, Gate, Result, Run, name, sized, suspensions};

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

impl Gate {
    /// Applies the content policy. A redaction or a denial is durable by the time that this returns.
    pub async fn inspect(
        &self,
        caller: &Caller,
        run: &Run,
        Content { kind, content, tool }: Content,
        bytes: usize,
    ) -> Result<Inspection> {
        if !caller.acts_in(&run.opening) {
            return Err(Error::NotFound("run"));
        }
        tool.iter().try_for_each(|tool| name::check("the tool", tool))?;
        let (original, agent) = (content.unwrap_or_default(), run.agent().unwrap_or_default());
        let mut active = self.known_policy().await?;
        loop {
            let (screening, masked) =
                sized(bytes, || judge(&active, kind, agent, tool.as_deref(), &original));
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
            let attachment = masked.as_ref().filter(|_| !withheld).map(|masked| {
                sized(bytes, || {
                    let payload = json!({"content": masked});
                    Attachment::new(&summarise(&payload, bytes).unwrap_or(payload))
                })
            });
            let priority = Priority::Agent(attachment.as_ref().map_or(0, Attachment::len));
            let (key, judged_by, opening) =
                (caller.key_slot(), active.clone(), run.opening.clone());
            let slot = run.slot.clone();
            let step = move |transaction: &mut Transaction| {
                caller::require_live(transaction, key.as_ref())?;
                if transaction.get(&slot)?.is_none_or(|run| run.closed.is_some()) {
                    return Err(closed_error());
                }
                if !judged_by.is_active(transaction)? {
                    return Ok(None);
                }
                let agent = opening.agent.as_deref().unwrap_or_default();
                let suspended = transaction.get(suspensions::slot())?;
                let denial =
                    suspended.and_then(|it| it.objection(agent, &opening)).or(screening.denial);
                if denial.is_some() || attachment.is_some() || screening.observed.is_some() {
                    RunRow::append(transaction, &slot, denied(event, denial.as_ref()), attachment)?;
                }
                Ok(Some(denial))
            };
            return Ok(match (self.sequencer.run(priority, Vec::new(), step).await?, masked) {
                (None, _) => {
                    active = self.active_policy().await?;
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
