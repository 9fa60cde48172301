//! Reading ids, queries and bodies. Bad input gets a problem that names the cause.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body as RawBody, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use doorward_gate::Error;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use uuid::Uuid;

use crate::{App, Problem};

pub(crate) const MAX_BODY: usize = 32 << 20;
/// A tool that succeeded must get on the record, however much it returned.
pub(crate) const MAX_RESULT_BODY: usize = 128 << 20;
pub(crate) const BODY_ROOM: usize = 512 << 20;
/// A body up to this size needs no share of [`BODY_ROOM`].
const SMALL_BODY: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_mins(1);

/// The id in the path.
pub(crate) struct Id(pub(crate) Uuid);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let id = axum::extract::Path::from_request_parts(parts, state).await;
        id.map(|id| Self(id.0))
            .map_err(|_| Problem::new(404, "not_found", "the id in the path is not a UUID"))
    }
}

/// The variable parts of the path.
pub(crate) struct Path<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|rejection| Problem::new(404, "not_found", rejection.body_text()))
    }
}

pub(crate) struct IdempotencyKey(pub(crate) Option<String>);

impl<S: Send + Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let key = parts
            .headers
            .get("idempotency-key")
            .map(|key| key.to_str().map(str::to_owned))
            .transpose();
        key.map(Self).map_err(|_| Problem::invalid("the Idempotency-Key must be ASCII"))
    }
}

pub(crate) struct Query<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        query(&parts.uri).map(Self)
    }
}

pub(crate) fn query<T: DeserializeOwned>(uri: &axum::http::Uri) -> Result<T, Problem> {
    let query = axum::extract::Query::try_from_uri(uri);
    query.map(|query| query.0).map_err(|rejection| Problem::invalid(rejection.body_text()))
}

/// A JSON object of at most `LIMIT` bytes.
///
/// Deriving `Deserialize` refuses a repeated field. A field that holds free-form JSON must be read
/// with `doorward_policy::json`, which does the same inside it.
pub(crate) struct Body<T, const LIMIT: usize = MAX_BODY> {
    pub(crate) value: T,
    pub(crate) bytes: usize,
    _room: Option<OwnedSemaphorePermit>,
}

impl<T: DeserializeOwned, const LIMIT: usize> FromRequest<Arc<App>> for Body<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        let (bytes, _room) = read_body(app, request.into_body(), LIMIT).await?;
        Ok(Self { value: parse_body(&bytes)?, bytes: bytes.len(), _room })
    }
}

pub(crate) fn parse_body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::invalid(
            "the body must be a JSON object, in UTF-8 with no byte-order mark",
        ));
    }
    doorward_gate::sized(bytes.len(), || serde_json::from_slice(bytes)).map_err(|error| {
        // The parser may quote a long stretch of the body.
        let cause: String = error.to_string().chars().take(400).collect();
        Problem::invalid(format!("the body is not valid: {cause}"))
    })
}

/// For a POST that needs no body. Clients send one anyway, and left unread it ends their connection.
pub(crate) struct NoBody;

impl FromRequest<Arc<App>> for NoBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        read_body(app, request.into_body(), MAX_BODY).await.map(|_| Self)
    }
}

/// A whole body, and its share of the memory for bodies, to be held while it is worked on.
pub(crate) async fn read_body(
    app: &App,
    mut body: RawBody,
    limit: usize,
) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Problem> {
    let read = async {
        let (mut chunks, mut length) = (Vec::<Bytes>::new(), 0);
        let mut room: Option<OwnedSemaphorePermit> = None;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Problem::invalid("the body was cut short"))?;
            let Ok(chunk) = frame.into_data() else { continue };
            length += chunk.len();
            // The rest is read and dropped: a client that is still sending would not see the refusal.
            if length > limit {
                (chunks, room) = (Vec::new(), None);
                if length > 4 * limit { break } else { continue }
            }
            if length > SMALL_BODY {
                let share = app
                    .body_room
                    .clone()
                    .try_acquire_many_owned(chunk.len() as u32)
                    .map_err(|_| Error::Busy)?;
                match &mut room {
                    Some(room) => room.merge(share),
                    None => room = Some(share),
                }
            }
            chunks.push(chunk);
        }
        if length > limit {
            return Err(Problem::new(
                413,
                "body_too_large",
                format!("the body is limited to {} MiB", limit >> 20),
            ));
        }
        Ok((if chunks.len() == 1 { chunks.remove(0) } else { chunks.concat().into() }, room))
    };
    tokio::time::timeout(BODY_TIMEOUT, read)
        .await
        .map_err(|_| Problem::new(408, "body_too_slow", "the body took more than a minute"))?
}
