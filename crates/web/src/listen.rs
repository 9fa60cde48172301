//! Accepting connections, with or without TLS, and letting them finish at shutdown.

mod unread;
mod unsent;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::header::CONNECTION;
use doorward_gate::task;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use self::unread::Drained;
use self::unsent::Impatient;
pub use self::unsent::STALL;
use crate::Problem;

const MAX_CONNECTIONS: usize = 10_000;
/// An agent in a sandbox must not use up the open files that everyone shares.
const MAX_SANDBOX_CONNECTIONS: usize = 1000;
/// How many connections past the limit are told so at once, and for how long each is kept.
const MAX_TURNED_AWAY: usize = 32;
const TURN_AWAY_TIMEOUT: Duration = Duration::from_secs(2);
/// For those, the database and all else that is no client's connection.
const SPARE_FILES: usize = 128;
/// With the usual 128, part of a burst of clients waits a second or more to connect.
const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// A connection is closed after this long without a whole request head. It outlasts the idle
/// time of common load balancers, so that they close first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(8);

/// The address from which a request came.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// PEM files for HTTPS.
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Tls {
    fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let unreadable =
            |file: &PathBuf, error| io::Error::other(format!("{}: {error}", file.display()));
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect);
        let chain = chain.map_err(|error| unreadable(&self.certificate, error))?;
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|error| unreadable(&self.key, error))?;
        let config = rustls::ServerConfig::builder_with_provider(doorward_store::tls_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        Ok(Arc::new(config.map_err(io::Error::other)?).into())
    }
}

/// A bound address.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
}

impl Listener {
    pub async fn bind(address: &str, tls: Option<&Tls>) -> io::Result<Self> {
        // A stream through a door takes two sockets, and a common default is 1,024 in all.
        let wanted = 3 * MAX_CONNECTIONS as u64;
        let files = rlimit::increase_nofile_limit(wanted).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot raise the limit on open files");
            1024
        });
        let max_connections =
            ((files as usize).saturating_sub(SPARE_FILES) / 2).clamp(1, MAX_CONNECTIONS);
        let tls = tls.map(Tls::acceptor).transpose()?;
        let socket = bind(address).await?;
        Ok(Self { address: socket.local_addr()?, socket, tls, max_connections })
    }

    /// Serves on a socket that was bound elsewhere, such as in a sandbox.
    pub fn adopt(socket: std::net::TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket: TcpListener::from_std(socket)?,
            tls: None,
            max_connections: MAX_SANDBOX_CONNECTIONS,
        })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Whether keys would cross a network unencrypted.
    pub fn is_exposed(&self) -> bool {
        self.tls.is_none() && !self.address.ip().is_loopback()
    }

    pub async fn serve(self, router: Router, stop: impl Future) {
        let (connections, limit) = (GracefulShutdown::new(), self.max_connections);
        let [room, doorstep] = [limit, MAX_TURNED_AWAY].map(Semaphore::new).map(Arc::new);
        let (refusal, mut warned) = (turning_away(limit), None::<Instant>);
        let accept = async {
            loop {
                let (stream, peer) = match self.socket.accept().await {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                        continue;
                    }
                };
                let place = room.clone().try_acquire_owned();
                let is_full = place.is_err();
                if is_full && warned.is_none_or(|at| at.elapsed() > Duration::from_mins(1)) {
                    tracing::warn!(limit, "too many connections are open, so new ones are refused");
                    warned = Some(Instant::now());
                }
                let Ok(place) = place.or_else(|_| doorstep.clone().try_acquire_owned()) else {
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let router = if is_full { &refusal } else { &router }.clone();
                let (tls, watcher, peer) =
                    (self.tls.clone(), connections.watcher(), Peer(peer.ip()));
                let conversation = async move {
                    match tls {
                        None => converse(stream, peer, router, watcher).await,
                        // Boxed, so that a plain connection does not carry the room that TLS needs.
                        Some(tls) => {
                            Box::pin(async {
                                if let Ok(Ok(stream)) =
                                    tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream))
                                        .await
                                {
                                    converse(stream, peer, router, watcher).await;
                                }
                            })
                            .await
                        }
                    }
                    drop(place);
                };
                if is_full {
                    task::spawn(tokio::time::timeout(TURN_AWAY_TIMEOUT, conversation));
                } else {
                    #[expect(
                        clippy::disallowed_methods,
                        reason = "each request is a task of its own"
                    )]
                    tokio::spawn(conversation);
                }
            }
        };
        tokio::select! {
            _ = stop => {}
            () = accept => {}
        }
        drop(self.socket);
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, connections.shutdown()).await;
    }
}

/// As [`TcpListener::bind`], with a longer queue.
async fn bind(address: &str) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let a second server take the same port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let none = Err(io::Error::other("the name has no address"));
    lookup_host(address).await?.fold(none, |bound, address| bound.or_else(|_| bind(address)))
}

/// What a connection past the limit is served.
fn turning_away(limit: usize) -> Router {
    Router::new().fallback(move || async move {
        let why = format!(
            "this server has {limit} connections open and takes no more; try again shortly"
        );
        ([(CONNECTION, "close")], Problem::new(503, "too_many_connections", why))
    })
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: Router,
    watcher: Watcher,
) {
    let service = hyper::service::service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        task::scope(router.clone().call(Drained::wrap(request)))
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_header_size(MAX_HEAD_BYTES);
    let connection = builder.serve_connection(TokioIo::new(Impatient::new(stream)), service);
    if let Err(error) = watcher.watch(connection).await {
        tracing::debug!(%error, "a connection ended");
    }
}
