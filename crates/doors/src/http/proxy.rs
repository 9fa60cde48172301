//! The forward proxy, on the server's own port.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use doorward_gate::task;
use doorward_web::{ClientConnection, Problem, ProxiedUri, agent_header, auth};
use hyper_util::rt::TokioIo;

use super::authority::CertificateAuthority;
use super::connection::{self, Dialled};
use super::refusal::Recipient;
use super::{Requester, call, headers};
use crate::Doors;

/// The certificate that a client of the proxy has to trust.
pub(super) async fn certificate(State(doors): State<Arc<Doors>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/x-pem-file")], authority(&doors).certificate())
}

pub(super) async fn route(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    let recipient = Recipient::of(request.headers());
    serve(&doors, request).await.unwrap_or_else(|problem| {
        let mut response = recipient.tell(problem.into());
        if response.status() == StatusCode::UNAUTHORIZED {
            *response.status_mut() = StatusCode::PROXY_AUTHENTICATION_REQUIRED;
            response.extensions_mut().clear();
            response.headers_mut().remove(header::WWW_AUTHENTICATE);
            let challenge = HeaderValue::from_static("Basic realm=\"Doorward\"");
            response.headers_mut().insert(header::PROXY_AUTHENTICATE, challenge);
        }
        response
    })
}

async fn serve(doors: &Arc<Doors>, request: Request) -> Result<Response, Problem> {
    let (mut head, body) = request.into_parts();
    let no_route = || Problem::new(404, "not_found", "no such route; /openapi.json lists them");
    head.uri = head.extensions.remove::<ProxiedUri>().ok_or_else(no_route)?.0;
    let given = head.headers.get(header::PROXY_AUTHORIZATION);
    let (user, password) = given.and_then(headers::basic).unwrap_or_default();
    let bearer = given.and_then(|it| headers::after_scheme(it, "bearer"));
    let key = bearer.into_iter().chain([password.as_str(), &user]).find(|it| !it.is_empty());
    let key = key.ok_or_else(|| {
        Problem::new(
            401,
            "unauthenticated",
            "give a key in the proxy's address, as in http://agent:KEY@HOST:PORT",
        )
    })?;
    let caller = auth::identify(doors, &head, key, doors.authenticator.identify(key)).await?;
    // With a key for several agents, the user's name chooses one.
    let by_name = Some(user.as_str())
        .filter(|it| caller.only_agent().is_none() && !it.is_empty() && *it != key);
    let agent = agent_header::read(&head.headers)?.or(by_name).map(str::to_owned);
    let requester = Requester::new(doors, caller, agent);

    let mut request = Request::from_parts(head, body);
    let is_tls = request.uri().scheme_str() == Some("https");
    let name = request.uri().host().unwrap_or_default().to_owned();
    let port = request.uri().port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let dialled = Dialled { names: vec![name], port };
    if request.method() != Method::CONNECT {
        let destination = connection::destination(&dialled, is_tls, &request)?;
        return Ok(call::respond(requester, destination, request).await);
    }
    // Nothing is looked up or dialled for a tunnel. Each request in it is a call of its own.
    let conversation = ClientConnection::of(request.extensions()).ok_or_else(no_route)?;
    let (tunnel, authority) = (hyper::upgrade::on(&mut request), authority(doors));
    task::spawn(async move {
        let Ok(tunnel) = tunnel.await else { return };
        let _ =
            connection::serve(TokioIo::new(tunnel), conversation, requester, authority, dialled)
                .await;
    });
    Ok(StatusCode::OK.into_response())
}

fn authority(doors: &Doors) -> Arc<CertificateAuthority> {
    let derive = || Arc::new(CertificateAuthority::derive(doors.gate.keyring(), "installation"));
    doors.http.authority.get_or_init(derive).clone()
}
