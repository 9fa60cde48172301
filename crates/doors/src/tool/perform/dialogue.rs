//! What passes between a server and a client in mid-call.

use std::time::Duration;

use doorward_gate::Paused;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Notes, Performance};
use crate::mcp::call::Action;
use crate::mcp::client::Client;
use crate::mcp::route::Way;
use crate::mcp::wire::{self, Era, Reply, code};

/// How long a client has to answer a server's question.
const QUESTION_PATIENCE: Duration = Duration::from_mins(5);

impl Performance<'_> {
    pub(super) async fn notify(&self, way: &Way, mut message: Value) {
        let Some(line) = self.line.as_ref() else { return };
        let Some(mut params) = wire::take(&mut message, "params").filter(Value::is_object) else {
            return;
        };
        let method = message["method"].as_str().unwrap_or_default();
        if !self.screen(way, &mut params).await {
            return;
        }
        match (method, &line.progress) {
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
        line.send(wire::notification(method, params)).await;
    }

    /// Masks what a server sends in mid-call, and says whether the rules on results let it through.
    async fn screen(&self, way: &Way, content: &mut Value) -> bool {
        way.hide_credential(content);
        self.pass_content(content).await
    }

    pub(super) async fn pass_content(&self, content: &mut Value) -> bool {
        let Ok(active) = self.app.gate.known_policy().await else { return false };
        let tool = (self.call.action == Action::CallTool).then_some(self.name.as_str());
        let allowed = active.policy.screen(self.client.agent(), tool, &[content]).denial.is_none();
        active.redactor.mask_json(content);
        allowed
    }

    /// Puts a server's question to the client that made this call.
    pub(super) async fn ask(&mut self, way: &Way, mut question: Value) -> Reply {
        let unanswered = |why: &str| Err(wire::error(code::NO_METHOD, why));
        let mut params = wire::take(&mut question, "params").unwrap_or_else(|| json!({}));
        if !self.screen(way, &mut params).await {
            return unanswered("a rule withholds this question");
        }
        let question = json!({"method": question["method"], "params": params});
        let (waiting, client) = (&self.app.tool_door.waiting, self.client);
        let id = Value::from(Uuid::now_v7().to_string());
        let answer = match self.line.as_ref().filter(|_| client.can_answer(&question)) {
            Some(line) if client.era == Era::Stateless => {
                let mut retry = waiting.retries.expect(self.id);
                let mut asking =
                    json!({"resultType": "input_required", "inputRequests": {"input": question}});
                asking["requestState"] = self.ticket(None).into();
                line.end(Ok(Ok(asking))).await;
                *self.line = None;
                let retry = tokio::time::timeout(QUESTION_PATIENCE, retry.met()).await.ok();
                retry.and_then(|(line, mut answers)| {
                    *self.line = Some(line);
                    wire::take(&mut answers, "input").filter(Value::is_object).map(Ok)
                })
            }
            Some(line) if line.streams => {
                let mut answer = waiting.answers.expect((client.name(), id.to_string()));
                let method = question["method"].as_str().unwrap_or_default();
                line.send(json!(wire::request(&id, method, &question["params"]))).await;
                tokio::select! {
                    answer = tokio::time::timeout(QUESTION_PATIENCE, answer.met()) => answer.ok(),
                    () = line.left() => None,
                }
            }
            _ => return unanswered("the client cannot answer this"),
        };
        answer.unwrap_or_else(|| Err(wire::error(code::INTERNAL, "the client did not answer")))
    }

    /// The `requestState` for the client. Without `notes`, the call goes on waiting on this node.
    pub(super) fn ticket(&self, notes: Option<&Notes>) -> String {
        let Client { caller, run, .. } = self.client;
        let paused = Paused { call: self.id, notes: (&self.name, notes) };
        self.app.gate.pause(caller, run, self.call.request(self.client), paused, QUESTION_PATIENCE)
    }
}
