//! An answer's body on its way to the client: unpacked where it has to be read, and masked.

use std::io::Write;
use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::http::HeaderMap;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::mask::{ByteMasker, Masks};

/// Deflate gives at most about a thousand bytes for one.
const PACKED_STEP: usize = 256;

/// What is done with a body's bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BodyTreatment {
    /// They are compressed, and come from a host that was sent no credential.
    Untouched,
    Masked,
    /// Masked within the length that the host has stated.
    MaskedInPlace,
    /// As in place, and each message is passed on as soon as it is whole.
    Grpc,
    Gzip,
    Deflate,
}

pub(super) struct Download {
    body: Incoming,
    treatment: BodyTreatment,
    masks: Arc<Masks>,
    masker: ByteMasker,
    unpacker: Option<Unpacker>,
    /// Compressed bytes that are still to be unpacked.
    packed: Bytes,
    messages: GrpcMessages,
    /// The length that the host has stated.
    length: Option<u64>,
    is_read: bool,
    /// If present, it gathers the bytes as the host sent them.
    pub(super) original: Option<Vec<u8>>,
    pub(super) trailers: Option<HeaderMap>,
    /// How many bytes the host has sent.
    pub(super) size: u64,
}

enum Unpacker {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

impl Download {
    pub(super) fn new(body: Incoming, masks: Arc<Masks>, treatment: BodyTreatment) -> Self {
        let unpacker = match treatment {
            BodyTreatment::Gzip => Some(Unpacker::Gzip(MultiGzDecoder::new(Vec::new()).into())),
            BodyTreatment::Deflate => Some(Unpacker::Deflate(ZlibDecoder::new(Vec::new()).into())),
            _ => None,
        };
        let keeps_length = matches!(treatment, BodyTreatment::MaskedInPlace | BodyTreatment::Grpc);
        Self {
            masker: ByteMasker::new(masks.clone(), keeps_length),
            original: unpacker.is_some().then(Vec::new),
            length: body.size_hint().exact().filter(|_| treatment != BodyTreatment::Grpc),
            is_read: body.is_end_stream(),
            body,
            treatment,
            masks,
            unpacker,
            packed: Bytes::new(),
            messages: GrpcMessages::default(),
            trailers: None,
            size: 0,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_read && self.packed.is_empty()
    }

    pub(super) fn has_masked(&self) -> bool {
        self.masker.has_masked
    }

    /// The next bytes that the client may have, which can be none. Nothing is lost if this is cancelled.
    pub(super) async fn next(&mut self) -> Result<Bytes, String> {
        if self.packed.is_empty() {
            let frame = self.body.frame().await.transpose().map_err(|error| error.to_string())?;
            self.is_read = frame.is_none() || self.body.is_end_stream();
            match frame.map(|frame| frame.into_data()) {
                Some(Ok(data)) => self.packed = data,
                Some(Err(frame)) => {
                    self.trailers = frame.into_trailers().ok();
                    self.masker.has_masked |=
                        self.trailers.as_mut().is_some_and(|it| self.masks.in_headers(it));
                }
                None => {}
            }
            self.size += self.packed.len() as u64;
            // A client that has the stated length waits for no more.
            self.is_read |= self.length == Some(self.size);
            self.original.iter_mut().for_each(|it| it.extend_from_slice(&self.packed));
        } else {
            // Unpacking one chunk can take many steps, and others need the thread too.
            tokio::task::coop::consume_budget().await;
        }
        let piece = match &mut self.unpacker {
            None => std::mem::take(&mut self.packed),
            Some(unpacker) => {
                let step = self.packed.split_to(self.packed.len().min(PACKED_STEP));
                let is_last = self.is_read && self.packed.is_empty() && self.size > 0;
                unpacker
                    .unpack(&step, is_last)
                    .map_err(|error| format!("it does not unpack: {error}"))?
            }
        };
        if self.treatment == BodyTreatment::Untouched {
            return Ok(piece);
        }
        let ends_message = self.treatment == BodyTreatment::Grpc && self.messages.end_with(&piece);
        let is_last = self.is_over() || ends_message;
        Ok(self.masker.push(piece, is_last))
    }
}

impl Unpacker {
    fn unpack(&mut self, packed: &[u8], is_last: bool) -> std::io::Result<Bytes> {
        let plain = match self {
            Self::Gzip(decoder) => {
                decoder.write_all(packed)?;
                if is_last { decoder.try_finish() } else { decoder.flush() }?;
                decoder.get_mut()
            }
            Self::Deflate(decoder) => {
                decoder.write_all(packed)?;
                if is_last { decoder.try_finish() } else { decoder.flush() }?;
                decoder.get_mut()
            }
        };
        Ok(std::mem::take(plain).into())
    }
}

/// Follows gRPC's framing: a flag, a length in four bytes, and then the message.
#[derive(Default)]
struct GrpcMessages {
    prefix: Vec<u8>,
    left: usize,
}

impl GrpcMessages {
    /// Takes the next piece, and says whether a message ends where it does.
    fn end_with(&mut self, mut piece: &[u8]) -> bool {
        loop {
            let taken = self.left.min(piece.len());
            self.left -= taken;
            let Some((&byte, rest)) = piece[taken..].split_first() else {
                return self.left == 0 && self.prefix.is_empty();
            };
            piece = rest;
            self.prefix.push(byte);
            if let [_, a, b, c, d] = self.prefix[..] {
                self.left = u32::from_be_bytes([a, b, c, d]) as usize;
                self.prefix.clear();
            }
        }
    }
}
