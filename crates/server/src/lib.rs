//! Doorward's server: the API and the console, the doors' routes, and what a node does by the clock.
//! Each route is a thin adapter over the gate, and holds no policy logic.

pub mod api;
mod console;
mod cosignatures;
mod housekeeping;
mod makerchecker;
mod notifications;
mod telemetry;
pub mod witness;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
pub use cosignatures::Cosignatures;
use doorward_audit::{Audit, ReplaySpan, SpotCheck};
use doorward_doors::{Doors, Launch, RunEnded, RunError, Signals};
use doorward_gate::{Brief, Caller, Gate, task};
use doorward_web::{Listener, Problem, Web, protected_resource};
use futures_util::future::{BoxFuture, LocalBoxFuture};

/// What the API and the console share.
pub(crate) struct App {
    web: Arc<Web>,
    audit: Audit,
    spot_check: SpotCheck,
    cosignatures: Cosignatures,
}

impl Deref for App {
    type Target = Web;

    fn deref(&self) -> &Web {
        &self.web
    }
}

/// Serves `gate` until `stop` completes, then finishes what is in flight and signs a last checkpoint.
/// `public_url` is where people reach this installation, if not at the listener's own address.
///
/// It is boxed, as is [`run_agent`], so that the server is compiled here and not in each caller.
pub fn serve(
    gate: Arc<Gate>,
    listener: Listener,
    public_url: Option<String>,
    stop: BoxFuture<'static, ()>,
) -> BoxFuture<'static, doorward_gate::Result<()>> {
    let public_url = public_url.unwrap_or_else(|| listener.url());
    let serve = async move |app: &Arc<App>, doors: &Arc<Doors>| {
        let drain = listener.drain;
        let deadline = async {
            stop.await;
            app.stopping.cancel();
            let _ = app.overdue.run_until_cancelled(tokio::time::sleep(drain)).await;
            app.overdue.cancel();
        };
        let served = async {
            listener.serve(router(app, doors), app.stopping.cancelled()).await;
            let _ = app.overdue.run_until_cancelled(doors.finished()).await;
            app.overdue.cancel();
        };
        tokio::join!(deadline, served);
    };
    Box::pin(async move { with_doors(gate, &public_url, serve).await })
}

/// Runs one agent with the doors as its only way out, and with no listener on the machine.
/// `public_url` is where people reach this installation, for links in notifications.
pub fn run_agent<'a>(
    gate: Arc<Gate>,
    public_url: &'a str,
    opener: (&'a Caller, Brief, PathBuf),
    launch: (Launch, Signals),
) -> LocalBoxFuture<'a, Result<RunEnded, RunError>> {
    let run = async |_: &Arc<App>, doors: &Arc<Doors>| {
        doorward_doors::run_agent(doors, opener, launch).await
    };
    Box::pin(async move { with_doors(gate, public_url, run).await? })
}

/// Signs a last checkpoint, offers it to the witnesses, and closes the gate.
pub async fn shut_down(gate: &Gate) -> doorward_gate::Result<()> {
    Cosignatures::default().gather(gate).await?;
    gate.shut_down().await
}

/// Opens the doors and keeps house while `work` lasts. Then ends what is in flight, and signs.
async fn with_doors<T>(
    gate: Arc<Gate>,
    public_url: &str,
    work: impl AsyncFnOnce(&Arc<App>, &Arc<Doors>) -> T,
) -> doorward_gate::Result<T> {
    let telemetry = telemetry::Telemetry::start().await;
    let (web, audit) = (Web::new(gate.clone(), public_url), Audit::of(&gate));
    let record = Audit::of(&gate);
    gate.policies.replay_drafts_with(move |draft| {
        Ok(doorward_value::json!(record.replay(draft, ReplaySpan::RECENT, &mut |_, _| true)?))
    });
    let app = Arc::new(App {
        web: web.clone(),
        audit,
        spot_check: SpotCheck::default(),
        cosignatures: Cosignatures::default(),
    });
    let served = app.clone();
    let doors = Doors::open(web, move |doors| router(&served, doors));
    // A failure is logged when housekeeping tries again.
    let _ = gate.keep_disk_reserve().await;
    housekeeping::recover_erasures(gate.clone()).await;
    let housekeeping = task::spawn(housekeeping::keep_house(app.clone()));
    let done = work(&app, &doors).await;
    app.stopping.cancel();
    app.overdue.cancel();
    doors.close().await;
    housekeeping.abort();
    let signed = shut_down(&gate).await;
    if let Some(telemetry) = telemetry {
        telemetry.send_the_rest().await;
    }
    signed.map(|()| done)
}

fn router(app: &Arc<App>, doors: &Arc<Doors>) -> Router {
    api::remote_runs::routes(Doors::routes(api::routes().with_state(app.clone())))
        .into_router()
        .merge(doorward_doors::tool::routes())
        .merge(doorward_doors::http::routes())
        .with_state(doors.clone())
        .merge(makerchecker::routes())
        .merge(protected_resource::routes())
        .merge(console::routes(app))
        .fallback(async || {
            Problem::new(404, "not_found", "no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(405, "method_not_allowed", "this route takes another method")
        })
        .with_state(app.clone())
}
