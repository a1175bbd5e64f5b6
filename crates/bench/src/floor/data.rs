//! Produce and Fetch, in the one layout that `kasen bench` sends. They are read and written in place,
//! so that the cost of Kasen's codec is no part of the floor.

use std::fs::File;
use std::net::TcpStream;
use std::ops::Range;

use anyhow::Result;
use bytes::BufMut;

use crate::store::Store;

const _: () = assert!(kasen_bench::PRODUCE_VERSION == 7 && kasen_bench::FETCH_VERSION == 10);

struct Cursor<'a>(&'a mut [u8]);

impl<'a> Cursor<'a> {
    /// Returns the correlation id too.
    fn after_header(request: &'a mut [u8]) -> (Cursor<'a>, i32) {
        let mut cursor = Cursor(request);
        let _key_and_version = cursor.i32();
        let correlation_id = cursor.i32();
        let _client_id = cursor.string();
        (cursor, correlation_id)
    }

    fn take(&mut self, length: usize) -> &'a mut [u8] {
        self.0.split_off_mut(..length).expect("the request is whole")
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        self.take(N).try_into().expect("the length is N")
    }

    fn i32(&mut self) -> i32 {
        i32::from_be_bytes(self.array())
    }

    fn string(&mut self) -> &'a str {
        let length = i16::from_be_bytes(self.array()).max(0);
        str::from_utf8(self.take(length as usize)).expect("names are UTF-8")
    }
}

/// Opens a response's list of topics, which has one.
fn put_topic(output: &mut Vec<u8>, name: &str, partitions: i32) {
    output.put_i32(1);
    output.put_i16(name.len() as i16);
    output.put_slice(name.as_bytes());
    output.put_i32(partitions);
}

fn set_size(frame: &mut [u8], bytes_to_follow: u64) {
    let size = (frame.len() - 4) as u32 + bytes_to_follow as u32;
    frame[..4].copy_from_slice(&size.to_be_bytes());
}

pub fn produce(request: &mut [u8], store: &mut Store, output: &mut Vec<u8>) -> Result<()> {
    let (mut input, correlation_id) = Cursor::after_header(request);
    input.take(12); // Transactional id, acks, timeout, number of topics.
    let (name, partitions) = (input.string(), input.i32());
    let topic = store.topic_mut(name)?;

    let start = output.len();
    output.put_i32(0); // Size.
    output.put_i32(correlation_id);
    put_topic(output, name, partitions);
    for _ in 0..partitions {
        let (index, length) = (input.i32(), input.i32());
        let offset = topic.partitions[index as usize].append(input.take(length as usize))?;
        output.put_i32(index);
        output.put_i16(0); // Error.
        output.put_i64(offset);
        output.put_i64(-1); // Append time.
        output.put_i64(0); // Log start.
    }
    output.put_i32(0); // Throttle time.
    set_size(&mut output[start..], 0);
    Ok(())
}

/// A fetch of one partition. It waits for data without a time limit.
pub struct Fetch {
    correlation_id: i32,
    topic: String,
    partition: i32,
    offset: i64,
    max_bytes: u64,
}

impl Fetch {
    pub fn parse(request: &mut [u8]) -> Fetch {
        let (mut input, correlation_id) = Cursor::after_header(request);
        input.take(29); // Replica, wait, size limits, isolation, session, number of topics.
        let topic = input.string().to_owned();
        let (_partitions, partition, _leader_epoch) = (input.i32(), input.i32(), input.i32());
        let offset = i64::from_be_bytes(input.array());
        input.take(8); // Log start.
        Fetch { correlation_id, topic, partition, offset, max_bytes: input.i32() as u64 }
    }

    /// Returns false if there is nothing to send yet.
    pub fn try_answer(&self, store: &Store, stream: &TcpStream) -> Result<bool> {
        let partition = &store.topic(&self.topic)?.partitions[self.partition as usize];
        let range = partition.locate(self.offset, self.max_bytes);
        if range.is_empty() {
            return Ok(false);
        }
        let mut head = Vec::with_capacity(128);
        head.put_i32(0); // Size.
        head.put_i32(self.correlation_id);
        head.put_bytes(0, 10); // Throttle time, error, session.
        put_topic(&mut head, &self.topic, 1);
        head.put_i32(self.partition);
        head.put_i16(0); // Error.
        head.put_i64(partition.end_offset()); // High watermark.
        head.put_i64(partition.end_offset()); // Last stable offset.
        head.put_bytes(0, 12); // Log start, aborted transactions.
        head.put_u32((range.end - range.start) as u32);
        set_size(&mut head, range.end - range.start);
        send(stream, &head, &partition.file, range)?;
        Ok(true)
    }
}

#[cfg(target_os = "linux")]
fn send(stream: &TcpStream, mut head: &[u8], file: &File, mut range: Range<u64>) -> Result<()> {
    while !head.is_empty() {
        head = &head[rustix::net::send(stream, head, rustix::net::SendFlags::MORE)?..];
    }
    while !range.is_empty() {
        let length = (range.end - range.start) as usize;
        rustix::fs::sendfile(stream, file, Some(&mut range.start), length)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn send(mut stream: &TcpStream, head: &[u8], file: &File, range: Range<u64>) -> Result<()> {
    let mut frame = head.to_vec();
    frame.resize(head.len() + (range.end - range.start) as usize, 0);
    std::os::unix::fs::FileExt::read_exact_at(file, &mut frame[head.len()..], range.start)?;
    Ok(std::io::Write::write_all(&mut stream, &frame)?)
}
