//! The parts of a text that are to be masked.

use std::borrow::Cow;
use std::ops::Range;

use super::MASK;

/// Byte ranges in order, none of which overlaps or touches another.
#[derive(Default)]
pub struct Spans(Vec<Range<usize>>);

impl Spans {
    /// Merges a span in. Cheap when spans arrive roughly in the order of their ends.
    pub fn add(&mut self, span: Range<usize>) {
        if span.is_empty() {
            return;
        }
        let after = self.0.iter().rposition(|old| old.start <= span.end).map_or(0, |i| i + 1);
        let first =
            self.0[..after].iter().rposition(|old| old.end < span.start).map_or(0, |i| i + 1);
        if first == after {
            return self.0.insert(first, span);
        }
        self.0[first] = self.0[first].start.min(span.start)..self.0[after - 1].end.max(span.end);
        self.0.drain(first + 1..after);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn union(self, other: Self) -> Self {
        let mut all = self.0;
        all.extend(other.0);
        all.sort_by_key(|span| span.end);
        all.into_iter().collect()
    }

    /// The parts that lie in `window`, counted from its start.
    pub fn within(&self, window: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let Range { start, end } = window;
        self.0[self.0.partition_point(|span| span.end <= start)..]
            .iter()
            .take_while(move |span| span.start < end)
            .map(move |span| span.start.max(start) - start..span.end.min(end) - start)
    }

    /// Removes and returns the spans that start at or before `place`.
    pub fn take_through(&mut self, place: usize) -> impl Iterator<Item = Range<usize>> {
        self.0.drain(..self.0.partition_point(|span| span.start <= place))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut masked = String::with_capacity(text.len());
        let mut copied = 0;
        for span in &self.0 {
            masked.push_str(&text[copied..span.start]);
            masked.push_str(MASK);
            copied = span.end;
        }
        masked.push_str(&text[copied..]);
        Cow::Owned(masked)
    }
}

impl FromIterator<Range<usize>> for Spans {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(spans: I) -> Self {
        let mut merged = Self::default();
        spans.into_iter().for_each(|span| merged.add(span));
        merged
    }
}
