//! The part of a streamed string that cannot be released yet.

use std::mem;
use std::sync::Arc;

use doorward_content::{Redactor, Stream};
use doorward_value::Value;
use serde::de::IgnoredAny;

use crate::model::format::Carries;
use crate::model::mask::{Masker, mask_arguments};

pub(super) enum Held {
    /// Only what might still become a match.
    Text(Stream),
    /// A tool call's arguments, until they are whole. Nothing can run before then, and only whole
    /// JSON can be matched decoded and stay valid.
    Json(PartialArguments),
}

pub(super) struct PartialArguments {
    redactor: Arc<Redactor>,
    text: String,
    depth: i64,
    in_string: bool,
    escaped: bool,
}

impl Held {
    pub fn new(masker: &Masker, carries: Carries) -> Self {
        let redactor = match carries {
            Carries::Text | Carries::Other => masker.redactor.clone(),
            Carries::Arguments | Carries::JsonArguments => masker.for_arguments.clone(),
        };
        if carries != Carries::JsonArguments {
            return Self::Text(Stream::new(redactor));
        }
        Self::Json(PartialArguments {
            redactor,
            text: String::new(),
            depth: 0,
            in_string: false,
            escaped: false,
        })
    }

    /// Takes the next piece, and gives what may now be sent.
    pub fn push(&mut self, piece: &str) -> String {
        match self {
            Self::Text(stream) => stream.push(piece),
            Self::Json(arguments) => match arguments.is_completed_by(piece) {
                true => self.finish(),
                false => String::new(),
            },
        }
    }

    pub fn finish(&mut self) -> String {
        match self {
            Self::Text(stream) => stream.finish(),
            Self::Json(arguments) => {
                let mut text = Value::String(mem::take(&mut arguments.text));
                mask_arguments(&arguments.redactor, &mut text);
                text.as_str().unwrap_or_default().to_owned()
            }
        }
    }

    /// Of arguments. Text has a small bound of its own.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(_) => 0,
            Self::Json(arguments) => arguments.text.len(),
        }
    }
}

impl PartialArguments {
    fn is_completed_by(&mut self, piece: &str) -> bool {
        self.text += piece;
        for byte in piece.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => self.depth -= 1,
                _ => {}
            }
        }
        self.depth == 0
            && piece.ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.text).is_ok()
    }
}
