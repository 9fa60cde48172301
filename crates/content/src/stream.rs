//! Masks text that arrives in pieces.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::{fmt, mem};

use super::leads::Ending;
use super::spans::Spans;
use super::step::Attempts;
use super::target::LOOK_BEHIND_BYTES;
use super::{MASK, Redactor};

/// Gives the output of [`Redactor::mask`] however its input is split, so long as no possible match
/// stays undecided for more than [`Stream::MAX_HELD_BYTES`].
pub struct Stream {
    redactor: Arc<Redactor>,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    /// The text held back, after a little that was released and that a match may look back at.
    text: String,
    released: usize,
    ends_in_mask: bool,
    undecided: Attempts,
    /// Matches that wait behind an undecided one.
    spans: Spans,
}

impl Stream {
    /// The most text held back after a push. Any more is masked as if it had matched.
    pub const MAX_HELD_BYTES: usize = 64 << 10;

    /// An empty stream. It allocates nothing until it is given text.
    pub fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor, progress: Progress::default() }
    }

    /// Takes the next piece and returns, masked, all the text that is now decided.
    pub fn push(&mut self, piece: &str) -> String {
        let progress = &mut self.progress;
        progress.scan(&self.redactor, piece, Ending::MoreToCome);
        let end = progress.text.len();
        let mut decided = progress.undecided.earliest_stake().unwrap_or(end);
        if end - decided > Self::MAX_HELD_BYTES {
            progress.spans.add(decided..end);
            progress.undecided.move_stakes(|_| end);
            decided = end;
        }
        let output = progress.release(decided);
        progress.forget_released();
        output
    }

    /// Ends the text and returns what was held back. A later push begins a new text.
    pub fn finish(&mut self) -> String {
        let mut progress = mem::take(&mut self.progress);
        progress.scan(&self.redactor, "", Ending::Final);
        progress.release(progress.text.len())
    }
}

impl Progress {
    fn scan(&mut self, redactor: &Redactor, piece: &str, ending: Ending) {
        let from = self.text.len();
        self.text.push_str(piece);
        redactor.matcher.scan(&self.text, from, ending, &mut self.undecided, |span| {
            self.spans.add(span);
            ControlFlow::Continue(())
        });
    }

    /// No match that is still to come can mask anything before `decided`.
    fn release(&mut self, decided: usize) -> String {
        let mut output = String::new();
        for span in self.spans.take_through(decided) {
            if span.start > self.released || !self.ends_in_mask {
                output.push_str(&self.text[self.released..span.start]);
                output.push_str(MASK);
            }
            self.released = self.released.max(span.end);
            self.ends_in_mask = true;
        }
        if decided > self.released {
            output.push_str(&self.text[self.released..decided]);
            self.released = decided;
            self.ends_in_mask = false;
        }
        output
    }

    fn forget_released(&mut self) {
        let spent = self.text.floor_char_boundary(self.released.saturating_sub(LOOK_BEHIND_BYTES));
        // Moving the rest only once it is the smaller part keeps the total work linear.
        if spent <= self.text.len() / 2 {
            return;
        }
        self.spans = self.spans.within(spent..self.text.len()).collect();
        self.undecided.move_stakes(|place| place.saturating_sub(spent));
        self.released -= spent;
        self.text.drain(..spent);
        self.text.shrink_to(256);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
