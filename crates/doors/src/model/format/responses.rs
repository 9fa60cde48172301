//! OpenAI's Responses API.

use std::sync::LazyLock;

use doorward_policy::model::Endpoint;
use doorward_value::{Value, json};

use super::delta::{Leaf, leaves};
use super::thread::{NO_INDEX, index};
use super::{AnswerProgress, Carries, Piece, Thread, WireFormat};
use crate::model::mask::drop_logprobs;
use crate::model::places::Treatment::{Arguments, JsonArguments, Link, Opaque, ToolAccess};
use crate::model::places::{Places, Table};
use crate::model::report::{AnswerSummary, PartIndex, items};
use crate::sse;

const REQUEST: Table = &[
    ("model|previous_response_id|conversation|tool_choice", Opaque),
    ("tool_choice/type", Opaque),
    ("text/format/type", Opaque),
    ("tools/*/type", Opaque),
    ("tools/*:mcp/server_url|authorization|headers", ToolAccess),
];
const RESPONSE: Table = &[
    ("id|object|model|status|previous_response_id|first_id|last_id", Opaque),
    ("tools/*/type", Opaque),
];
const EVENT: Table = &[("type|item_id|partial_image_b64", Opaque), ("part/type", Opaque)];
/// Each opens with the types of event in which it holds.
const CALL_EVENT: Table = &[
    (
        ":response.function_call_arguments.done|response.mcp_call_arguments.done/arguments",
        JsonArguments,
    ),
    (":response.custom_tool_call_input.done/input", Arguments),
    (":response.shell_call_command.added|response.shell_call_command.done/command", Arguments),
    (":response.apply_patch_call_operation_diff.done/diff", Arguments),
    (":response.audio.delta/delta", Opaque),
];
const ITEM: Table = &[
    ("type|id|call_id|role|status", Opaque),
    ("content|summary|output/*/type|file_id", Opaque),
    ("content|output/*:input_image|input_file/image_url|file_url|file_data", Link),
    ("content/*:input_audio/input_audio/data|format", Opaque),
    ("output:computer_screenshot|input_image/image_url", Link),
    (":reasoning|compaction/encrypted_content", Opaque),
    (":image_generation_call/result", Opaque),
    (":function_call|mcp_call|mcp_approval_request/arguments", JsonArguments),
    (":custom_tool_call/input", Arguments),
    (":local_shell_call|shell_call|computer_call/action|actions", Arguments),
    (":apply_patch_call/operation", Arguments),
];

/// The events whose pieces are what a model asks of a tool.
const JSON_EVENTS: [&str; 2] =
    ["response.function_call_arguments.delta", "response.mcp_call_arguments.delta"];
const ARGUMENT_EVENTS: [&str; 3] = [
    "response.custom_tool_call_input.delta",
    "response.shell_call_command.delta",
    "response.apply_patch_call_operation_diff.delta",
];

pub(super) struct ResponsesFormat;

impl WireFormat for ResponsesFormat {
    fn request_places(&self) -> &'static Places {
        static PLACES: LazyLock<Places> =
            LazyLock::new(|| Places::new(&[("$", REQUEST), ("$/input|items/*", ITEM)]));
        &PLACES
    }

    fn answer_places(&self) -> &'static Places {
        static PLACES: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[
                ("$", RESPONSE),
                ("$/response", RESPONSE),
                ("$", EVENT),
                ("$", CALL_EVENT),
                ("$/output/*", ITEM),
                ("$/response/output/*", ITEM),
                ("$/item", ITEM),
                ("$/data/*", ITEM),
                ("$", ITEM),
            ])
        });
        &PLACES
    }

    fn ask_for_usage(&self, _: &mut Value) {}

    fn summarize(&self, answer: &Value, report: &mut AnswerSummary) {
        report.part(&answer["output"]);
        report.id = answer["id"].as_str().map(str::to_owned);
        // An item has a status too.
        let is_running = matches!(answer["status"].as_str(), Some("queued" | "in_progress"));
        report.is_unfinished = is_running && answer.get("type").is_none();
    }

    fn pieces(&self, event: &Value) -> Vec<Piece> {
        let (mut pieces, kind) = (Vec::new(), event["type"].as_str().unwrap_or_default());
        if !kind.ends_with(".delta") || kind == "response.audio.delta" {
            return pieces;
        }
        let carries = match kind {
            "response.output_text.delta"
            | "response.refusal.delta"
            | "response.audio.transcript.delta" => Carries::Text,
            _ if JSON_EVENTS.contains(&kind) => Carries::JsonArguments,
            _ if ARGUMENT_EVENTS.contains(&kind) => Carries::Arguments,
            _ => Carries::Other,
        };
        for Leaf { pointer, field } in leaves(&event["delta"]) {
            let thread =
                Thread { place: response_place(event), field: format!("{kind}{field}"), carries };
            pieces.push(Piece {
                thread,
                pointer: format!("/delta{pointer}"),
                owner: String::new(),
            });
        }
        pieces
    }

    fn carrier(&self, event: &Value, piece: &Piece) -> (Value, String) {
        let mut event = event.clone();
        event.get_mut("logprobs").into_iter().for_each(drop_logprobs);
        (event, piece.pointer.clone())
    }

    fn closes(&self, event: &Value, thread: &Thread) -> bool {
        let ((item, part), (outer, inner)) = (response_place(event), thread.place);
        let is_done = event["type"].as_str().is_some_and(|kind| kind.ends_with(".done"));
        is_last(event) || is_done && item == outer && (part == NO_INDEX || part == inner)
    }

    fn report_calls(&self, event: &Value, report: &mut AnswerSummary) {
        if event["type"] == "response.output_item.added" {
            report.call(response_place(event), &event["item"]);
        }
    }

    fn follow(&self, event: &Value, progress: &mut AnswerProgress, report: &mut AnswerSummary) {
        let response = &event["response"];
        if event["type"] == "response.created" {
            let known =
                ["id", "object", "created_at", "model"].map(|it| (it, response[it].clone()));
            progress.opening = known.into_iter().collect();
            progress.is_background = response["background"] == true;
        } else if is_last(event) {
            (progress.has_stopped, progress.has_ended) = (true, true);
            if items(&response["output"]).next().is_some() {
                *report = AnswerSummary::of(Endpoint::Responses, response);
            }
        }
    }

    fn break_off(&self, error: Value, progress: &AnswerProgress) -> String {
        let (error, number) = (&error["error"], progress.sequence);
        // The API describes a flat event, and its SDK raises only for a member `error`.
        let flat = json!({
            "type": "error", "sequence_number": number, "code": error["code"],
            "message": error["message"], "param": null, "error": error,
        });
        let mut response = progress.opening.clone();
        response["status"] = "failed".into();
        response["output"] = json!([]);
        response["error"] = json!({"code": "server_error", "message": error["message"]});
        let number = number.saturating_add(1);
        let failed =
            json!({"type": "response.failed", "sequence_number": number, "response": response});
        sse::event(&flat) + &sse::event(&failed)
    }
}

fn response_place(event: &Value) -> PartIndex {
    (
        index(event, &["output_index"]),
        index(event, &["content_index", "summary_index", "command_index"]),
    )
}

fn is_last(event: &Value) -> bool {
    let last = ["response.completed", "response.incomplete", "response.failed"];
    last.iter().any(|kind| event["type"] == *kind)
}
