//! Accepting connections, with or without TLS, and letting them finish at shutdown.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

const MAX_CONNECTIONS: usize = 10_000;
/// A connection is closed after this long without a whole request head. It outlasts the idle
/// time of common load balancers, so that they close first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(8);

/// The address from which a request came.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub(crate) IpAddr);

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
        let config =
            rustls::ServerConfig::builder_with_provider(doorward_gate::http::tls_provider())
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
        // A stream through a door takes two sockets, and a common default is 1,024 in all.
        if let Err(error) = rlimit::increase_nofile_limit(3 * MAX_CONNECTIONS as u64) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        let tls = tls.map(Tls::acceptor).transpose()?;
        let socket = TcpListener::bind(address).await?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    /// Serves on a socket that was bound elsewhere, such as in a sandbox.
    pub(crate) fn adopt(socket: std::net::TcpListener) -> io::Result<Self> {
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

    pub(crate) async fn serve(self, router: Router, stop: impl Future) {
        let (connections, room) =
            (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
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
                let Ok(place) = room.clone().try_acquire_owned() else { continue };
                let _ = stream.set_nodelay(true);
                let (router, tls, watcher, peer) =
                    (router.clone(), self.tls.clone(), connections.watcher(), Peer(peer.ip()));
                tokio::spawn(async move {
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
                });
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

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: Router,
    watcher: Watcher,
) {
    let service = hyper::service::service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        router.clone().call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    if let Err(error) = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await
    {
        tracing::debug!(%error, "a connection ended");
    }
}
