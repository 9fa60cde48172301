//! What the record keeps of an answer, in one shape for every API, streamed or not.

use doorward_policy::model::{Endpoint, Usage};
use doorward_value::{Map, Value, json};

use super::format;

/// Of text and arguments together. An open stream holds this much at most.
const MAX_KEPT_BYTES: usize = 128 << 10;
const MAX_CALLS: usize = 128;
const MAX_NAME_BYTES: usize = 128;

/// Where a part stands in an answer: its choice, block or item, and its place within that.
pub(super) type PartIndex = (u64, u64);

#[derive(Default)]
pub(super) struct AnswerSummary {
    /// Absent unless the provider gave its final count.
    pub usage: Option<Usage>,
    /// Of something that the provider may hold on to.
    pub id: Option<String>,
    /// The model is still at work, in the background.
    pub is_unfinished: bool,
    text: String,
    calls: Vec<ToolCall>,
    kept_bytes: usize,
    truncated: bool,
}

struct ToolCall {
    place: PartIndex,
    name: String,
    arguments: String,
}

impl AnswerSummary {
    /// Of a whole answer that has been masked.
    pub fn of(endpoint: Endpoint, answer: &Value) -> Self {
        let mut report =
            Self { usage: format::usage(endpoint, &answer["usage"]), ..Self::default() };
        format::of(endpoint).summarize(answer, &mut report);
        report
    }

    /// Takes in text, a call, or a list of these.
    pub fn part(&mut self, part: &Value) {
        match part {
            Value::String(text) => self.text(text),
            Value::Array(parts) => parts.iter().for_each(|part| self.part(part)),
            _ => match part["type"].as_str() {
                Some("text" | "output_text") => self.part(&part["text"]),
                Some("refusal") => self.part(&part["refusal"]),
                Some("message") => self.part(&part["content"]),
                _ => self.whole_call(part),
            },
        }
    }

    pub fn whole_call(&mut self, call: &Value) {
        let place = (0, self.calls.len() as u64);
        self.call(place, call);
        match ["arguments", "input", "action"].into_iter().find_map(|key| call.get(key)) {
            Some(Value::String(text)) => self.arguments(place, text),
            Some(other) => self.arguments(place, &other.to_string()),
            None => {}
        }
    }

    /// Notes `part` if it asks for a tool.
    pub fn call(&mut self, place: PartIndex, part: &Value) {
        let built_in = || part["type"].as_str()?.strip_suffix("_call");
        let Some(name) = part["name"].as_str().filter(|it| !it.is_empty()).or_else(built_in) else {
            return;
        };
        if self.calls.len() == MAX_CALLS {
            self.truncated = true;
            return;
        }
        let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
        self.calls.push(ToolCall { place, name, arguments: String::new() });
    }

    pub fn text(&mut self, piece: &str) {
        let piece = self.fitting(piece);
        self.text += piece;
    }

    pub fn arguments(&mut self, place: PartIndex, piece: &str) {
        let piece = self.fitting(piece);
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.place == place) {
            call.arguments += piece;
        }
    }

    fn fitting<'a>(&mut self, piece: &'a str) -> &'a str {
        let room = if self.truncated { 0 } else { MAX_KEPT_BYTES - self.kept_bytes };
        let kept = &piece[..piece.floor_char_boundary(room)];
        self.kept_bytes += kept.len();
        self.truncated |= kept.len() < piece.len();
        kept
    }

    pub fn tools(&self) -> Vec<&str> {
        self.calls.iter().map(|call| call.name.as_str()).collect()
    }

    pub fn into_payload(self) -> Map {
        let call = |call: ToolCall| json!({"name": call.name, "arguments": call.arguments});
        let members = [
            (!self.text.is_empty()).then(|| ("text", self.text.into())),
            (!self.calls.is_empty())
                .then(|| ("toolCalls", self.calls.into_iter().map(call).collect())),
            self.truncated.then(|| ("truncated", true.into())),
        ];
        members.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
