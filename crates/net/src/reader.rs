//! Cuts a byte stream into frames, in one reused buffer.
//!
//! The buffer grows with the bytes that have arrived, never with the size that a frame declares, so a
//! peer cannot reserve memory with four bytes. What it has beyond the read-ahead can come from a budget.

use std::convert::Infallible;
use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::budget::{Lender, Loan};

const SIZE_BYTES: usize = 4;
const MIN_CAPACITY: usize = 2 * 1024;
/// Small frames are read many at a time, up to this much, which stays in the processor's cache.
pub(crate) const MAX_READ_AHEAD: usize = 128 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error(
        "a frame declares {declared} bytes and the limit is {limit}; check that the peer speaks the Kafka \
         protocol without TLS"
    )]
    BadSize { declared: i32, limit: usize },
    #[error("the connection closed in the middle of a frame")]
    Truncated,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) struct ReadBuffer {
    bytes: BytesMut,
    /// The size of the allocation behind `bytes`. It doubles whenever the peer fills it.
    capacity: usize,
    was_filled: bool,
    pub(crate) max_frame_bytes: usize,
    pub(crate) lender: Option<Lender>,
    /// Covers the capacity beyond `MAX_READ_AHEAD`.
    loan: Option<Box<Loan>>,
    /// The last frame was large and is still being worked on, so its memory is still in use.
    is_in_use: bool,
}

impl ReadBuffer {
    pub(crate) fn new(max_frame_bytes: usize) -> ReadBuffer {
        ReadBuffer {
            bytes: BytesMut::new(),
            capacity: MIN_CAPACITY,
            was_filled: false,
            max_frame_bytes,
            lender: None,
            loan: None,
            is_in_use: false,
        }
    }

    /// The length of the frame that starts the buffer, its size field included.
    fn frame_length(&self) -> Result<Option<usize>, FrameError> {
        let Some(size) = self.bytes.first_chunk() else { return Ok(None) };
        let declared = i32::from_be_bytes(*size);
        match usize::try_from(declared) {
            Ok(size) if size <= self.max_frame_bytes => Ok(Some(SIZE_BYTES + size)),
            _ => Err(FrameError::BadSize { declared, limit: self.max_frame_bytes }),
        }
    }

    fn whole_frame_length(&self) -> Result<Option<usize>, FrameError> {
        Ok(self.frame_length()?.filter(|length| *length <= self.bytes.len()))
    }

    pub(crate) fn take_frame(&mut self) -> Result<Option<Bytes>, FrameError> {
        Ok(self.whole_frame_length()?.map(|length| {
            if let Some(loan) = &mut self.loan {
                loan.note_progress();
                self.is_in_use = length > MAX_READ_AHEAD;
            }
            self.bytes.advance(SIZE_BYTES);
            self.bytes.split_to(length - SIZE_BYTES).freeze()
        }))
    }

    pub(crate) async fn read_frame(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
    ) -> Result<Option<Bytes>, FrameError> {
        loop {
            if let Some(frame) = self.take_frame()? {
                return Ok(Some(frame));
            }
            if self.fill(socket, usize::MAX).await? == 0 {
                return if self.bytes.is_empty() { Ok(None) } else { Err(FrameError::Truncated) };
            }
        }
    }

    /// Reads until it holds a whole frame or `enough` bytes. Returns false if the connection ends first.
    pub(crate) async fn await_frame(&mut self, socket: &mut (impl AsyncRead + Unpin), enough: usize) -> bool {
        while self.bytes.len() < enough && matches!(self.whole_frame_length(), Ok(None)) {
            if !matches!(self.fill(socket, enough).await, Ok(1..)) {
                return false;
            }
        }
        true
    }

    /// Stays within the read-ahead, so that it needs no loan.
    pub(crate) async fn pause(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        self.repay();
        while self.bytes.len() < MAX_READ_AHEAD {
            if !matches!(self.fill(socket, MAX_READ_AHEAD).await, Ok(1..)) {
                return Ok(());
            }
        }
        Err(self.recalled().await)
    }

    pub(crate) fn shrink(&mut self) {
        if self.bytes.is_empty() {
            (self.bytes, self.capacity, self.was_filled) = (BytesMut::new(), MIN_CAPACITY, false);
            self.loan = None;
        }
    }

    pub(crate) fn finish_frame(&mut self) {
        self.is_in_use = false;
        self.repay_if_wanted();
    }

    fn repay_if_wanted(&mut self) {
        if self.loan.as_ref().is_some_and(|loan| loan.is_wanted_back()) {
            self.repay();
        }
    }

    /// Does nothing while a large frame needs the memory.
    fn repay(&mut self) {
        if self.loan.is_some() && !self.is_in_use && self.bytes.len() <= MAX_READ_AHEAD {
            self.bytes = BytesMut::from(&self.bytes[..]);
            self.capacity = MAX_READ_AHEAD;
            self.was_filled = self.bytes.len() == self.capacity;
            self.loan = None;
        }
    }

    /// Runs while the owner waits. It repays a loan that is wanted back, and resolves if it cannot for too
    /// long. Cancel-safe.
    pub(crate) async fn recalled(&mut self) -> io::Error {
        while let Some(loan) = &mut self.loan {
            loan.tick().await;
            if let Err(error) = self.after_tick() {
                return error;
            }
        }
        std::future::pending().await
    }

    pub(crate) async fn spare_memory(&mut self) -> Infallible {
        while let Some(loan) = &mut self.loan {
            loan.tick().await;
            self.repay_if_wanted();
        }
        std::future::pending().await
    }

    fn after_tick(&mut self) -> io::Result<()> {
        self.repay_if_wanted();
        self.loan.as_ref().map_or(Ok(()), |loan| loan.check_patience())
    }

    /// Reads once, until it holds `most` bytes at most. There must be room for more of the first frame, or
    /// in the read-ahead.
    async fn fill(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
        most: usize,
    ) -> Result<usize, FrameError> {
        loop {
            let wanted = self.make_room().await?.min(most - self.bytes.len());
            let mut room = (&mut self.bytes).limit(wanted);
            let read = match &mut self.loan {
                None => socket.read_buf(&mut room).await?,
                Some(loan) => tokio::select! {
                    biased;
                    read = socket.read_buf(&mut room) => read?,
                    () = loan.tick() => {
                        self.after_tick()?;
                        continue;
                    }
                },
            };
            self.was_filled = self.bytes.len() == self.capacity;
            return Ok(read);
        }
    }

    /// Returns how much to read.
    async fn make_room(&mut self) -> Result<usize, FrameError> {
        // A large frame is read up to the next one's size and no further, so that little has to be
        // moved to the front afterwards.
        let goal = self.frame_length()?.map_or(0, |length| length + SIZE_BYTES).max(MAX_READ_AHEAD);
        // Memory is borrowed only for a frame that has itself filled the buffer.
        let has_outgrown = self.capacity < MAX_READ_AHEAD || self.bytes.len() == self.capacity;
        if self.was_filled && has_outgrown && self.capacity < goal {
            let doubled = (self.capacity * 2).min(goal);
            if let Some(lender) = self.lender.as_ref().filter(|_| doubled > MAX_READ_AHEAD) {
                let head = &self.bytes[SIZE_BYTES..];
                let loan = self.loan.get_or_insert_with(|| Box::new(Loan::new(lender(head))));
                loan.grow(doubled - self.capacity).await?;
            }
            self.capacity = doubled;
        }
        self.was_filled = false;
        let wanted = goal.min(self.capacity) - self.bytes.len();
        if !self.bytes.try_reclaim(wanted) {
            let mut fresh = BytesMut::with_capacity(self.capacity);
            fresh.extend_from_slice(&self.bytes);
            self.bytes = fresh;
        }
        Ok(wanted)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn block_on<T>(future: impl Future<Output = T>) -> T {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_survive_any_packet_size(
            sizes in prop::collection::vec(prop_oneof![0..40usize, 2000..2100usize, 0..400_000usize], 0..8),
            packet in prop_oneof![61..100usize, 1000..300_000usize],
            keep_frames: bool,
        ) {
            let frames: Vec<Vec<u8>> = sizes.iter().zip(1..).map(|(&size, fill)| vec![fill; size]).collect();
            let (mut near, mut far) = tokio::io::duplex(packet);
            let write = async {
                for frame in &frames {
                    far.write_u32(frame.len() as u32).await.unwrap();
                    far.write_all(frame).await.unwrap();
                }
                far.shutdown().await.unwrap();
            };
            let read = async {
                let (mut buffer, mut seen) = (ReadBuffer::new(400_000), Vec::new());
                while let Some(frame) = buffer.read_frame(&mut near).await.unwrap() {
                    seen.push(if keep_frames { frame } else { Bytes::copy_from_slice(&frame) });
                }
                seen
            };
            let (seen, ()) = block_on(async { tokio::join!(read, write) });
            prop_assert!(seen == frames);
        }
    }

    #[test]
    fn a_frame_of_any_size_may_follow_one_of_any_other() {
        let around = |size: usize| size - 9..=size + 1;
        let sizes: Vec<usize> = [around(MIN_CAPACITY), around(MAX_READ_AHEAD)]
            .into_iter()
            .flatten()
            .chain([100_000, 300_000])
            .collect();
        for (&first, &second) in
            sizes.iter().flat_map(|first| sizes.iter().map(move |second| (first, second)))
        {
            let mut buffer = ReadBuffer::new(400_000);
            for size in [first, second] {
                let sent = [&(size as u32).to_be_bytes()[..], &vec![0; size]].concat();
                let frame = block_on(buffer.read_frame(&mut &sent[..]));
                assert_eq!(frame.unwrap().unwrap().len(), size, "{first} then {second}");
            }
        }
    }

    #[test]
    fn memory_follows_the_bytes_received_not_the_size_declared() {
        let sent = [&100_000_000i32.to_be_bytes()[..], &[7; 10_000]].concat();
        let mut buffer = ReadBuffer::new(100_000_000);
        let outcome = block_on(buffer.read_frame(&mut &sent[..]));
        assert!(matches!(outcome, Err(FrameError::Truncated)));
        assert!(buffer.bytes.capacity() <= 2 * sent.len(), "{}", buffer.bytes.capacity());
    }

    #[test]
    fn negative_and_oversized_frames_are_refused() {
        for size in [-1, i32::MIN, 101, i32::MAX] {
            let outcome = block_on(ReadBuffer::new(100).read_frame(&mut &size.to_be_bytes()[..]));
            assert!(matches!(outcome, Err(FrameError::BadSize { declared, limit: 100 }) if declared == size));
        }
    }
}
