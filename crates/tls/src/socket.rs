//! An encrypted connection that keeps the promises of a plain one.
//!
//! Kasen's callers never flush, so a write is reported only once the kernel has its records. As with
//! OpenSSL, a write that had to wait must therefore be repeated with the same bytes.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use kasen_env::{FileRange, Socket};
use rustls::Connection;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

use crate::TlsError;

/// The most that one write moves: 16 records, which stay in the processor's cache.
const BATCH_BYTES: usize = 256 * 1024;
/// Each read also costs an acknowledgement, and often a wake-up of the sender.
const MAX_READ_BYTES: usize = 512 * 1024;
/// Read beyond the room for plaintext, so that headers and tags do not leave the last record cut short.
const SPARE_READ_BYTES: usize = 4 * 1024;
/// How long a refused peer has to read why.
const LINGER: Duration = Duration::from_secs(1);

thread_local! {
    /// Shared by a thread's connections, so that an idle one holds no large buffer.
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; MAX_READ_BYTES]);
}

pub(crate) struct TlsSocket {
    socket: Box<dyn Socket>,
    session: Connection,
    /// Read from the socket, and not yet given to the session.
    undecrypted: Vec<u8>,
    /// Bytes encrypted since the session last had nothing to send.
    queued: usize,
    /// The part of them that belongs to the write in progress.
    unreported: usize,
}

impl TlsSocket {
    /// Has no time limit of its own.
    pub(crate) async fn shake_hands(
        mut session: Connection,
        socket: Box<dyn Socket>,
    ) -> Result<Self, TlsError> {
        session.set_buffer_limit(None);
        let mut this = TlsSocket { socket, session, undecrypted: Vec::new(), queued: 0, unreported: 0 };
        let Err(error) = poll_fn(|cx| this.poll_handshake(cx)).await else { return Ok(this) };
        let Some(cause) = TlsError::of(&error) else { return Err(TlsError::hangup(&error)) };
        drop(tokio::time::timeout(LINGER, this.deliver_alert()).await);
        Err(cause.clone())
    }

    pub(crate) fn peer_certificate(&self) -> Option<&CertificateDer<'static>> {
        self.session.peer_certificates()?.first()
    }

    fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.poll_send(cx))?;
            if !self.session.is_handshaking() {
                return Poll::Ready(Ok(()));
            }
            if !ready!(self.poll_receive(cx, &mut ReadBuf::new(&mut [])))? {
                return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    /// Closing with bytes unread would reset the connection, and the peer might never see the alert.
    async fn deliver_alert(&mut self) -> io::Result<u64> {
        poll_fn(|cx| self.poll_send(cx)).await?;
        self.socket.shutdown().await?;
        tokio::io::copy(&mut (&mut self.socket).take(BATCH_BYTES as u64), &mut tokio::io::sink()).await
    }

    /// Decrypts what is left over, or else what one read brings. False once the peer has closed.
    fn poll_receive(&mut self, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<bool>> {
        if !self.undecrypted.is_empty() {
            let left_over = std::mem::take(&mut self.undecrypted);
            return Poll::Ready(self.decrypt(&left_over, out));
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let length = (out.remaining() + SPARE_READ_BYTES).min(MAX_READ_BYTES);
            let mut records = ReadBuf::new(&mut scratch[..length]);
            ready!(Pin::new(&mut self.socket).poll_read(cx, &mut records))?;
            Poll::Ready(self.decrypt(records.filled(), out))
        })
    }

    fn decrypt(&mut self, mut records: &[u8], out: &mut ReadBuf<'_>) -> io::Result<bool> {
        let mut is_open = !records.is_empty();
        while is_open && !records.is_empty() {
            is_open = self.session.read_tls(&mut records)? > 0;
            let state = self.session.process_new_packets().map_err(TlsError::from)?;
            is_open &= !state.peer_has_closed();
            if self.hand_over(out) {
                self.undecrypted = records.to_vec();
                return Ok(true);
            }
        }
        Ok(is_open)
    }

    /// Moves decrypted bytes to `out`, and returns whether some did not fit.
    fn hand_over(&mut self, out: &mut ReadBuf<'_>) -> bool {
        let mut reader = self.session.reader();
        while let Ok(plain @ [_, ..]) = reader.fill_buf() {
            let length = plain.len().min(out.remaining());
            if length == 0 {
                return true;
            }
            out.put_slice(&plain[..length]);
            reader.consume(length);
        }
        false
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.session.wants_write() {
            match self.session.write_tls(&mut Polled { socket: &mut self.socket, cx }) {
                Ok(0) => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Poll::Pending,
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        self.queued = 0;
        Poll::Ready(Ok(()))
    }

    /// Does nothing when the write in progress is repeated.
    fn encrypt(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.unreported == 0 {
            self.unreported = self.session.writer().write(&bytes[..bytes.len().min(BATCH_BYTES)])?;
            self.queued += self.unreported;
        }
        Ok(())
    }

    /// With `more_follows`, a short batch waits for the next write.
    fn poll_report(
        &mut self,
        cx: &mut Context<'_>,
        offered: usize,
        more_follows: bool,
    ) -> Poll<io::Result<usize>> {
        if offered < self.unreported {
            return Poll::Ready(Err(io::Error::other("an earlier write was abandoned halfway")));
        }
        if !more_follows || self.queued >= BATCH_BYTES {
            ready!(self.poll_send(cx))?;
        }
        Poll::Ready(Ok(std::mem::take(&mut self.unreported)))
    }
}

impl AsyncRead for TlsSocket {
    /// Never writes, because another task may be waiting to. An end without `close_notify` is an end like
    /// any other: frames carry their own lengths.
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = out.remaining();
        let has_more = self.hand_over(out);
        // With nothing left to hand over, the session wants no more only after `close_notify`.
        let mut is_open = !has_more && self.session.wants_read();
        while is_open && room > 0 && out.remaining() == room {
            is_open = ready!(self.poll_receive(cx, out))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TlsSocket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.encrypt(bytes)?;
        self.poll_report(cx, bytes.len(), false)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_send(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.session.send_close_notify();
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

impl Socket for TlsSocket {
    fn poll_send_file(&mut self, cx: &mut Context<'_>, range: &FileRange) -> Poll<io::Result<usize>> {
        if self.unreported == 0 {
            SCRATCH.with_borrow_mut(|scratch| {
                let plain = &mut scratch[..range.length.min(BATCH_BYTES)];
                range.file.read_exact_at(plain, range.position)?;
                self.encrypt(plain)
            })?;
        }
        self.poll_report(cx, range.length, false)
    }

    fn poll_write_more(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.encrypt(bytes)?;
        self.poll_report(cx, bytes.len(), true)
    }

    fn set_buffer_sizes(&self, send: Option<usize>, receive: Option<usize>) -> io::Result<()> {
        self.socket.set_buffer_sizes(send, receive)
    }
}

impl Drop for TlsSocket {
    /// Says goodbye if that needs no waiting, since OpenSSL reports a bare close as an error.
    fn drop(&mut self) {
        if !self.session.is_handshaking() {
            self.session.send_close_notify();
            drop(self.poll_send(&mut Context::from_waker(Waker::noop())));
        }
    }
}

/// A socket as the non-blocking writer that rustls expects.
struct Polled<'a, 'b> {
    socket: &'a mut Box<dyn Socket>,
    cx: &'a mut Context<'b>,
}

impl Write for Polled<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, records: &[IoSlice<'_>]) -> io::Result<usize> {
        match Pin::new(&mut *self.socket).poll_write_vectored(self.cx, records) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
