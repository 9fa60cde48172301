//! The one writer. It takes all waiting steps as a batch and commits them in one transaction.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Instant;

use chrono::DateTime;
use doorward_ledger::{Damage, Frontier};
use doorward_store::{Connection, Head, Store};
use tokio::sync::oneshot;

use super::disk::Disk;
use super::head;
use super::queue::StepQueue;
use super::time::{Epoch, Timekeeper};
use crate::database::transaction::{StateCache, Transaction};
use crate::installation::keyring::Keyring;
use crate::metrics::Metrics;
use crate::{Clock, Error, Party, Result, Share, Shares, task};

/// Waiting steps may weigh this much; each weighs its payload plus [`STEP_WEIGHT`].
const QUEUE_WEIGHT: usize = 256 << 20;
const STEP_WEIGHT: usize = 4 << 10;

/// Who asks, which decides whether the step is held to its party's share of the queue and the disk.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// An agent's step, with the bytes that it carries.
    Agent(usize),
    /// A person's or the gate's own. A suspension has to get through a flood.
    Control,
}

/// The handle on which steps are queued. The thread ends when it is dropped.
pub(crate) struct Sequencer {
    queue: mpsc::Sender<Job>,
    shared: Arc<Shared>,
    room: Shares,
    is_remote: bool,
}

#[derive(Default)]
struct Shared {
    failing: AtomicBool,
    disk_full: AtomicBool,
    /// Once set, nothing more is written or allowed.
    halted: OnceLock<Damage>,
}

/// Sends a step's answer, once it is known whether its batch is durable.
type SendAnswer = Box<dyn FnOnce(Result<()>)>;

/// Runs a step, or passes on why it cannot be run. Also tells whether the step returned an error.
type Apply = Box<dyn FnOnce(Result<&mut Transaction>) -> (SendAnswer, Option<Error>) + Send>;

struct Job {
    party: Party,
    /// An agent's step takes a share of the queue, which is its weight.
    share: Option<Share>,
    reads: Vec<Arc<str>>,
    apply: Apply,
}

impl Sequencer {
    pub(crate) fn start(
        store: Arc<Store>,
        disk: Disk,
        keyring: Arc<Keyring>,
        clock: Clock,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let (queue, jobs) = mpsc::channel();
        let shared = Arc::<Shared>::default();
        let is_remote = store.is_remote();
        let (connection, head, frontier, cache, timekeeper) = Default::default();
        let writer = SequencerThread {
            store,
            disk,
            keyring,
            clock,
            metrics,
            shared: shared.clone(),
            connection,
            head,
            frontier,
            cache,
            timekeeper,
        };
        let thread =
            std::thread::Builder::new().name("sequencer".into()).spawn(move || writer.serve(&jobs));
        thread.map_err(|error| Error::Unavailable(error.to_string()))?;
        Ok(Self { queue, shared, room: Shares::new(QUEUE_WEIGHT), is_remote })
    }

    /// Runs `step` under the log's lock, and answers once what it wrote is durable.
    /// `reads` names state that it will need, so that a batch can fetch all of it at once.
    ///
    /// The step is queued at once. Were this `async`, each caller's future would carry room for it.
    pub(crate) fn run<T, Step>(
        &self,
        priority: Priority,
        reads: Vec<Arc<str>>,
        step: Step,
    ) -> impl Future<Output = Result<T>> + use<T, Step>
    where
        T: Send + 'static,
        Step: FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    {
        let (sender, answer) = oneshot::channel();
        let apply: Apply = Box::new(move |transaction| {
            let output = transaction.and_then(step);
            let error = output.as_ref().err().cloned();
            (Box::new(move |durable| drop(sender.send(durable.and(output)))), error)
        });
        let is_queued = self.enqueue(priority, reads, apply);
        async move {
            if !is_queued {
                return Err(Error::Busy);
            }
            answer.await.map_err(|_| Error::Unavailable("the sequencer failed".into()))?
        }
    }

    /// False if the party has its share of the queue.
    fn enqueue(&self, priority: Priority, reads: Vec<Arc<str>>, apply: Apply) -> bool {
        let party = task::party();
        let share = match priority {
            Priority::Control => None,
            Priority::Agent(bytes) => match self.room.try_take(party, STEP_WEIGHT + bytes) {
                None => return false,
                share => share,
            },
        };
        // If the thread has gone, dropping the job tells its caller.
        let _ = self.queue.send(Job { party, share, reads, apply });
        true
    }

    /// The `reads` for a frequent step. They are listed only where they save trips over a network.
    pub(crate) fn reads(&self, list: impl FnOnce() -> Vec<Arc<str>>) -> Vec<Arc<str>> {
        if self.is_remote { list() } else { Vec::new() }
    }

    /// [`Self::run`] for a person's or the gate's own step.
    pub(crate) async fn control<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Priority::Control, Vec::new(), step).await
    }

    /// Whether the last attempt to write failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.shared.failing.load(Relaxed)
    }

    /// Whether all that is left of the disk is kept for people.
    pub(crate) fn is_disk_full(&self) -> bool {
        self.shared.disk_full.load(Relaxed)
    }

    pub(crate) fn halted(&self) -> Option<&Damage> {
        self.shared.halted.get()
    }

    pub(crate) fn halt(&self, damage: &Damage) {
        self.shared.halt(damage);
    }
}

impl Shared {
    fn halt(&self, damage: &Damage) {
        if self.halted.set(damage.clone()).is_ok() {
            tracing::error!(%damage, "the ledger is damaged; this node allows nothing more");
        }
    }
}

struct SequencerThread {
    store: Arc<Store>,
    disk: Disk,
    keyring: Arc<Keyring>,
    clock: Clock,
    metrics: Arc<Metrics>,
    shared: Arc<Shared>,
    connection: Option<Box<dyn Connection>>,
    /// The newest head seen. While the database has this head, `frontier` and `cache` are true.
    head: Head,
    frontier: Option<Frontier>,
    cache: StateCache,
    timekeeper: Timekeeper,
}

impl SequencerThread {
    fn serve(mut self, arrivals: &mpsc::Receiver<Job>) {
        let mut queue = StepQueue::new();
        loop {
            let first = queue.is_empty().then(|| arrivals.recv().ok()).flatten();
            for job in first.into_iter().chain(arrivals.try_iter()) {
                queue.push(job.party, job.share.as_ref().map_or(STEP_WEIGHT, Share::amount), job);
            }
            let jobs = queue.next_batch();
            if jobs.is_empty() {
                return;
            }
            self.disk.measure();
            let was_full = self.shared.disk_full.swap(self.disk.is_full(), Relaxed);
            if self.disk.is_full() && !was_full {
                tracing::error!("the disk is full; calls are refused, and control acts still work");
            }
            let mut replies = Vec::with_capacity(jobs.len());
            let mut jobs = jobs.into_iter();
            let durable = catch_unwind(AssertUnwindSafe(|| self.write(&mut jobs, &mut replies)))
                .unwrap_or_else(|_| Err(Error::Unavailable("a step panicked".into())));
            if let Err(error) = &durable {
                // The commit may even have landed. Starting afresh from the database is right either way.
                (self.connection, self.frontier) = (None, None);
                replies.extend(jobs.map(|job| (job.apply)(Err(error.clone())).0));
                if !self.shared.failing.swap(true, Relaxed) {
                    tracing::error!(%error, "cannot write; calls are refused until this passes");
                }
            }
            replies.into_iter().for_each(|reply| reply(durable.clone()));
        }
    }

    fn write(
        &mut self,
        jobs: &mut std::vec::IntoIter<Job>,
        replies: &mut Vec<SendAnswer>,
    ) -> Result<()> {
        let started = Instant::now();
        let (mut connection, mut frontier) = self.lock()?;
        let at = |time| DateTime::from_timestamp_millis(time).unwrap_or_default();
        let (clock, log) = (at(self.clock.now().timestamp_millis()), at(self.head.time));
        let now = self.timekeeper.next(clock, log, connection.locked_at().map(at))?;
        let mut transaction = Transaction::new(
            now,
            &self.clock,
            &self.keyring,
            connection.as_mut(),
            &mut self.cache,
            &mut frontier,
        );
        let reads = jobs.as_slice().iter().flat_map(|job| &job.reads);
        transaction.prefetch(reads.chain([Epoch::current().key()]))?;
        transaction.epoch = transaction.get(Epoch::current())?.copied().unwrap_or_default();
        transaction.leap = self.timekeeper.leap;
        if now < log {
            Epoch::begin(&mut transaction, log);
        }
        self.metrics.clock_set_backs.set(transaction.epoch.number as i64);
        for job in jobs {
            let (party, today) = (job.party, transaction.now.date_naive());
            if job.share.is_some_and(|share| !self.disk.has_room(party, share.amount(), today)) {
                let full = Error::unavailable("the caller has used its share of the disk");
                replies.push((job.apply)(Err(full)).0);
                continue;
            }
            let (before, bytes_before) = (transaction.writes(), transaction.appended_bytes);
            let (reply, error) = (job.apply)(Ok(&mut transaction));
            replies.push(reply);
            self.disk.charge(party, transaction.appended_bytes - bytes_before);
            if let Some(error) = error.filter(|_| transaction.writes() > before) {
                return Err(error);
            }
        }
        if transaction.writes() == 0 {
            connection.release()?;
        } else {
            let batch = transaction.into_batch(&self.head)?;
            connection.commit(&batch)?;
            self.head = batch.head;
            self.metrics.committed(self.head.size, started.elapsed());
            if self.shared.failing.swap(false, Relaxed) {
                tracing::info!("writing again");
            }
        }
        (self.connection, self.frontier) = (Some(connection), Some(frontier));
        Ok(())
    }

    /// Takes the log's lock, and catches up with whatever other writers did.
    fn lock(&mut self) -> Result<(Box<dyn Connection>, Frontier)> {
        if let Some(damage) = self.shared.halted.get() {
            return Err(damage.clone().into());
        }
        let kept = self
            .connection
            .take()
            .and_then(|mut connection| Some((connection.lock().ok()?, connection)));
        let (head, connection) = match kept {
            Some(locked) => locked,
            None => {
                let mut connection = self.store.connect()?;
                (connection.lock()?, connection)
            }
        };
        if let Some(frontier) = self.frontier.take().filter(|_| head == self.head) {
            return Ok((connection, frontier));
        }
        let frontier = head::frontier(&head, Some(&self.keyring)).and_then(|frontier| {
            let rewound = || Damage::at(head.size, "the database went back to an earlier state");
            (head.generation >= self.head.generation).then_some(frontier).ok_or_else(rewound)
        });
        let frontier = frontier.inspect_err(|damage| self.shared.halt(damage))?;
        (self.head, self.cache) = (head, StateCache::default());
        Ok((connection, frontier))
    }
}
