//! Finds, at speed, the few places where a match might start. It may name too many, never too few.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, HirKind};

use super::pattern::{PatternError, lean_regex};
use super::target::{MAX_KEYWORD_BYTES, Opening, Place, Target, possible_bytes};

/// Whether the text at hand is all there is.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Final,
    MoreToCome,
}

/// One finder for each kind of `Opening`. Caseless keywords are kept apart because they would
/// cost the others their vectorised search.
pub struct Leads([Option<Finder>; 3]);

enum Finder {
    Keywords(AhoCorasick),
    Loose { regex: Regex, alphabet: Box<[bool; 256]> },
}

/// A walk through the leads of one text, in which no finder covers the same ground twice.
pub struct Cursor<'a> {
    leads: &'a Leads,
    text: &'a [u8],
    ending: Ending,
    upcoming: [Range<usize>; 3],
}

impl Leads {
    pub fn new(targets: &[Target]) -> Result<Self, PatternError> {
        let (mut exact, mut caseless, mut loose) = (Vec::new(), Vec::new(), Vec::new());
        for target in targets {
            match &target.opening {
                Opening::OneOf(keywords) => exact.extend(keywords),
                Opening::Caseless(text) => {
                    caseless.push(&text[..text.len().min(MAX_KEYWORD_BYTES)])
                }
                Opening::Loose => loose.push(&target.hir),
            }
        }
        // A keyword that extends another adds no leads.
        exact.sort_unstable();
        exact.dedup_by(|longer, shorter| longer.starts_with(shorter));
        Ok(Self([
            (!exact.is_empty()).then(|| Finder::keywords(&exact, false)).transpose()?,
            (!caseless.is_empty()).then(|| Finder::keywords(&caseless, true)).transpose()?,
            (!loose.is_empty()).then(|| Finder::loose(&loose)).transpose()?,
        ]))
    }

    pub fn cursor<'a>(&'a self, text: &'a [u8], ending: Ending) -> Cursor<'a> {
        Cursor { leads: self, text, ending, upcoming: Default::default() }
    }
}

impl Cursor<'_> {
    /// The first lead at or after `from`, or else the length of the text. `from` must not go back.
    pub fn next(&mut self, from: usize) -> usize {
        let mut lead = match self.ending {
            Ending::Final => self.text.len(),
            // The last few bytes may be the start of a keyword.
            Ending::MoreToCome => self.text.len().saturating_sub(MAX_KEYWORD_BYTES - 1),
        };
        for (finder, upcoming) in self.leads.0.iter().zip(&mut self.upcoming) {
            let Some(finder) = finder else { continue };
            if upcoming.end <= from {
                *upcoming = finder.find(self.text, from, self.ending);
            }
            lead = lead.min(upcoming.start);
        }
        lead.max(from)
    }
}

impl Finder {
    fn keywords(keywords: &[impl AsRef<[u8]>], caseless: bool) -> Result<Self, PatternError> {
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .ascii_case_insensitive(caseless)
            .build(keywords)
            .map(Self::Keywords)
            .map_err(|_| PatternError::TooLarge)
    }

    fn loose(hirs: &[&Hir]) -> Result<Self, PatternError> {
        let relaxed: Vec<Hir> = hirs.iter().copied().map(without_unicode_boundaries).collect();
        // With a prefilter, each search may read to the end of the text before it finds a near match.
        let regex = Regex::builder()
            .configure(lean_regex().auto_prefilter(false).nfa_size_limit(None))
            .build_many_from_hir(&relaxed)
            .map_err(|_| PatternError::TooLarge)?;
        let mut alphabet = Box::new([false; 256]);
        for hir in hirs {
            for bytes in possible_bytes(hir, Place::Anywhere).iter() {
                alphabet[usize::from(bytes.start())..=usize::from(bytes.end())].fill(true);
            }
        }
        Ok(Self::Loose { regex, alphabet })
    }

    /// The next stretch of leads; an empty one at the end of the text if there is none.
    fn find(&self, text: &[u8], from: usize, ending: Ending) -> Range<usize> {
        let none = text.len()..text.len();
        match self {
            Self::Keywords(keywords) => keywords
                .find(aho_corasick::Input::new(text).range(from..))
                .map_or(none, |found| found.start()..found.start() + 1),
            Self::Loose { regex, alphabet } => {
                // Asking where a match starts can read far past its end, every time, which is
                // quadratic. So ask where the first one ends, and walk back to a foreign byte.
                let input = regex_automata::Input::new(text).range(from..).earliest(true);
                let end = match (regex.search_half(&input), ending) {
                    (Some(found), _) => found.offset(),
                    (None, Ending::MoreToCome) => text.len(),
                    (None, Ending::Final) => return none,
                };
                let before = text[from..end].iter().rev();
                end - before.take_while(|&&byte| alphabet[usize::from(byte)]).count()..end
            }
        }
    }
}

/// Matches all that `hir` does. The fast engine gives up on `\b` once the text is not ASCII.
fn without_unicode_boundaries(hir: &Hir) -> Hir {
    let each = |parts: &[Hir]| parts.iter().map(without_unicode_boundaries).collect();
    match hir.kind() {
        HirKind::Look(_) if hir.properties().look_set().contains_word_unicode() => Hir::empty(),
        HirKind::Empty | HirKind::Look(_) | HirKind::Literal(_) | HirKind::Class(_) => hir.clone(),
        HirKind::Repetition(outer) => {
            Hir::repetition(outer.with(without_unicode_boundaries(&outer.sub)))
        }
        HirKind::Capture(capture) => without_unicode_boundaries(&capture.sub),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
    }
}
