//! Tasks that cannot hold up the async threads, of which there may be only one.
//!
//! A task runs on a thread of its own for as long as it carries a large input. The few functions
//! through which bytes enter the process say so with [`carry`], so the code that then parses, masks
//! or writes those bytes has nothing to remember. `clippy.toml` bans the ways round this.
//!
//! In the same way a task knows whom it acts for, and whatever it takes is charged to that party.

mod company;
mod memory;

use std::future::poll_fn;
use std::num::NonZero;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::ready;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::runtime::RuntimeFlavor::MultiThread;
use tokio::task::JoinHandle;

pub(crate) use self::company::has_company;
pub use self::memory::Memory;
use self::memory::MemoryAccount;
use crate::{Error, Party, Result, Share, Shares};

/// An input of up to this size is worked on where it arrives.
pub const LARGE_BYTES: usize = 64 << 10;
/// What took this long to read is taken to be large.
const SLOW_READ: Duration = Duration::from_millis(10);

/// The threads on which tasks work on large inputs. More than the cores would gain a party nothing.
static THREADS: LazyLock<Shares> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 16);
    Shares::with_ceiling(3 * cores, cores)
});

tokio::task_local! {
    static TASK: Arc<Task>;
    /// Set while a task has its turn, which then serves the tasks inside it too.
    static ON_TURN: ();
}

/// What a task and its parts hold together, until the last of them ends.
#[derive(Default)]
pub struct Task {
    /// How many large inputs they carry.
    loads: AtomicUsize,
    party: Mutex<Option<Party>>,
    connection: Mutex<Option<Arc<Share>>>,
    memory: Arc<Mutex<MemoryAccount>>,
    kept: Mutex<Option<Memory>>,
    /// The caller's span.
    pub(crate) trace: Mutex<opentelemetry::Context>,
}

/// The present task. What it has kept stays charged for as long as this is held.
pub fn current() -> Option<Arc<Task>> {
    TASK.try_with(Arc::clone).ok()
}

/// Whom the present task acts for.
pub fn party() -> Party {
    TASK.try_with(|task| *task.party.lock()).ok().flatten().unwrap_or(Party::NODE)
}

/// Charges `party` for whatever the present task takes from now on.
pub fn act_for(party: Party) {
    company::note(party);
    let _ = TASK.try_with(|task| *task.party.lock() = Some(party));
}

/// Keeps a connection's share taken while the task goes on, even after its client has hung up.
pub fn keep_connection(share: Arc<Share>) {
    let _ = TASK.try_with(|task| *task.connection.lock() = Some(share));
}

/// Starts a task that is independent of the present one.
#[expect(clippy::disallowed_methods, reason = "this is the wrapper that the ban points to")]
pub fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> JoinHandle<F::Output> {
    tokio::spawn(scope(work))
}

/// Starts a part of the present task, which shares its party and its inputs, and may outlive it.
#[expect(clippy::disallowed_methods, reason = "this is the wrapper that the ban points to")]
pub fn spawn_part<F: Future<Output: Send> + Send + 'static>(work: F) -> JoinHandle<F::Output> {
    tokio::spawn(within(current().unwrap_or_default(), work))
}

/// Makes `work` a task of its own without spawning it, as for one request on a connection.
///
/// The task around it must take on no load meanwhile, or each could wait for the other's turn.
pub fn scope<F: Future>(work: F) -> impl Future<Output = F::Output> {
    within(Arc::default(), work)
}

fn within<F: Future>(task: Arc<Task>, work: F) -> impl Future<Output = F::Output> {
    let (mut work, mut turn) = (Box::pin(work), None);
    let poll = poll_fn(move |context| {
        let is_loaded = TASK.with(|task| task.loads.load(Relaxed)) > 0;
        let needs_turn = is_loaded && ON_TURN.try_get().is_err();
        if !needs_turn || Handle::current().runtime_flavor() != MultiThread {
            turn = None;
            return work.as_mut().poll(context);
        }
        let waiting =
            turn.get_or_insert_with(|| Box::pin(THREADS.take_core(party(), has_company())));
        let thread = ready!(waiting.as_mut().poll(context));
        turn = None;
        tokio::task::block_in_place(|| {
            let _thread = thread;
            ON_TURN.sync_scope((), || work.as_mut().poll(context))
        })
    });
    TASK.scope(task, poll)
}

/// An input that a task carries until this is dropped.
#[derive(Default)]
#[must_use]
pub struct Load(Option<Arc<Task>>);

/// Says that the present task has taken in `bytes`. If they are many, it goes on elsewhere.
pub async fn carry(bytes: usize) -> Load {
    let task = (bytes > LARGE_BYTES).then(current).flatten();
    let is_first = task.as_ref().is_some_and(|task| task.loads.fetch_add(1, Relaxed) == 0);
    let load = Load(task);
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
        self.0.iter().for_each(|task| _ = task.loads.fetch_sub(1, Relaxed));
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

    #[tokio::test(flavor = "multi_thread")]
    async fn a_task_inside_a_loaded_one_waits_for_no_turn_of_its_own() {
        let party = Party::person("nested");
        let mut others: Vec<_> = std::iter::from_fn(|| THREADS.try_take(party, 1)).collect();
        drop(others.pop());
        let load = async move || {
            act_for(party);
            carry(usize::MAX).await.keep();
        };
        let nested = spawn(async move {
            load().await;
            scope(load()).await;
        });
        assert!(tokio::time::timeout(Duration::from_secs(20), nested).await.is_ok());
    }
}
