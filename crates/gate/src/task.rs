//! Tasks that cannot hold up the async threads, of which there may be only one.
//!
//! A task runs on a thread of its own for as long as it carries a large input. The few functions
//! through which bytes enter the process say so with [`carry`], so the code that then parses, masks
//! or writes those bytes has nothing to remember. `clippy.toml` bans the ways round this.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::runtime::RuntimeFlavor::MultiThread;
use tokio::task::JoinHandle;

use crate::{Error, Result};

const LARGE_BYTES: usize = 64 << 10;
/// What took this long to read is taken to be large.
const SLOW_READ: Duration = Duration::from_millis(10);

tokio::task_local! {
    /// How many large inputs the task and its parts carry.
    static LOADS: Arc<AtomicUsize>;
}

/// Starts a task that is independent of the present one.
#[expect(clippy::disallowed_methods, reason = "this is the wrapper that the ban points to")]
pub fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> JoinHandle<F::Output> {
    tokio::spawn(scope(work))
}

/// Starts a part of the present task, which shares its large inputs and may outlive it.
#[expect(clippy::disallowed_methods, reason = "this is the wrapper that the ban points to")]
pub fn spawn_part<F: Future<Output: Send> + Send + 'static>(work: F) -> JoinHandle<F::Output> {
    tokio::spawn(with_loads(LOADS.try_with(Arc::clone).unwrap_or_default(), work))
}

/// Makes `work` a task of its own without spawning it, as for one request on a connection.
pub fn scope<F: Future>(work: F) -> impl Future<Output = F::Output> {
    with_loads(Arc::default(), work)
}

fn with_loads<F: Future>(loads: Arc<AtomicUsize>, work: F) -> impl Future<Output = F::Output> {
    let mut work = Box::pin(work);
    let poll = poll_fn(move |context| {
        let mut poll = || work.as_mut().poll(context);
        let is_loaded = LOADS.with(|loads| loads.load(Relaxed)) > 0;
        if is_loaded && Handle::current().runtime_flavor() == MultiThread {
            tokio::task::block_in_place(poll)
        } else {
            poll()
        }
    });
    LOADS.scope(loads, poll)
}

/// An input that a task carries until this is dropped.
#[derive(Default)]
#[must_use]
pub struct Load(Option<Arc<AtomicUsize>>);

/// Says that the present task has taken in `bytes`. If they are many, it goes on elsewhere.
pub async fn carry(bytes: usize) -> Load {
    let loads = (bytes > LARGE_BYTES).then(|| LOADS.try_with(Arc::clone).ok()).flatten();
    let is_first = loads.as_ref().is_some_and(|loads| loads.fetch_add(1, Relaxed) == 0);
    let load = Load(loads);
    if is_first {
        tokio::task::yield_now().await;
    }
    load
}

impl Load {
    /// Carries the input until the task ends, since what is made of it is as large.
    pub fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.0.iter().for_each(|loads| _ = loads.fetch_sub(1, Relaxed));
    }
}

/// Runs `work`, which blocks, on a thread that may.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let started = Instant::now();
    let done = tokio::task::spawn_blocking(work).await.map_err(Error::unavailable)?;
    if started.elapsed() > SLOW_READ {
        carry(usize::MAX).await.keep();
    }
    done
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On the only async thread, the part would wait for ever for a task that cannot start.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_part_of_a_task_with_a_large_input_lets_others_run() {
        let request = spawn(async {
            let _load = carry(usize::MAX).await;
            let part = spawn_part(async {
                let (sender, answer) = std::sync::mpsc::channel();
                spawn(async move { sender.send(()) });
                answer.recv_timeout(Duration::from_secs(20))
            });
            part.await
        });
        assert!(request.await.unwrap().unwrap().is_ok());
    }
}
