//! OpenAI's chat completions, which many other providers speak too.

use std::sync::LazyLock;

use doorward_value::{Value, json};

use super::delta::{Leaf, leaves};
use super::thread::{NO_INDEX, index};
use super::{AnswerProgress, Carries, DONE, Piece, Thread, WireFormat};
use crate::model::places::Treatment::{Arguments, JsonArguments, Link, Opaque, Signed};
use crate::model::places::{Places, Table};
use crate::model::report::{AnswerSummary, items};
use crate::sse;

const REQUEST: Table = &[
    ("model|tool_choice", Opaque),
    ("tool_choice|response_format/type", Opaque),
    ("tools/*/type", Opaque),
    ("messages/*/role|tool_call_id", Opaque),
    ("messages/*/content/*/type", Opaque),
    ("messages/*/content/*:image_url/image_url", Link),
    ("messages/*/content/*:image_url/image_url/url", Link),
    ("messages/*/content/*:input_audio/input_audio/data|format", Opaque),
    ("messages/*/content/*:file/file/file_data", Link),
    ("messages/*/content/*:file/file/file_id", Opaque),
];
const ANSWER: Table = &[
    ("id|object|model|system_fingerprint", Opaque),
    ("choices/*/finish_reason", Opaque),
    ("choices/*/message|delta/role", Opaque),
];
/// Within what the assistant said. The reasoning members are those of compatible providers.
const ASSISTANT: Table = &[
    ("tool_calls/*/id|type", Opaque),
    ("tool_calls/*/function/arguments", JsonArguments),
    ("tool_calls/*/custom/input", Arguments),
    ("tool_calls/*/extra_content/google/thought_signature", Opaque),
    ("extra_content/google/thought_signature", Opaque),
    ("function_call/arguments", JsonArguments),
    ("audio/id|data", Opaque),
    ("images/*/image_url/url", Link),
    ("reasoning_details/*/type|id|format", Opaque),
    ("reasoning_details/*:reasoning.text", Signed),
    ("reasoning_details/*:reasoning.encrypted/data", Opaque),
    ("thinking_blocks/*:thinking", Signed),
    ("thinking_blocks/*:redacted_thinking/data", Opaque),
];

pub(super) struct ChatFormat;

impl WireFormat for ChatFormat {
    fn request_places(&self) -> &'static Places {
        static PLACES: LazyLock<Places> =
            LazyLock::new(|| Places::new(&[("$", REQUEST), ("$/messages/*:assistant", ASSISTANT)]));
        &PLACES
    }

    fn answer_places(&self) -> &'static Places {
        static PLACES: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[("$", ANSWER), ("$/choices/*/message|delta", ASSISTANT)])
        });
        &PLACES
    }

    fn ask_for_usage(&self, request: &mut Value) {
        if request["stream"] == true {
            let options = &mut request["stream_options"];
            if !options.is_object() {
                *options = json!({});
            }
            options["include_usage"] = true.into();
        }
    }

    fn summarize(&self, answer: &Value, report: &mut AnswerSummary) {
        for message in items(&answer["choices"]).map(|choice| &choice["message"]) {
            report.part(&message["content"]);
            report.part(&message["refusal"]);
            calls(message).for_each(|call| report.whole_call(called(call)));
        }
    }

    fn pieces(&self, event: &Value) -> Vec<Piece> {
        let mut pieces = Vec::new();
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
                let place =
                    (index(choice, &["index"]), call.map_or(NO_INDEX, |it| index(it, &["index"])));
                let pointer = format!("{owner}/delta{pointer}");
                pieces.push(Piece {
                    thread: Thread { place, field, carries },
                    pointer,
                    owner: owner.clone(),
                });
            }
        }
        pieces
    }

    fn carrier(&self, event: &Value, piece: &Piece) -> (Value, String) {
        let (delta, pointer) = piece.skeleton(event).unwrap_or_default();
        let choice = Some(piece.thread.place.0).filter(|&it| it != NO_INDEX).unwrap_or(0);
        let chunk = json!({
            "id": event["id"], "object": event["object"], "created": event["created"], "model": event["model"],
            "choices": [{"index": choice, "delta": delta, "finish_reason": null}],
        });
        (chunk, format!("/choices/0/delta{pointer}"))
    }

    fn closes(&self, event: &Value, thread: &Thread) -> bool {
        items(&event["choices"])
            .any(|it| is_finished(it) && index(it, &["index"]) == thread.place.0)
    }

    fn report_calls(&self, event: &Value, report: &mut AnswerSummary) {
        for choice in items(&event["choices"]) {
            for call in calls(&choice["delta"]) {
                report.call((index(choice, &["index"]), index(call, &["index"])), called(call));
            }
        }
    }

    fn follow(&self, event: &Value, progress: &mut AnswerProgress, _: &mut AnswerSummary) {
        progress.has_stopped |= items(&event["choices"]).any(is_finished);
        progress.counts_once = true;
    }

    fn break_off(&self, error: Value, _: &AnswerProgress) -> String {
        format!("{}data: {DONE}\n\n", sse::event(&error))
    }
}

fn calls(message: &Value) -> impl Iterator<Item = &Value> {
    items(&message["tool_calls"]).chain([&message["function_call"]])
}

/// The part of a chat completion's tool call that has its name and arguments.
fn called(call: &Value) -> &Value {
    call.get("function").or(call.get("custom")).unwrap_or(call)
}

/// The tool call of a chat delta into which `pointer` leads, if any, and the rest of the pointer.
fn tool_call_at<'a, 'b>(delta: &'a Value, pointer: &'b str) -> (Option<&'a Value>, &'b str) {
    let within =
        pointer.strip_prefix("/tool_calls/").and_then(|it| it.find('/').map(|at| &it[at..]));
    within.map_or((None, pointer), |rest| {
        (delta.pointer(&pointer[..pointer.len() - rest.len()]), rest)
    })
}

fn is_finished(choice: &Value) -> bool {
    choice["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty())
}
