//! Doorward's HTTP server. Each route is a thin adapter over the gate, and holds no policy logic.

mod agent_header;
pub mod api;
mod auth;
mod body;
mod console;
mod credentials;
mod extract;
mod listen;
mod makerchecker;
pub mod mcp;
mod model;
mod openapi;
mod problem;
mod protected_resource;
mod sandbox;
mod sse;
pub mod witness;

use std::sync::Arc;

use axum::Router;
use doorward_gate::Gate;
use tokio_util::sync::CancellationToken;

pub use listen::{Listener, Tls};
use problem::Problem;
pub use sandbox::{Cause, Ending, Launch, RunEnded, RunError, run_agent};

/// What every route shares.
pub(crate) struct App {
    gate: Arc<Gate>,
    /// Where people reach this installation, with no slash at the end.
    public_url: Arc<str>,
    failures: auth::Failures,
    tool_door: mcp::ToolDoor,
    credentials: credentials::Credentials,
    sandboxes: sandbox::Sandboxes,
    bodies: body::Bodies,
    /// Cancelled at shutdown, which ends long waits.
    stopping: CancellationToken,
}

/// Serves `gate` until `stop` completes, then finishes what is in flight and signs a last checkpoint.
/// `public_url` is where people reach this installation, if not at the listener's own address.
pub async fn serve(
    gate: Arc<Gate>,
    listener: Listener,
    public_url: Option<String>,
    stop: impl Future,
) -> doorward_gate::Result<()> {
    let public_url = public_url.unwrap_or_else(|| listener.url());
    let serve = async |app: &Arc<App>| {
        let stop = async {
            stop.await;
            app.stopping.cancel();
        };
        listener.serve(router(app.clone()), stop).await;
    };
    with_app(gate, &public_url, serve).await
}

/// Opens the doors and keeps house while `work` lasts. Then ends what is in flight, and signs.
async fn with_app<T>(
    gate: Arc<Gate>,
    public_url: &str,
    work: impl AsyncFnOnce(&Arc<App>) -> T,
) -> doorward_gate::Result<T> {
    let public_url: Arc<str> = public_url.trim_end_matches('/').into();
    let app = Arc::new(App {
        gate: gate.clone(),
        public_url: public_url.clone(),
        failures: auth::Failures::default(),
        tool_door: mcp::ToolDoor::new(),
        credentials: credentials::Credentials::default(),
        sandboxes: sandbox::Sandboxes::default(),
        bodies: body::Bodies::default(),
        stopping: CancellationToken::new(),
    });
    mcp::ToolDoor::open(&app);
    sandbox::Sandboxes::open(&app);
    let housekeeping = tokio::spawn(gate.clone().keep_house(public_url));
    let done = work(&app).await;
    app.stopping.cancel();
    tokio::join!(app.tool_door.close(), sandbox::Sandboxes::close(&app));
    housekeeping.abort();
    gate.shut_down().await.map(|()| done)
}

fn router(app: Arc<App>) -> Router {
    sandbox::routes(model::routes(api::routes()))
        .into_router()
        .merge(makerchecker::routes())
        .merge(mcp::routes())
        .merge(protected_resource::routes())
        .merge(console::routes(&app))
        .fallback(async || {
            Problem::new(404, "not_found", "no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(405, "method_not_allowed", "this route takes another method")
        })
        .with_state(app)
}
