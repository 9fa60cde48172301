//! One literal or regex from a policy, checked and ready to search with.

use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use doorward_value::Value;
use regex_automata::meta::{self, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::Hir;
use regex_syntax::hir::literal::{ExtractKind, Extractor};

use super::json;
use super::target::Target;

const MAX_SOURCE_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 10 << 20;
/// This also bounds how many keywords can end at one byte of a text.
const MAX_KEYWORD_BYTES: usize = 48;

/// A literal or a regex that never matches the empty string. Cheap to clone.
#[derive(Clone)]
pub struct Pattern {
    source: Arc<str>,
    searcher: Searcher,
}

#[derive(Clone)]
enum Searcher {
    Literal(AhoCorasick),
    // A cloned `Regex` would start again with empty caches.
    Regex { regex: Arc<Regex>, anchored: bool },
}

/// Why a pattern was refused. The message never repeats the pattern, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    /// Empty, or only white space.
    #[error("the pattern is blank")]
    Blank,
    /// Not a regex that the `regex` crate accepts.
    #[error("invalid regex: {0}")]
    Invalid(String),
    /// Too long as written, or too big once compiled.
    #[error("the pattern is too large")]
    TooLarge,
    /// It could match without covering any text.
    #[error("the regex can match the empty string")]
    MatchesEmpty,
}

impl Pattern {
    /// Matches this text, ignoring ASCII case.
    pub fn literal(text: &str) -> Result<Self, PatternError> {
        check_source(text)?;
        let searcher = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build([text])
            .map_err(|_| PatternError::TooLarge)?;
        Ok(Self { source: text.into(), searcher: Searcher::Literal(searcher) })
    }

    /// Matches a regex in the syntax of the `regex` crate.
    pub fn regex(source: &str) -> Result<Self, PatternError> {
        check_source(source)?;
        let hir = parse(source)?;
        let regex = Regex::builder()
            .configure(lean_regex().nfa_size_limit(Some(MAX_COMPILED_BYTES)))
            .build_from_hir(&hir)
            .map_err(|_| PatternError::TooLarge)?;
        let anchored = hir.properties().look_set().contains_anchor();
        let searcher = Searcher::Regex { regex: Arc::new(regex), anchored };
        Ok(Self { source: source.into(), searcher })
    }

    /// Its own text, if that gives away something that it matches, as every literal does.
    pub fn telling_source(&self) -> Option<&str> {
        self.found_in(&self.source).then_some(&self.source)
    }

    /// Whether the pattern matches anywhere in the text.
    pub fn found_in(&self, text: &str) -> bool {
        match &self.searcher {
            Searcher::Literal(searcher) => {
                text.len() >= self.source.len() && searcher.is_match(text)
            }
            Searcher::Regex { regex, .. } => regex.is_match(text),
        }
    }

    /// Whether the pattern matches in any string, key or number, or in JSON held inside a string.
    pub fn found_in_json(&self, value: &Value) -> bool {
        json::found_in(self, value)
    }

    /// Every match holds one of these, in some ASCII case. Empty if there is no such list.
    pub(super) fn keywords(&self) -> Vec<Vec<u8>> {
        let hir = match self.searcher {
            Searcher::Literal(_) => Hir::literal(self.source.as_bytes()),
            Searcher::Regex { .. } => parse(&self.source).unwrap_or_else(|_| Hir::empty()),
        };
        let mut extractor = Extractor::new();
        extractor.limit_literal_len(MAX_KEYWORD_BYTES).limit_class(5).limit_total(32);
        let ends = [ExtractKind::Prefix, ExtractKind::Suffix];
        let ends = ends.into_iter().map(|end| extractor.kind(end).extract(&hir));
        let best =
            ends.filter(|it| it.min_literal_len() > Some(0)).max_by_key(|it| it.min_literal_len());
        let literals = best.iter().filter_map(|it| it.literals()).flatten();
        literals.map(|literal| literal.as_bytes().to_vec()).collect()
    }

    pub(super) fn target(&self) -> Result<Target, PatternError> {
        Ok(match self.searcher {
            Searcher::Literal(_) => Target::caseless(&self.source),
            Searcher::Regex { .. } => Target::new(parse(&self.source)?),
        })
    }
}

impl json::Search for Pattern {
    fn finds(&self, _key: &str, text: &str) -> bool {
        self.found_in(text)
    }

    fn is_anchored(&self) -> bool {
        matches!(self.searcher, Searcher::Regex { anchored: true, .. })
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.searcher {
            Searcher::Literal(_) => "Literal",
            Searcher::Regex { .. } => "Regex",
        };
        f.debug_tuple(kind).field(&self.source).finish()
    }
}

/// Leaves out the engines that cost most to build: nothing here asks for capture groups.
pub(super) fn lean_regex() -> meta::Config {
    Regex::config().which_captures(WhichCaptures::Implicit).onepass(false).dfa(false)
}

pub(super) fn parse(source: &str) -> Result<Hir, PatternError> {
    let hir = regex_syntax::parse(source).map_err(|error| {
        // The error's own text spans several lines and quotes the pattern.
        PatternError::Invalid(match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            _ => "unsupported syntax".into(),
        })
    })?;
    match hir.properties().minimum_len() {
        Some(0) => Err(PatternError::MatchesEmpty),
        Some(_) => Ok(hir),
        None => Err(PatternError::Invalid("a character class matches nothing".into())),
    }
}

fn check_source(source: &str) -> Result<(), PatternError> {
    if source.trim().is_empty() {
        return Err(PatternError::Blank);
    }
    if source.len() > MAX_SOURCE_BYTES {
        return Err(PatternError::TooLarge);
    }
    Ok(())
}
