//! Cuts a byte stream into frames, in one reused buffer.
//!
//! The buffer grows with the bytes that have arrived, never with the size that a frame declares, so a
//! peer cannot reserve memory with four bytes.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

const SIZE_BYTES: usize = 4;
const MIN_CAPACITY: usize = 2 * 1024;
/// Small frames are read many at a time, up to this much, which stays in the processor's cache.
const MAX_READ_AHEAD: usize = 128 * 1024;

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
}

impl ReadBuffer {
    pub(crate) fn new(max_frame_bytes: usize) -> ReadBuffer {
        ReadBuffer { bytes: BytesMut::new(), capacity: MIN_CAPACITY, was_filled: false, max_frame_bytes }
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
            if self.fill(socket).await? == 0 {
                return if self.bytes.is_empty() { Ok(None) } else { Err(FrameError::Truncated) };
            }
        }
    }

    /// Returns false if the connection ends first.
    pub(crate) async fn await_frame(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> bool {
        while let Ok(None) = self.whole_frame_length() {
            if !matches!(self.fill(socket).await, Ok(1..)) {
                return false;
            }
        }
        true
    }

    pub(crate) fn shrink(&mut self) {
        if self.bytes.is_empty() {
            *self = ReadBuffer::new(self.max_frame_bytes);
        }
    }

    /// Reads once. The buffer must not hold a whole frame.
    async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> Result<usize, FrameError> {
        // A large frame is read up to the next one's size and no further, so that little has to be
        // moved to the front afterwards.
        let goal = self.frame_length()?.map_or(0, |length| length + SIZE_BYTES).max(MAX_READ_AHEAD);
        if std::mem::take(&mut self.was_filled) && self.capacity < goal {
            self.capacity = (self.capacity * 2).min(goal);
        }
        let wanted = goal.min(self.capacity) - self.bytes.len();
        if !self.bytes.try_reclaim(wanted) {
            let mut fresh = BytesMut::with_capacity(self.capacity);
            fresh.extend_from_slice(&self.bytes);
            self.bytes = fresh;
        }
        let read = socket.read_buf(&mut (&mut self.bytes).limit(wanted)).await?;
        self.was_filled = self.bytes.len() == self.capacity;
        Ok(read)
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
