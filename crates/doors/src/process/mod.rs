//! All that Doorward runs in a sandbox: commands behind the exec door, agents behind the spawn
//! door or from `doorward run`, and stdio servers.

mod agent;
mod door;
mod ending;
mod exec;
mod plan;
mod run;
mod spares;
mod spawn;
mod stdio;
mod tools;
mod workspaces;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use doorward_gate::Error;
use doorward_sandbox::Workspace;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

pub use self::ending::{Cause, Ending};
pub use self::run::{Launch, RunEnded, RunError, run_agent};
pub(crate) use self::stdio::start_server;
pub(crate) use self::tools::DoorTools;
use crate::{App, openapi};

/// How many commands and child agents one node runs at once.
const MAX_RUNNING: usize = 128;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);
const CLOSING_GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Sandboxes {
    /// The runs whose agents this process is running.
    hosted: Mutex<HashMap<Uuid, Stay>>,
    room: Arc<Semaphore>,
    spares: spares::Spares,
    /// Calls in flight. They outlive their requests, so that each gets its result.
    calls: TaskTracker,
}

/// What the calls of a hosted agent share with it.
#[derive(Clone)]
struct Stay {
    workspace: Workspace,
    calls: TaskTracker,
    /// Cancelled once the agent has ended.
    over: CancellationToken,
}

impl Default for Sandboxes {
    fn default() -> Self {
        let room = Arc::new(Semaphore::new(MAX_RUNNING));
        Self {
            hosted: Mutex::default(),
            room,
            spares: Default::default(),
            calls: TaskTracker::new(),
        }
    }
}

impl Sandboxes {
    /// Removes the workspaces of closed runs, until the server stops.
    pub(crate) fn open(app: &Arc<App>) {
        let sweeping = workspaces::keep_sweeping(app.clone());
        tokio::spawn(app.stopping.clone().run_until_cancelled_owned(sweeping));
    }

    /// Waits for the calls that stopping has ended to be recorded.
    pub(crate) async fn close(app: &Arc<App>) {
        app.sandboxes.calls.close();
        let _ = tokio::time::timeout(CLOSING_GRACE, app.sandboxes.calls.wait()).await;
        let _ = workspaces::sweep(app).await;
    }

    fn stay(&self, run: Uuid) -> Option<Stay> {
        self.hosted.lock().get(&run).cloned()
    }

    async fn place(&self) -> Result<OwnedSemaphorePermit, Error> {
        let place = tokio::time::timeout(WAIT_FOR_ROOM, self.room.clone().acquire_owned()).await;
        place.ok().and_then(Result::ok).ok_or(Error::Busy)
    }
}

pub(crate) fn routes(api: openapi::Api) -> openapi::Api {
    let describe = |api: openapi::Api| {
        api.header(crate::agent_header::NAME, crate::agent_header::HELP)
            .header("Idempotency-Key", "A repeat gets the first answer; another body gets 409")
    };
    let api = api.route(Method::POST, "/v1/exec", exec::route, "Run a command in a sandbox");
    let api = describe(api).body::<exec::Command>().answers::<exec::Ran>(200);
    let api = api.route(Method::POST, "/v1/spawn", spawn::route, "Run a child agent to its end");
    describe(api).body::<spawn::Errand>().answers::<spawn::Returned>(200)
}
