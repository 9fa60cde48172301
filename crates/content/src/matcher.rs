//! The scan for a policy's patterns and held secrets: skip to a lead, then step until it is decided.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::nfa::thompson::NFA;
use regex_automata::util::pool::Pool;
use regex_automata::util::primitives::StateID;
use regex_syntax::hir::Hir;

use super::leads::{Ending, Leads};
use super::pattern::PatternError;
use super::step::{Attempts, Automaton, Stepper};
use super::target::{Opening, Place, Target, possible_bytes};

pub struct Matcher {
    automaton: Automaton,
    leads: Leads,
    /// For each byte, the targets that can start with it.
    entries: Vec<Vec<MatcherEntry>>,
    /// No match has fewer bytes. Most keys and numbers do.
    shortest: usize,
    steppers: Pool<Stepper>,
}

#[derive(Clone)]
struct MatcherEntry {
    state: StateID,
    literal: Option<Arc<[u8]>>,
}

impl MatcherEntry {
    /// Comparing a literal costs far less than stepping through it, and thousands may start alike.
    fn may_start(&self, text: &[u8], at: usize) -> bool {
        let fits = |literal: &[u8]| {
            literal.iter().zip(&text[at..]).rev().all(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        self.literal.as_deref().is_none_or(fits)
    }
}

impl Matcher {
    pub fn new(targets: &[Target]) -> Result<Self, PatternError> {
        let hirs: Vec<&Hir> = targets.iter().map(|target| &target.hir).collect();
        let nfa = NFA::compiler().build_many_from_hir(&hirs).map_err(|_| PatternError::TooLarge)?;
        let mut entries = vec![Vec::new(); 256];
        for (id, target) in nfa.patterns().zip(targets) {
            let state = nfa.start_pattern(id).expect("the id came from this NFA");
            let literal = match &target.opening {
                Opening::Caseless(literal) => Some(literal.clone()),
                _ => None,
            };
            let entry = MatcherEntry { state, literal };
            let first_bytes = possible_bytes(&target.hir, Place::First);
            for byte in first_bytes.iter().flat_map(|bytes| bytes.start()..=bytes.end()) {
                entries[usize::from(byte)].push(entry.clone());
            }
        }
        Ok(Self {
            automaton: Automaton { nfa, masked_group: 0 },
            leads: Leads::new(targets)?,
            entries,
            shortest: hirs
                .iter()
                .filter_map(|hir| hir.properties().minimum_len())
                .min()
                .unwrap_or(0),
            steppers: Pool::new(Stepper::default),
        })
    }

    pub fn is_anchored(&self) -> bool {
        self.automaton.nfa.look_set_any().contains_anchor()
    }

    /// Scans `text` from `from` on, and reports what to mask. A long match is
    /// reported in touching parts. `undecided` carries attempts from one piece to the next.
    pub fn scan(
        &self,
        text: &str,
        from: usize,
        ending: Ending,
        undecided: &mut Attempts,
        mut found: impl FnMut(Range<usize>),
    ) {
        if text.len() < self.shortest && ending == Ending::Final && undecided.is_empty() {
            return;
        }
        let text = text.as_bytes();
        let mut leads = self.leads.cursor(text, ending);
        let mut lead = leads.next(from);
        if lead == text.len() && undecided.is_empty() {
            return;
        }

        let mut stepper = self.steppers.get();
        let stepper = &mut *stepper;
        stepper.attempts.copy_from(undecided);
        let mut at = from;
        let mut stopped = false;
        while !stopped {
            if stepper.attempts.is_empty() {
                at = lead;
            }
            match text.get(at) {
                // Whether a match ends here can depend on the next character.
                None if ending == Ending::MoreToCome => {
                    return undecided.copy_from(&stepper.attempts);
                }
                None => stopped = true,
                Some(&byte) if at == lead => {
                    for entry in &self.entries[usize::from(byte)] {
                        if entry.may_start(text, at) {
                            stepper.attempts.begin(entry.state, at);
                        }
                    }
                    lead = leads.next(at + 1);
                }
                Some(_) => {}
            }
            stepper.step(&self.automaton, text, at, &mut found);
            at += 1;
        }
    }
}
