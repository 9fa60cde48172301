//! A policy's patterns, the credentials that Doorward holds and the built-ins, compiled together.

use std::borrow::Cow;
use std::fmt;
use std::ops::ControlFlow;

use serde_json::Value;

use super::leads::Ending;
use super::matcher::Matcher;
use super::pattern::{Pattern, PatternError};
use super::spans::Spans;
use super::step::Attempts;
use super::target::Target;
use super::{builtin, json};

/// Finds and masks secrets. Build it once and share it between threads.
pub struct Redactor {
    pub(super) matcher: Matcher,
}

impl Redactor {
    /// Masks `patterns`, the built-in patterns, and each of `secrets` in its exact case.
    /// White space around a secret is no part of it, and a blank secret is skipped.
    pub fn new(patterns: &[Pattern], secrets: &[&str]) -> Result<Self, PatternError> {
        let mut targets = builtin::targets()?;
        for pattern in patterns {
            targets.push(pattern.target()?);
        }
        for secret in secrets.iter().map(|secret| secret.trim()).filter(|s| !s.is_empty()) {
            targets.push(Target::exact(secret));
            // Logs and streamed tool-call arguments hold JSON that is never decoded.
            let quoted = Value::from(secret).to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            if escaped != secret {
                targets.push(Target::exact(escaped));
            }
        }
        Ok(Self { matcher: Matcher::new(&targets)? })
    }

    /// Whether the text holds anything to mask.
    pub fn finds(&self, text: &str) -> bool {
        let mut found = false;
        self.matcher.scan(text, 0, Ending::Final, &mut Attempts::default(), |_| {
            found = true;
            ControlFlow::Break(())
        });
        found
    }

    /// Whether any string, key or number holds anything to mask.
    pub fn finds_in_json(&self, value: &Value) -> bool {
        json::found_in(self, value)
    }

    /// The text with one [`MASK`](super::MASK) for each run of matched bytes.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.spans(text).mask(text)
    }

    /// Masks strings, keys and numbers in place, and says whether anything changed. A masked number
    /// becomes a string, keys that would collide are numbered, and JSON inside a string stays valid.
    pub fn mask_json(&self, value: &mut Value) -> bool {
        json::mask(self, value)
    }

    pub(super) fn spans(&self, text: &str) -> Spans {
        let mut spans = Spans::default();
        self.matcher.scan(text, 0, Ending::Final, &mut Attempts::default(), |span| {
            spans.add(span);
            ControlFlow::Continue(())
        });
        spans
    }
}

impl json::Search for Redactor {
    fn finds(&self, text: &str) -> bool {
        self.finds(text)
    }

    fn is_anchored(&self) -> bool {
        self.matcher.is_anchored()
    }

    fn finds_labelled(&self, key: &str, value: &str) -> bool {
        builtin::label_of(key).is_some_and(|label| {
            let line = format!("{label}={value}");
            self.spans(&line).within(label.len() + 1..line.len()).next().is_some()
        })
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
