//! Linux's shortcuts. `portable.rs` does the same jobs elsewhere.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::ReadWriteFlags;
use rustix::net::SendFlags;

use crate::FileRange;

pub fn read_cached_at(file: &File, buffer: &mut [u8], position: u64) -> bool {
    let wanted = buffer.len();
    rustix::io::preadv2(file, &mut [IoSliceMut::new(buffer)], position, ReadWriteFlags::NOWAIT) == Ok(wanted)
}

/// Whether every page of a range that is not empty is cached. `None` before Linux 6.5, and if no page is
/// counted, which is all that a stacked file system such as overlayfs ever reports.
#[allow(unsafe_code, reason = "neither rustix nor libc has cachestat")]
pub fn is_cached(file: &File, range: &Range<u64>) -> Option<bool> {
    const SYS_CACHESTAT: libc::c_long = 451;
    let wanted: [u64; 2] = [range.start, range.end - range.start];
    // Of the five counts, the first is that of cached pages.
    let mut counts = [0_u64; 5];
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`, and outlive the call.
    let status =
        unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), wanted.as_ptr(), counts.as_mut_ptr(), 0) };
    let page = rustix::param::page_size() as u64;
    (status == 0 && counts[0] > 0).then(|| counts[0] >= range.end.div_ceil(page) - range.start / page)
}

#[allow(unsafe_code, reason = "rustix has no sync_file_range")]
pub fn start_writeback(file: &File, range: Range<u64>) {
    let (start, length) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the call takes no pointers, and `file` keeps the descriptor open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start, length, libc::SYNC_FILE_RANGE_WRITE) };
}

pub fn send_file(socket: BorrowedFd<'_>, range: &FileRange) -> io::Result<usize> {
    let file = range.file.descriptor().ok_or(io::ErrorKind::Unsupported)?;
    let mut position = range.position;
    Ok(rustix::fs::sendfile(socket, file, Some(&mut position), range.length)?)
}

pub fn send_more(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::net::send(socket, bytes, SendFlags::MORE | SendFlags::NOSIGNAL)?)
}
