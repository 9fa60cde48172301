//! Reading a request's body, within bounds on its size, its time and the memory for all of them.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use doorward_gate::Error;
use doorward_gate::task::{self, Load};
use doorward_policy::json::MAX_VALUES;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::Problem;

pub const BODY_TIMEOUT: Duration = Duration::from_mins(1);
const ARRIVAL_ROOM: usize = 512 << 20;
const WORK_ROOM: usize = 1 << 30;
const WAIT_FOR_WORK_ROOM: Duration = Duration::from_secs(20);
/// What needs no more memory than this takes no share, so large bodies never hold up small ones.
const FREE_BYTES: usize = 256 << 10;
/// What a JSON value takes while its call is judged and recorded, measured on nested lists.
const BYTES_PER_VALUE: usize = 300;

/// The memory for large bodies, in bytes.
pub struct Bodies {
    /// For those that are not whole yet. They cannot wait for it, as each holds a part already.
    arrival: Semaphore,
    work: Arc<Semaphore>,
}

/// A body's share of the memory, to be held while the body is worked on.
#[derive(Default)]
pub struct BodyShare {
    _memory: Option<OwnedSemaphorePermit>,
    _load: Load,
}

impl Default for Bodies {
    fn default() -> Self {
        Self { arrival: Semaphore::new(ARRIVAL_ROOM), work: Arc::new(Semaphore::new(WORK_ROOM)) }
    }
}

impl Bodies {
    /// A whole body, and its share of the memory, to be held while it is worked on.
    pub async fn read(&self, mut body: Body, limit: usize) -> Result<(Bytes, BodyShare), Problem> {
        let mut arrived = self.arrival.try_acquire_many(0).map_err(|_| Error::Busy)?;
        let gather = async {
            // Chunks are copied, since even one byte would keep the connection's whole buffer.
            let mut bytes = Vec::new();
            while (bytes.len() as u64).saturating_add(body.size_hint().lower()) <= limit as u64 {
                let Some(frame) = body.frame().await else { return Ok(Bytes::from(bytes)) };
                let frame = frame.map_err(|_| Problem::invalid("the body was cut short"))?;
                let Ok(chunk) = frame.into_data() else { continue };
                if bytes.is_empty() && body.is_end_stream() && chunk.len() <= limit {
                    return Ok(chunk);
                }
                if bytes.len() + chunk.len() > FREE_BYTES {
                    let share = self.arrival.try_acquire_many(chunk.len() as u32);
                    arrived.merge(share.map_err(|_| Error::Busy)?);
                }
                bytes.extend_from_slice(&chunk);
            }
            let why = format!("the body is limited to {} MiB", limit >> 20);
            Err(Problem::new(413, "body_too_large", why))
        };
        let too_slow = |_| Problem::new(408, "body_too_slow", "the body took more than a minute");
        let bytes = timeout(BODY_TIMEOUT, gather).await.map_err(too_slow)??;
        let _load = task::carry(bytes.len()).await;
        let needed = memory_for(&bytes);
        if needed <= FREE_BYTES {
            return Ok((bytes, BodyShare { _memory: None, _load }));
        }
        let share = self.work.clone().acquire_many_owned(needed.min(WORK_ROOM) as u32);
        let share = timeout(WAIT_FOR_WORK_ROOM, share).await.ok().and_then(Result::ok);
        Ok((bytes, BodyShare { _memory: Some(share.ok_or(Error::Busy)?), _load }))
    }
}

/// An estimate, made before parsing. Each value but the first follows one of these marks.
fn memory_for(json: &[u8]) -> usize {
    // Counting in single bytes lets the compiler take many at a time.
    let count = |part: &[u8]| {
        part.iter().fold(0, |sum: u8, byte| sum + u8::from(matches!(byte, b',' | b'[' | b'{')))
    };
    let values: usize = json.chunks(128).map(|part| usize::from(count(part))).sum();
    3 * json.len() + BYTES_PER_VALUE * values.min(MAX_VALUES)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream;

    use super::*;

    async fn status(bodies: &Bodies, body: impl Into<Body>) -> u16 {
        bodies.read(body.into(), 8 << 20).await.map_or_else(|problem| problem.status, |_| 200)
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_takes_room_for_its_values_and_a_small_one_needs_none() {
        let (bodies, dense) = (Bodies::default(), "0,".repeat(MAX_VALUES));
        let first = bodies.read(dense.clone().into(), 8 << 20).await.unwrap();
        assert_eq!(status(&bodies, dense.clone()).await, 503);
        assert_eq!(status(&bodies, "x".repeat(dense.len())).await, 200);
        let leave = async {
            assert_eq!(status(&bodies, "{}").await, 200);
            drop(first);
        };
        assert_eq!(tokio::join!(status(&bodies, dense), leave).0, 200);
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_without_end_is_refused() {
        let (bodies, chunk) = (Bodies::default(), Bytes::from(vec![b' '; 1 << 20]));
        let endless = stream::repeat(Ok::<_, Infallible>(chunk));
        assert_eq!(status(&bodies, Body::from_stream(endless)).await, 413);
        let silent = stream::pending::<Result<Bytes, Infallible>>();
        assert_eq!(status(&bodies, Body::from_stream(silent)).await, 408);
        assert_eq!(bodies.arrival.available_permits(), ARRIVAL_ROOM);
    }
}
