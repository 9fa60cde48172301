//! What a serving node does by the clock.

use std::sync::Arc;
use std::time::Duration;

use doorward_gate::{LEASE_RENEWAL, task};

use crate::{App, notifications};

const TICK: Duration = Duration::from_millis(250);
const SIGNING_INTERVAL: Duration = Duration::from_millis(500);

/// Signs checkpoints, gathers cosignatures, sends notifications and clears what has expired,
/// until dropped.
pub(crate) async fn keep_house(app: Arc<App>) {
    let gate = &app.gate;
    let send = |notification| {
        drop(task::spawn(notifications::deliver(
            gate.clone(),
            notification,
            app.public_url.clone(),
        )))
    };
    tokio::join!(
        repeat("sign a checkpoint", SIGNING_INTERVAL, || gate.checkpoints.sign()),
        repeat("gather cosignatures", 2 * SIGNING_INTERVAL, || app.cosignatures.gather(gate)),
        repeat("read the suspensions", TICK, || gate.kill_switch.current()),
        repeat("do what is due", TICK, || gate.housekeeping.do_chores(send)),
        repeat("note the calls in flight", LEASE_RENEWAL, || gate.permits.renew_leases()),
        repeat("share what is known of damage", 2 * SIGNING_INTERVAL, || {
            gate.housekeeping.share_damage()
        }),
        repeat("write", 2 * SIGNING_INTERVAL, || gate.housekeeping.probe()),
    );
}

/// Runs `task` for ever, and logs a failure when it starts rather than each time that it repeats.
async fn repeat<T, F: Future<Output = doorward_gate::Result<T>>>(
    what: &str,
    interval: Duration,
    task: impl Fn() -> F,
) {
    let mut failing = false;
    loop {
        tokio::time::sleep(interval).await;
        let outcome = task().await;
        if let Some(error) = outcome.as_ref().err().filter(|_| !failing) {
            tracing::warn!(%error, "cannot {what}; trying again");
        }
        failing = outcome.is_err();
    }
}
