//! Zstandard. Contexts are costly to make, so each thread keeps its own.

use std::cell::RefCell;
use std::io;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall;
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::{Failure, Output};

const OUTPUT_TOO_SMALL: zstd_safe::ErrorCode = (ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();

thread_local! {
    static INFLATER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static DEFLATER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

/// Inflates in one call, starting over if the buffer must grow, which a reused one seldom does.
/// Streaming would cost a copy, and a window of whatever size the sender asks for.
pub fn inflate(body: &[u8], output: &mut Output) -> Result<(), Failure> {
    output.filled = loop {
        match INFLATER.with_borrow_mut(|context| context.decompress(output.room(), body)) {
            Ok(inflated) => break inflated,
            Err(OUTPUT_TOO_SMALL) => output.grow()?,
            Err(_) => return Err(Failure::Malformed),
        }
    };
    Ok(())
}

pub fn deflate(plain: &[u8], level: Option<i32>, out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    out.resize(start + zstd::compress_bound(plain.len()), 0);
    let level = level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL);
    let length = DEFLATER.with_borrow_mut(|context| context.compress(&mut out[start..], plain, level));
    out.truncate(start + length.map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?);
    Ok(())
}
