//! Searching as Python's `re` does, in linear time wherever the pattern and the text allow.

use std::sync::{LazyLock, OnceLock};

use super::condition::ConditionResult;
use super::python::{Translation, TranslationOptions};

const MAX_COMPILED_BYTES: usize = 64 << 20;
/// Each place in the text where no match starts counts too.
const MAX_BACKTRACKS: usize = 4_000_000;
/// Up to this length, even a search that takes quadratic time ends soon.
const MAX_UNCOUNTED_BYTES: usize = 32 << 10;

/// Characters that are part of a word to Python or to the linear engine, but not to both.
static DISPUTED: LazyLock<regex::Regex> =
    LazyLock::new(|| regex::Regex::new(r"[\w~~[\p{L}\p{N}_]]").expect("the class is valid"));

#[derive(Debug)]
pub(super) struct PythonRegex {
    translation: Translation,
    /// One for each spelling. Few texts need any but the first, so those compile on demand.
    engines: [OnceLock<Result<Engine, String>>; 8],
    /// What the author meant, if double quotes turned a `\b` into a backspace.
    meant: Option<Box<PythonRegex>>,
}

impl PythonRegex {
    pub fn new(text: &str) -> Result<Self, String> {
        let meant = text.contains('\u{8}').then(|| Self::new(&text.replace('\u{8}', r"\b")));
        let pattern = Self {
            translation: Translation::new(text)?,
            engines: Default::default(),
            meant: meant.transpose()?.map(Box::new),
        };
        pattern.engine(TranslationOptions::default()).as_ref()?;
        Ok(pattern)
    }

    pub fn search(&self, text: &str) -> ConditionResult {
        let python_boundaries =
            self.translation.has_boundary() && !text.is_ascii() && DISPUTED.is_match(text);
        let search = |end_before_newline| {
            let spelling =
                TranslationOptions { python_boundaries, end_before_newline, counted: false };
            let counted = text.len() > MAX_UNCOUNTED_BYTES && self.translation.backtracks(spelling);
            let engine = self.engine(TranslationOptions { counted, ..spelling }).as_ref();
            let found = engine.ok().and_then(|engine| engine.is_match(text));
            found.map_or(
                ConditionResult::Error("is too costly to search with the rule's pattern"),
                ConditionResult::from,
            )
        };
        let mut answer = search(false);
        if text.ends_with('\n') && self.translation.has_end() {
            answer = answer.agreed(search(true), "ends in a line break");
        }
        match &self.meant {
            Some(meant) => {
                answer.agreed(meant.search(text), "fits what the rule's pattern was meant to be")
            }
            None => answer,
        }
    }

    fn engine(&self, spelling: TranslationOptions) -> &Result<Engine, String> {
        let flags = [spelling.python_boundaries, spelling.end_before_newline, spelling.counted];
        let slot = flags.into_iter().fold(0, |slot, flag| 2 * slot + usize::from(flag));
        self.engines[slot].get_or_init(|| {
            Engine::new(&self.translation.spell(spelling), self.translation.backtracks(spelling))
        })
    }
}

#[derive(Debug)]
enum Engine {
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
}

impl Engine {
    fn new(text: &str, backtracks: bool) -> Result<Self, String> {
        if backtracks {
            let mut builder = fancy_regex::RegexBuilder::new(text);
            builder.backtrack_limit(MAX_BACKTRACKS).delegate_size_limit(MAX_COMPILED_BYTES);
            return builder.build().map(Self::Backtracking).map_err(|error| error.to_string());
        }
        let regex = regex::RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
        regex.map(Self::Linear).map_err(|_| "it is too large".to_owned())
    }

    /// `None` if the search was given up.
    fn is_match(&self, text: &str) -> Option<bool> {
        match self {
            Self::Linear(regex) => Some(regex.is_match(text)),
            Self::Backtracking(regex) => regex.is_match(text).ok(),
        }
    }
}
