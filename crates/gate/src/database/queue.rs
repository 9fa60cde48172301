//! The steps that wait for the sequencer. Each party has a line, and the lines take turns.

use std::collections::VecDeque;

use indexmap::IndexMap;

use crate::Party;

const BATCH_WEIGHT: usize = 4 << 20;

pub(super) struct StepQueue<Job> {
    lines: IndexMap<Party, VecDeque<(usize, Job)>, foldhash::fast::RandomState>,
}

impl<Job> StepQueue<Job> {
    pub(super) fn new() -> Self {
        Self { lines: IndexMap::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn push(&mut self, party: Party, weight: usize, job: Job) {
        self.lines.entry(party).or_default().push_back((weight, job));
    }

    /// The first job of every line, however many that is, and more in turn while the batch is light.
    pub(super) fn next_batch(&mut self) -> Vec<Job> {
        let (mut batch, mut weight) = (Vec::new(), 0);
        while weight < BATCH_WEIGHT && !self.is_empty() {
            self.lines.retain(|_, line| {
                if let Some((more, job)) = line.pop_front() {
                    weight += more;
                    batch.push(job);
                }
                !line.is_empty()
            });
        }
        batch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_behind_a_flood_is_in_the_next_batch_and_each_line_keeps_its_order() {
        let mut queue = StepQueue::new();
        (0..6).for_each(|n| queue.push(Party::agent("flooder"), BATCH_WEIGHT / 3, n));
        queue.push(Party::person("ann"), 2, 99);
        assert_eq!([queue.next_batch(), queue.next_batch()], [vec![0, 99, 1, 2], vec![3, 4, 5]]);
        assert!(queue.is_empty());
    }
}
