//! A request's body that is read to its end even if its route refuses without looking at it.
//!
//! Otherwise the connection would be reset, and a client that is still sending would never see why.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::Bytes;
use axum::http::Request;
use axum::http::header::EXPECT;
use doorward_gate::task;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use crate::body::BODY_TIMEOUT;

pub(super) struct Drained {
    /// Gone once it has ended.
    body: Option<Incoming>,
    /// A client that sent `Expect` sends no body until it is asked for.
    is_coming: bool,
}

impl Drained {
    pub(super) fn wrap(request: Request<Incoming>) -> Request<Self> {
        let is_coming = !request.headers().contains_key(EXPECT);
        request.map(|body| Self { body: Some(body), is_coming })
    }
}

impl Body for Drained {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.is_coming = true;
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = Pin::new(body).poll_frame(context);
        if matches!(frame, Poll::Ready(None | Some(Err(_)))) {
            self.body = None;
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if let Some(mut body) = self.body.take().filter(|it| self.is_coming && !it.is_end_stream())
        {
            task::spawn(tokio::time::timeout(BODY_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }
}
