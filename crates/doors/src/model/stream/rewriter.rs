//! Masks a stream event by event. An event that needs no change passes byte for byte.

use std::mem;

use doorward_content::Restoring;
use doorward_policy::model::Endpoint;
use doorward_value::{Map, Value, json};

use super::held::Held;
use crate::model::format::{self, AnswerProgress, Carries, DONE, Piece, Thread, WireFormat};
use crate::model::mask::{Masker, drop_logprobs};
use crate::model::refusal::ModelError;
use crate::model::report::AnswerSummary;
use crate::model::spelling::respell;
use crate::sse::{self, Splitter};

/// Of one event, and of the arguments that are waiting to be whole.
const MAX_HELD_BYTES: usize = 32 << 20;
const MAX_OPEN_THREADS: usize = 1024;
const TOO_MANY_THREADS: &str = "too many parts of the stream are open at once";
const MAX_USAGE_MEMBERS: usize = 64;

pub(super) struct Rewriter {
    endpoint: Endpoint,
    format: &'static dyn WireFormat,
    masker: Masker,
    wants_usage: bool,
    splitter: Splitter,
    open: Vec<OpenThread>,
    report: AnswerSummary,
    /// The provider's count so far. Anthropic gives it in two parts.
    usage: Map,
    progress: AnswerProgress,
    /// The provider's own error event.
    error: Option<String>,
    /// How many numbered events were added.
    added: u64,
}

struct OpenThread {
    thread: Thread,
    held: Held,
    restoring: Restoring,
    carrier: (Value, String),
}

impl OpenThread {
    /// What the client gets of text that has been masked and released.
    fn restore(&mut self, masker: &Masker, released: String, is_last: bool) -> String {
        if masker.originals.is_empty() || self.thread.is_reasoning() {
            released
        } else if self.thread.carries == Carries::JsonArguments {
            masker.restore_arguments(&released).into_owned()
        } else {
            let mut restored = self.restoring.push(&masker.originals, &released);
            restored.extend(is_last.then(|| self.restoring.finish(&masker.originals)));
            restored
        }
    }
}

impl Rewriter {
    pub fn new(endpoint: Endpoint, masker: Masker, wants_usage: bool) -> Self {
        Self {
            endpoint,
            format: format::of(endpoint),
            masker,
            wants_usage,
            splitter: Splitter::default(),
            open: Vec::new(),
            report: AnswerSummary::default(),
            usage: Map::new(),
            progress: AnswerProgress::default(),
            error: None,
            added: 0,
        }
    }

    /// Takes the provider's next bytes, and gives what the client may now have.
    pub fn push(&mut self, bytes: &[u8]) -> Result<String, &'static str> {
        let mut output = String::new();
        for event in self.splitter.push(bytes) {
            self.event(&event, &mut output)?;
            if self.open.len() > MAX_OPEN_THREADS {
                return Err(TOO_MANY_THREADS);
            } else if self.usage.len() > MAX_USAGE_MEMBERS {
                return Err("its count of tokens has too many parts");
            }
        }
        if self.held_bytes() > MAX_HELD_BYTES {
            return Err("an event or a tool call's arguments are too long");
        }
        Ok(self.masker.without_key(output))
    }

    /// What has arrived, and cannot be passed on yet.
    pub fn held_bytes(&self) -> usize {
        self.open.iter().map(|open| open.held.bytes()).sum::<usize>()
            + self.splitter.pending_bytes()
    }

    /// The provider has closed. If the answer was cut short, what is held back is never sent.
    pub fn finish(&mut self) -> Result<String, &'static str> {
        let output =
            if self.splitter.pending_bytes() > 0 { self.push(b"\n\n")? } else { String::new() };
        let is_whole = self.progress.has_ended
            || self.error.is_some()
            || self.progress.has_stopped && self.open.is_empty();
        is_whole.then_some(output).ok_or("the stream ended early")
    }

    pub fn has_ended(&self) -> bool {
        self.progress.has_ended
    }

    /// The id of the answer, if the provider works on it in the background.
    pub fn background_id(&self) -> Option<&str> {
        self.progress.opening["id"].as_str().filter(|_| self.progress.is_background)
    }

    /// What to record, and the code and words of the provider's error if it sent one.
    pub fn conclude(&mut self) -> (AnswerSummary, Option<(String, String)>) {
        let mut report = mem::take(&mut self.report);
        report.id = report.id.or(self.progress.opening["id"].as_str().map(str::to_owned));
        // Until the end, a count may be only of the start.
        if self.progress.has_stopped || self.error.is_none() && self.progress.counts_once {
            report.usage = format::usage(self.endpoint, &mem::take(&mut self.usage).into());
        }
        (report, self.error.take().map(|words| ("provider_error".to_owned(), words)))
    }

    /// An error event, and then the format's terminator.
    pub fn refuse(&self, refusal: &ModelError) -> String {
        let error = refusal.body(self.endpoint.api());
        self.masker.without_key(self.format.break_off(error, &self.progress))
    }

    fn event(&mut self, written: &str, output: &mut String) -> Result<(), &'static str> {
        let data = sse::data(written);
        if data.starts_with(DONE) {
            if self.error.is_none() {
                self.close(|_| true, output);
            }
            self.progress.has_ended = true;
            *output += written;
            return Ok(());
        }
        let Ok(mut event @ Value::Object(_)) = json::parse(data.as_bytes()) else {
            *output += &self.masker.plain(written);
            return Ok(());
        };
        let mut changed = self.mask(&mut event)?;
        let format = self.format;
        self.close(|thread| format.closes(&event, thread), output);
        if let Some(number) = event["sequence_number"].as_u64() {
            let number = number.saturating_add(self.added);
            (event["sequence_number"], self.progress.sequence) =
                (number.into(), number.saturating_add(1));
            changed |= self.added > 0;
        }
        self.note(&event);
        changed |= self.masker.restore(&mut event);
        // A client that did not ask for the count may expect a choice in every chunk.
        let is_count =
            event["usage"].is_object() && event["choices"].as_array().is_some_and(Vec::is_empty);
        if is_count && !self.wants_usage {
            return Ok(());
        }
        if changed {
            *output += &sse::with_data(written, &respell(&data, &event));
        } else {
            *output += written;
        }
        Ok(())
    }

    /// Masks `event`, with each piece replaced by what its thread releases. Says whether it changed.
    fn mask(&mut self, event: &mut Value) -> Result<bool, &'static str> {
        let pieces = self.format.pieces(event);
        if pieces.len() > MAX_OPEN_THREADS {
            return Err(TOO_MANY_THREADS);
        }
        let take = |piece: Piece| match event.pointer_mut(&piece.pointer) {
            Some(Value::String(text)) => (piece, mem::take(text)),
            _ => (piece, String::new()),
        };
        let pieces: Vec<_> = pieces.into_iter().map(take).collect();
        let mut changed = self.masker.answer(event);
        self.format.report_calls(event, &mut self.report);
        for (piece, _) in &pieces {
            if !self.open.iter().any(|open| open.thread == piece.thread) {
                self.open.push(OpenThread {
                    thread: piece.thread.clone(),
                    held: Held::new(&self.masker, piece.thread.carries),
                    restoring: Restoring::default(),
                    carrier: self.format.carrier(event, piece),
                });
            }
        }
        for (Piece { thread, pointer, owner }, text) in pieces {
            let Some(open) = self.open.iter_mut().find(|it| it.thread == thread) else {
                continue;
            };
            let (mut released, is_last) =
                (open.held.push(&text), self.format.closes(event, &thread));
            released.extend(is_last.then(|| open.held.finish()));
            thread.report(&mut self.report, &released);
            let released = open.restore(&self.masker, released, is_last);
            if released != text {
                changed = true;
                event.pointer_mut(&format!("{owner}/logprobs")).into_iter().for_each(drop_logprobs);
            }
            if let Some(place) = event.pointer_mut(&pointer) {
                *place = released.into();
            }
        }
        Ok(changed)
    }

    /// Sends, in events of their own, what the threads that are over still hold.
    fn close(&mut self, is_over: impl Fn(&Thread) -> bool, output: &mut String) {
        for mut open in self.open.extract_if(.., |it| is_over(&it.thread)) {
            let rest = open.held.finish();
            open.thread.report(&mut self.report, &rest);
            let rest = open.restore(&self.masker, rest, true);
            let (mut event, pointer) = open.carrier;
            let Some(place) = event.pointer_mut(&pointer).filter(|_| !rest.is_empty()) else {
                continue;
            };
            *place = rest.into();
            if let Some(number) = event.get_mut("sequence_number") {
                *number = self.progress.sequence.into();
                (self.progress.sequence, self.added) =
                    (self.progress.sequence.saturating_add(1), self.added + 1);
            }
            *output += &sse::event(&event);
        }
    }

    /// Follows the count, and how far the answer has come.
    fn note(&mut self, event: &Value) {
        for holder in [event, &event["message"], &event["response"]] {
            let counts =
                holder["usage"].as_object().into_iter().flatten().filter(|(_, it)| !it.is_null());
            self.usage.extend(counts.map(|(name, count)| (name.clone(), count.clone())));
        }
        self.format.follow(event, &mut self.progress, &mut self.report);
        let flat = Some(event).filter(|event| event["type"] == "error");
        let nested =
            [&event["error"], &event["response"]["error"]].into_iter().find(|it| !it.is_null());
        if let Some(error) = nested.or(flat) {
            self.error = Some(self.masker.without_key(error.to_string()));
        }
    }
}
