//! The HTTP that the doors and the server share: the listener, who is calling, bodies, problems,
//! and the client for outgoing requests. It holds no policy logic.

pub mod address;
pub mod agent_header;
pub mod auth;
mod body;
pub mod client;
pub mod extract;
mod listen;
pub mod oauth;
mod oidc;
mod openapi;
mod problem;
pub mod protected_resource;

use std::sync::Arc;

pub use body::{BODY_TIMEOUT, Bodies, BodyShare, REPEAT_IS_LIGHTER};
use doorward_gate::Gate;
pub use listen::{ClientConnection, Listener, PROXY_ROUTE, ProxiedUri, STALL, Tls};
pub use oidc::{Authenticator, SignIn, is_person_token};
pub use openapi::Routes;
pub use problem::{Answer, Problem};
use tokio_util::sync::CancellationToken;

/// What every route shares. A router's state is an `Arc` of something that derefs to it.
pub struct Web {
    pub gate: Arc<Gate>,
    pub authenticator: Authenticator,
    pub failures: auth::FailedSignIns,
    pub bodies: Bodies,
    /// Where people reach this installation, with no slash at the end.
    pub public_url: Arc<str>,
    /// Cancelled at shutdown, which ends long waits.
    pub stopping: CancellationToken,
    /// Cancelled once the drain is over too, which cuts calls short.
    pub overdue: CancellationToken,
}

impl Web {
    pub fn new(gate: Arc<Gate>, public_url: &str) -> Arc<Self> {
        Arc::new(Self {
            authenticator: Authenticator::new(gate.clone()),
            gate,
            failures: auth::FailedSignIns::default(),
            bodies: Bodies,
            public_url: public_url.trim_end_matches('/').into(),
            stopping: CancellationToken::new(),
            overdue: CancellationToken::new(),
        })
    }
}

/// The state of a router whose handlers use this crate's extractors.
pub trait WebState: std::ops::Deref<Target = Web> + Send + Sync + 'static {}

impl<T: std::ops::Deref<Target = Web> + Send + Sync + 'static> WebState for T {}
