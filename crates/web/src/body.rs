//! Reading a request's body, within bounds on its size, its time and its caller's share of memory.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_ENCODING;
use doorward_gate::Error;
use doorward_gate::task::{self, Load, Memory};
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::Problem;

pub const BODY_TIMEOUT: Duration = Duration::from_mins(1);
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(20);
/// Text that has been read and searched before takes this many times less work.
pub const REPEAT_IS_LIGHTER: usize = 8;
const UNPACKING_STEP: usize = 256 << 10;
/// 8 MiB, which is all that HTTP allows (RFC 9659).
const MAX_ZSTD_WINDOW_LOG: u32 = 23;

/// Reads bodies. Each is charged to the caller who has been authenticated in the present task.
pub struct Bodies;

/// A body's share of the memory, to be held while the body is worked on.
#[derive(Default)]
pub struct BodyShare {
    memory: Memory,
    load: Load,
}

impl BodyShare {
    /// Moves the work on a body of this size to a thread of its own, if it is large.
    pub async fn carry(&mut self, bytes: usize) {
        self.load = task::carry(bytes).await;
    }

    /// Says that only `bytes` are still held, as when a request waits for its upstream.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.memory.shrink_to(bytes);
    }

    /// As [`Self::shrink_to`], where no more work on the body follows.
    pub fn keep_only(&mut self, bytes: usize) {
        self.shrink_to(bytes);
        self.load = Load::default();
    }
}

impl Bodies {
    /// A whole body, and the memory that it takes as JSON, to be held while it is worked on.
    pub async fn read(&self, body: Body, limit: usize) -> Result<(Bytes, BodyShare), Problem> {
        self.read_weighed(body, limit, 1).await
    }

    /// The task carries one byte for every `lighter` of the body's.
    async fn read_weighed(
        &self,
        mut body: Body,
        limit: usize,
        lighter: usize,
    ) -> Result<(Bytes, BodyShare), Problem> {
        let mut memory = Memory::default();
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
                // With room for all that was announced, it is not left waiting half read.
                let whole = bytes.len() + chunk.len() + body.size_hint().lower() as usize;
                if whole > memory.bytes() {
                    patiently(memory.resize(3 * whole)).await?;
                    bytes.reserve(whole - bytes.len());
                }
                bytes.extend_from_slice(&chunk);
            }
            Err(too_large(limit))
        };
        let too_slow = |_| Problem::new(408, "body_too_slow", "the body took more than a minute");
        let bytes = timeout(BODY_TIMEOUT, gather).await.map_err(too_slow)??;
        let load = task::carry(bytes.len() / lighter).await;
        patiently(memory.resize_for_json(&bytes)).await?;
        Ok((bytes, BodyShare { memory, load }))
    }

    /// As [`Self::read`], with the body's `Content-Encoding` undone. `limit` holds for both forms.
    ///
    /// The body is taken to repeat an earlier one. If it does not, call [`BodyShare::carry`].
    pub async fn read_unpacked(
        &self,
        head: &HeaderMap,
        body: Body,
        limit: usize,
    ) -> Result<(Bytes, BodyShare), Problem> {
        let (packed, share) = self.read_weighed(body, limit, REPEAT_IS_LIGHTER).await?;
        let Some(encoding) = head.get(CONTENT_ENCODING) else { return Ok((packed, share)) };
        let damaged = |_| Problem::invalid("the body is not in its `Content-Encoding`");
        let mut decoder: Box<dyn Read + Send> = match &*encoding.as_bytes().to_ascii_lowercase() {
            b"identity" => return Ok((packed, share)),
            b"gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(&packed[..])),
            b"zstd" => {
                let mut decoder = zstd::Decoder::with_buffer(&packed[..]).map_err(damaged)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG).map_err(damaged)?;
                Box::new(decoder)
            }
            _ => {
                return Err(Problem::new(
                    415,
                    "unknown_encoding",
                    "send the body as it is, or in gzip or zstd",
                ));
            }
        };
        let (mut memory, mut bytes) = (share.memory, Vec::new());
        let mut load = task::carry(packed.len()).await;
        loop {
            patiently(memory.resize(packed.len() + 3 * (bytes.len() + UNPACKING_STEP))).await?;
            match decoder
                .by_ref()
                .take(UNPACKING_STEP as u64)
                .read_to_end(&mut bytes)
                .map_err(damaged)?
            {
                _ if bytes.len() > limit => return Err(too_large(limit)),
                // However small the body is, it may unpack to the limit.
                UNPACKING_STEP => load = task::carry(bytes.len() / REPEAT_IS_LIGHTER).await,
                _ => break,
            }
        }
        patiently(memory.resize_for_json(&bytes)).await?;
        Ok((bytes.into(), BodyShare { memory, load }))
    }
}

fn too_large(limit: usize) -> Problem {
    Problem::new(413, "body_too_large", format!("the body is limited to {} MiB", limit >> 20))
}

async fn patiently(room: impl Future<Output = ()>) -> Result<(), Error> {
    timeout(WAIT_FOR_MEMORY, room).await.map_err(|_| Error::Busy)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use doorward_value::json::MAX_VALUES;
    use futures_util::stream;

    use super::*;

    async fn status(bodies: &Bodies, body: impl Into<Body>) -> u16 {
        bodies.read(body.into(), 8 << 20).await.map_or_else(|problem| problem.status, |_| 200)
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_takes_room_for_its_values_and_a_small_one_needs_none() {
        let (bodies, dense) = (Bodies, "0,".repeat(MAX_VALUES));
        let first = bodies.read(dense.clone().into(), 8 << 20).await.unwrap();
        // The largest request leaves room for an answer as large, which its call waits for.
        let _answer = bodies.read(dense.clone().into(), 8 << 20).await.unwrap();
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
        let (bodies, chunk) = (Bodies, Bytes::from(vec![b' '; 1 << 20]));
        let endless = stream::repeat(Ok::<_, Infallible>(chunk));
        assert_eq!(status(&bodies, Body::from_stream(endless)).await, 413);
        let silent = stream::pending::<Result<Bytes, Infallible>>();
        assert_eq!(status(&bodies, Body::from_stream(silent)).await, 408);
    }
}
