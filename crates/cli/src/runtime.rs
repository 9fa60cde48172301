//! The async runtime, signals and logs.

use std::io::IsTerminal;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // One core is left to the sequencer.
    let workers = std::thread::available_parallelism()
        .map_or(1, |cores| cores.get().saturating_sub(1).max(1));
    Builder::new_multi_thread()
        .worker_threads(workers)
        .max_blocking_threads(64)
        .enable_all()
        .build()
        .expect("threads can start")
});

/// Commands are plain functions, because the store blocks. This is how they wait on async work.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

pub fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    RUNTIME.spawn(work)
}

/// Starts to catch Ctrl-C and SIGTERM now, and gives a future that completes on either.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Logs to standard error: as text on a terminal, and as JSON Lines elsewhere.
/// Libraries are left out, since they log requests with their credentials.
pub fn start_logs(level: tracing::Level) {
    use tracing_subscriber::prelude::*;
    let ours = tracing_subscriber::filter::Targets::new().with_target("doorward", level);
    let (logs, layer) = (
        tracing_subscriber::registry().with(ours),
        tracing_subscriber::fmt::layer()
            .with_target(false)
            .with_writer(|| crate::masked_log::MaskedLog),
    );
    if std::io::stderr().is_terminal() {
        logs.with(layer).init();
    } else {
        logs.with(layer.json().flatten_event(true)).init();
    }
}
