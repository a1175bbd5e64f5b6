//! Finding one's way among a log file and those that it has been rotated to.
//!
//! A file is known by the bytes just before the position, which survive a rename and a copy. Its inode only settles
//! ties.

use std::cmp::Reverse;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use kasen_connect::plugin::{Confined, Result};
use serde::{Deserialize, Serialize};

use super::{modified, names_in, open};

pub const TAIL_BYTES: u64 = 1024;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mark {
    pub position: u64,
    /// One who sets an offset by hand gives none of these.
    pub checksum: Option<u32>,
    pub inode: Option<u64>,
    pub modified: Option<i64>,
    pub node: Option<i32>,
}

impl Mark {
    pub fn tail_start(&self) -> u64 {
        self.position.saturating_sub(TAIL_BYTES)
    }

    /// `bytes` begin at `tail_start`.
    pub fn fits(&self, bytes: &[u8]) -> bool {
        let tail = bytes.get(..(self.position - self.tail_start()) as usize);
        tail.is_some_and(|tail| self.checksum.is_none_or(|it| it == crc_fast::crc32_iscsi(tail)))
    }

    fn is_in(&self, file: &File) -> bool {
        let mut tail = vec![0; (self.position - self.tail_start()) as usize];
        file.read_exact_at(&mut tail, self.tail_start()).is_ok() && self.fits(&tail)
    }
}

/// The file that the mark was made in, under whatever name that begins as the log's does.
pub fn find(log: &Confined, mark: &Mark) -> Result<Option<File>> {
    let live = open(log)?.filter(|it| mark.is_in(it));
    let is_same =
        |file: &File| file.metadata().is_ok_and(|it| mark.inode.is_none_or(|inode| inode == it.ino()));
    if mark.inode.is_none() || live.as_ref().is_some_and(is_same) {
        return Ok(live);
    }
    let (folder, stem) =
        (log.parent(), Path::new(log.name()).file_stem().unwrap_or_default().as_encoded_bytes());
    let mut alike = live;
    for name in names_in(&folder)?.into_iter().filter(|it| it.as_encoded_bytes().starts_with(stem)) {
        match open(&folder.join(name)) {
            Ok(Some(file)) if mark.is_in(&file) && is_same(&file) => return Ok(Some(file)),
            Ok(Some(file)) if mark.is_in(&file) => alike = alike.or(Some(file)),
            _ => {}
        }
    }
    // At its beginning, any file is alike.
    Ok(alike.filter(|_| mark.position > 0))
}

/// What was written next after a file that was last changed at that time. It is `None` while the writer has not moved on.
pub fn successor(log: &Confined, inode: Option<u64>, changed_at: i64) -> Result<Option<File>> {
    // It is opened first, so that a rotation meanwhile shows among the others.
    let Some(live) = open(log)? else { return Ok(None) };
    if Some(live.metadata()?.ino()) == inode {
        return Ok(None);
    }
    let (folder, mut rotated) = (log.parent(), Vec::new());
    for name in names_in(&folder)? {
        // Either `app.log.1` or `app.1.log`.
        let (whole, own) = (name.as_encoded_bytes(), log.name().as_encoded_bytes());
        let (stem, extension) = own.split_at(Path::new(log.name()).file_stem().unwrap_or_default().len());
        let ending = whole.strip_prefix(own).or_else(|| whole.strip_prefix(stem)?.strip_suffix(extension));
        let is_numbered = matches!(ending, Some([b'.' | b'-' | b'_', rest @ ..]) if rest.iter().all(|it| b"0123456789.-_".contains(it)));
        if let Some(file) = is_numbered.then(|| open(&folder.join(&name))).transpose()?.flatten() {
            let metadata = file.metadata()?;
            // The clock of files ticks coarsely. Of two with one time, `.2` is older than `.1`.
            rotated.push(((modified(&metadata), Reverse(name)), metadata, file));
        }
    }
    rotated.sort_by(|a, b| a.0.cmp(&b.0));
    let own = rotated.iter().position(|(_, it, _)| Some(it.ino()) == inode);
    let later = rotated
        .into_iter()
        .enumerate()
        .filter(|(place, (order, ..))| own.map_or(order.0 > changed_at, |own| *place > own));
    let next = later.filter(|(_, (_, it, _))| it.len() > 0).map(|(_, (.., file))| file).next();
    Ok(next.or(live.metadata()?.len().gt(&0).then_some(live)))
}
