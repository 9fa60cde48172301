//! Hiding the literals under `redact` in a policy's own text, which the ledger's readers get.

use std::cmp::Reverse;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use doorward_content::{Pattern, Redaction};
use granit_parser::{Event, Parser};

use super::Policy;

/// A stand-in is this and then [`STAND_IN_BYTES`] in hex, which is plain text anywhere in YAML.
pub const STAND_IN_PREFIX: &str = "REDACTED_";
pub const STAND_IN_BYTES: usize = 12;
/// A shorter literal is left inside longer words, where the other letters would give it away.
const HIDDEN_WITHIN_WORDS: usize = 5;

/// Finds a policy's literals.
pub struct Literals(Option<AhoCorasick>);

impl Policy {
    pub fn literals(&self) -> Literals {
        let texts: Vec<_> = self
            .redact
            .iter()
            .filter_map(Redaction::pattern)
            .filter_map(Pattern::telling_source)
            .collect();
        let finder = || AhoCorasick::builder().ascii_case_insensitive(true).build(&texts);
        Literals((!texts.is_empty()).then(|| finder().expect("the size of a policy is bounded")))
    }

    /// Whether its text was copied from the record, and so has lost what it should mask.
    pub fn has_stand_ins(&self) -> bool {
        let mut rests =
            self.sources.files.iter().flat_map(|file| file.text.split(STAND_IN_PREFIX).skip(1));
        rests.any(|rest| rest.get(..2 * STAND_IN_BYTES).is_some_and(|tag| hex::decode(tag).is_ok()))
    }
}

impl Literals {
    /// `yaml` with what `stand_in` gives in place of each literal, in comments and rules too.
    pub fn hide(&self, yaml: &str, stand_in: &mut impl FnMut(&str) -> String) -> String {
        if self.0.is_none() {
            return yaml.to_owned();
        }
        let mut places = self.places(yaml);
        // A value that spells a literal with escapes, or over several lines, is hidden whole.
        for (event, span) in Parser::new_from_str(yaml).map_while(Result::ok) {
            if let (Event::Scalar { value, .. }, Some(written)) = (event, span.slice(yaml))
                && self.places(&value).len() > self.places(written).len()
            {
                places.extend(span.byte_range());
            }
        }
        places.sort_by_key(|place| (place.start, Reverse(place.end)));
        let (mut hidden, mut done) = (String::new(), 0);
        for Range { start, end } in places {
            if end > done {
                let start = start.max(done);
                hidden += &yaml[done..start];
                hidden += &stand_in(&yaml[start..end]);
                done = end;
            }
        }
        hidden + &yaml[done..]
    }

    fn places(&self, text: &str) -> Vec<Range<usize>> {
        let joins = |at: usize| {
            let pair = at.checked_sub(1).and_then(|before| text.as_bytes().get(before..=at));
            pair.is_some_and(|pair| pair.iter().all(u8::is_ascii_alphanumeric))
        };
        let found = self.0.iter().flat_map(|finder| finder.find_overlapping_iter(text));
        found
            .filter(|it| it.len() >= HIDDEN_WITHIN_WORDS || !joins(it.start()) && !joins(it.end()))
            .map(|it| it.range())
            .collect()
    }
}
