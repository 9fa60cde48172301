//! WebSockets. The opening request is the call. After it, the client's frames pass as they are, and
//! the host's are masked.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Response, header};
use doorward_gate::Outcome;
use doorward_gate::task::Memory;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::answer::{Answering, Breakdown};
use super::mask::{ByteMasker, Masks};
use super::whole;
use crate::EndedBy;

/// A longer frame is passed on in fragments.
const MAX_FRAME_BYTES: u64 = 1 << 20;
const FINAL: u8 = 0x80;
const OPCODE: u8 = 0x0f;
const CONTROL: u8 = 0x08;
const RESERVED: u8 = 0x70;

/// The client's connection, if the request asks for a WebSocket. No other upgrade is passed on.
pub(super) fn take_offer(head: &mut Parts) -> Option<OnUpgrade> {
    let upgrade = head.headers.get(header::UPGRADE)?.as_bytes();
    (head.method == Method::GET && upgrade.eq_ignore_ascii_case(b"websocket")).then_some(())?;
    head.extensions.remove()
}

/// No extension is offered, since a compressed frame could not be masked.
pub(super) fn announce(headers: &mut HeaderMap) {
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

pub(super) async fn relay(
    mut answering: Answering,
    client: OnUpgrade,
    mut response: Response<Incoming>,
    masks: Arc<Masks>,
    cut: Pin<&mut impl Future<Output = EndedBy>>,
) {
    let host = hyper::upgrade::on(&mut response);
    let (mut head, _) = response.into_parts();
    answering.receive(&mut head, &masks);
    announce(&mut head.headers);
    let (Answering { permit, reply, mut detail, .. }, status) = (answering, head.status);
    drop(reply.send(Ok(Response::from_parts(head, Body::empty()))));

    let (messages, controls) =
        (ByteMasker::new(masks.clone(), false), ByteMasker::new(masks, true));
    let mut frames = HostFrames { messages, controls, size: 0 };
    let flow = async {
        let (client, host) = tokio::try_join!(client, host).map_err(io::Error::other)?;
        let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(client));
        let (from_host, mut to_host) = tokio::io::split(TokioIo::new(host));
        let ended = tokio::select! {
            ended = tokio::io::copy(&mut from_client, &mut to_host) => ended.map(drop),
            ended = frames.pass(BufReader::new(from_host), &mut to_client) => ended,
        };
        let _ = tokio::join!(to_client.shutdown(), to_host.shutdown());
        // Many peers hang up without ending TLS.
        ended.or_else(|it| if it.kind() == io::ErrorKind::InvalidData { Err(it) } else { Ok(()) })
    };
    let flowed = tokio::select! {
        biased;
        cause = cut => Err(Breakdown::Cut(cause)),
        flowed = flow => flowed.map_err(|error| Breakdown::Broken(error.to_string())),
    };
    if frames.messages.has_masked || frames.controls.has_masked {
        detail.insert("masked".to_owned(), true.into());
    }
    let outcome = match flowed {
        Ok(()) => Outcome { detail, ..Outcome::default() },
        Err(breakdown) => breakdown.outcome(detail),
    };
    let output = Some(whole::output(status, frames.size, None));
    let _ = permit.finish(Outcome { output, is_passed_on: true, ..outcome }).await;
}

/// The frames of RFC 6455, as a server sends them.
struct HostFrames {
    /// A message's fragments are masked as one, whatever control frames come between them.
    messages: ByteMasker,
    controls: ByteMasker,
    size: u64,
}

impl HostFrames {
    async fn pass(
        &mut self,
        mut host: impl AsyncRead + Unpin,
        client: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        loop {
            let [first, second] = host.read_u16().await?.to_be_bytes();
            let is_control = first & CONTROL != 0;
            let mut left = match second {
                ..126 if first & RESERVED == 0 => u64::from(second),
                126 if first & RESERVED == 0 && !is_control => host.read_u16().await?.into(),
                127 if first & RESERVED == 0 && !is_control => host.read_u64().await?,
                _ => {
                    return Err(io::Error::new(
                        io::ErrorKind::InvalidData,
                        "it sent a frame that cannot be read",
                    ));
                }
            };
            let masker = if is_control { &mut self.controls } else { &mut self.messages };
            let mut opcode = first & OPCODE;
            loop {
                let (length, mut memory) = (left.min(MAX_FRAME_BYTES), Memory::default());
                memory.resize(2 * length as usize).await;
                let mut piece = vec![0; length as usize];
                host.read_exact(&mut piece).await?;
                (left, self.size) = (left - length, self.size + length);
                let is_final = first & FINAL != 0 && left == 0;
                let payload = masker.push(piece.into(), is_final);
                client.write_all(&frame(std::mem::take(&mut opcode), is_final, &payload)).await?;
                client.flush().await?;
                if left == 0 {
                    break;
                }
            }
        }
    }
}

fn frame(opcode: u8, is_final: bool, payload: &Bytes) -> Vec<u8> {
    let mut frame = vec![if is_final { FINAL | opcode } else { opcode }];
    match payload.len() {
        length @ ..126 => frame.push(length as u8),
        length @ ..=0xffff => frame.extend([126].into_iter().chain((length as u16).to_be_bytes())),
        length => frame.extend([127].into_iter().chain((length as u64).to_be_bytes())),
    }
    frame.extend_from_slice(payload);
    frame
}
