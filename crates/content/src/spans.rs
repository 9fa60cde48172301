//! The parts of a text that are to be masked.

use std::ops::Range;

use super::Reach;

#[derive(Clone)]
pub struct Span {
    pub place: Range<usize>,
    pub reach: Reach,
}

/// Takes spans in any order, and gives them in order, with those that overlap or touch as one.
#[derive(Clone, Default)]
pub struct Spans {
    list: Vec<Span>,
    is_jumbled: bool,
}

impl Spans {
    pub fn add(&mut self, place: Range<usize>, reach: Reach) {
        if place.is_empty() {
            return;
        }
        let span = Span { place, reach };
        if let Some(last) = self.list.last_mut() {
            if last.absorbs(&span) {
                return;
            }
            self.is_jumbled |= span.place.start < last.place.start;
        }
        self.list.push(span);
    }

    pub fn merged(&mut self) -> &mut Vec<Span> {
        if self.is_jumbled {
            self.list.sort_by_key(|span| span.place.start);
            self.list.dedup_by(|later, earlier| earlier.absorbs(later));
            self.is_jumbled = false;
        }
        &mut self.list
    }

    pub fn into_merged(mut self) -> Vec<Span> {
        self.merged();
        self.list
    }
}

impl Extend<Span> for Spans {
    fn extend<I: IntoIterator<Item = Span>>(&mut self, spans: I) {
        spans.into_iter().for_each(|span| self.add(span.place, span.reach));
    }
}

impl Span {
    /// Grows over `other`, if that starts within this span or right after it.
    fn absorbs(&mut self, other: &Self) -> bool {
        let touches = (self.place.start..=self.place.end).contains(&other.place.start);
        if touches {
            self.place.end = self.place.end.max(other.place.end);
            self.reach = self.reach.max(other.reach);
        }
        touches
    }
}

/// The parts of merged `spans` that lie in `window`, counted from its start.
pub fn within(spans: &[Span], window: Range<usize>) -> impl Iterator<Item = Span> {
    let Range { start, end } = window;
    spans[spans.partition_point(|span| span.place.end <= start)..]
        .iter()
        .take_while(move |span| span.place.start < end)
        .map(move |Span { place, reach }| Span {
            place: place.start.max(start) - start..place.end.min(end) - start,
            reach: *reach,
        })
}
