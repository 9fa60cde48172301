//! What the policy reads in a request to a model.

use doorward_value::Value;

use super::Api;
use super::provider_tools::provider_tools;

/// Framing that a provider adds to any prompt, and to one with tools.
const PROMPT_TOKENS: u64 = 8;
const TOOL_PROMPT_TOKENS: u64 = 800;
/// The dearest tiling that a provider is known to bill.
const IMAGE_TOKENS: u64 = 50_000;

/// Members that bring in text which the provider holds.
const HELD_STATE: [&str; 6] =
    ["previous_response_id", "conversation", "thread", "resumption", "container", "prompt"];

/// The other members that are judged or rewritten.
const JUDGED: [&str; 12] = [
    "model",
    "items",
    "messages",
    "input",
    "tools",
    "stream",
    "stream_options",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "n",
    "best_of",
];

/// Members that hold the conversation.
pub const CONVERSATION: [&str; 2] = ["messages", "input"];
/// Members that a client sends again with every turn.
pub const STANDING: [&str; 4] = ["system", "instructions", "tools", "functions"];
/// In an abridged request, how many items of the conversation were left out.
pub const EARLIER: &str = "_earlier";

/// A route of the model door.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Chat,
    Responses,
    Compact,
    InputTokens,
    /// Any request about a response or a conversation that the provider holds.
    Stored,
    Embeddings,
    Messages,
    CountTokens,
}

impl Endpoint {
    /// A model call's arguments are the request's body and this member, which holds [`Self::path`].
    pub const KEY: &str = "_endpoint";

    /// Below `/v1/`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
            Self::Compact => "responses/compact",
            Self::InputTokens => "responses/input_tokens",
            Self::Stored => "stored",
            Self::Embeddings => "embeddings",
            Self::Messages => "messages",
            Self::CountTokens => "messages/count_tokens",
        }
    }

    pub fn api(self) -> Api {
        match self {
            Self::Chat | Self::Embeddings => Api::OpenAi,
            Self::Responses | Self::Compact | Self::InputTokens | Self::Stored => Api::OpenAi,
            Self::Messages | Self::CountTokens => Api::Anthropic,
        }
    }

    /// The members that limit an answer's length.
    pub(super) fn output_caps(self) -> &'static [&'static str] {
        match self {
            Self::CountTokens | Self::Embeddings => &[],
            Self::Compact | Self::InputTokens | Self::Stored => &[],
            Self::Chat => &["max_tokens", "max_completion_tokens"],
            Self::Responses => &["max_output_tokens"],
            Self::Messages => &["max_tokens"],
        }
    }

    /// Whether a body's member `key` could pass for one that the policy reads. Some providers
    /// ignore the case of keys, and would take `Model` for `model`.
    pub fn is_ambiguous(key: &str) -> bool {
        let folded = || key.to_uppercase().to_lowercase();
        let mut read = JUDGED.into_iter().chain(HELD_STATE);
        key == Self::KEY
            || key.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii())
                && read.any(|name| key.len() <= 3 * name.len() && name == folded())
    }

    /// A call that no door makes names no route, and is read as a chat.
    pub fn of(request: &Value) -> Self {
        let others = [
            Self::Responses,
            Self::Compact,
            Self::InputTokens,
            Self::Stored,
            Self::Embeddings,
            Self::Messages,
            Self::CountTokens,
        ];
        others.into_iter().find(|it| request[Self::KEY] == it.path()).unwrap_or(Self::Chat)
    }
}

/// A bound on a request's input. A token covers at least one byte.
pub(super) struct InputBound {
    pub tokens: u64,
    /// Whether the provider will add input that the request does not show.
    pub is_partial: bool,
}

impl InputBound {
    pub fn of(request: &Value) -> Self {
        let has = |key: &str| !request[key].is_null();
        let mut input = Self {
            tokens: PROMPT_TOKENS
                + if has("tools") || has("functions") { TOOL_PROMPT_TOKENS } else { 0 },
            is_partial: HELD_STATE.into_iter().any(has) || !provider_tools(request).is_empty(),
        };
        for (key, value) in request.as_object().into_iter().flatten() {
            match key.as_str() {
                "messages" | "input" | "system" => input.add_content(value),
                "model" | Endpoint::KEY => {}
                _ if value.is_number() || value.is_boolean() => {}
                _ => input.tokens += size(value),
            }
        }
        input
    }

    /// A message or one of its parts. Elsewhere, as in a tool's arguments, a `type` means nothing.
    fn add_content(&mut self, content: &Value) {
        let members = match content {
            Value::Array(parts) => {
                self.tokens += parts.len() as u64;
                return parts.iter().for_each(|part| self.add_content(part));
            }
            Value::Object(members) => members,
            _ => return self.tokens += size(content),
        };
        let kind = content["type"].as_str();
        let is_image =
            matches!(kind, Some("image" | "image_url" | "input_image" | "computer_screenshot"));
        self.tokens += if is_image { IMAGE_TOKENS } else { 0 };
        self.is_partial |= match kind {
            // Even a file that is sent whole may unpack to far more than its bytes.
            Some("file" | "input_file" | "item_reference" | "video_url") => true,
            Some("document") => content["source"]["type"] != "text",
            // A reference to an item or to earlier audio may have nothing but its id.
            None => content["id"].is_string() && !members.contains_key("role"),
            Some(_) => false,
        };
        for (key, value) in members {
            match key.as_str() {
                "source" | "image_url" if is_image => {}
                "content" | "output" | "audio" => self.add_content(value),
                _ => self.tokens += size(value),
            }
            self.tokens += key.len() as u64 + 1;
        }
    }
}

/// About how many bytes `value` takes as text.
pub(super) fn size(value: &Value) -> u64 {
    match value {
        Value::Null | Value::Bool(_) => 1,
        Value::Number(number) => number.as_str().len() as u64,
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(|item| size(item) + 1).sum(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| key.len() as u64 + 1 + size(it)).sum()
        }
    }
}

/// The members that `stored` may lack, or have only in part, if it was abridged.
pub(crate) fn omitted_members(stored: &Value) -> impl Iterator<Item = &'static str> {
    let is_turn = stored.get(EARLIER).is_some();
    CONVERSATION.into_iter().chain(STANDING).filter(move |_| is_turn)
}
