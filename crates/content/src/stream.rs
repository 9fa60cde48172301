//! Masks text that arrives in pieces.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, mem};

use super::escapes::{ESCAPE, Stripper};
use super::leads::Ending;
use super::reader::LOOK_BEHIND_BYTES;
use super::scan::Scan;
use super::spans::{Span, Spans};
use super::{Reach, Redactor, StandIn};

/// Gives the output of [`Redactor::mask`] however its input is split, so long as no possible match
/// stays undecided for more than [`Stream::MAX_HELD_BYTES`].
pub struct Stream {
    redactor: Arc<Redactor>,
    progress: Box<StreamProgress>,
}

/// Places count from the start of the stream.
#[derive(Default)]
struct StreamProgress {
    written: Window,
    /// From the first terminal escape code on: the same text without such codes.
    stripped: Option<Box<(Stripper, Window)>>,
    /// Whole matches that wait behind an undecided one.
    spans: Spans,
    released: usize,
    ends_in_mask: bool,
}

/// The end of a text, as far back as its scan may still look.
#[derive(Clone, Default)]
struct Window {
    text: String,
    /// How much came before `text`. The places in `scan` count from there.
    start: usize,
    scan: Scan,
    /// Matches that may still grow.
    growing: Spans,
}

impl Stream {
    /// The most text held back after a push. Any more is masked as if it had matched.
    pub const MAX_HELD_BYTES: usize = 64 << 10;

    /// An empty stream.
    pub fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor, progress: Box::default() }
    }

    /// Takes the next piece and returns, masked, all the text that is now decided.
    pub fn push(&mut self, piece: &str) -> String {
        let Self { redactor, progress } = self;
        progress.scan(redactor, piece, Ending::MoreToCome);
        let decided = progress.collect(Ending::MoreToCome);
        let mut output = progress.release(redactor, decided, Ending::MoreToCome);
        let end = progress.written.end();
        if end - progress.released > Self::MAX_HELD_BYTES {
            progress.spans.add(progress.released..end, Reach::Nowhere);
            progress.concede();
            output += &progress.release(redactor, end, Ending::Final);
        }
        progress.written.forget_before(progress.released);
        output
    }

    /// Ends the text and returns what was held back. A later push begins a new text.
    pub fn finish(&mut self) -> String {
        let mut progress = mem::take(&mut self.progress);
        progress.scan(&self.redactor, "", Ending::Final);
        progress.collect(Ending::Final);
        progress.release(&self.redactor, progress.written.end(), Ending::Final)
    }
}

impl StreamProgress {
    fn scan(&mut self, redactor: &Redactor, piece: &str, ending: Ending) {
        if self.stripped.is_none() && piece.contains(ESCAPE) {
            let stripper = Stripper::after(self.written.end());
            self.stripped = Some(Box::new((stripper, self.written.clone())));
        }
        self.written.scan(redactor, piece, ending);
        if let Some((stripper, window)) = self.stripped.as_deref_mut() {
            window.scan(redactor, &stripper.push(piece), ending);
        }
    }

    /// Gathers the matches that are whole, and says before which place no other can start.
    fn collect(&mut self, ending: Ending) -> usize {
        let decided = self.written.collect(ending, |span| self.spans.extend([span]));
        let Some((stripper, window)) = self.stripped.as_deref_mut() else { return decided };
        let stripped = window.collect(ending, |it| self.spans.extend([stripper.carry_back(it)]));
        window.forget_before(stripped);
        stripper.forget_before(window.start);
        decided.min(stripper.place_of(stripped))
    }

    fn concede(&mut self) {
        let stripped = self.stripped.as_deref_mut().map(|(_, window)| window);
        for window in [&mut self.written].into_iter().chain(stripped) {
            window.scan.concede(window.text.len());
            window.growing = Spans::default();
        }
    }

    fn release(&mut self, redactor: &Redactor, decided: usize, ending: Ending) -> String {
        let Window { text, start, .. } = &self.written;
        let local = |place: Range<usize>| place.start - start..place.end - start;
        let spans = self.spans.merged();
        // A match inside what turns out to be a stand-in is left alone.
        let limit = decided.min(start + StandIn::unfinished_in(text) + 1);
        let whole = spans.partition_point(|it| ending == Ending::Final || it.place.end < limit);
        let until = spans.get(whole).map_or(decided, |next| decided.min(next.place.start));

        let mut output = String::new();
        for Span { place, reach } in spans.drain(..whole) {
            if place.start <= self.released && self.ends_in_mask {
                self.released = self.released.max(place.end);
            } else if !StandIn::surrounds(text, &local(place.clone())) {
                output += &text[local(self.released..place.start)];
                redactor.write_mask(&mut output, &text[local(place.clone())], false, reach);
                (self.released, self.ends_in_mask) = (place.end, true);
            }
        }
        if until > self.released {
            output += &text[local(self.released..until)];
            (self.released, self.ends_in_mask) = (until, false);
        }
        output
    }
}

impl Window {
    fn end(&self) -> usize {
        self.start + self.text.len()
    }

    fn scan(&mut self, redactor: &Redactor, piece: &str, ending: Ending) {
        let (from, mut found) = (self.text.len(), Spans::default());
        self.text += piece;
        self.scan.advance(redactor, &self.text, from, ending, &mut found);
        for Span { place, reach } in found.into_merged() {
            self.growing.add(self.start + place.start..self.start + place.end, reach);
        }
    }

    /// Hands over the matches that are whole, and says before which place no other can start.
    fn collect(&mut self, ending: Ending, take: impl FnMut(Span)) -> usize {
        let stake = self.scan.earliest_stake().map_or(self.end(), |stake| self.start + stake);
        let spans = self.growing.merged();
        let whole = spans.partition_point(|it| ending == Ending::Final || it.place.end < stake);
        spans.drain(..whole).for_each(take);
        spans.first().map_or(stake, |next| stake.min(next.place.start))
    }

    fn forget_before(&mut self, place: usize) {
        let needed = (place - self.start).min(self.scan.earliest_reading().unwrap_or(usize::MAX));
        let spent = self.text.floor_char_boundary(needed.saturating_sub(LOOK_BEHIND_BYTES));
        // Moving the rest only once it is the smaller part keeps the total work linear.
        if spent <= self.text.len() / 2 {
            return;
        }
        self.scan.shift(spent);
        self.start += spent;
        self.text.drain(..spent);
        self.text.shrink_to(4 * LOOK_BEHIND_BYTES);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
