//! MCP's vocabulary. Messages stay plain JSON, so unknown members and long numbers pass intact.

use std::sync::LazyLock;

use doorward_value::{Value, json};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

pub(super) const STATELESS: &str = "2026-07-28";
/// Newest first. All but the first belong to the handshake era.
pub(super) const VERSIONS: [&str; 5] =
    [STATELESS, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// Keys of `_meta`.
pub(super) mod meta {
    pub const RESERVED: &str = "io.modelcontextprotocol/";
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}

/// JSON-RPC error codes.
pub(super) mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const NO_METHOD: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    /// The handshake era's code. The stateless era uses `INVALID_PARAMS`.
    pub const NO_RESOURCE: i64 = -32002;
    /// Doorward's own: a request whose result has no place for a refusal was denied or held.
    pub const REFUSED: i64 = -32003;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const NO_CAPABILITY: i64 = -32021;
    pub const NO_VERSION: i64 = -32022;
}

/// Each list that can change: its name in a subscription's filter, and its notification.
pub(super) const LISTS: [(&str, &str); 3] = [
    ("toolsListChanged", TOOLS_CHANGED),
    ("promptsListChanged", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "notifications/resources/list_changed"),
];
pub(super) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub(super) const RESOURCE_UPDATED: &str = "notifications/resources/updated";
/// In the `data` of an error that stands for an answer which could not be read.
const ANSWER_LOST: &str = "doorward/answerLost";
pub(super) const PROGRESS: &str = "notifications/progress";
pub(super) const LOG: &str = "notifications/message";
pub(super) const CANCELLED: &str = "notifications/cancelled";

/// The longest message that is read from a server.
pub(super) const MAX_MESSAGE: usize = 64 << 20;

/// The two ways of speaking MCP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Era {
    Stateless,
    Handshake,
}

impl Era {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Stateless => "stateless",
            Self::Handshake => "handshake",
        }
    }
}

/// A response's `result`, or its `error`.
pub(crate) type Reply = Result<Value, Value>;

pub(super) static IDENTITY: LazyLock<Value> =
    LazyLock::new(|| json!({"name": "doorward", "version": env!("CARGO_PKG_VERSION")}));

pub(super) fn error(code: i64, message: impl Into<String>) -> Value {
    json!({"code": code, "message": message.into()})
}

/// A tool's result that tells the model why there is no other.
pub(crate) fn tool_error(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

pub(super) fn notification(method: &str, params: Value) -> Value {
    let mut message = json!({"jsonrpc": "2.0", "method": method});
    message["params"] = params;
    message
}

/// An object, written with these members set in its `_meta`. Every stateless message has some,
/// and building them anew for each would cost more than writing them.
pub(super) struct Stamped<'a>(pub(super) &'a Value, pub(super) &'a [(&'static str, &'a Value)]);

impl Serialize for Stamped<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        struct Meta<'a>(&'a Stamped<'a>);

        impl Serialize for Meta<'_> {
            fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
                let Stamped(object, stamps) = self.0;
                let own = members(&object["_meta"]);
                let own = own.filter(|(key, _)| stamps.iter().all(|(stamped, _)| stamped != key));
                writer.collect_map(own.chain(stamps.iter().copied()))
            }
        }

        if self.1.is_empty() {
            return self.0.serialize(writer);
        }
        let mut object = writer.serialize_map(None)?;
        for (key, value) in members(self.0).filter(|(key, _)| *key != "_meta") {
            object.serialize_entry(key, value)?;
        }
        object.serialize_entry("_meta", &Meta(self))?;
        object.end()
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// A request that borrows its parameters, which may be large.
#[derive(Serialize)]
pub(super) struct Request<'a, Id, Params> {
    jsonrpc: &'static str,
    id: Id,
    method: &'a str,
    params: Params,
}

pub(super) fn request<Id, Params>(id: Id, method: &str, params: Params) -> Request<'_, Id, Params> {
    Request { jsonrpc: "2.0", id, method, params }
}

#[derive(Serialize)]
pub(super) struct Response<'a> {
    jsonrpc: &'static str,
    id: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Stamped<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Value>,
}

pub(super) fn response<'a>(id: &'a Value, reply: &'a Reply) -> Response<'a> {
    stamped_response(id, reply, &[])
}

pub(super) fn stamped_response<'a>(
    id: &'a Value,
    reply: &'a Reply,
    stamps: &'a [(&'static str, &'a Value)],
) -> Response<'a> {
    let result = reply.as_ref().ok().map(|result| Stamped(result, stamps));
    Response { jsonrpc: "2.0", id, result, error: reply.as_ref().err() }
}

/// What a response holds. Either case is an object, so that members can be set on it.
pub(super) fn reply_in(mut response: Value) -> Reply {
    match (take(&mut response, "result"), take(&mut response, "error")) {
        (Some(result @ Value::Object(_)), None) => Ok(result),
        (_, Some(error)) if error["code"].as_i64().is_some() && error["message"].is_string() => {
            Err(error)
        }
        _ => Err(lost("the response holds neither a result nor an error")),
    }
}

/// The error in place of an answer that cannot be read, so that the call may well have worked.
pub(super) fn lost(why: &str) -> Value {
    let mut error = error(code::INTERNAL, why);
    error["data"] = json!({ANSWER_LOST: true});
    error
}

pub(super) fn is_lost(error: &Value) -> bool {
    error["data"][ANSWER_LOST] == true
}

/// Removes a member, if `value` is an object and the member is not null.
pub(super) fn take(value: &mut Value, key: &str) -> Option<Value> {
    value.as_object_mut()?.remove(key).filter(|member| !member.is_null())
}

/// Sets a member of the `_meta` of `object`, whatever stood in the place of either.
pub(super) fn set_meta(object: &mut Value, key: &str, value: Value) {
    if !object.is_object() {
        *object = json!({});
    }
    let meta = &mut object["_meta"];
    if !meta.is_object() {
        *meta = json!({});
    }
    meta[key] = value;
}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, message).expect("messages have only text keys");
    bytes
}
