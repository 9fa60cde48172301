//! The state's list of the parts that a run has on record. It only grows, until it is dropped whole.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_ledger::Erasure;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::{Error, Result, RunState};

/// A run that sends more parts than this starts a new list.
pub(super) const MAX_PARTS: usize = 1 << 15;
const PAGE: usize = 32;
const RECENT_ERASURES: usize = 64;

/// The `n` of a call, and a position in one of its lists.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartPlace(pub(super) u64, pub(super) usize);

/// A part's keyed digest, and its place.
type ListedPart = (u64, PartPlace);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ListVersion {
    /// The `seq` of the list's first call, if there is a list.
    pub(super) start: Option<u64>,
    pub(super) parts: usize,
}

/// The parts that follow one version of a list.
pub(crate) struct ListNews {
    pub(super) after: ListVersion,
    pub(super) parts: Vec<ListedPart>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListHead {
    /// The `seq` of its first call and of its last.
    first: u64,
    last: u64,
    /// None of its calls is older.
    since: DateTime<Utc>,
    full_pages: usize,
    newest: Vec<ListedPart>,
}

pub(crate) fn head_slot(run: Uuid) -> Slot<ListHead> {
    Slot::new(format!("sent/{}", run.simple()))
}

fn page_slot(run: Uuid, page: usize) -> Slot<Vec<ListedPart>> {
    Slot::new(format!("sent/{}/{page}", run.simple()))
}

/// The newest erasures, each with its `seq`, oldest first.
fn erasures_slot() -> Slot<Vec<(u64, Erasure)>> {
    Slot::new("recent-erasures")
}

/// Keeps later calls from referring to what the event `seq` erases.
pub(crate) fn note_erasure(
    transaction: &mut Transaction,
    seq: u64,
    erasure: Erasure,
) -> Result<()> {
    let erasures = transaction.edit_or_default(&erasures_slot(), None)?;
    if erasures.len() == RECENT_ERASURES {
        erasures.remove(0);
    }
    erasures.push((seq, erasure));
    Ok(())
}

/// Drops the run's list.
pub(crate) fn forget(transaction: &mut Transaction, run: Uuid) -> Result<()> {
    let slot = head_slot(run);
    if let Some(pages) = transaction.get(&slot)?.map(|head| head.full_pages) {
        (0..pages).for_each(|page| transaction.remove(&page_slot(run, page)));
        transaction.remove(&slot);
    }
    Ok(())
}

/// What one payload takes for granted of its run's list, and what it would add.
pub(crate) struct NewParts {
    run: Uuid,
    slot: Slot<ListHead>,
    /// What the node knew when it made the payload.
    seen: ListVersion,
    pub(super) relies_on_list: bool,
    /// Each one's digest, and its position in the payload's list.
    pub(super) parts: Vec<(u64, usize)>,
}

impl NewParts {
    pub(super) fn new(run: Uuid, seen: ListVersion) -> Self {
        Self { run, slot: head_slot(run), seen, relies_on_list: false, parts: Vec::new() }
    }

    pub(super) fn sorted(mut self) -> Self {
        self.parts.sort_unstable();
        self.parts.dedup_by_key(|(digest, _)| *digest);
        self
    }

    pub(crate) fn reads(&self) -> [Arc<str>; 2] {
        [self.slot.key().clone(), erasures_slot().key().clone()]
    }

    /// Whether the payload can be stored as it is, and what the node has missed of the list.
    pub(crate) fn check(
        &self,
        transaction: &mut Transaction,
        run: &RunState,
    ) -> Result<(bool, ListNews)> {
        let no_list = ListNews { after: ListVersion::default(), parts: Vec::new() };
        let Some(head) = transaction.get(&self.slot)? else {
            return Ok((!self.relies_on_list, no_list));
        };
        let ListHead { first, last, since, full_pages, .. } = *head;
        let is_same = self.seen.start == Some(first);
        let from = if is_same { self.seen.parts } else { 0 };
        let size = full_pages * PAGE + head.newest.len();
        let newest = head.newest.get(from.saturating_sub(full_pages * PAGE)..);
        let newest = newest.unwrap_or_default().to_vec();

        let erasures = transaction.get(&erasures_slot())?.map_or(&[][..], Vec::as_slice);
        let later = &erasures[erasures.partition_point(|(seq, _)| *seq < last)..];
        let is_erased = later.len() == RECENT_ERASURES
            || later.iter().any(|(_, erasure)| match erasure {
                Erasure::Run(id) => *id == run.id,
                Erasure::Person(name) => *name == run.person.name,
                Erasure::Before(time) => since < *time,
                Erasure::Event(seq) => (first..=last).contains(seq),
            });

        let pages: Vec<_> = (from / PAGE..full_pages).map(|it| page_slot(self.run, it)).collect();
        transaction.prefetch(pages.iter().map(Slot::key))?;
        let mut parts = Vec::new();
        for (index, page) in pages.iter().enumerate() {
            let lost = || Error::damaged(format!("the state at {:?} is missing", page.key()));
            let page = transaction.get(page)?.ok_or_else(lost)?;
            parts.extend(page.iter().skip(if index == 0 { from % PAGE } else { 0 }));
        }
        parts.extend(newest);
        let is_mine = |(digest, _): &ListedPart| {
            self.parts.binary_search_by_key(digest, |(mine, _)| *mine).is_ok()
        };
        let is_stale = self.relies_on_list && !is_same || parts.iter().any(is_mine);
        if is_erased || !is_stale && size + self.parts.len() > MAX_PARTS {
            forget(transaction, self.run)?;
            return Ok((false, no_list));
        }
        let news = ListNews { after: ListVersion { start: Some(first), parts: from }, parts };
        Ok((!is_stale, news))
    }

    /// Lists the parts as held by the run's event `n`, and adds them to what [`Self::check`] gave.
    pub(crate) fn add(
        self,
        transaction: &mut Transaction,
        (seq, n): (u64, u64),
        news: &mut ListNews,
    ) -> Result<()> {
        if self.parts.is_empty() {
            return Ok(());
        }
        let now = transaction.now;
        if news.after.start.is_none() {
            news.after.start = Some(seq);
            let head =
                ListHead { first: seq, last: seq, since: now, full_pages: 0, newest: vec![] };
            transaction.put(&self.slot, head);
        }
        let head = transaction.edit(&self.slot)?.ok_or(Error::NotFound("run"))?;
        (head.last, head.since) = (seq, head.since.min(now));
        let mut pages = Vec::new();
        for (digest, position) in self.parts {
            let part = (digest, PartPlace(n, position));
            news.parts.push(part);
            head.newest.push(part);
            if head.newest.len() == PAGE {
                pages.push((head.full_pages, std::mem::take(&mut head.newest)));
                head.full_pages += 1;
            }
        }
        for (page, parts) in pages {
            transaction.put(&page_slot(self.run, page), parts);
        }
        Ok(())
    }
}
