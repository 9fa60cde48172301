//! Values that were masked before. Once restored, one can turn up again with no label to tell it by.

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::scalar::escaped;
use super::spans::Spans;
use super::{Original, Reach, personal};

/// Exact values to mask wherever they occur in a whole text. A stream does not look for them.
pub struct KnownValues {
    searcher: AhoCorasick,
    reaches: Vec<Reach>,
}

impl KnownValues {
    /// `None` if there are no values.
    pub fn new<'a>(originals: impl IntoIterator<Item = &'a Original>) -> Option<Self> {
        let (mut spellings, mut reaches) = (Vec::new(), Vec::new());
        for Original { text, reach, .. } in originals {
            spellings.push(text.clone());
            spellings.extend(Some(escaped(text)).filter(|it| it != text));
            reaches.resize(spellings.len(), *reach);
        }
        if spellings.is_empty() {
            return None;
        }
        let mut builder = AhoCorasick::builder();
        let searcher = builder.kind(Some(AhoCorasickKind::ContiguousNFA)).build(spellings);
        Some(Self { searcher: searcher.expect("it has room for gigabytes"), reaches })
    }

    /// Personal data counts only for an audience from which some is kept.
    pub(super) fn find(&self, text: &str, with_personal: bool, spans: &mut Spans) {
        for found in self.searcher.find_overlapping_iter(text) {
            let reach = self.reaches[found.pattern()];
            if with_personal || reach != Reach::AnyTool {
                spans.add(found.range(), reach);
            }
        }
    }
}

impl Original {
    /// Whether a detector finds the value with no word beside it.
    pub fn is_plainly_personal(&self) -> bool {
        personal::finds_alone(&self.text)
    }

    /// Whether the value is unlikely to occur by chance, as the password `postgres` would.
    pub fn is_distinctive(&self) -> bool {
        let all = |test: fn(&u8) -> bool| self.text.as_bytes().iter().all(test);
        let least = match () {
            () if all(u8::is_ascii_alphabetic) => 12,
            () if all(u8::is_ascii_digit) => 9,
            () => 6,
        };
        self.text.len() >= least
    }
}
