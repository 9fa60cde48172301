//! Moves every unfinished match forward by one byte.
//!
//! The regex crates cannot pause a search and resume it on more text, so this walks their NFA.
//! Each place where a target might start gets an attempt, which finds what an anchored search from
//! there would. Attempts in the same states have the same future and are merged, which keeps the
//! work for a byte independent of the length of the text.

use std::mem;
use std::ops::Range;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;

/// The matches that have begun and are not yet decided.
#[derive(Clone, Default)]
pub struct Attempts {
    list: Vec<Attempt>,
    states: Vec<StateID>,
}

#[derive(Clone)]
struct Attempt {
    /// Its part of `Attempts::states`, most preferred first.
    states: Range<usize>,
    /// The text to mask if it matches now, less what it has already reported.
    stake: Range<usize>,
}

/// One target or many, as an NFA.
pub struct Automaton {
    pub nfa: NFA,
    /// The capture group that is masked; 0 is the whole match.
    pub masked_group: usize,
}

/// Working memory, reused between scans.
#[derive(Default)]
pub struct Stepper {
    pub attempts: Attempts,
    next: Attempts,
    alternatives: Vec<StateID>,
    /// By state: the last turn that passed through it, and the last that ended on it.
    marks: Vec<Marks>,
    /// Counts up for every attempt at every byte, so that `marks` never needs clearing.
    turn: u64,
}

#[derive(Clone, Default)]
struct Marks {
    visited: u64,
    reached: u64,
}

impl Attempts {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn begin(&mut self, state: StateID, at: usize) {
        let first = self.states.len();
        self.states.push(state);
        self.list.push(Attempt { states: first..first + 1, stake: at..at });
    }

    /// Where the text that may yet be masked begins.
    pub fn earliest_stake(&self) -> Option<usize> {
        self.list.iter().map(|attempt| attempt.stake.start).min()
    }

    pub fn move_stakes(&mut self, new_place: impl Fn(usize) -> usize) {
        for Attempt { stake, .. } in &mut self.list {
            *stake = new_place(stake.start)..new_place(stake.end);
        }
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.list.clone_from(&other.list);
        self.states.clone_from(&other.states);
    }

    /// Makes an attempt of the states from `first` on, or merges it into one that has the same.
    fn keep(&mut self, first: usize, stake: Range<usize>, may_have_twin: bool) {
        let states = first..self.states.len();
        let is_twin =
            |other: &&mut Attempt| self.states[other.states.clone()] == self.states[first..];
        if may_have_twin && let Some(twin) = self.list.iter_mut().find(is_twin) {
            twin.stake.start = twin.stake.start.min(stake.start);
            self.states.truncate(first);
        } else {
            self.list.push(Attempt { states, stake });
        }
    }
}

impl Stepper {
    /// Reports the matches that end at `at`, and takes the byte there if there is one.
    pub fn step(
        &mut self,
        automaton: &Automaton,
        text: &[u8],
        at: usize,
        mut found: impl FnMut(Range<usize>),
    ) {
        let Automaton { nfa, masked_group } = automaton;
        let Self { attempts, next, alternatives, marks, turn } = self;
        marks.resize(marks.len().max(nfa.states().len()), Marks::default());
        next.list.clear();
        next.states.clear();
        let byte = text.get(at).copied();
        let first_turn = *turn + 1;

        for attempt in &attempts.list {
            *turn += 1;
            let mut stake = attempt.stake.clone();
            let first = next.states.len();
            let mut may_have_twin = true;
            let mut reach = |marks: &mut [Marks], state: Option<StateID>| {
                let Some(state) = state else { return };
                let last = mem::replace(&mut marks[state.as_usize()].reached, *turn);
                if last != *turn {
                    may_have_twin &= last >= first_turn;
                    next.states.push(state);
                }
            };

            alternatives.clear();
            let mut roots = attempts.states[attempt.states.clone()].iter().copied();
            let mut following = None;
            while let Some(id) =
                following.take().or_else(|| alternatives.pop()).or_else(|| roots.next())
            {
                if mem::replace(&mut marks[id.as_usize()].visited, *turn) == *turn {
                    continue;
                }
                match nfa.state(id) {
                    State::ByteRange { trans } => {
                        reach(marks, byte.filter(|&b| trans.matches_byte(b)).map(|_| trans.next));
                    }
                    State::Sparse(sparse) => {
                        reach(marks, byte.and_then(|b| sparse.matches_byte(b)))
                    }
                    State::Dense(dense) => reach(marks, byte.and_then(|b| dense.matches_byte(b))),
                    State::Look { look, next } => {
                        following = nfa.look_matcher().matches(*look, text, at).then_some(*next);
                    }
                    State::Union { alternates } => alternatives.extend(alternates.iter().rev()),
                    State::BinaryUnion { alt1, alt2 } => {
                        following = Some(*alt1);
                        alternatives.push(*alt2);
                    }
                    State::Capture { next, group_index, slot, .. } => {
                        if group_index.as_usize() == *masked_group {
                            let opens = slot.as_usize().is_multiple_of(2);
                            stake = if opens { at..at } else { stake.start..at };
                        }
                        following = Some(*next);
                    }
                    State::Fail => {}
                    State::Match { .. } => {
                        // A preferred path can only lengthen this match, so it is safe to report.
                        found(stake.clone());
                        stake.start = stake.end;
                        break;
                    }
                }
            }
            if next.states.len() > first {
                next.keep(first, stake, may_have_twin);
            }
        }
        mem::swap(attempts, next);
    }
}
