//! Bearer authentication, and the limit on failed attempts.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use doorward_gate::{Caller, Error};
use quick_cache::sync::Cache;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::listen::Peer;
use crate::{Problem, Web, WebState, is_person_token, protected_resource};

/// Beside an agent key: the token of the person whom the request is for.
const PERSON_TOKEN: &str = "doorward-person-token";
const MAX_FAILURES: u32 = 20;
const WINDOW: Duration = Duration::from_mins(1);

/// A caller whose key is live as of this request.
pub struct Bearer(pub Arc<Caller>);

/// A caller whose key may have been revoked, for the routes whose step in the gate tests it.
pub struct Actor(pub Arc<Caller>);

impl<S: WebState> FromRequestParts<Arc<S>> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<S>) -> Result<Self, Problem> {
        bearer(web, parts, |token| web.authenticator.authenticate(token)).await.map(Self)
    }
}

impl<S: WebState> FromRequestParts<Arc<S>> for Actor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<S>) -> Result<Self, Problem> {
        bearer(web, parts, |token| web.authenticator.identify(token)).await.map(Self)
    }
}

/// Whoever the header `Authorization` stands for. A refusal says where a token can be had.
async fn bearer<'a, LookUp: Future<Output = Result<Arc<Caller>, Error>>>(
    web: &Web,
    request: &'a Parts,
    look_up: impl FnOnce(&'a str) -> LookUp,
) -> Result<Arc<Caller>, Problem> {
    let caller = match token(request) {
        Ok(token) => identify(web, request, token, look_up(token)).await,
        Err(problem) => Err(problem),
    };
    match caller {
        Ok(caller) => Ok(caller),
        Err(problem) => Err(protected_resource::challenge(web, &request.uri, problem).await),
    }
}

/// Runs `look_up` on the request's `credential`, and takes in a person's token that comes with it.
pub async fn identify(
    web: &Web,
    request: &Parts,
    credential: &str,
    look_up: impl Future<Output = Result<Arc<Caller>, Error>>,
) -> Result<Arc<Caller>, Problem> {
    // A signature cannot be guessed, and a wait for the provider must not hold up keys.
    let caller = if is_person_token(credential) {
        look_up.await?
    } else {
        web.failures.attempt(request, look_up).await?
    };
    let Some(token) = request.headers.get(PERSON_TOKEN) else { return Ok(caller) };
    let on_behalf = web.authenticator.on_behalf(&caller, token.to_str().unwrap_or_default());
    Ok(Arc::new(Box::pin(on_behalf).await?))
}

/// Waits for a turn at a long read, unless the caller is a person. Agents share a few of the
/// database's connections, so that they cannot keep people from theirs.
pub async fn turn_to_read(caller: &Caller) -> Option<SemaphorePermit<'static>> {
    static AGENTS_READING: Semaphore = Semaphore::const_new(2);
    if caller.require_person().is_ok() { None } else { AGENTS_READING.acquire().await.ok() }
}

fn token(parts: &Parts) -> Result<&str, Problem> {
    let header =
        parts.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    match header {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Problem::new(
            401,
            "unauthenticated",
            "send a key in the header `Authorization: Bearer KEY`",
        )),
    }
}

/// Failed sign-ins by address: when the window began, and how many there have been in it.
pub struct FailedSignIns {
    counts: Cache<IpAddr, (Instant, u32)>,
    /// Addresses over the limit share one lookup at a time.
    slow_lane: Semaphore,
}

impl Default for FailedSignIns {
    fn default() -> Self {
        Self { counts: Cache::new(4096), slow_lane: Semaphore::new(1) }
    }
}

impl FailedSignIns {
    /// Runs `sign_in`. Over the limit, attempts queue and wrong keys get 429. Right ones still work,
    /// since an agent shares its address with the people who may have to stop it.
    pub async fn attempt<T>(
        &self,
        request: &Parts,
        sign_in: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Problem> {
        let Some(&Peer(address)) = request.extensions.get() else { return Ok(sign_in.await?) };
        let recent = || self.counts.get(&address).filter(|(since, _)| since.elapsed() < WINDOW);
        let limited = recent().is_some_and(|(_, count)| count >= MAX_FAILURES);
        let _turn = if limited { self.slow_lane.acquire().await.ok() } else { None };
        match sign_in.await {
            Err(Error::Unauthenticated) if limited => Err(Problem::new(
                429,
                "too_many_failures",
                "too many wrong keys from this address; wait a minute",
            )),
            Err(Error::Unauthenticated) => {
                let (since, count) = recent().unwrap_or((Instant::now(), 0));
                self.counts.insert(address, (since, count + 1));
                Err(Error::Unauthenticated.into())
            }
            other => Ok(other?),
        }
    }
}
