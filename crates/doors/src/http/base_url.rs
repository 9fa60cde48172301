//! `/http/HOST/PATH`, for a program whose base URL can be changed.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::response::Response;
use doorward_policy::http::host_name;
use doorward_web::{Problem, agent_header, auth};

use super::refusal::Recipient;
use super::{RequestTarget, Requester, call, headers};
use crate::Doors;

const ROUTE: &str = "/http/";
/// An answer comes from the console's origin, so a browser must not let it act for that.
const FOR_ITS_OWN_ORIGIN: [&str; 4] =
    ["set-cookie", "strict-transport-security", "clear-site-data", "service-worker-allowed"];

pub(super) async fn route(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    let recipient = Recipient::of(request.headers());
    serve(&doors, request).await.unwrap_or_else(|mut problem| {
        // Git sends the key in its URL only when it is asked in this way.
        problem.challenge = (problem.status == 401)
            .then(|| HeaderValue::from_static("Basic realm=\"Doorward\"").into());
        recipient.tell(problem.into())
    })
}

async fn serve(doors: &Arc<Doors>, request: Request) -> Result<Response, Problem> {
    let (mut head, body) = request.into_parts();
    // The key is wherever the program would have put the service's.
    let own = head.headers.get(header::AUTHORIZATION).into_iter().chain(head.headers.values());
    let key = match own.into_iter().find_map(headers::key_in) {
        Some(key) => Some(key),
        None => head
            .headers
            .remove(header::AUTHORIZATION)
            .and_then(|it| Some(headers::after_scheme(&it, "bearer")?.to_owned())),
    };
    let key = key.ok_or_else(|| {
        Problem::new(401, "unauthenticated", "send a Doorward key in place of the service's")
    })?;
    let caller = auth::identify(doors, &head, &key, doors.authenticator.identify(&key)).await?;
    let agent = agent_header::read(&head.headers)?.map(str::to_owned);
    head.headers.remove(header::COOKIE);

    let place = head
        .uri
        .path_and_query()
        .and_then(|it| it.as_str().strip_prefix(ROUTE))
        .unwrap_or_default();
    let (host, rest) = place.split_at(place.find(['/', '?']).unwrap_or(place.len()));
    let host =
        host_name(host).ok_or_else(|| Problem::invalid("write the address as /http/HOST/PATH"))?;
    let path_and_query = if rest.starts_with('/') { rest.to_owned() } else { format!("/{rest}") };
    let destination =
        RequestTarget { host: host.clone(), path_and_query, is_tls: true, is_fronted: false };
    let requester = Requester::new(doors, caller, agent);
    let mut response = call::respond(requester, destination, Request::from_parts(head, body)).await;

    let answered = response.headers_mut();
    headers::remove_where(answered, |name, _| FOR_ITS_OWN_ORIGIN.contains(&name.as_str()));
    answered.append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    if let Some(location) = answered.get_mut(header::LOCATION)
        && let Some(again) = location.to_str().ok().and_then(|it| through_the_door(it, &host))
    {
        *location = again;
    }
    Ok(response)
}

/// A redirect within the host has to lead back here, since only the door has the credential.
fn through_the_door(location: &str, host: &str) -> Option<HeaderValue> {
    let whole = ["https://", "http://", "//"].iter().find_map(|it| location.strip_prefix(it));
    let path = whole.map_or(Some(location), |rest| rest.strip_prefix(host))?;
    path.starts_with('/').then(|| format!("{ROUTE}{host}{path}").try_into().ok())?
}
