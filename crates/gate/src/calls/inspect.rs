//! Content policy for a proxy, which sees text, results and state but performs no call.

use std::sync::Arc;

use doorward_content::Audience;
use doorward_ledger::{Event, EventType, EventVerdict};
use doorward_policy::{Code, Layer, Objection, Screening};
use doorward_value::{Value, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Calls;
use crate::calls::results::denied;
use crate::database::sequencer::Priority;
use crate::database::transaction::Transaction;
use crate::log::attachment::Attachment;
use crate::log::refusals;
use crate::masks::masking::MaskedResult;
use crate::masks::source::ValueSource;
use crate::masks::stored::MaskTally;
use crate::runs::state::RunRow;
use crate::{ActivePolicy, Caller, Error, Result, Run, name};

/// Something that an agent emits or is about to be given.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub kind: ContentKind,
    /// Text, or any other JSON.
    #[serde(deserialize_with = "doorward_value::json::value")]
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
        let agent = run.agent().unwrap_or_default();
        let mut original = Value::from_iter([("content", content.unwrap_or_default())]);
        let source = tool
            .as_deref()
            .map_or(ValueSource::of_proxy(run.id()), |tool| ValueSource::of_check(run.id(), tool));
        let mut masking = self.masking(run, source);
        let mut active = self.policies.known_in(run.team()).await?;
        loop {
            // A proxy may hand the content to either.
            let reader = active.redactor.toward(&[Audience::Agent, Audience::Model]);
            let MaskedResult { shown: masked, recorded } =
                masking.result(&active, &reader, &original);
            let screening = judge(
                &active,
                kind,
                agent,
                tool.as_deref(),
                &original["content"],
                masked.is_some(),
            );
            let event = Event {
                name: tool.as_deref().map(|tool| active.redactor.mask(tool).into()),
                verdict: Some(if masked.is_some() {
                    EventVerdict::Redact
                } else {
                    EventVerdict::Allow
                }),
                ..active.stamp(Event::new(EventType::Inspected))
            };
            let event = event.with("content", kind).with("observed", &screening.observed);
            // What a rule withholds is not kept, since the agent may read its own run's events.
            let withheld = matches!(kind, ContentKind::Result) && screening.denial.is_some();
            let attachment = masked.as_ref().filter(|_| !withheld).map(|masked| {
                let mut stored = recorded.unwrap_or_else(|| masked.clone());
                if let Some(lookup) = masking.lookup(|| hex::encode(rand::random::<[u8; 8]>())) {
                    stored["lookup"] = json!(lookup);
                }
                Attachment::bounded(&stored)
            });
            let (masks_seen, deposit) = (masking.claim(), masking.deposit());
            let priority = Priority::Agent(attachment.as_ref().map_or(0, Attachment::len));
            let root = run.opening.root();
            let (key, judged_by, acting) = (caller.key_slot(), active.clone(), run.clone());
            let mut reads = run.reads(key.as_ref());
            reads.push(run.masks_slot.key().clone());
            let step = move |transaction: &mut Transaction| {
                let run = acting;
                let suspension =
                    run.suspension(transaction, key.as_ref(), run.agent().unwrap_or_default())?;
                let tally = MaskTally::changed(transaction, &run, masks_seen)?;
                if !judged_by.is_active(transaction)? || tally.is_some() {
                    return Ok(Err(tally));
                }
                let denial = suspension.or(screening.denial);
                if denial.is_some() || attachment.is_some() || screening.observed.is_some() {
                    let attachment = attachment
                        .map(|content| refusals::keep(transaction, &run.opening, content))
                        .transpose()?;
                    let (seq, _) = RunRow::append(
                        transaction,
                        &run.slot,
                        denied(event, denial.as_ref()),
                        attachment,
                    )?;
                    if denial.is_none() {
                        deposit.file(transaction, &run, seq)?;
                    }
                }
                Ok(Ok(denial))
            };
            return Ok(match (self.db.sequencer.run(priority, reads, step).await?, masked) {
                (Err(Some(tally)), _) => {
                    masking.refresh(self.vaults.catch_up(root, tally).await?);
                    continue;
                }
                (Err(None), _) => {
                    active = self.policies.active_in(run.team()).await?;
                    continue;
                }
                (Ok(Some(Objection { code, reason, rule, .. })), _) => Inspection::Deny {
                    code,
                    reason: reason.to_string(),
                    rule: rule.as_deref().map(Into::into),
                },
                (Ok(None), Some(mut masked)) => {
                    Inspection::Redact { content: masked["content"].take() }
                }
                (Ok(None), None) => Inspection::Allow { content: original["content"].take() },
            });
        }
    }
}

/// The objections to `content`.
fn judge(
    active: &ActivePolicy,
    kind: ContentKind,
    agent: &str,
    tool: Option<&str>,
    content: &Value,
    is_masked: bool,
) -> Screening {
    match kind {
        ContentKind::Result => active.screen(agent, tool, &[content]),
        ContentKind::State if is_masked => {
            let reason =
                "This change to the state holds a secret. Leave the secret out and send it again.";
            let denial = Objection::deny(Layer::Rule, Code::StateHoldsSecret, reason);
            Screening { denial: Some(denial), observed: None }
        }
        ContentKind::State | ContentKind::Text => Screening::default(),
    }
}
