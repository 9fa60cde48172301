//! One search that rules out most of many patterns, which would otherwise each read the whole value.

use std::cell::{Cell, LazyCell};

use aho_corasick::AhoCorasick;
use doorward_value::Value;
use indexmap::IndexSet;

use super::{Pattern, json};

/// Fewer patterns are searched for faster one by one.
const MIN_PATTERNS: usize = 8;

#[derive(Debug, Default)]
pub struct Sieve {
    searcher: Option<AhoCorasick>,
    /// For each pattern, the numbers of its keywords. Empty if it cannot be ruled out.
    keywords: Vec<Vec<usize>>,
}

impl Sieve {
    /// Patterns are known by their positions. One that is `None` is never ruled out.
    pub fn new<'a>(patterns: impl Iterator<Item = Option<&'a Pattern>>) -> Self {
        let mut distinct = IndexSet::<_, foldhash::fast::RandomState>::default();
        let mut number = |keyword: Vec<u8>| distinct.insert_full(keyword.to_ascii_lowercase()).0;
        let keywords: Vec<Vec<_>> = patterns
            .map(|it| it.into_iter().flat_map(Pattern::keywords).map(&mut number).collect())
            .collect();
        if keywords.iter().filter(|its| !its.is_empty()).count() < MIN_PATTERNS {
            return Self::default();
        }
        let searcher = AhoCorasick::builder().ascii_case_insensitive(true).build(distinct).ok();
        Self { searcher, keywords }
    }

    /// Tells whether the pattern at a position may be found in any of `values`.
    /// They are read once, when that is first needed.
    pub fn sift(&self, values: &[&Value]) -> impl Fn(usize) -> bool {
        let seen = LazyCell::new(move || {
            let searcher = self.searcher.as_ref()?;
            let seen = vec![Cell::new(false); searcher.patterns_len()];
            let sifting = Sifting { searcher, seen };
            for value in values {
                json::found_in(&sifting, value);
            }
            Some(sifting.seen)
        });
        move |position| match self.keywords.get(position).filter(|its| !its.is_empty()) {
            Some(its) => seen.as_ref().is_none_or(|seen| its.iter().any(|&it| seen[it].get())),
            None => true,
        }
    }
}

/// Notes each keyword, and claims to find nothing, so that the walk goes on to the end.
struct Sifting<'a> {
    searcher: &'a AhoCorasick,
    seen: Vec<Cell<bool>>,
}

impl json::Search for Sifting<'_> {
    fn finds(&self, _key: &str, text: &str) -> bool {
        for found in self.searcher.find_overlapping_iter(text) {
            self.seen[found.pattern()].set(true);
        }
        false
    }

    fn is_anchored(&self) -> bool {
        false
    }
}
