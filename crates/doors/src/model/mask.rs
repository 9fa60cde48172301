//! Masks the text in a request or an answer, and leaves alone what the protocol depends on.

use std::sync::Arc;

use doorward_content::{MASK, Redactor};
use serde_json::{Map, Value};

/// The redactor, and the provider's key.
#[derive(Clone)]
pub(super) struct Masker {
    pub redactor: Arc<Redactor>,
    key: Option<String>,
}

impl Masker {
    pub fn new(redactor: Arc<Redactor>, key: Option<String>) -> Self {
        // A placeholder is no secret. A key read from a file may be newer than the redactor.
        let key = key.filter(|key| key.len() >= 8 || redactor.finds(key));
        Self { redactor, key }
    }

    /// The last step for all that goes to the client: not even an id or a signature may hold the key.
    pub fn without_key(&self, text: String) -> String {
        match &self.key {
            Some(key) if text.contains(key.as_str()) => text.replace(key.as_str(), MASK),
            _ => text,
        }
    }

    /// Text of no known shape.
    pub fn plain(&self, text: &str) -> String {
        self.without_key(self.redactor.mask(text).into_owned())
    }

    /// Whether anything in a message of either API had to be masked.
    pub fn message(&self, value: &mut Value) -> bool {
        match value {
            Value::String(_) => self.redactor.mask_json(value),
            Value::Array(items) => {
                items.iter_mut().fold(false, |changed, it| self.message(it) | changed)
            }
            Value::Object(members) if !is_signed(members) => self.members(members),
            _ => false,
        }
    }

    fn members(&self, members: &mut Map<String, Value>) -> bool {
        let holds_media =
            members.get("type").is_some_and(|it| it == "base64" || it == "image_generation_call")
                || members.contains_key("data")
                    && (members.contains_key("format") || members.contains_key("expires_at"));
        let mut changed = false;
        for (key, value) in members.iter_mut() {
            changed |= match (key.as_str(), &*value) {
                ("data" | "result", Value::String(_)) if holds_media => false,
                (key, Value::String(text)) if is_opaque(key, text) => false,
                // Free-form JSON, where keys and numbers are content too.
                ("input" | "arguments" | "metadata" | "variables", Value::Object(_)) => {
                    self.redactor.mask_json(value)
                }
                _ => self.message(value),
            };
        }
        if changed && let Some(logprobs) = members.get_mut("logprobs") {
            drop_logprobs(logprobs);
        }
        changed
    }

    pub fn finds(&self, text: &str) -> bool {
        self.redactor.finds(text)
            || self.key.as_ref().is_some_and(|key| text.contains(key.as_str()))
    }
}

/// Log probabilities spell their text out, token by token.
pub(super) fn drop_logprobs(logprobs: &mut Value) {
    match logprobs {
        Value::Array(tokens) => tokens.clear(),
        Value::Object(_) => *logprobs = Value::Null,
        _ => {}
    }
}

/// The provider refuses the next turn if one byte of these has changed.
fn is_signed(block: &Map<String, Value>) -> bool {
    match block.get("type").and_then(Value::as_str) {
        Some("thinking_delta" | "redacted_thinking") => true,
        Some("thinking" | "compaction" | "reasoning.text") => {
            block.get("signature").and_then(Value::as_str).is_some_and(|it| !it.is_empty())
        }
        _ => false,
    }
}

/// Names, ids, ciphertext and encoded media, in which a match would be chance and a mask damage.
fn is_opaque(key: &str, text: &str) -> bool {
    match key {
        "type" | "role" | "object" | "model" | "status" | "finish_reason" | "stop_reason" => true,
        "id" | "call_id" | "item_id" | "tool_call_id" | "tool_use_id" | "file_id" => true,
        "previous_response_id" | "media_type" | "partial_image_b64" => true,
        "signature" | "thought_signature" | "encrypted_content" | "encrypted_index" => true,
        "url" | "image_url" | "file_data" => text.starts_with("data:") && text.contains(";base64,"),
        _ => false,
    }
}
