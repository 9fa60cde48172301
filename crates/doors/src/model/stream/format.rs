//! Where each of the three stream formats carries its text, and how it says that a text is over.

use doorward_policy::model::Endpoint;
use serde_json::{Value, json};

use crate::model::mask::drop_logprobs;
use crate::model::report::{AnswerSummary, PartIndex, called, items};

/// In a chat completion's delta. The reasoning fields are those of compatible providers.
const CHAT_FIELDS: [&str; 6] = [
    "/content",
    "/refusal",
    "/reasoning_content",
    "/reasoning",
    "/audio/transcript",
    "/function_call/arguments",
];
const CHAT_CALL_FIELDS: [&str; 2] = ["/function/arguments", "/custom/input"];
/// Stands for an index that an event does not give.
const NO_INDEX: u64 = u64::MAX;

/// One string that arrives in pieces.
#[derive(Clone, PartialEq)]
pub(super) struct Thread {
    pub place: PartIndex,
    field: String,
}

impl Thread {
    pub fn is_json(&self) -> bool {
        self.field.contains("arguments") || self.field == "/partial_json"
    }

    /// Puts what was released on record, unless it is reasoning or a provider's own tool at work.
    pub fn report(&self, report: &mut AnswerSummary, released: &str) {
        let names = |words: &[&str]| words.iter().any(|word| self.field.contains(word));
        if self.is_json() || names(&["input"]) {
            report.arguments(self.place, released);
        } else if !names(&["reasoning", "_call"]) {
            report.text(released);
        }
    }
}

/// A piece of a thread in an event.
pub(super) struct Piece {
    pub thread: Thread,
    /// A JSON pointer to it.
    pub pointer: String,
    /// A pointer to the object that may hold its `logprobs`.
    pub owner: String,
}

fn index(value: &Value, names: &[&str]) -> u64 {
    names.iter().find_map(|name| value[name].as_u64()).unwrap_or(NO_INDEX)
}

fn response_place(event: &Value) -> PartIndex {
    (
        index(event, &["output_index"]),
        index(event, &["content_index", "summary_index", "command_index"]),
    )
}

pub(super) fn pieces(endpoint: Endpoint, event: &Value) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut add = |place, field: &str, owner: &str, pointer: String| {
        let thread = Thread { place, field: field.to_owned() };
        pieces.push(Piece { thread, pointer, owner: owner.to_owned() });
    };
    let has = |value: &Value, field: &str| value.pointer(field).is_some_and(Value::is_string);
    let kind = event["type"].as_str().unwrap_or_default();
    match endpoint {
        Endpoint::Responses if kind.ends_with(".delta") && kind != "response.audio.delta" => {
            for field in
                ["/delta", "/delta/stdout", "/delta/stderr"].into_iter().filter(|it| has(event, it))
            {
                add(response_place(event), &format!("{kind}{field}"), "", field.to_owned());
            }
        }
        Endpoint::Messages => {
            for holder in ["content_block", "delta"] {
                for field in
                    ["/text", "/partial_json"].into_iter().filter(|it| has(&event[holder], it))
                {
                    add(
                        (index(event, &["index"]), NO_INDEX),
                        field,
                        "",
                        format!("/{holder}{field}"),
                    );
                }
            }
        }
        _ => {
            for (position, choice) in items(&event["choices"]).enumerate() {
                let (owner, delta) = (format!("/choices/{position}"), &choice["delta"]);
                let outer = index(choice, &["index"]);
                for field in CHAT_FIELDS.into_iter().filter(|field| has(delta, field)) {
                    add((outer, NO_INDEX), field, &owner, format!("{owner}/delta{field}"));
                }
                for (position, call) in items(&delta["tool_calls"]).enumerate() {
                    for field in CHAT_CALL_FIELDS.into_iter().filter(|field| has(call, field)) {
                        let pointer = format!("{owner}/delta/tool_calls/{position}{field}");
                        add((outer, index(call, &["index"])), field, &owner, pointer);
                    }
                }
            }
        }
    }
    pieces
}

/// An event that can carry the last of `piece`'s thread and nothing else, with a pointer to the
/// place for it. `event` is the one in which the thread began, without its pieces.
pub(super) fn carrier(endpoint: Endpoint, event: &Value, piece: &Piece) -> (Value, String) {
    let Thread { place: (outer, inner), field } = &piece.thread;
    let mut holder =
        field.rsplit('/').filter(|key| !key.is_empty()).fold(json!(""), |it, key| json!({key: it}));
    match endpoint {
        Endpoint::Responses => {
            let mut event = event.clone();
            event.get_mut("logprobs").into_iter().for_each(drop_logprobs);
            (event, piece.pointer.clone())
        }
        Endpoint::Messages => {
            holder["type"] =
                if piece.thread.is_json() { "input_json_delta" } else { "text_delta" }.into();
            (
                json!({"type": "content_block_delta", "index": outer, "delta": holder}),
                format!("/delta{field}"),
            )
        }
        _ => {
            let given = |index: u64| if index == NO_INDEX { 0 } else { index };
            let mut pointer = format!("/choices/0/delta{field}");
            if CHAT_CALL_FIELDS.contains(&field.as_str()) {
                holder["index"] = given(*inner).into();
                holder = json!({"tool_calls": [holder]});
                pointer = format!("/choices/0/delta/tool_calls/0{field}");
            }
            let chunk = json!({
                "id": event["id"], "object": event["object"], "created": event["created"], "model": event["model"],
                "choices": [{"index": given(*outer), "delta": holder, "finish_reason": null}],
            });
            (chunk, pointer)
        }
    }
}

/// Whether no more of `thread` can follow `event`.
pub(super) fn closes(endpoint: Endpoint, event: &Value, thread: &Thread) -> bool {
    let kind = event["type"].as_str().unwrap_or_default();
    let (outer, inner) = thread.place;
    match endpoint {
        Endpoint::Responses => {
            let (item, part) = response_place(event);
            is_last(event)
                || kind.ends_with(".done") && item == outer && (part == NO_INDEX || part == inner)
        }
        Endpoint::Messages => {
            is_last(event) || kind == "content_block_stop" && index(event, &["index"]) == outer
        }
        _ => items(&event["choices"]).any(|it| is_finished(it) && index(it, &["index"]) == outer),
    }
}

pub(super) fn is_finished(choice: &Value) -> bool {
    choice["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty())
}

pub(super) fn is_last(event: &Value) -> bool {
    let last = ["message_stop", "response.completed", "response.incomplete", "response.failed"];
    last.iter().any(|kind| event["type"] == *kind)
}

/// Notes the tool calls that `event` begins.
pub(super) fn report_calls(event: &Value, report: &mut AnswerSummary) {
    match event["type"].as_str() {
        Some("response.output_item.added") => report.call(response_place(event), &event["item"]),
        Some("content_block_start") => {
            report.call((index(event, &["index"]), NO_INDEX), &event["content_block"])
        }
        _ => {}
    }
    for choice in items(&event["choices"]) {
        for call in items(&choice["delta"]["tool_calls"]).chain([&choice["delta"]["function_call"]])
        {
            report.call((index(choice, &["index"]), index(call, &["index"])), called(call));
        }
    }
}
