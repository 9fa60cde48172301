//! What an agent asks of a server, in either era, and the shapes in which it is refused.

use std::borrow::Cow;

use axum::http::HeaderMap;
use doorward_gate::{CallRequest, Decision, Permit};
use doorward_policy::{Code, Kind, Verdict, mandate};
use doorward_value::{Map, Value, json};
use doorward_web::BodyShare;

use super::client::Client;
use super::wire::{self, Era, Reply, code, meta};

/// The member of a result's `_meta` that holds the gate's decision.
const DECISION: &str = "doorward/decision";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum McpMethod {
    CallTool,
    GetPrompt,
    Read,
    Subscribe,
    Complete,
}

impl McpMethod {
    pub(super) fn of(method: &str, era: Era) -> Option<Self> {
        let all = [Self::CallTool, Self::GetPrompt, Self::Read, Self::Complete, Self::Subscribe];
        let action = all.into_iter().find(|action| action.method() == method);
        action.filter(|action| *action != Self::Subscribe || era == Era::Handshake)
    }

    pub(super) fn method(self) -> &'static str {
        match self {
            Self::CallTool => "tools/call",
            Self::GetPrompt => "prompts/get",
            Self::Read => "resources/read",
            Self::Subscribe => "resources/subscribe",
            Self::Complete => "completion/complete",
        }
    }
}

pub(super) struct McpCall {
    pub(super) action: McpMethod,
    pub(super) kind: Kind,
    /// The name or the URI that the client gave.
    pub(super) target: String,
    /// What goes to the server. It holds only members that the door knows: a server that ignores
    /// the case of keys could take any other for the name or the arguments.
    pub(super) params: Value,
    /// What the policy judges, where that is not `arguments`.
    pub(super) args: Option<Value>,
    pub(super) state: Option<String>,

    pub(super) key: Option<String>,
    pub(super) headers: HeaderMap,
    pub(super) _room: BodyShare,
}

impl McpCall {
    pub(super) fn read(action: McpMethod, mut given: Value) -> Result<Self, Value> {
        let invalid = |why: &str| wire::error(code::INVALID_PARAMS, why);
        let (kind, target, members): (_, _, &[_]) = match action {
            McpMethod::CallTool => {
                (Kind::Tool, &given["name"], &["name", "arguments", "inputResponses"])
            }
            McpMethod::GetPrompt => {
                (Kind::Prompt, &given["name"], &["name", "arguments", "inputResponses"])
            }
            McpMethod::Read => (Kind::Resource, &given["uri"], &["uri", "inputResponses"]),
            McpMethod::Subscribe => (Kind::Resource, &given["uri"], &["uri"]),
            McpMethod::Complete if given["ref"]["type"] == "ref/prompt" => {
                (Kind::Prompt, &given["ref"]["name"], &["argument", "context"])
            }
            McpMethod::Complete => (Kind::Resource, &given["ref"]["uri"], &["argument", "context"]),
        };
        let target =
            target.as_str().ok_or_else(|| invalid("the `name` or `uri` must be text"))?.to_owned();
        let mut params: Map =
            members.iter().filter_map(|key| Some((*key, wire::take(&mut given, key)?))).collect();
        let args = match action {
            McpMethod::CallTool | McpMethod::GetPrompt => {
                let arguments = params.get_or_insert("arguments", || json!({}));
                arguments
                    .as_object()
                    .ok_or_else(|| invalid("the `arguments` must be an object"))?;
                // A mandate's id is for the gate alone.
                match mandate::split(kind, arguments).0 {
                    Cow::Owned(rest) => Some(std::mem::replace(arguments, rest)),
                    Cow::Borrowed(_) => None,
                }
            }
            McpMethod::Read => Some(json!({"uri": target})),
            McpMethod::Subscribe => Some(json!({"uri": target, "subscribe": true})),
            McpMethod::Complete => Some(Value::from_iter([("complete", params.clone())])),
        };
        if let Some(Value::Object(mut passed)) = wire::take(&mut given, "_meta") {
            passed.retain(|key, _| !key.starts_with(meta::RESERVED));
            params.extend((!passed.is_empty()).then(|| ("_meta", passed.into())));
        }
        let state = match wire::take(&mut given, "requestState") {
            Some(Value::String(state)) => Some(state),
            Some(_) => return Err(invalid("the `requestState` must be text")),
            None => None,
        };
        let (params, headers) = (params.into(), HeaderMap::new());
        Ok(Self {
            action,
            kind,
            target,
            params,
            args,
            state,
            key: None,
            headers,
            _room: BodyShare::default(),
        })
    }

    /// Puts the server's own name for what is called in the place of the public one.
    pub(super) fn address(&mut self, target: &str) {
        match (self.action, self.kind) {
            (McpMethod::Complete, Kind::Prompt) => {
                self.params["ref"] = json!({"type": "ref/prompt", "name": target})
            }
            (McpMethod::Complete, _) => {
                self.params["ref"] = json!({"type": "ref/resource", "uri": target})
            }
            (_, Kind::Resource) => {}
            _ => self.params["name"] = target.into(),
        }
    }

    /// Gives the server the values behind the stand-ins. [`Self::request`] stays as the client wrote it.
    pub(super) fn restore(&mut self, permit: &Permit) {
        if permit.restores() {
            self.args.get_or_insert_with(|| self.params["arguments"].clone());
            let members = self.params.as_object_mut().into_iter().flatten();
            let judged = members
                .filter(|(key, _)| ["arguments", "argument", "context"].contains(&key.as_str()));
            judged.for_each(|(_, value)| permit.restore(value));
        }
    }

    /// The gate's request for it, under the name that the client gave.
    pub(super) fn request<'a>(&'a self, client: &'a Client) -> CallRequest<'a> {
        CallRequest {
            kind: self.kind,
            name: &self.target,
            args: self.args.as_ref().unwrap_or(&self.params["arguments"]),

            agent: client.named_agent.as_deref(),

            idempotency_key: None,
        }
    }

    /// Says why there is no result: to the model if this is a tool, whose result has room for that.
    pub(super) fn failure(&self, code: i64, why: &str) -> Reply {
        if self.action == McpMethod::CallTool {
            Ok(wire::tool_error(why))
        } else {
            Err(wire::error(code, why))
        }
    }

    pub(super) fn refusal(&self, decision: &Decision) -> Reply {
        let reason = decision.reason.as_deref().unwrap_or_default();
        let mut reply = match (decision.code, self.kind) {
            (Some(Code::NotFound), Kind::Resource) => Err(wire::error(code::NO_RESOURCE, reason)),
            (Some(Code::NotFound), _) => Err(wire::error(code::INVALID_PARAMS, reason)),
            _ => self.failure(code::REFUSED, &refusal_text(decision)),
        };
        match &mut reply {
            Ok(result) => wire::set_meta(result, DECISION, json!(decision)),
            Err(error) => {
                error["data"] = json!({DECISION: decision});
                if self.kind == Kind::Resource {
                    error["data"]["uri"] = self.target.as_str().into();
                }
            }
        }
        reply
    }
}

fn refusal_text(decision: &Decision) -> String {
    let verdict = if decision.verdict == Verdict::Hold { "Held" } else { "Denied" };
    let code = decision.code.map_or("", Code::as_str);
    let reason = decision.reason.as_deref().unwrap_or_default();
    format!("{verdict} by Doorward ({code}): {reason}")
}

/// The result of one of Doorward's own tools that the gate refused.
pub(crate) fn refusal_of_tool(decision: &Decision) -> Value {
    let mut result = wire::tool_error(&refusal_text(decision));
    wire::set_meta(&mut result, DECISION, json!(decision));
    result
}
