//! The memory that requests and upstreams' answers take, charged to whoever the task acts for.
//!
//! A task waits for room before it reads on or parses. Tasks that each hold a part and need more
//! would wait for ever, as would one that needs more than any share. So one task at a time may go
//! past its share, as far as the limits on a single input let it.

use std::sync::{Arc, LazyLock};

use doorward_value::json::MAX_VALUES;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{TASK, party};
use crate::{Share, Shares};

static MEMORY: LazyLock<Shares> = LazyLock::new(|| Shares::new(640 << 20));
static PAST_ITS_SHARE: Semaphore = Semaphore::const_new(1);
/// A task holds this much without a share, so a check or a suspension never waits.
const FREE_BYTES: usize = 32 << 10;
/// What a JSON value takes while it is judged, masked and recorded. The largest request then fits
/// one share, and so leaves the turn past a share to its answer.
const BYTES_PER_VALUE: usize = 160;
/// Up to this many, it is not worth the time to tell marks from the text in strings.
const FEW_VALUES: usize = 50_000;

/// Bytes that a task holds until this is dropped.
#[must_use]
pub struct Memory {
    account: Arc<Mutex<MemoryAccount>>,
    bytes: usize,
}

/// All that one task holds.
#[derive(Default)]
pub(super) struct MemoryAccount {
    bytes: usize,
    share: Option<Share>,
    past_its_share: Option<SemaphorePermit<'static>>,
}

impl Default for Memory {
    /// No bytes yet, for the present task.
    fn default() -> Self {
        Self { account: TASK.try_with(|task| task.memory.clone()).unwrap_or_default(), bytes: 0 }
    }
}

impl Memory {
    /// No bytes yet, for an input that is to be handed to another task.
    pub fn apart() -> Self {
        Self { account: Arc::default(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Waits until it holds `bytes`. Nothing is lost if this is cancelled.
    pub async fn resize(&mut self, bytes: usize) {
        self.shrink_to(bytes);
        while self.bytes < bytes {
            let (missing, party) = {
                let mut account = self.account.lock();
                let missing = account.missing(account.bytes + bytes - self.bytes);
                if missing == 0 || account.past_its_share.is_some() {
                    account.bytes += bytes - std::mem::replace(&mut self.bytes, bytes);
                    return;
                }
                (missing, account.share.as_ref().map_or_else(party, Share::party))
            };
            // Boxed, so that a small request's future does not carry room for the wait.
            Box::pin(async {
                tokio::select! {
                    biased;
                    share = MEMORY.take(party, missing) => self.account.lock().add(share),
                    turn = PAST_ITS_SHARE.acquire() => self.account.lock().past_its_share = turn.ok(),
                }
            })
            .await;
        }
    }

    /// Waits until it holds what `json` takes once it is parsed and worked on.
    pub async fn resize_for_json(&mut self, json: &[u8]) {
        self.resize(3 * json.len() + BYTES_PER_VALUE * values_in(json).min(MAX_VALUES)).await;
    }

    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes >= self.bytes {
            return;
        }
        let mut account = self.account.lock();
        account.bytes -= std::mem::replace(&mut self.bytes, bytes) - bytes;
        let needed = account.bytes.saturating_sub(FREE_BYTES);
        account.share.iter_mut().for_each(|share| share.shrink_to(needed));
        if account.past_its_share.is_none() {
            return;
        }
        let missing = account.missing(account.bytes);
        let party = account.share.as_ref().map_or_else(party, Share::party);
        if missing == 0 || MEMORY.try_take(party, missing).map(|it| account.add(it)).is_some() {
            account.past_its_share = None;
        }
    }

    /// Holds the bytes until the present task has ended and its answer is sent. Of several inputs
    /// that a task takes in one after another, the largest counts.
    pub fn keep(self) {
        let _ = TASK.try_with(|task| {
            let mut kept = task.kept.lock();
            if kept.as_ref().is_none_or(|kept| kept.bytes < self.bytes) {
                *kept = Some(self);
            }
        });
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl MemoryAccount {
    /// How much its share falls short of covering `bytes`.
    fn missing(&self, bytes: usize) -> usize {
        bytes.saturating_sub(FREE_BYTES + self.share.as_ref().map_or(0, Share::amount))
    }

    fn add(&mut self, more: Share) {
        match &mut self.share {
            Some(share) => share.merge(more),
            None => self.share = Some(more),
        }
    }
}

/// At least as many as `json` has. Each value but the first follows one of three marks.
fn values_in(json: &[u8]) -> usize {
    let is_mark = |byte: &u8| matches!(byte, b',' | b'[' | b'{');
    // Counting in single bytes lets the compiler take many at a time.
    let count = |part: &[u8]| part.iter().fold(0, |sum: u8, byte| sum + u8::from(is_mark(byte)));
    let marks: usize = json.chunks(128).map(|part| usize::from(count(part))).sum();
    if marks <= FEW_VALUES.max(json.len() / 64) {
        return marks;
    }
    let (mut bytes, mut in_string, mut values) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            _ => values += usize::from(!in_string && is_mark(byte)),
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Party;
    use crate::task::{act_for, scope};

    /// `None` if it would have to wait.
    async fn hold(party: &str, mebibytes: usize) -> Option<Memory> {
        let hold = scope(async {
            act_for(Party::agent(party));
            let mut memory = Memory::default();
            memory.resize(mebibytes << 20).await;
            memory
        });
        tokio::time::timeout(Duration::from_millis(1), hold).await.ok()
    }

    #[tokio::test]
    async fn one_task_at_a_time_goes_past_its_share_and_others_still_find_room() {
        let within = hold("flooder", 450).await.unwrap();
        let mut past = hold("flooder", 800).await.unwrap();
        assert!(hold("flooder", 1).await.is_none());
        assert!(hold("other", 100).await.is_some());
        assert!(hold("other", 800).await.is_none());
        drop(within);
        past.shrink_to(4 << 20);
        assert!(hold("other", 800).await.is_some());
    }

    #[test]
    fn marks_in_a_string_are_no_values() {
        let text = r#"\",[{\\"#.repeat(FEW_VALUES);
        assert_eq!(values_in(format!(r#"["{text}",{{"a":[1,2]}}]"#).as_bytes()), 5);
    }
}
