//! Anthropic's messages.

use std::sync::LazyLock;

use doorward_policy::model::Usage;
use doorward_value::{Value, json};

use super::delta::{Leaf, leaves};
use super::thread::{NO_INDEX, index};
use super::{AnswerProgress, Carries, Piece, Thread, WireFormat};
use crate::model::places::Treatment::{Arguments, Link, Opaque, Signed, ToolAccess};
use crate::model::places::{Places, Table};
use crate::model::report::{AnswerSummary, items};
use crate::sse;

const REQUEST: Table = &[
    ("model", Opaque),
    ("tool_choice|thinking/type", Opaque),
    ("system|tools|mcp_servers/*/type", Opaque),
    ("mcp_servers/*/url|authorization_token", ToolAccess),
    ("messages/*/role", Opaque),
];
const ANSWER: Table = &[("id|type|role|model|stop_reason", Opaque)];
const EVENT: Table = &[
    ("delta/type|stop_reason", Opaque),
    ("delta:thinking_delta/thinking", Opaque),
    ("delta:signature_delta/signature", Opaque),
    ("delta:compaction_delta/encrypted_content|signature", Opaque),
    ("delta:citations_delta/citation/encrypted_index", Opaque),
];
const BLOCK: Table = &[
    ("type|id|tool_use_id", Opaque),
    ("citations/*/type|encrypted_index", Opaque),
    ("source/type|media_type|file_id", Opaque),
    ("source:base64/data", Opaque),
    ("source:url/url", Link),
    ("content/*:web_search_result/encrypted_content", Opaque),
    ("content/content/source:base64/data", Opaque),
];
/// Each opens with the types of block in which it holds.
const ASSISTANT_BLOCK: Table = &[
    (":thinking|compaction", Signed),
    (":compaction/encrypted_content", Opaque),
    (":redacted_thinking/data", Opaque),
    (":tool_use|server_tool_use|mcp_tool_use/input", Arguments),
];

pub(super) struct MessagesFormat;

impl WireFormat for MessagesFormat {
    fn request_places(&self) -> &'static Places {
        static PLACES: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[
                ("$", REQUEST),
                ("$/messages/*/content/*", BLOCK),
                ("$/messages/*/content/*:tool_result|mcp_tool_result/content/*", BLOCK),
                ("$/messages/*:assistant|message/content/*", ASSISTANT_BLOCK),
            ])
        });
        &PLACES
    }

    fn answer_places(&self) -> &'static Places {
        static PLACES: LazyLock<Places> = LazyLock::new(|| {
            Places::new(&[
                ("$", ANSWER),
                ("$:message_start/message", ANSWER),
                ("$:content_block_delta|message_delta", EVENT),
                ("$/content/*", BLOCK),
                ("$/content/*", ASSISTANT_BLOCK),
                ("$:content_block_start/content_block", BLOCK),
                ("$:content_block_start/content_block", ASSISTANT_BLOCK),
            ])
        });
        &PLACES
    }

    fn ask_for_usage(&self, _: &mut Value) {}

    fn summarize(&self, answer: &Value, report: &mut AnswerSummary) {
        report.part(&answer["content"]);
    }

    fn pieces(&self, event: &Value) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let (place, delta) = ((index(event, &["index"]), NO_INDEX), &event["delta"]);
        let mut add = |holder: &str, Leaf { pointer, field }| {
            let carries = match (field.as_str(), delta["type"].as_str()) {
                ("/text", _) => Carries::Text,
                ("/partial_json", Some("input_json_delta")) => Carries::JsonArguments,
                // Its signature follows, and a compaction comes whole.
                ("/thinking", Some("thinking_delta")) | ("/content", Some("compaction_delta")) => {
                    return;
                }
                _ => Carries::Other,
            };
            let (thread, pointer) =
                (Thread { place, field, carries }, format!("/{holder}{pointer}"));
            pieces.push(Piece { thread, pointer, owner: String::new() });
        };
        if event["content_block"]["text"].is_string() {
            add("content_block", Leaf { pointer: "/text".into(), field: "/text".into() });
        }
        if event["type"] == "content_block_delta" {
            leaves(delta).into_iter().for_each(|leaf| add("delta", leaf));
        }
        pieces
    }

    fn carrier(&self, event: &Value, piece: &Piece) -> (Value, String) {
        // The text may have begun in the event that opens its block.
        let plain = || (json!({"type": "text_delta", "text": ""}), "/text".into());
        let (delta, pointer) = piece.skeleton(event).unwrap_or_else(plain);
        let event =
            json!({"type": "content_block_delta", "index": piece.thread.place.0, "delta": delta});
        (event, format!("/delta{pointer}"))
    }

    fn closes(&self, event: &Value, thread: &Thread) -> bool {
        event["type"] == "message_stop"
            || event["type"] == "content_block_stop" && index(event, &["index"]) == thread.place.0
    }

    fn report_calls(&self, event: &Value, report: &mut AnswerSummary) {
        if event["type"] == "content_block_start" {
            report.call((index(event, &["index"]), NO_INDEX), &event["content_block"]);
        }
    }

    fn follow(&self, event: &Value, progress: &mut AnswerProgress, _: &mut AnswerSummary) {
        progress.has_stopped |= event["type"] == "message_delta" && event["usage"].is_object();
        progress.has_ended |= event["type"] == "message_stop";
    }

    fn break_off(&self, error: Value, _: &AnswerProgress) -> String {
        sse::event(&error) + &sse::event(&json!({"type": "message_stop"}))
    }
}

/// Anthropic counts cached input apart from the rest. Its main count is only of the model that
/// answered, and may lack some of the `iterations`, such as an advisor's or a compaction's.
pub(super) fn usage(given: &Value) -> Option<Usage> {
    given["input_tokens"].as_u64().and(given["output_tokens"].as_u64())?;
    let sum = |name: &str| {
        let (mut answering, mut others) = (0_u64, 0_u64);
        for iteration in items(&given["iterations"]) {
            let is_answer =
                matches!(iteration["type"].as_str(), Some("message" | "fallback_message"));
            let total = if is_answer { &mut answering } else { &mut others };
            *total = total.saturating_add(iteration[name].as_u64().unwrap_or(0));
        }
        answering.max(given[name].as_u64().unwrap_or(0)).saturating_add(others)
    };
    let (cache_read, cache_write) =
        (sum("cache_read_input_tokens"), sum("cache_creation_input_tokens"));
    let input = sum("input_tokens").saturating_add(cache_read).saturating_add(cache_write);
    Some(Usage { input, output: sum("output_tokens"), cache_read, cache_write })
}
