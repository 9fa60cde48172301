//! The providers' formats. Each is one module, and the rest of the door knows them only by [`WireFormat`].

mod chat;
mod delta;
mod messages;
mod responses;
mod thread;

use doorward_policy::model::{Endpoint, Usage};
use doorward_value::Value;

pub(super) use self::thread::{Carries, Piece, Thread};
use super::places::Places;
use super::report::AnswerSummary;

pub(super) const DONE: &str = "[DONE]";

/// One shape of requests, answers and streams.
pub(super) trait WireFormat: Sync {
    fn request_places(&self) -> &'static Places;

    /// In a whole answer, or in one event of a stream.
    fn answer_places(&self) -> &'static Places;

    /// Has the provider give its count, if it would not.
    fn ask_for_usage(&self, request: &mut Value);

    /// Notes the text and the tool calls of a whole answer.
    fn summarize(&self, answer: &Value, report: &mut AnswerSummary);

    /// The pieces of text in an event.
    fn pieces(&self, event: &Value) -> Vec<Piece>;

    /// An event that can carry the last of `piece`'s thread and nothing else, with a pointer to the
    /// place for it. `event` is the one in which the thread began, without its pieces.
    fn carrier(&self, event: &Value, piece: &Piece) -> (Value, String);

    /// Whether no more of `thread` can follow `event`.
    fn closes(&self, event: &Value, thread: &Thread) -> bool;

    /// Notes the tool calls that `event` begins.
    fn report_calls(&self, event: &Value, report: &mut AnswerSummary);

    /// Takes in what a masked event says of the answer as a whole.
    fn follow(&self, event: &Value, progress: &mut AnswerProgress, report: &mut AnswerSummary);

    /// The event for `error`, which is a refusal's body, and then the terminator.
    fn break_off(&self, error: Value, progress: &AnswerProgress) -> String;
}

/// How far a stream has come.
#[derive(Default)]
pub(super) struct AnswerProgress {
    /// The model has said why it stopped.
    pub has_stopped: bool,
    pub has_ended: bool,
    /// Any count that the stream gives is of the whole call.
    pub counts_once: bool,
    /// Where events are numbered, the next one's number.
    pub sequence: u64,
    /// What the first event said of the answer.
    pub opening: Value,
    /// The model goes on even if the stream is closed.
    pub is_background: bool,
}

pub(super) fn of(endpoint: Endpoint) -> &'static dyn WireFormat {
    match endpoint {
        Endpoint::Chat | Endpoint::Embeddings => &chat::ChatFormat,
        Endpoint::Messages | Endpoint::CountTokens => &messages::MessagesFormat,
        Endpoint::Responses | Endpoint::Compact | Endpoint::InputTokens | Endpoint::Stored => {
            &responses::ResponsesFormat
        }
    }
}

/// A provider's count. One that lacks a figure is no count at all, which is not the same as zero.
pub(super) fn usage(endpoint: Endpoint, given: &Value) -> Option<Usage> {
    match endpoint {
        Endpoint::Chat => openai_usage(given, "prompt_tokens", "completion_tokens"),
        Endpoint::Embeddings => {
            Some(Usage { input: given["prompt_tokens"].as_u64()?, ..Usage::default() })
        }
        Endpoint::Messages => messages::usage(given),
        Endpoint::Responses | Endpoint::Compact | Endpoint::Stored => {
            openai_usage(given, "input_tokens", "output_tokens")
        }
        Endpoint::CountTokens | Endpoint::InputTokens => None,
    }
}

fn openai_usage(given: &Value, input: &str, output: &str) -> Option<Usage> {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let (details, input) = (&given[&format!("{input}_details")], given[input].as_u64()?);
    Some(Usage {
        input,
        // Some providers count reasoning only in the total.
        output: given[output].as_u64()?.max(count(&given["total_tokens"]).saturating_sub(input)),
        cache_read: count(&details["cached_tokens"]),
        cache_write: count(&details["cache_write_tokens"]),
    })
}
