//! Accepting connections, with or without TLS, and letting them finish at shutdown.

mod seats;
mod unread;
mod unsent;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use doorward_gate::{Party, task};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use self::seats::SEATS;
pub(crate) use self::seats::Seat;
use self::unread::Drained;
use self::unsent::Impatient;
pub use self::unsent::STALL;

/// With the usual 128, part of a burst of clients waits a second or more to connect.
const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// What a connection may buffer, which no share counts.
const BUFFER_BYTES: usize = MAX_HEAD_BYTES + 1024;
/// A connection is closed after this long without a whole request head. It outlasts the idle
/// time of common load balancers, so that they close first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(8);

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
}

impl Listener {
    pub async fn bind(address: &str, tls: Option<&Tls>) -> io::Result<Self> {
        let tls = tls.map(Tls::acceptor).transpose()?;
        let socket = bind(address).await?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    /// Serves on a socket that was bound elsewhere, such as in a sandbox.
    pub fn adopt(socket: std::net::TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket: TcpListener::from_std(socket)?,
            tls: None,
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
        let (connections, seats) = (GracefulShutdown::new(), &*SEATS);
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
                let seat = seats.take(peer.ip()).await;
                let stranger = seat.clone();
                let _ = stream.set_nodelay(true);
                let (router, tls, watcher) =
                    (router.clone(), self.tls.clone(), connections.watcher());
                let conversation = async move {
                    match tls {
                        None => converse(stream, seat, router, watcher).await,
                        // Boxed, so that a plain connection does not carry the room that TLS needs.
                        Some(tls) => {
                            Box::pin(async {
                                if let Ok(Ok(stream)) =
                                    tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream))
                                        .await
                                {
                                    converse(stream, seat, router, watcher).await;
                                }
                            })
                            .await
                        }
                    }
                };
                #[expect(clippy::disallowed_methods, reason = "each request is a task of its own")]
                let conversation = tokio::spawn(conversation);
                stranger.end_when_crowded(conversation.abort_handle());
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

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    seat: Arc<Seat>,
    router: Router,
    watcher: Watcher,
) {
    let stream = Impatient::new(stream, seat.clone());
    let service = hyper::service::service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(seat.clone());
        let (answer, seat) = (router.clone().call(Drained::wrap(request)), seat.clone());
        task::scope(async move {
            task::act_for(Party::STRANGERS);
            let answer = answer.await;
            *seat.answering.lock() = task::current();
            answer
        })
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .max_header_size(MAX_HEAD_BYTES);
    let connection = builder.serve_connection(TokioIo::new(stream), service);
    if let Err(error) = watcher.watch(connection).await {
        tracing::debug!(%error, "a connection ended");
    }
}
