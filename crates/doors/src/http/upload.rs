//! A request's body. Its start is read before the verdict, and the rest flows once it is allowed.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody as _};
use axum::http::HeaderMap;
use doorward_gate::task::{self, Load, Memory};
use doorward_policy::http::{HttpBody, MAX_READ_BYTES};
use doorward_web::{BODY_TIMEOUT, Problem};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::headers;

/// A body of no stated length that pauses for this long may be waiting for the answer.
const PAUSE: Duration = Duration::from_secs(2);
const GRPC_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Upload {
    start: Bytes,
    /// The lock only lets the upload be shared while the gate is asked.
    rest: Option<Mutex<Body>>,
    held: Option<(Memory, Load)>,
}

impl Upload {
    pub(super) async fn read(mut body: Body, head: &HeaderMap) -> Result<Self, Problem> {
        if body.is_end_stream() {
            return Ok(Self { start: Bytes::new(), rest: None, held: None });
        }
        let pause = match body.size_hint().exact() {
            Some(length) if length <= MAX_READ_BYTES as u64 => BODY_TIMEOUT,
            _ if headers::is_grpc(head) => GRPC_PAUSE,
            _ => PAUSE,
        };
        let gather = async {
            let (mut start, mut memory, mut is_whole) = (Vec::new(), Memory::default(), false);
            while !is_whole && start.len() <= MAX_READ_BYTES {
                let Ok(frame) = timeout(pause, body.frame()).await else { break };
                let frame =
                    frame.transpose().map_err(|_| Problem::invalid("the body was cut short"))?;
                is_whole = frame.is_none() || body.is_end_stream();
                let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
                memory.resize(start.len() + data.len()).await;
                start.extend_from_slice(&data);
            }
            let is_whole = is_whole && start.len() <= MAX_READ_BYTES;
            let mut load = Load::default();
            if is_whole {
                // A compressed body may grow to the limit.
                let is_packed = head.contains_key("content-encoding");
                load = task::carry(if is_packed { MAX_READ_BYTES } else { start.len() }).await;
                memory.resize_for_json(&start).await;
            }
            Ok::<_, Problem>((start, is_whole, (memory, load)))
        };
        let too_slow =
            |_| Problem::new(408, "body_too_slow", "the body's start took more than a minute");
        let (start, is_whole, held) = timeout(BODY_TIMEOUT, gather).await.map_err(too_slow)??;
        Ok(Self { start: start.into(), rest: (!is_whole).then(|| body.into()), held: Some(held) })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.whole().is_some_and(<[u8]>::is_empty)
    }

    pub(super) fn start(&self) -> &[u8] {
        &self.start
    }

    pub(super) fn whole(&self) -> Option<&[u8]> {
        self.rest.is_none().then_some(&self.start)
    }

    pub(super) fn known(&self) -> HttpBody<'_> {
        self.whole().map_or(HttpBody::Start(&self.start), HttpBody::Whole)
    }

    /// Reads the rest and drops it.
    pub(super) async fn discard(self) {
        let Some(mut rest) = self.rest.map(Mutex::into_inner) else { return };
        let _ =
            timeout(BODY_TIMEOUT, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
    }

    /// Trailers are left behind, since nothing has judged them.
    pub(super) fn into_body(self) -> Body {
        if let Some((mut memory, _)) = self.held {
            memory.shrink_to(self.start.len());
            memory.keep();
        }
        match self.rest {
            None => self.start.into(),
            Some(rest) => Body::from_stream(
                stream::iter([Ok(self.start)]).chain(rest.into_inner().into_data_stream()),
            ),
        }
    }
}
