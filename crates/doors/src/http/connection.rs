//! A connection that its client believes to lead to a host: from a sandbox, or through a tunnel.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::header;
use axum::response::Response;
use doorward_policy::http::host_name;
use doorward_web::{ClientConnection, Problem, auth};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use super::authority::CertificateAuthority;
use super::refusal::Recipient;
use super::{RequestTarget, Requester, call, headers};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// The first byte of TLS.
const HANDSHAKE: u8 = 0x16;

/// What a client has said of where it is going, before any request.
#[derive(Clone)]
pub(super) struct Dialled {
    /// Each name for the host so far, with no port.
    pub(super) names: Vec<String>,
    pub(super) port: u16,
}

/// Serves the connection, with TLS or without, until it ends.
pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    conversation: ClientConnection,
    requester: Requester,
    authority: Arc<CertificateAuthority>,
    mut dialled: Dialled,
) -> io::Result<()> {
    let stopping = requester.doors.stopping.clone();
    let mut stream = BufReader::with_capacity(1, stream);
    let is_tls = timeout(HANDSHAKE_TIMEOUT, stream.fill_buf()).await??.first() == Some(&HANDSHAKE);
    let handler = |dialled: Dialled| {
        let shared = Arc::new((requester, dialled));
        move |request| {
            let shared = shared.clone();
            async move { respond(&shared.0, &shared.1, is_tls, request).await }
        }
    };
    if !is_tls {
        conversation.serve(stream, false, handler(dialled), &stopping).await;
        return Ok(());
    }
    let handshake = async {
        let start = LazyConfigAcceptor::new(Default::default(), stream).await?;
        dialled.names.extend(start.client_hello().server_name().map(str::to_owned));
        let name = dialled.names.last().ok_or(io::ErrorKind::InvalidInput)?;
        let server = authority.server(name.trim_matches(['[', ']']).trim_end_matches('.'))?;
        start.into_stream(server).await
    };
    let stream = timeout(HANDSHAKE_TIMEOUT, handshake).await??;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    conversation.serve(stream, is_http2, handler(dialled), &stopping).await;
    Ok(())
}

async fn respond(
    requester: &Requester,
    dialled: &Dialled,
    is_tls: bool,
    request: Request,
) -> Response {
    let admitted = auth::admit(request.extensions(), &requester.caller);
    match admitted.and_then(|()| destination(dialled, is_tls, &request)) {
        Ok(destination) => call::respond(requester.clone(), destination, request).await,
        Err(problem) => Recipient::of(request.headers()).tell(problem.into()),
    }
}

/// The request goes to the first name that was given, and is refused if a later one differs.
pub(super) fn destination(
    dialled: &Dialled,
    is_tls: bool,
    request: &Request,
) -> Result<RequestTarget, Problem> {
    let in_header = headers::single(request.headers(), header::HOST.as_str())?;
    let in_request = request.uri().authority().map(|it| it.as_str()).into_iter().chain(in_header);
    let with_port =
        |name: &str| match name.rsplit_once(':').is_some_and(|(_, it)| it.parse::<u16>().is_ok()) {
            true => host_name(name),
            false => host_name(&format!("{name}:{}", dialled.port)),
        };
    let mut hosts = dialled.names.iter().map(String::as_str).chain(in_request).map(with_port);
    let host = hosts
        .next()
        .flatten()
        .ok_or_else(|| Problem::invalid("the request names no valid host"))?;
    let path_and_query = request.uri().path_and_query().map_or("/", |it| it.as_str());
    let path_and_query = match path_and_query.bytes().next() {
        Some(b'/') => path_and_query.to_owned(),
        Some(b'?') | None => format!("/{path_and_query}"),
        _ => return Err(Problem::invalid("the request needs a path that starts with `/`")),
    };
    Ok(RequestTarget {
        is_fronted: hosts.any(|other| other.as_ref() != Some(&host)),
        host,
        path_and_query,
        is_tls,
    })
}
