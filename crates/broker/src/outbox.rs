//! Responses that are ready to leave a connection, gathered so that they share a write.

use std::io;

use kasen_log::Slice;
use kasen_net::{Connection, Piece};
use kasen_wire::{Encoder, Records, Request, encode_response};

/// Below this, copying records costs less than a system call of their own.
const MAX_COPIED_BYTES: usize = 32 * 1024;
/// A buffer that one large response stretched beyond this is not kept.
const MAX_KEPT_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub struct Outbox {
    encoder: Encoder,
    /// One for each of the encoder's gaps.
    fillers: Vec<Slice>,
}

/// What a response must repeat from its request.
#[derive(Clone, Copy)]
pub struct ReplyTo {
    pub correlation_id: i32,
    pub version: i16,
}

impl Outbox {
    pub fn put<R: Request>(&mut self, to: ReplyTo, response: &R::Response) {
        encode_response::<R>(&mut self.encoder, to.correlation_id, to.version, response);
    }

    /// Raises the throttle time of the last response that is still here, and returns it.
    pub fn raise_throttle_time(&mut self, ms: i32) -> Option<i32> {
        self.encoder.raise_throttle_time(ms)
    }

    /// Stands for `slice` in the next response. Call it in the order in which the response lists them.
    pub fn records(&mut self, slice: Slice) -> Records {
        match slice {
            Slice::Empty => Records::Bytes(Default::default()),
            Slice::Memory(bytes) if bytes.len() <= MAX_COPIED_BYTES => Records::Bytes(bytes),
            large => {
                let length = large.len();
                self.fillers.push(large);
                Records::Elsewhere(length)
            }
        }
    }

    pub fn len(&self) -> usize {
        self.encoder.bytes.len() + self.fillers.iter().map(Slice::len).sum::<usize>()
    }

    /// The part of `len` that goes straight from files to the socket.
    pub fn file_bytes(&self) -> usize {
        self.fillers.iter().filter(|slice| matches!(slice, Slice::File(_))).map(Slice::len).sum()
    }

    pub async fn send(&mut self, connection: &mut Connection) -> io::Result<()> {
        assert_eq!(self.encoder.gaps.len(), self.fillers.len(), "each gap has its records");
        if self.fillers.is_empty() {
            connection.write_all(&self.encoder.bytes).await?;
        } else {
            connection.write_pieces(&self.pieces()).await?;
            self.fillers.clear();
        }
        self.encoder.clear();
        if self.encoder.bytes.capacity() > MAX_KEPT_BYTES {
            self.encoder = Encoder::default();
        }
        Ok(())
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let mut pieces = Vec::with_capacity(2 * self.fillers.len() + 1);
        let mut position = 0;
        for (gap, filler) in self.encoder.gaps.iter().zip(&self.fillers) {
            pieces.push(Piece::Memory(&self.encoder.bytes[position..gap.at]));
            pieces.push(match filler {
                Slice::File(range) => Piece::File(range),
                Slice::Memory(bytes) => Piece::Memory(bytes),
                Slice::Empty => Piece::Memory(&[]),
            });
            position = gap.at;
        }
        pieces.push(Piece::Memory(&self.encoder.bytes[position..]));
        pieces
    }
}
