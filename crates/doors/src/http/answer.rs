//! A host's answer: passing it on, and recording it.
//!
//! A short answer is read whole and recorded before the client gets it. A long one flows, and is
//! recorded before its last bytes.

use std::pin::Pin;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::response::Parts;
use axum::http::{Response, StatusCode, header};
use doorward_gate::task::{self, Memory};
use doorward_gate::{Outcome, Permit, Repeat};
use doorward_policy::Setback;
use doorward_value::{Map, json};
use doorward_web::Problem;
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use tokio::sync::{mpsc, oneshot};

use super::call::{HttpReply, PATIENCE};
use super::download::{BodyTreatment, Download};
use super::headers;
use super::mask::Masks;
use super::whole::{self, WholeAnswer};
use crate::EndedBy;

const MAX_GATHERED_BYTES: usize = 1 << 20;
/// The content policy needs all of an answer at once.
const MAX_SCREENED_BYTES: usize = 8 << 20;
/// How many pieces may wait for a client.
const PIECES_AHEAD: usize = 4;

/// An allowed call whose client is waiting.
pub(super) struct Answering {
    pub(super) permit: Permit,
    pub(super) reply: oneshot::Sender<HttpReply>,
    pub(super) detail: Map,
    /// Whether the answer gets the whole content policy.
    pub(super) is_screened: bool,
    pub(super) is_for_model: bool,
    /// Whether a compressed answer has to be unpacked, to see what it holds.
    pub(super) must_see_content: bool,
    pub(super) is_head: bool,
}

/// Why there is no whole answer.
pub(super) enum Breakdown {
    /// The host has not had the request.
    Unsent(Problem),
    /// The connection failed after the request may have arrived.
    Broken(String),
    Cut(EndedBy),
    /// The host has answered, but the answer cannot be passed on.
    Withheld(String),
}

impl Breakdown {
    /// The call's outcome, with what is known of it in `detail`.
    pub(super) fn outcome(self, mut detail: Map) -> Outcome {
        const UNSURE: &str =
            "The request may have been carried out, so check before you repeat it.";
        let is_unsure = !matches!(self, Self::Unsent(_));
        let problem = match self {
            Self::Unsent(problem) => problem,
            Self::Broken(cause) => Problem::new(
                502,
                "host_broke_off",
                format!("The host broke off: {cause}. {UNSURE}"),
            ),
            Self::Cut(cause) => {
                detail.insert("endedBy".to_owned(), json!(cause));
                let (status, code) = match cause {
                    EndedBy::TimeLimit => (504, "host_timed_out"),
                    EndedBy::Shutdown => (503, "shutdown"),
                    _ => (403, "request_ended"),
                };
                Problem::new(
                    status,
                    code,
                    format!("Doorward ended this request: {}. {UNSURE}", json!(cause)),
                )
            }
            Self::Withheld(why) => {
                let why =
                    format!("The request was made, but its answer cannot be passed on: {why}.");
                Problem::new(502, "answer_unreadable", why)
            }
        };
        if is_unsure && !detail.contains_key("status") {
            detail.insert("outcome".to_owned(), "unknown".into());
        }
        let error =
            json!({"code": problem.code, "message": problem.detail, "status": problem.status});
        let setback = (!is_unsure).then_some(Setback::NotStarted);
        Outcome { error: Some(error), detail, setback, ..Outcome::default() }
    }
}

impl Answering {
    pub(super) async fn fail(self, breakdown: Breakdown) {
        let recorded = self.permit.finish(breakdown.outcome(self.detail)).await;
        drop(
            self.reply
                .send(recorded.map_err(Into::into).and_then(|it| whole::reply(it, None, false))),
        );
    }

    /// Takes in an answer's head, and leaves what the client may have of it.
    pub(super) fn receive(&mut self, head: &mut Parts, masks: &Arc<Masks>) {
        (head.extensions, head.version) = Default::default();
        headers::clean_answer(&mut head.headers);
        self.detail.insert("status".to_owned(), head.status.as_u16().into());
        if head.status.as_u16() >= 400 {
            self.detail.insert("outcome".to_owned(), "failed".into());
        }
        if masks.in_headers(&mut head.headers) {
            self.detail.insert("masked".to_owned(), true.into());
        }
    }

    pub(super) async fn pass(
        mut self,
        response: Response<Incoming>,
        masks: Arc<Masks>,
        mut cut: Pin<&mut impl Future<Output = EndedBy>>,
    ) {
        let (mut head, body) = response.into_parts();
        self.receive(&mut head, &masks);
        let length = hyper::body::Body::size_hint(&body).exact();
        let treatment = match self.treatment(&head, length) {
            Ok(treatment) => treatment,
            Err(why) => return self.fail(Breakdown::Withheld(why.to_owned())).await,
        };
        let is_unpacked = matches!(treatment, BodyTreatment::Gzip | BodyTreatment::Deflate);
        let is_live = treatment == BodyTreatment::Grpc
            || headers::has_type(&head.headers, "text/event-stream");
        let limit = match length {
            _ if self.is_screened => Some(MAX_SCREENED_BYTES),
            Some(0) => Some(0),
            _ if is_live => None,
            Some(length) => (length <= MAX_GATHERED_BYTES as u64).then_some(MAX_GATHERED_BYTES),
            None => (is_unpacked || self.permit.is_repeatable()).then_some(MAX_GATHERED_BYTES),
        };

        let mut download = Download::new(body, masks, treatment);
        let (mut start, mut memory) = (Vec::new(), Memory::default());
        let gather = async {
            while !download.is_over()
                && limit.is_some_and(|limit| start.len().max(download.size as usize) <= limit)
            {
                start.extend_from_slice(&download.next().await?);
                memory.resize(2 * start.len()).await;
            }
            Ok(())
        };
        let gathered = tokio::select! {
            biased;
            gathered = gather => gathered.map_err(Breakdown::Broken),
            cause = &mut cut => Err(Breakdown::Cut(cause)),
            () = self.reply.closed(), if !self.permit.is_repeatable() => Err(Breakdown::Cut(EndedBy::CallerLeft)),
            () = tokio::time::sleep(PATIENCE) => Err(Breakdown::Cut(EndedBy::TimeLimit)),
        };
        if let Err(breakdown) = gathered {
            return Box::pin(self.fail(breakdown)).await;
        }
        if self.is_screened && !download.is_over() {
            let why = format!(
                "it is longer than the {} MiB that can be screened",
                MAX_SCREENED_BYTES >> 20
            );
            return Box::pin(self.fail(Breakdown::Withheld(why))).await;
        }
        // A compressed answer in which nothing was masked goes on as it came.
        let packed =
            download.original.take().filter(|_| download.is_over() && !download.has_masked());
        if is_unpacked && packed.is_none()
            || download.has_masked() && start.len() as u64 != download.size
        {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        if is_unpacked && packed.is_none() {
            head.headers.remove(header::CONTENT_ENCODING);
        }
        if download.is_over() && (download.trailers.is_none() || self.is_screened) {
            if download.has_masked() {
                self.detail.insert("masked".to_owned(), true.into());
            }
            let _load = task::carry(if self.is_screened { start.len() } else { 0 }).await;
            if self.is_screened {
                memory.resize_for_json(&start).await;
            }
            memory.keep();
            let answer =
                WholeAnswer { head, content: start.into(), packed: packed.map(Bytes::from) };
            return answer.record(self).await;
        }
        if treatment == BodyTreatment::Masked && length.is_some() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        drop(memory);
        Box::pin(self.stream(head, start.into(), download, cut)).await;
    }

    fn treatment(&self, head: &Parts, length: Option<u64>) -> Result<BodyTreatment, &'static str> {
        if head.status.is_informational() {
            return Err("it switches to a protocol that was not asked for");
        }
        let encodings = head.headers.get_all(header::CONTENT_ENCODING).into_iter();
        let encodings: Vec<_> = encodings.map(|it| it.as_bytes().to_ascii_lowercase()).collect();
        let has_no_body =
            self.is_head || length == Some(0) || head.status == StatusCode::NOT_MODIFIED;
        Ok(match &encodings.join(&b',')[..] {
            _ if has_no_body => BodyTreatment::Untouched,
            b"" | b"identity" if headers::is_grpc(&head.headers) => BodyTreatment::Grpc,
            b"" | b"identity" if !self.is_screened && length > Some(MAX_GATHERED_BYTES as u64) => {
                BodyTreatment::MaskedInPlace
            }
            b"" | b"identity" => BodyTreatment::Masked,
            _ if !self.must_see_content => BodyTreatment::Untouched,
            b"gzip" | b"x-gzip" => BodyTreatment::Gzip,
            b"deflate" => BodyTreatment::Deflate,
            _ => {
                return Err(
                    "it is compressed in a way that was not asked for, and may hold a credential",
                );
            }
        })
    }

    async fn stream(
        self,
        head: Parts,
        start: Bytes,
        mut download: Download,
        cut: Pin<&mut impl Future<Output = EndedBy>>,
    ) {
        let Self { permit, reply, mut detail, .. } = self;
        let (status, is_text) = (head.status, whole::is_recorded_as_text(&head.headers));
        let (client, mut pieces) =
            mpsc::channel::<Result<Frame<Bytes>, std::io::Error>>(PIECES_AHEAD);
        let body = StreamBody::new(futures_util::stream::poll_fn(move |context| {
            pieces.poll_recv(context)
        }));
        drop(reply.send(Ok(Response::from_parts(head, Body::new(body)))));

        let mut kept = is_text.then(Vec::new);
        let flow = async {
            let mut piece = start;
            loop {
                kept.take_if(|kept| kept.len() + piece.len() > whole::MAX_RECORDED_BYTES);
                kept.iter_mut().for_each(|kept| kept.extend_from_slice(&piece));
                if download.is_over() {
                    return Ok(piece);
                }
                if !piece.is_empty() {
                    let _ = client.send(Ok(Frame::data(piece))).await;
                }
                let next = tokio::time::timeout(PATIENCE, download.next()).await;
                piece = next
                    .map_err(|_| Breakdown::Cut(EndedBy::TimeLimit))?
                    .map_err(Breakdown::Broken)?;
            }
        };
        let flowed = tokio::select! {
            biased;
            cause = cut => Err(Breakdown::Cut(cause)),
            () = client.closed() => Err(Breakdown::Cut(EndedBy::CallerLeft)),
            flowed = flow => flowed,
        };
        detail.extend(download.has_masked().then(|| ("masked".to_owned(), true.into())));
        let output =
            whole::output(status, download.size, kept.as_deref().filter(|_| flowed.is_ok()));
        let (outcome, last) = match flowed {
            Ok(last) => (whole::answered(status, detail), Some(last)),
            Err(breakdown) => (breakdown.outcome(detail), None),
        };
        let recorded =
            permit.finish(Outcome { output: Some(output), is_passed_on: true, ..outcome }).await;
        let frames = match last.filter(|_| recorded.is_ok()) {
            Some(last) => {
                let last = Some(last).filter(|it| !it.is_empty()).map(Frame::data);
                last.into_iter()
                    .chain(download.trailers.take().map(Frame::trailers))
                    .map(Ok)
                    .collect()
            }
            // The client must not take a part for the whole.
            None => vec![Err(std::io::Error::other("the answer was cut short"))],
        };
        drop(download);
        for frame in frames {
            let _ = tokio::time::timeout(PATIENCE, client.send(frame)).await;
        }
    }
}

/// The answer that the first request with the same idempotency key got.
pub(super) async fn again(repeat: Repeat, is_for_model: bool) -> HttpReply {
    let first = repeat.first_answer().await?.map_err(whole::no_first_answer)?;
    whole::reply(first, None, is_for_model)
}
