//! Keeping large inputs off the async threads, of which there may be only one.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::runtime::{Handle, RuntimeFlavor::MultiThread};

use crate::{Error, Result};

/// Work on more bytes than this is moved off the async threads.
const HEAVY_BYTES: usize = 64 << 10;
/// Past this, even freeing what was parsed takes milliseconds, so the whole request is moved.
const HUGE_BYTES: usize = 512 << 10;
/// What took this long to read is taken to be huge.
const HUGE_READING: Duration = Duration::from_millis(10);

tokio::task_local! {
    static IS_HUGE: Arc<AtomicBool>;
}

/// Runs `work`, whose cost grows with `bytes`, without holding up other requests.
pub fn sized<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > HUGE_BYTES {
        note_huge();
    }
    if bytes > HEAVY_BYTES { aside(work) } else { work() }
}

/// One request's work, or a part of it that is about to be spawned. Once any part has met
/// something huge, all the rest runs without holding up other requests.
pub fn considerate<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let mut work = Box::pin(work);
    let poll = poll_fn(move |context| {
        let mut poll = || work.as_mut().poll(context);
        if IS_HUGE.with(|is_huge| is_huge.load(Relaxed)) { aside(poll) } else { poll() }
    });
    IS_HUGE.scope(IS_HUGE.try_with(Arc::clone).unwrap_or_default(), poll)
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let started = Instant::now();
    let done = tokio::task::spawn_blocking(work).await.map_err(Error::unavailable)?;
    if started.elapsed() > HUGE_READING {
        note_huge();
        tokio::task::yield_now().await;
    }
    done
}

fn note_huge() {
    let _ = IS_HUGE.try_with(|is_huge| is_huge.store(true, Relaxed));
}

fn aside<T>(work: impl FnOnce() -> T) -> T {
    if Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == MultiThread) {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On the only async thread, the part would wait for ever for a task that cannot start.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_spawned_part_of_a_huge_request_lets_others_run() {
        let request = considerate(async {
            sized(usize::MAX, || ());
            let part = considerate(async {
                let (sender, answer) = std::sync::mpsc::channel();
                tokio::spawn(async move { sender.send(()) });
                answer.recv_timeout(Duration::from_secs(20))
            });
            tokio::spawn(part).await
        });
        assert!(tokio::spawn(request).await.unwrap().unwrap().is_ok());
    }
}
