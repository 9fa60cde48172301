//! What passes between a server and a client in mid-call.

use std::time::Duration;

use doorward_value::{Value, json};
use uuid::Uuid;

use super::{CallNotes, RunningCall};
use crate::tool::wire::{self, Era, Reply, code};

/// How long a client has to answer a server's question.
const QUESTION_PATIENCE: Duration = Duration::from_mins(5);

impl RunningCall<'_> {
    pub(super) async fn notify(&self, mut message: Value) {
        let Some(channel) = self.channel.as_ref() else { return };
        let Some(mut params) = wire::take(&mut message, "params").filter(Value::is_object) else {
            return;
        };
        let method = message["method"].as_str().unwrap_or_default();
        if !self.permit.screen(&mut params) {
            return;
        }
        match (method, &channel.progress) {
            (wire::PROGRESS, Some(token)) => {
                params["progressToken"] = token.clone();
                for key in ["progress", "total"].into_iter().filter(|_| self.notes.head_start > 0) {
                    if let Some(amount) = params[key].as_f64() {
                        params[key] = json!(amount + f64::from(self.notes.head_start));
                    }
                }
            }
            (wire::LOG, _) if self.client.wants_log(&params["level"]) => {}
            ("notifications/elicitation/complete", _) if self.client.era == Era::Handshake => {}
            _ => return,
        }
        channel.send(wire::notification(method, params)).await;
    }

    /// Puts a server's question to the client that made this call.
    pub(super) async fn ask(&mut self, mut question: Value) -> Reply {
        let unanswered = |why: &str| Err(wire::error(code::NO_METHOD, why));
        let mut params = wire::take(&mut question, "params").unwrap_or_else(|| json!({}));
        if !self.permit.screen(&mut params) {
            return unanswered("a rule withholds this question");
        }
        let question = json!({"method": question["method"], "params": params});
        let (waiting, client) = (&self.doors.tools.waiting, self.client);
        let id = Value::from(Uuid::now_v7().to_string());
        let answer = match self.channel.as_ref().filter(|_| client.can_answer(&question)) {
            Some(channel) if client.era == Era::Stateless => {
                let mut retry = waiting.retries.expect(self.permit.id());
                let mut asking =
                    json!({"resultType": "input_required", "inputRequests": {"input": question}});
                asking["requestState"] = self.ticket(None).into();
                channel.end(Ok(asking)).await;
                *self.channel = None;
                let retry = tokio::time::timeout(QUESTION_PATIENCE, retry.met()).await.ok();
                retry.and_then(|(channel, mut answers)| {
                    *self.channel = Some(channel);
                    wire::take(&mut answers, "input").filter(Value::is_object).map(Ok)
                })
            }
            Some(channel) if channel.streams => {
                let mut answer = waiting.answers.expect((client.name(), id.to_string()));
                let method = question["method"].as_str().unwrap_or_default();
                channel.send(json!(wire::request(&id, method, &question["params"]))).await;
                tokio::select! {
                    answer = tokio::time::timeout(QUESTION_PATIENCE, answer.met()) => answer.ok(),
                    () = channel.left() => None,
                }
            }
            _ => return unanswered("the client cannot answer this"),
        };
        answer.unwrap_or_else(|| Err(wire::error(code::INTERNAL, "the client did not answer")))
    }

    /// The `requestState` for the client. Without `notes`, the call goes on waiting on this node.
    pub(super) fn ticket(&self, notes: Option<&CallNotes>) -> String {
        self.permit.pause(self.call.request(self.client), (&self.name, notes), QUESTION_PATIENCE)
    }
}
