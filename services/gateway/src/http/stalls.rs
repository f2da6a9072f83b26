//! Ends connections whose peer has stopped reading. One would otherwise hold its buffers, and a
//! shutdown, for ever.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::strangers::Link;

/// A connection's buffer grows when a read fills it. A stranger's reads never do.
const STRANGERS_READ_BYTES: usize = 4 << 10;

const STALL_TIMEOUT: Duration = Duration::from_secs(60);
pub const SHUTDOWN_STALL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct TimedStream {
    stream: TcpStream,
    link: Arc<Link>,
    stopping: CancellationToken,
    /// Runs while a write makes no progress.
    stall: Option<BoxFuture<'static, ()>>,
}

impl TimedStream {
    pub fn new(stream: TcpStream, link: Arc<Link>, stopping: CancellationToken) -> Self {
        Self {
            stream,
            link,
            stopping,
            stall: None,
        }
    }

    /// The next byte, which stays unread.
    pub async fn peek(&mut self) -> io::Result<u8> {
        let mut next = 0;
        self.stream.peek(std::slice::from_mut(&mut next)).await?;
        Ok(next)
    }
}

async fn stall_deadline(stopping: CancellationToken) {
    if timeout(STALL_TIMEOUT, stopping.cancelled()).await.is_ok() {
        sleep(SHUTDOWN_STALL_TIMEOUT).await;
    }
}

impl AsyncRead for TimedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if self.link.is_known() {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        } else {
            let room = STRANGERS_READ_BYTES.min(buffer.remaining());
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(room));
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part))?;
            let length = part.filled().len();
            buffer.advance(length);
        }
        let length = buffer.filled().len() - before;
        self.link.bytes_read.fetch_add(length, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TimedStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self {
            stream,
            stopping,
            stall,
            ..
        } = self.get_mut();
        let written = Pin::new(stream).poll_write_vectored(cx, parts);
        if written.is_ready() {
            *stall = None;
            return written;
        }
        let deadline = stall.get_or_insert_with(|| stall_deadline(stopping.clone()).boxed());
        ready!(deadline.poll_unpin(cx));
        *stall = None;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
