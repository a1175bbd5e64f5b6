//! Sends a frame whose bytes lie partly in memory and partly in files.

use std::future::poll_fn;
use std::io;

use kasen_env::{FileRange, Socket};
use tokio::io::AsyncWriteExt;

pub enum Piece<'a> {
    Memory(&'a [u8]),
    File(&'a FileRange),
}

pub(crate) async fn write_pieces(socket: &mut dyn Socket, pieces: &[Piece<'_>]) -> io::Result<()> {
    // The last write must not promise more, or the kernel would hold it back.
    let is_empty =
        |piece: &Piece<'_>| matches!(piece, Piece::Memory([]) | Piece::File(FileRange { length: 0, .. }));
    let last = pieces.iter().rposition(|piece| !is_empty(piece));
    for (index, piece) in pieces.iter().enumerate() {
        match *piece {
            Piece::Memory(bytes) if Some(index) == last => socket.write_all(bytes).await?,
            Piece::Memory(mut rest) => {
                while !rest.is_empty() {
                    let sent = poll_fn(|cx| socket.poll_write_more(cx, rest)).await?;
                    rest = &rest[progress(sent)?..];
                }
            }
            Piece::File(range) => {
                let mut rest = range.clone();
                while rest.length > 0 {
                    let sent = progress(poll_fn(|cx| socket.poll_send_file(cx, &rest)).await?)?;
                    rest.position += sent as u64;
                    rest.length -= sent;
                }
            }
        }
    }
    Ok(())
}

/// A file that was cut short sends nothing, and the frame can then never be finished.
fn progress(sent: usize) -> io::Result<usize> {
    if sent == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(sent) }
}
