//! One request, from its arrival to its permit, and on to the host.

use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::Response;
use doorward_gate::{Admission, CallRequest, Error, Findings, Permit, task};
use doorward_ledger::Hash;
use doorward_policy::http::{FROM, FROM_COMMAND, HttpBody, HttpRequest, is_grantable};
use doorward_policy::{Code, Kind, Layer, Objection, mandate};
use doorward_value::{Map, Value};
use doorward_web::Problem;
use doorward_web::address;
use hyper::upgrade::OnUpgrade;
use tokio::sync::oneshot;

use super::answer::{self, Answering, Breakdown};
use super::refusal::{HttpRefusal, Recipient};
use super::upload::Upload;
use super::{RequestTarget, Requester, credential, headers, upstream, websocket};
use crate::EndedBy;

/// How long a host may take to begin its answer, and may then stay silent.
pub(super) const PATIENCE: Duration = Duration::from_mins(10);
/// What may have changed something is waited for this long after its client has left, so that the
/// record can say how it went.
const LINGER: Duration = Duration::from_secs(30);

pub(super) type HttpReply = Result<Response, HttpRefusal>;

/// A request that is ready for the gate.
pub(super) struct HttpCall {
    requester: Requester,
    destination: RequestTarget,
    head: Parts,
    upload: Upload,
    /// The client's connection, once a WebSocket has been agreed on.
    websocket: Option<OnUpgrade>,
    name: String,
    args: Value,
    pub(super) idempotency_key: Option<String>,
    /// Whether the answer is for a model, and so gets the whole content policy.
    pub(super) is_for_model: bool,
}

/// Makes a request, or words its refusal for the program that sent it.
pub(super) async fn respond(
    requester: Requester,
    destination: RequestTarget,
    request: Request,
) -> Response {
    let mut recipient = Recipient::of(request.headers());
    let reply = async {
        let call = HttpCall::read(requester, destination, request).await?;
        recipient.note(&call.args, call.upload.start());
        call.make().await
    };
    let reply = reply.await;
    reply.unwrap_or_else(|refusal| recipient.tell(refusal))
}

impl HttpCall {
    pub(super) async fn read(
        requester: Requester,
        mut destination: RequestTarget,
        request: Request,
    ) -> Result<Self, Problem> {
        let (mut head, body) = request.into_parts();
        let method = head.method.as_str();
        if method.len() > 24 || !method.bytes().all(|it| it.is_ascii_uppercase() || it == b'-') {
            return Err(Problem::invalid("a method is a word in capitals, such as GET"));
        }
        let websocket = websocket::take_offer(&mut head);
        let mandate = headers::single(&head.headers, headers::MANDATE)?.map(Value::from);
        headers::clean_request(&mut head.headers);
        let upload = Upload::read(body, &head.headers).await?;
        if websocket.is_some() && !upload.is_empty() {
            return Err(Problem::invalid("a WebSocket's opening request has no body"));
        }

        // A credential never travels in the clear, unless the policy's own `url` says so.
        let team = requester.caller.team_for(requester.agent.as_deref());
        let active = requester.doors.gate.policies.known_in(team).await?;
        let host = active.policy.host(&destination.host);
        destination.is_tls |= host.is_some_and(|it| it.auth.is_some() || it.url.is_some());
        let place = &destination.path_and_query;
        let (path, query) = place.split_once('?').unwrap_or((place, ""));
        let single = |name| headers::single(&head.headers, name).map(Option::unwrap_or_default);
        let request = HttpRequest {
            method: head.method.as_str(),
            host: &destination.host,
            path,
            query,
            is_plain: !destination.is_tls,
            content_type: single(header::CONTENT_TYPE.as_str())?,
            content_encoding: single(header::CONTENT_ENCODING.as_str())?,
            body: if websocket.is_some() { HttpBody::WebSocket } else { upload.known() },
        };
        let (name, mut args) = (request.name(), request.arguments());
        args.extend(requester.is_command.then(|| (FROM.to_owned(), FROM_COMMAND.into())));
        args.extend(mandate.map(|id| (mandate::ARGUMENT.to_owned(), id)));

        // The key is also the service's, so two services may be given the same.
        let key = head.headers.get("idempotency-key").filter(|_| websocket.is_none());
        let key = key.map(|key| Hash::of(&[destination.host.as_bytes(), b" ", key.as_bytes()]));
        Ok(Self {
            idempotency_key: key.map(|key| hex::encode(key.0)),
            args: Value::Object(args),
            is_for_model: false,
            requester,
            destination,
            head,
            upload,
            websocket,
            name,
        })
    }

    /// Asks the gate and, if it allows, sends the request. The answer's body may still be flowing.
    pub(super) async fn make(self) -> HttpReply {
        let doors = self.requester.doors.clone();
        let place = doors.http.under_way.try_take(task::party(), 1).ok_or(Error::Busy)?;
        let awaited = self.requester.calls.as_ref().map(|calls| calls.token());
        let (reply, replied) = oneshot::channel();
        doors.see_through(async move {
            let _held = (place, awaited);
            let settled = match self.admit().await {
                Ok(Admission::Permitted(permit)) => return self.perform(permit, reply).await,
                Ok(Admission::Refused(decision)) => {
                    // Git would wait for ever if its push were answered before it had sent it all.
                    if self.args.get("git").is_some() {
                        self.upload.discard().await;
                    }
                    Err(HttpRefusal::Verdict(decision.into()))
                }
                Ok(Admission::Repeat(repeat)) => {
                    Box::pin(answer::again(repeat, self.is_for_model)).await
                }
                Err(error) => Err(error.into()),
            };
            drop(reply.send(settled));
        });
        replied.await.map_err(|_| Problem::new(500, "internal", "the call failed"))?
    }

    async fn admit(&self) -> Result<Admission, Error> {
        let Requester { doors, caller, agent, .. } = &self.requester;
        let request = CallRequest {
            kind: Kind::Http,
            name: &self.name,
            args: &self.args,
            agent: agent.as_deref(),
            idempotency_key: self.idempotency_key.as_deref(),
        };
        let active = doors.gate.policies.known().await?;
        let has_url = active.policy.host(&self.destination.host).is_some_and(|it| it.url.is_some());
        let findings = Findings { obstacle: self.obstacle(has_url), ..Findings::default() };
        doors.gate.permits.admit(caller, request, &findings).await
    }

    /// Why the request cannot be sent as it was judged.
    fn obstacle(&self, has_url: bool) -> Option<Objection> {
        let names_method = |member: &str| self.args[member].get("_method").is_some();
        let (code, reason) = if self.destination.is_fronted {
            let reason = "The connection, its TLS name and the `Host` header name different hosts. \
                          Use one name for all.";
            (Code::AmbiguousRequest, reason)
        } else if headers::overrides_method(&self.head.headers)
            || names_method("query")
            || names_method("body")
        {
            let reason =
                "The request asks to be taken for another method. Send it with that method.";
            (Code::AmbiguousRequest, reason)
        } else if !is_grantable(&self.args) {
            // An agent that is only observed gets past the grant layer.
            (Code::AmbiguousRequest, "No grant could admit this method or path. Write it plainly.")
        } else if !has_url && address::is_private_literal(&self.destination.host) {
            (Code::AddressNotPublic, super::upstream::NOT_PUBLIC)
        } else {
            return None;
        };
        Some(Objection::deny(Layer::Door, code, reason))
    }

    async fn perform(self, permit: Permit, reply: oneshot::Sender<HttpReply>) {
        drop(self.args);
        let Self { requester, destination, mut head, upload, websocket, is_for_model, .. } = self;
        let (doors, policy) = (requester.doors, permit.policy().clone());
        let (run, agent) = (permit.run().clone(), permit.agent().to_owned());
        let mut cut = pin!(async {
            tokio::select! {
                () = doors.overdue.cancelled() => EndedBy::Shutdown,
                halt = doors.gate.runs.halted(&run, &agent) => halt.into(),
            }
        });
        let host = policy.host(&destination.host);
        let auth = host.and_then(|host| host.auth_for(&destination.path_and_query));
        let is_screened = is_for_model || host.is_some_and(|host| host.content_policy);
        let mut answering = Answering {
            permit,
            reply,
            detail: auth
                .iter()
                .map(|auth| ("auth".to_owned(), auth.mode().into()))
                .collect::<Map>(),
            is_screened,
            is_for_model,
            must_see_content: is_screened || auth.is_some(),
            is_head: head.method == Method::HEAD,
        };
        if is_screened && websocket.is_some() {
            let why = "This host's answers get the whole content policy, which a WebSocket would go round.";
            return answering
                .fail(Breakdown::Unsent(Problem::new(403, "cannot_screen", why)))
                .await;
        }
        if answering.must_see_content {
            head.headers
                .insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
        }

        let linger = if head.method.is_safe() { Duration::ZERO } else { LINGER };
        let Answering { permit, reply, .. } = &mut answering;
        let exchange = async {
            let route =
                upstream::HostRoute::new(&destination, host, &head.headers, websocket.is_some());
            let mut request = Request::new(Body::empty());
            *request.uri_mut() = route.uri(&destination).map_err(Breakdown::Unsent)?;
            (*request.method_mut(), *request.headers_mut()) = (head.method, head.headers);
            if websocket.is_some() {
                websocket::announce(request.headers_mut());
            }
            crate::name_span(request.headers_mut(), permit);
            let added = credential::add(&doors, permit, auth, &mut request, &upload).await;
            let added = added.map_err(Breakdown::Unsent)?;
            let masks = doors.http.masks.of(permit.held_secrets(), &added.secrets);
            *request.body_mut() = upload.into_body();
            let response = doors.http.upstreams.send(route, request).await?;
            if let Some(token) =
                added.token.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
            {
                doors.credentials.forget(&token);
            }
            Ok((response, masks))
        };
        let left = async {
            reply.closed().await;
            tokio::time::sleep(linger).await;
        };
        let exchanged = tokio::select! {
            biased;
            exchanged = exchange => exchanged,
            cause = &mut cut => Err(Breakdown::Cut(cause)),
            () = left => Err(Breakdown::Cut(EndedBy::CallerLeft)),
            () = tokio::time::sleep(PATIENCE) => Err(Breakdown::Cut(EndedBy::TimeLimit)),
        };
        match (exchanged, websocket) {
            (Err(breakdown), _) => Box::pin(answering.fail(breakdown)).await,
            (Ok((response, masks)), Some(client))
                if response.status() == StatusCode::SWITCHING_PROTOCOLS =>
            {
                Box::pin(websocket::relay(answering, client, response, masks, cut)).await;
            }
            (Ok((response, masks)), _) => answering.pass(response, masks, cut).await,
        }
    }
}
