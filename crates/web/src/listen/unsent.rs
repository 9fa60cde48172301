//! Bounds the time and the memory that go to answers which their clients do not read.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use doorward_gate::{Share, Shares};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::Seat;

/// Bytes of answers that may wait for slow clients.
static ROOM: LazyLock<Shares> = LazyLock::new(|| Shares::new(256 << 20));
/// Output up to this size needs no share of [`ROOM`].
const SMALL_OUTPUT: usize = 64 << 10;
/// How long a client may take nothing before it counts as gone.
pub const STALL: Duration = Duration::from_mins(5);
/// How long it has for all that is waiting, if that finds no room. An answer cannot be refused,
/// since its call has been made. Meanwhile its task stays charged for it.
const HURRY: Duration = Duration::from_secs(5);

/// A connection that fails once its client has kept it waiting for too long.
pub(super) struct Impatient<S> {
    stream: S,
    seat: Arc<Seat>,
    room: &'static Shares,
    /// The most that was offered at once since all was last sent.
    offered: usize,
    wait: Option<WriteWait>,
}

struct WriteWait {
    deadline: Pin<Box<Sleep>>,
    has_room: bool,
    _share: Option<Share>,
}

impl<S: AsyncWrite + Unpin> Impatient<S> {
    pub(super) fn new(stream: S, seat: Arc<Seat>) -> Self {
        Self { stream, seat, room: &ROOM, offered: 0, wait: None }
    }

    fn watch<T>(
        &mut self,
        context: &mut Context<'_>,
        attempt: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let outcome = attempt(Pin::new(&mut self.stream), context);
        if outcome.is_ready() {
            if let Some(WriteWait { deadline, has_room: true, .. }) = &mut self.wait {
                deadline.as_mut().reset(Instant::now() + STALL);
            }
            return outcome;
        }
        let wait = self.wait.get_or_insert_with(|| {
            let needed = self.offered.saturating_sub(SMALL_OUTPUT);
            let share = self.room.try_take(self.seat.party(), needed);
            let has_room = needed == 0 || share.is_some();
            if has_room {
                self.seat.answering.lock().take();
            }
            let deadline = Box::pin(sleep(if has_room { STALL } else { HURRY }));
            WriteWait { deadline, has_room, _share: share }
        });
        ready!(wait.deadline.as_mut().poll(context));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client does not read")))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Impatient<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.offered = self.offered.max(bytes.len());
        self.watch(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.offered = self.offered.max(parts.iter().map(|part| part.len()).sum());
        self.watch(context, |stream, context| stream.poll_write_vectored(context, parts))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// hyper flushes whenever it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(self.watch(context, AsyncWrite::poll_flush));
        (self.offered, self.wait) = (0, None);
        self.seat.answering.lock().take();
        Poll::Ready(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.watch(context, AsyncWrite::poll_shutdown)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Impatient<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// How sending `bytes` ends, and after how long, if the client takes 64 KiB after each `pause`.
    async fn send(room: &'static Shares, bytes: usize, pause: Duration) -> (bool, Duration) {
        let ((stream, mut client), start) = (duplex(SMALL_OUTPUT), Instant::now());
        doorward_gate::task::spawn(async move {
            loop {
                sleep(pause).await;
                let _ = client.read(&mut [0; SMALL_OUTPUT]).await;
            }
        });
        let seat = crate::listen::seats::SEATS.take([127, 0, 0, 1].into()).await;
        let mut connection = Impatient { room, ..Impatient::new(stream, seat) };
        (connection.write_all(&vec![0; bytes]).await.is_ok(), start.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_may_be_slow_while_there_is_room_but_may_not_stop() {
        static ROOM: LazyLock<Shares> = LazyLock::new(|| Shares::new(6 * SMALL_OUTPUT));
        let minutes = Duration::from_mins;
        assert_eq!(send(&ROOM, 5 * SMALL_OUTPUT, minutes(4)).await, (true, minutes(16)));
        assert_eq!(send(&ROOM, 5 * SMALL_OUTPUT, minutes(6)).await, (false, STALL));
        assert_eq!(send(&ROOM, 6 * SMALL_OUTPUT, HURRY / 3).await, (false, HURRY));
        assert!(send(&ROOM, 6 * SMALL_OUTPUT, HURRY / 10).await.0);
    }
}
