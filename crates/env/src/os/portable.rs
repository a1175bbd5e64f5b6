//! Slower stand-ins for the calls in `linux.rs`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use crate::FileRange;

pub fn read_cached_at(_file: &File, _buffer: &mut [u8], _position: u64) -> bool {
    false
}

pub fn is_cached(_file: &File, _range: Range<u64>) -> bool {
    false
}

pub fn start_writeback(_file: &File, _range: Range<u64>) {}

pub fn preallocate(_file: &File, _range: Range<u64>) {}

pub fn send_file(socket: BorrowedFd<'_>, range: &FileRange) -> io::Result<usize> {
    send_more(socket, &FileRange { length: range.length.min(64 * 1024), ..range.clone() }.read()?)
}

pub fn send_more(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::io::write(socket, bytes)?)
}
