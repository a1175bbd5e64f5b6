//! Files on the node, within its `connect.file.roots`.

mod folder;
mod follow;
mod rotation;
mod write;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

pub use folder::Folder;
pub use follow::Follow;
use kasen_connect::plugin::{Confined, Result};
pub use write::Write;

/// Between two looks at what has had nothing new.
const PAUSE: Duration = Duration::from_millis(100);

/// In the order of their names. A folder that is missing has none.
fn names_in(folder: &Confined) -> Result<Vec<OsString>> {
    let list = folder.with(|root, path| {
        root.read_dir(path)?.map(|it| Ok(it?.file_name())).collect::<std::io::Result<Vec<_>>>()
    })?;
    Ok(itertools::sorted(list.unwrap_or_default()).collect())
}

/// In nanoseconds since 1970.
fn modified(metadata: &std::fs::Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec())
}

fn open(file: &Confined) -> Result<Option<std::fs::File>> {
    file.open(cap_std::fs::OpenOptions::new().read(true))
}
