//! Telling approvers that a call is waiting. Messages queue in the state, so they survive a restart.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::*;
use chrono::Utc;
use doorward_ledger::Hash;
use doorward_policy::{Notify, NotifyFormat};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use crate::approvals::{Approval, Status};
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::policies::resolve;
use crate::{ActivePolicy, Gate, Result, http};

/// Keys that fall due when a message is to be sent.
pub(crate) const PREFIX: &str = "outbox/";

const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RETRY_WAIT: Duration = Duration::from_mins(5);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Message {
    /// The same on each attempt, so that a receiver can drop repeats.
    id: Uuid,
    approval: Uuid,
    target: String,
    attempts: u32,
}

impl Message {
    fn slot(id: Uuid) -> Slot<Self> {
        Slot::new(format!("{PREFIX}{id}"))
    }
}

/// Names a target across changes of policy, without storing its address.
fn target_name(target: &Notify) -> String {
    Hash::of(&[format!("{:?} {:?}", target.url, target.format).as_bytes()]).to_string()
}

/// Queues a message to each target, in the transaction that holds the call.
pub(crate) fn enqueue(transaction: &mut Transaction, active: &ActivePolicy, approval: Uuid) {
    for target in &active.policy.settings().notify {
        let message =
            Message { id: Uuid::now_v7(), approval, target: target_name(target), attempts: 0 };
        transaction.put_until(&Message::slot(message.id), message, Some(transaction.now));
    }
}

/// Takes a message for this node to send. If the node dies meanwhile, it falls due again.
pub(crate) fn take(transaction: &mut Transaction, id: Uuid) -> Result<Option<(Message, Approval)>> {
    let (slot, now) = (Message::slot(id), transaction.now);
    let Some(message) = transaction.get(&slot)?.cloned() else { return Ok(None) };
    let approval = transaction.get(&Approval::slot(message.approval))?;
    let approval = approval.filter(|approval| approval.status_at(now) == Status::Pending).cloned();
    match approval {
        Some(_) => transaction.put_until(
            &slot,
            message.clone(),
            Some(now + SEND_TIMEOUT + Duration::from_secs(2)),
        ),
        None => transaction.remove(&slot),
    }
    Ok(approval.map(|approval| (message, approval)))
}

impl Gate {
    /// Sends a message that was taken, and then removes it or sets its next attempt.
    pub(crate) async fn notify(
        self: Arc<Self>,
        mut message: Message,
        approval: Approval,
        console: Arc<str>,
    ) -> Result<()> {
        let active = self.active_policy().await?;
        let target = active
            .policy
            .settings()
            .notify
            .iter()
            .find(|target| target_name(target) == message.target);
        let mut failure = None;
        if let Some(target) = target {
            failure = send(
                target,
                &message,
                &approval,
                &format!("{console}/console/approvals/{}", approval.id),
            )
            .await
            .err();
        }
        if let Some(error) = &failure {
            self.metrics.failed_notifications.inc();
            tracing::warn!(approval = %approval.id, attempt = message.attempts + 1, error, "a notification failed, and will be retried");
        }
        let settle = move |transaction: &mut Transaction| {
            let slot = Message::slot(message.id);
            if failure.is_some() {
                let wait = Duration::from_secs(1 << message.attempts.min(16)).min(MAX_RETRY_WAIT);
                message.attempts += 1;
                transaction.put_until(&slot, message, Some(transaction.now + wait));
            } else {
                transaction.remove(&slot);
            }
            Ok(())
        };
        self.sequencer.control(settle).await
    }
}

/// A message never carries the arguments: it leaves for a third party, and the console has them.
async fn send(
    target: &Notify,
    message: &Message,
    approval: &Approval,
    link: &str,
) -> Result<(), String> {
    let Approval { id, person, agent, kind, tool, run, created, expires, .. } = approval;
    let reasons: Vec<&str> =
        approval.requirements.iter().map(|requirement| &*requirement.reason).collect();
    let body = match target.format {
        NotifyFormat::Webhook => json!({
            "type": "approval.requested",
            "timestamp": created,
            "data": {
                "id": id, "person": person, "agent": agent, "kind": kind, "tool": tool, "run": run,
                "reasons": reasons, "expires": expires, "url": link,
            },
        }),
        NotifyFormat::Slack => {
            let text = format!("{agent}, working for {person}, asks to call {tool}. {}", reasons.join(" "));
            let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let plain: String = text.chars().take(2900).collect();
            let review = format!("<{link}|Review it in Doorward>");
            // Plain text, so that a name which an agent chose cannot format, mention or link.
            json!({
                "text": format!("{escaped} {review}"),
                "blocks": [
                    {"type": "section", "text": {"type": "plain_text", "text": plain, "emoji": false}},
                    {"type": "section", "text": {"type": "mrkdwn", "text": review}},
                ],
            })
        }
    }
    .to_string();
    let url = resolve(&target.url).map_err(|error| error.to_string())?;
    let mut request =
        http::client()?.post(url).timeout(SEND_TIMEOUT).header("content-type", "application/json");
    if let Some(secret) = &target.secret {
        let (id, timestamp) = (format!("msg_{}", message.id.simple()), Utc::now().timestamp());
        let secret = resolve(secret).map_err(|error| error.to_string())?;
        let signature = signature(&secret, &format!("{id}.{timestamp}.{body}"))?;
        request = request
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature);
    }
    let status = request.body(body).send().await.map_err(http::describe)?.status();
    status.is_success().then_some(()).ok_or_else(|| format!("the receiver answered {status}"))
}

/// Standard Webhooks' `v1` signature. A secret is `whsec_` and base64, or else is taken as it is.
fn signature(secret: &str, content: &str) -> Result<String, String> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| "the secret is not base64 after `whsec_`")?,
        None => secret.into(),
    };
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), content.as_bytes());
    Ok(format!("v1,{}", BASE64_STANDARD.encode(tag)))
}
