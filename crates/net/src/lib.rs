//! Internal to Kasen: framed connections.
//!
//! A frame is a four-byte big-endian size and that many bytes. This crate does not know what they mean.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod budget;
#[cfg(test)]
mod budget_tests;
mod ledger;
mod link;
mod reader;
mod writer;

use bytes::Bytes;
use kasen_env::Socket;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};

pub use budget::{Budget, Lender};
pub use ledger::Holder;
pub use link::{Call, Link, LinkError};
pub use reader::FrameError;
use reader::{MAX_READ_AHEAD, ReadBuffer};
pub use writer::Piece;

/// One end of a connection, for a task that reads and writes in turn.
pub struct Connection {
    socket: Box<dyn Socket>,
    buffer: ReadBuffer,
}

impl Connection {
    pub fn new(socket: Box<dyn Socket>, max_frame_bytes: usize) -> Connection {
        Connection { socket, buffer: ReadBuffer::new(max_frame_bytes) }
    }

    /// The next frame without its size, or `None` if the peer closed between frames. Cancel-safe.
    ///
    /// The frame shares the read buffer, which is reused once the frame is dropped.
    pub async fn read_frame(&mut self) -> Result<Option<Bytes>, FrameError> {
        self.buffer.read_frame(&mut self.socket).await
    }

    /// The next frame, if all of it has been read already.
    pub fn buffered_frame(&mut self) -> Result<Option<Bytes>, FrameError> {
        self.buffer.take_frame()
    }

    /// Resolves if the peer closes before it has sent another whole frame or the start of a large one, or if
    /// memory is [recalled](Connection::recalled). Cancel-safe.
    pub async fn closed(&mut self) {
        if self.buffer.await_frame(&mut self.socket, MAX_READ_AHEAD).await {
            self.recalled().await;
        }
    }

    /// For a long pause in reading. It resolves once the peer has closed, which shows unless more than the
    /// read-ahead is unread. What the peer has sent can still be read. Fails if recalled. Cancel-safe.
    pub async fn pause(&mut self) -> std::io::Result<()> {
        self.buffer.pause(&mut self.socket).await
    }

    /// Resolves once the peer has closed or has sent another whole frame, which stays unread. Cancel-safe.
    pub async fn stirred(&mut self) {
        self.buffer.await_frame(&mut self.socket, usize::MAX).await;
    }

    /// From now on large frames wait for memory. Call [`Connection::finish_frame`] after each frame.
    pub fn borrow_from(&mut self, lender: Lender) {
        self.buffer.lender = Some(lender);
    }

    /// Says that the last frame is no longer needed.
    pub fn finish_frame(&mut self) {
        self.buffer.finish_frame();
    }

    /// Resolves once this connection's memory has kept others waiting for too long. Reads and writes watch
    /// for that themselves, and any other long wait should. Cancel-safe.
    pub async fn recalled(&mut self) -> std::io::Error {
        self.buffer.recalled().await
    }

    /// In place of [`Connection::recalled`], for work that must not be given up. It gives back spare memory.
    pub async fn spare_memory(&mut self) -> std::convert::Infallible {
        self.buffer.spare_memory().await
    }

    pub fn set_max_frame_bytes(&mut self, limit: usize) {
        self.buffer.max_frame_bytes = limit;
    }

    /// Whether its login ends so soon that a new connection should take its place.
    pub fn is_stale(&self) -> bool {
        self.socket.is_stale()
    }

    /// Gives the read buffer's spare memory back, for a connection that has gone quiet.
    pub fn shrink(&mut self) {
        self.buffer.shrink();
    }

    pub async fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        tokio::select! {
            biased;
            written = self.socket.write_all(bytes) => written,
            error = self.buffer.recalled() => Err(error),
        }
    }

    /// Writes memory and file ranges end to end, in as few packets as it can.
    pub async fn write_pieces(&mut self, pieces: &[Piece<'_>]) -> std::io::Result<()> {
        tokio::select! {
            biased;
            written = writer::write_pieces(self.socket.as_mut(), pieces) => written,
            error = self.buffer.recalled() => Err(error),
        }
    }

    /// For reading and writing at the same time.
    pub fn split(self) -> (FrameReader, FrameWriter) {
        let (socket, writer) = tokio::io::split(self.socket);
        (FrameReader { socket, buffer: self.buffer }, FrameWriter { socket: writer })
    }
}

pub struct FrameReader {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: ReadBuffer,
}

impl FrameReader {
    /// As [`Connection::read_frame`].
    pub async fn read_frame(&mut self) -> Result<Option<Bytes>, FrameError> {
        self.buffer.read_frame(&mut self.socket).await
    }
}

pub struct FrameWriter {
    socket: WriteHalf<Box<dyn Socket>>,
}

impl FrameWriter {
    pub async fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.socket.write_all(bytes).await
    }
}
