//! Linux's shortcuts. `portable.rs` does the same jobs elsewhere.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, StatFs};
use rustix::io::{Errno, ReadWriteFlags};
use rustix::net::SendFlags;

use crate::FileRange;

pub fn read_cached_at(file: &File, buffer: &mut [u8], position: u64) -> bool {
    let wanted = buffer.len();
    match rustix::io::preadv2(file, &mut [IoSliceMut::new(buffer)], position, ReadWriteFlags::NOWAIT) {
        // Such as on overlayfs, which is where a container without a volume keeps its data.
        Err(Errno::OPNOTSUPP) => {
            is_cached(file, position..position + wanted as u64)
                && file.read_exact_at(buffer, position).is_ok()
        }
        outcome => outcome == Ok(wanted),
    }
}

/// Whether every page of the range is cached.
pub fn is_cached(file: &File, range: Range<u64>) -> bool {
    let page = rustix::param::page_size() as u64;
    let pages = range.start / page..range.end.div_ceil(page);
    let (start, count) = (pages.start * page, pages.end - pages.start);
    // The first is one cheap call, but counts nothing before Linux 6.5 or on overlayfs.
    range.is_empty()
        || match count_cached(file, start, count * page) {
            0 => is_resident(file, start, (count * page) as usize, count as usize),
            cached => cached >= count,
        }
}

#[allow(unsafe_code, reason = "neither rustix nor libc has cachestat")]
fn count_cached(file: &File, start: u64, length: u64) -> u64 {
    const SYS_CACHESTAT: libc::c_long = 451;
    let wanted: [u64; 2] = [start, length];
    // Of the five counts, the first is that of cached pages. A call that fails leaves them alone.
    let mut counts = [0_u64; 5];
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`, and outlive the call.
    unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), wanted.as_ptr(), counts.as_mut_ptr(), 0) };
    counts[0]
}

#[allow(unsafe_code, reason = "rustix has no mincore")]
fn is_resident(file: &File, start: u64, length: usize, pages: usize) -> bool {
    let mut states = vec![0_u8; pages];
    // SAFETY: the mapping is new, is never read and is removed here; `states` has a byte for each page.
    unsafe {
        let (descriptor, start) = (file.as_raw_fd(), start as libc::off_t);
        let map =
            libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ, libc::MAP_SHARED, descriptor, start);
        if map == libc::MAP_FAILED {
            return false;
        }
        let status = libc::mincore(map, length, states.as_mut_ptr());
        libc::munmap(map, length);
        status == 0 && states.iter().all(|state| state & 1 == 1)
    }
}

#[allow(unsafe_code, reason = "rustix has no sync_file_range")]
pub fn start_writeback(file: &File, range: Range<u64>) {
    let (start, length) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the call takes no pointers, and `file` keeps the descriptor open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start, length, libc::SYNC_FILE_RANGE_WRITE) };
}

/// ext4 otherwise books each block of each write by itself, which is a quarter of the cost of a large one.
pub fn preallocate(file: &File, range: Range<u64>) {
    /// The last of a disk is left to those who have something to write.
    const MIN_FREE_BYTES: u64 = 1 << 30;
    let gains = |volume: StatFs| {
        volume.f_type as u64 == libc::EXT4_SUPER_MAGIC as u64
            && volume.f_bavail * volume.f_bsize as u64 >= MIN_FREE_BYTES
    };
    if !range.is_empty() && rustix::fs::fstatfs(file).is_ok_and(gains) {
        let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, range.start, range.end - range.start);
    }
}

pub fn send_file(socket: BorrowedFd<'_>, range: &FileRange) -> io::Result<usize> {
    let file = range.file.descriptor().ok_or(io::ErrorKind::Unsupported)?;
    let mut position = range.position;
    Ok(rustix::fs::sendfile(socket, file, Some(&mut position), range.length)?)
}

pub fn send_more(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::net::send(socket, bytes, SendFlags::MORE | SendFlags::NOSIGNAL)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cached_only_if_its_middle_is_too() {
        const FAR: u64 = 64 << 20;
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&[1; 10_000], 0).unwrap();
        file.write_all_at(&[1], FAR).unwrap();
        assert!(is_cached(&file, 100..10_000) && !is_cached(&file, 0..FAR + 1));

        let pages = FAR as usize / rustix::param::page_size();
        assert!(is_resident(&file, 0, 1, 1) && !is_resident(&file, 0, FAR as usize, pages));
        let mut byte = [0];
        assert!(read_cached_at(&file, &mut byte, FAR) && byte == [1]);
    }
}
