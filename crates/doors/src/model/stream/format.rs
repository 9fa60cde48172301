//! Where each of the three stream formats carries its text, and how it says that a text is over.

use doorward_policy::model::Endpoint;
use serde_json::{Value, json};

use super::delta::{Leaf, leaves, skeleton};
use crate::model::mask::{drop_logprobs, is_reasoning};
use crate::model::report::{AnswerSummary, PartIndex, called, items};

/// The Responses API's events whose pieces are what a model asks of a tool.
const JSON_EVENTS: [&str; 2] =
    ["response.function_call_arguments.delta", "response.mcp_call_arguments.delta"];
const ARGUMENT_EVENTS: [&str; 3] = [
    "response.custom_tool_call_input.delta",
    "response.shell_call_command.delta",
    "response.apply_patch_call_operation_diff.delta",
];
/// Stands for an index that an event does not give.
const NO_INDEX: u64 = u64::MAX;

/// One string that arrives in pieces.
#[derive(Clone, PartialEq)]
pub(super) struct Thread {
    pub place: PartIndex,
    field: String,
    pub carries: Carries,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Carries {
    /// What the model says to the agent.
    Text,
    /// What it asks of a tool.
    Arguments,
    JsonArguments,
    /// Its reasoning, a provider's own tool at work, or something unknown.
    Other,
}

impl Thread {
    pub fn is_reasoning(&self) -> bool {
        is_reasoning(&self.field)
    }

    /// Puts what was released on record.
    pub fn report(&self, report: &mut AnswerSummary, released: &str) {
        match self.carries {
            Carries::Text => report.text(released),
            Carries::Arguments | Carries::JsonArguments => report.arguments(self.place, released),
            Carries::Other => {}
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
    let kind = event["type"].as_str().unwrap_or_default();
    match endpoint {
        Endpoint::Responses if kind.ends_with(".delta") && kind != "response.audio.delta" => {
            let carries = match kind {
                "response.output_text.delta"
                | "response.refusal.delta"
                | "response.audio.transcript.delta" => Carries::Text,
                _ if JSON_EVENTS.contains(&kind) => Carries::JsonArguments,
                _ if ARGUMENT_EVENTS.contains(&kind) => Carries::Arguments,
                _ => Carries::Other,
            };
            for Leaf { pointer, field } in leaves(&event["delta"]) {
                let thread = Thread {
                    place: response_place(event),
                    field: format!("{kind}{field}"),
                    carries,
                };
                pieces.push(Piece {
                    thread,
                    pointer: format!("/delta{pointer}"),
                    owner: String::new(),
                });
            }
        }
        Endpoint::Responses => {}
        Endpoint::Messages => {
            let (place, delta) = ((index(event, &["index"]), NO_INDEX), &event["delta"]);
            let mut add = |holder: &str, Leaf { pointer, field }| {
                let carries = match (field.as_str(), delta["type"].as_str()) {
                    ("/text", _) => Carries::Text,
                    ("/partial_json", Some("input_json_delta")) => Carries::JsonArguments,
                    // Its signature follows, and a compaction comes whole.
                    ("/thinking", Some("thinking_delta"))
                    | ("/content", Some("compaction_delta")) => return,
                    _ => Carries::Other,
                };
                let (thread, pointer) =
                    (Thread { place, field, carries }, format!("/{holder}{pointer}"));
                pieces.push(Piece { thread, pointer, owner: String::new() });
            };
            if event["content_block"]["text"].is_string() {
                add("content_block", Leaf { pointer: "/text".into(), field: "/text".into() });
            }
            if kind == "content_block_delta" {
                leaves(delta).into_iter().for_each(|leaf| add("delta", leaf));
            }
        }
        _ => {
            for (position, choice) in items(&event["choices"]).enumerate() {
                let (owner, delta) = (format!("/choices/{position}"), &choice["delta"]);
                for Leaf { pointer, field } in leaves(delta) {
                    let (call, within) = tool_call_at(delta, &pointer);
                    let carries = match (call, within) {
                        (None, "/content" | "/refusal" | "/audio/transcript") => Carries::Text,
                        (None, "/function_call/arguments") | (Some(_), "/function/arguments") => {
                            Carries::JsonArguments
                        }
                        (Some(_), "/custom/input") => Carries::Arguments,
                        _ => Carries::Other,
                    };
                    let place = (
                        index(choice, &["index"]),
                        call.map_or(NO_INDEX, |it| index(it, &["index"])),
                    );
                    let pointer = format!("{owner}/delta{pointer}");
                    pieces.push(Piece {
                        thread: Thread { place, field, carries },
                        pointer,
                        owner: owner.clone(),
                    });
                }
            }
        }
    }
    pieces
}

/// The tool call of a chat delta into which `pointer` leads, if any, and the rest of the pointer.
fn tool_call_at<'a, 'b>(delta: &'a Value, pointer: &'b str) -> (Option<&'a Value>, &'b str) {
    let within =
        pointer.strip_prefix("/tool_calls/").and_then(|it| it.find('/').map(|at| &it[at..]));
    within.map_or((None, pointer), |rest| {
        (delta.pointer(&pointer[..pointer.len() - rest.len()]), rest)
    })
}

/// An event that can carry the last of `piece`'s thread and nothing else, with a pointer to the
/// place for it. `event` is the one in which the thread began, without its pieces.
pub(super) fn carrier(endpoint: Endpoint, event: &Value, piece: &Piece) -> (Value, String) {
    let outer = piece.thread.place.0;
    let holder = format!("{}/delta", piece.owner);
    let (delta, pointer) = match piece.pointer.strip_prefix(&holder).zip(event.pointer(&holder)) {
        Some((pointer, delta)) => skeleton(delta, pointer),
        // The text began in the event that opens its block.
        None => (json!({"type": "text_delta", "text": ""}), "/text".into()),
    };
    match endpoint {
        Endpoint::Responses => {
            let mut event = event.clone();
            event.get_mut("logprobs").into_iter().for_each(drop_logprobs);
            (event, piece.pointer.clone())
        }
        Endpoint::Messages => (
            json!({"type": "content_block_delta", "index": outer, "delta": delta}),
            format!("/delta{pointer}"),
        ),
        _ => {
            let chunk = json!({
                "id": event["id"], "object": event["object"], "created": event["created"], "model": event["model"],
                "choices": [{"index": if outer == NO_INDEX { 0 } else { outer }, "delta": delta, "finish_reason": null}],
            });
            (chunk, format!("/choices/0/delta{pointer}"))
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
