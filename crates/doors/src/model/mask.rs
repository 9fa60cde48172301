//! Masks the text in a request or an answer, and leaves alone what the protocol depends on.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use doorward_content::{MASK, Originals, Redactor, rewrite_json_text};
use doorward_policy::model::Endpoint;
use doorward_value::{Key, Map, Value};

use super::format;
use super::places::{Treatment, WalkPosition};

/// What a signature covers, and the signature.
const SIGNED: [&str; 5] = ["type", "thinking", "text", "content", "signature"];
/// Free-form JSON, where numbers are content too.
const FREE_FORM: [&str; 4] = ["input", "arguments", "metadata", "variables"];

/// What masks and restores a model's answer.
#[derive(Clone)]
pub(super) struct Masker {
    endpoint: Endpoint,
    pub redactor: Arc<Redactor>,
    /// For a tool call's arguments, which reach the agent as the model wrote them.
    pub for_arguments: Arc<Redactor>,
    /// The values that the agent sent.
    pub originals: Arc<Originals>,
    keys: Vec<String>,
}

/// Whether anything in a request had to be masked.
pub(super) fn request(endpoint: Endpoint, redactor: &Redactor, request: &mut Value) -> bool {
    let walk =
        Walk { text: redactor, arguments: redactor, links: &redactor.clone().without_built_ins() };
    walk.mask(
        WalkPosition::before(format::of(endpoint).request_places()),
        WalkPosition::ROOT,
        "",
        request,
    )
}

impl Masker {
    pub fn new(endpoint: Endpoint, redactor: Arc<Redactor>, mut keys: Vec<String>) -> Self {
        // A placeholder is no secret. A key read from a file may be newer than the redactor.
        keys.retain(|key| key.len() >= 8 || redactor.finds(key));
        let for_arguments = Arc::new(Redactor::clone(&redactor).without_built_ins());
        Self { endpoint, redactor, for_arguments, originals: Arc::default(), keys }
    }

    /// The last step for all that goes to the client: not even an id or a signature may hold the key.
    pub fn without_key(&self, text: String) -> String {
        self.keys.iter().fold(text, |text, key| match text.contains(key.as_str()) {
            true => text.replace(key.as_str(), MASK),
            false => text,
        })
    }

    /// Text of no known shape.
    pub fn plain(&self, text: &str) -> String {
        self.without_key(self.redactor.mask(text).into_owned())
    }

    pub fn finds(&self, text: &str) -> bool {
        self.redactor.finds(text) || self.keys.iter().any(|key| text.contains(key.as_str()))
    }

    /// Whether anything in an answer or an event had to be masked.
    pub fn answer(&self, answer: &mut Value) -> bool {
        let walk = Walk {
            text: &self.redactor,
            arguments: &self.for_arguments,
            links: &self.for_arguments,
        };
        walk.mask(
            WalkPosition::before(format::of(self.endpoint).answer_places()),
            WalkPosition::ROOT,
            "",
            answer,
        )
    }

    /// Whether any stand-in in an answer or an event was turned back.
    pub fn restore(&self, answer: &mut Value) -> bool {
        !self.originals.is_empty()
            && self.restore_at(
                WalkPosition::before(format::of(self.endpoint).answer_places()),
                WalkPosition::ROOT,
                answer,
            )
    }

    /// `arguments` is JSON text.
    pub fn restore_arguments<'a>(&self, arguments: &'a str) -> Cow<'a, str> {
        let restored = rewrite_json_text(arguments, |_, value| self.originals.restore_json(value));
        restored.unwrap_or_else(|| self.originals.restore(arguments))
    }

    fn restore_at(&self, outside: WalkPosition, key: &str, value: &mut Value) -> bool {
        let (position, treatment) = outside.enter(key, value);
        if is_reasoning(key) || value.get("type").and_then(Value::as_str).is_some_and(is_reasoning)
        {
            return false;
        }
        match (treatment, value) {
            (Some(Treatment::Opaque), Value::String(_)) => false,
            (Some(Treatment::Signed), Value::Object(block)) if is_signed(block) => false,
            (Some(Treatment::JsonArguments), Value::String(text)) => {
                let Cow::Owned(restored) = self.restore_arguments(text) else { return false };
                *text = restored;
                true
            }
            (Some(Treatment::Arguments), value) => self.originals.restore_json(value),
            (_, Value::Array(items)) => {
                items.iter_mut().fold(false, |any, it| self.restore_at(position, "*", it) | any)
            }
            (_, Value::Object(members)) => members
                .iter_mut()
                .fold(false, |any, (key, it)| self.restore_at(position, key, it) | any),
            (_, Value::String(text)) => {
                let Cow::Owned(restored) = self.originals.restore(text) else { return false };
                *text = restored;
                true
            }
            _ => false,
        }
    }
}

/// Reasoning may be signed later in a stream, and then goes back to the provider as it is. So no
/// value is restored into it.
pub(super) fn is_reasoning(name: &str) -> bool {
    name.contains("reasoning") || name.contains("thinking")
}

struct Walk<'a> {
    text: &'a Redactor,
    arguments: &'a Redactor,
    /// For what the provider itself has to use.
    links: &'a Redactor,
}

impl Walk<'_> {
    /// `label` is the nearest key above `value`.
    fn mask(&self, outside: WalkPosition, key: &str, label: &str, value: &mut Value) -> bool {
        if value.is_null() {
            return false;
        }
        let (position, treatment) = outside.enter(key, value);
        match (treatment, &mut *value) {
            (Some(Treatment::Opaque), Value::String(_)) => false,
            (Some(Treatment::Signed), Value::Object(block)) if is_signed(block) => {
                let others = block
                    .iter_mut()
                    .filter(|(key, it)| !(SIGNED.contains(&key.as_str()) && it.is_string()));
                others.fold(false, |any, (key, it)| self.mask(position, key, key, it) | any)
            }
            (Some(Treatment::Link), Value::String(link)) if is_media(link) => false,
            (Some(Treatment::Link), Value::String(link)) if is_web_address(link) => {
                self.links.mask_json(value)
            }
            (Some(Treatment::ToolAccess), _) => self.links.mask_json(value),
            (Some(Treatment::JsonArguments), Value::String(_)) => {
                mask_arguments(self.arguments, value)
            }
            (Some(Treatment::Arguments | Treatment::JsonArguments), _) => {
                self.arguments.mask_json(value)
            }
            (_, Value::Object(_)) if FREE_FORM.contains(&key) => self.text.mask_json(value),
            (_, Value::Object(members)) => self.members(position, members),
            (_, Value::Array(items)) => {
                items.iter_mut().fold(false, |any, it| self.mask(position, "*", label, it) | any)
            }
            (_, Value::String(_)) => self.text.mask_member(label, value),
            _ => false,
        }
    }

    fn members(&self, position: WalkPosition, members: &mut Map) -> bool {
        let mut changed = members
            .iter_mut()
            .fold(false, |any, (key, it)| self.mask(position, key, key, it) | any);
        // The formats' own keys are words in small letters. Any other key is text.
        let is_text = |key: &str| !key.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        if members.keys().any(|key| is_text(key) && self.text.finds(key)) {
            let masked = |key: Key| if is_text(&key) { self.text.mask(&key).into() } else { key };
            *members = mem::take(members).into_iter().map(|(key, it)| (masked(key), it)).collect();
            changed = true;
        }
        if changed && let Some(logprobs) = members.get_mut("logprobs") {
            drop_logprobs(logprobs);
        }
        changed
    }
}

/// Masks JSON text as its values, so that each has the stand-in that it has anywhere else.
pub(super) fn mask_arguments(redactor: &Redactor, arguments: &mut Value) -> bool {
    if !redactor.finds_in_json(arguments) {
        return false;
    }
    let text = arguments.as_str().unwrap_or_default();
    if let Some(Cow::Owned(masked)) =
        rewrite_json_text(text, |key, it| redactor.mask_member(key, it))
    {
        *arguments = masked.into();
    }
    // A match may span several values, or the text may be cut short.
    redactor.mask_json(arguments);
    true
}

/// Log probabilities spell their text out, token by token.
pub(super) fn drop_logprobs(logprobs: &mut Value) {
    match logprobs {
        Value::Array(tokens) => tokens.clear(),
        Value::Object(_) => *logprobs = Value::Null,
        _ => {}
    }
}

fn is_signed(block: &Map) -> bool {
    block.get("signature").and_then(Value::as_str).is_some_and(|it| !it.is_empty())
}

fn is_media(link: &str) -> bool {
    link.starts_with("data:")
        && link.split_once(',').is_some_and(|(head, _)| head.ends_with(";base64"))
}

fn is_web_address(link: &str) -> bool {
    (link.starts_with("https://") || link.starts_with("http://"))
        && !link.contains(char::is_whitespace)
}
