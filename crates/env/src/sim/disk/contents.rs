//! One file's bytes: what readers see, what the platter holds, and the changes between the two.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::sim::SimRandom;

/// A disk writes each sector whole or not at all.
const SECTOR_BYTES: usize = 512;
const PAGE_BYTES: usize = 4096;

/// How much of the unsynced work a power loss spares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Luck {
    Nothing,
    Everything,
    Prefix,
    Scattered,
}

impl Luck {
    pub fn draw(random: &SimRandom) -> Luck {
        [Luck::Nothing, Luck::Everything, Luck::Prefix, Luck::Scattered][random.up_to(3)]
    }

    /// Which of `count` changes, in the order made, survive.
    pub fn survivors(self, count: usize, random: &SimRandom) -> Vec<bool> {
        let prefix = match self {
            Luck::Nothing => 0,
            Luck::Everything => count,
            Luck::Prefix => random.up_to(count),
            Luck::Scattered => return (0..count).map(|_| !random.one_in(3)).collect(),
        };
        (0..count).map(|index| index < prefix).collect()
    }
}

enum Change {
    /// Within one sector.
    Write {
        position: usize,
        bytes: Vec<u8>,
    },
    Resize(usize),
    /// What is left of a write that a failed sync dropped.
    Extend(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Change::Write { position, bytes } => write(file, *position, bytes),
            Change::Resize(size) => resize(file, *size),
            Change::Extend(size) => resize(file, file.len().max(*size)),
        }
    }
}

fn write(file: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    resize(file, file.len().max(position));
    let (overwriting, appended) = bytes.split_at(bytes.len().min(file.len() - position));
    file[position..position + overwriting.len()].copy_from_slice(overwriting);
    file.extend_from_slice(appended);
}

/// Unoptimised, `Vec::resize` fills a byte at a time.
fn resize(file: &mut Vec<u8>, size: usize) {
    file.truncate(size);
    file.extend_from_slice(&vec![0; size - file.len()]);
}

fn pages(range: Range<usize>) -> Range<usize> {
    if range.is_empty() { 0..0 } else { range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) }
}

#[derive(Default)]
pub struct Contents {
    visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    cold_pages: BTreeSet<usize>,
}

impl Contents {
    pub fn bytes(&self) -> &[u8] {
        &self.visible
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty() && self.visible == self.durable
    }

    pub fn is_cached(&self, range: Range<usize>) -> bool {
        range.end <= self.visible.len() && self.cold_pages.range(pages(range)).next().is_none()
    }

    /// Also brings the bytes into the cache.
    pub fn read(&mut self, range: Range<usize>) -> Option<&[u8]> {
        let bytes = self.visible.get(range.clone())?;
        for page in pages(range) {
            self.cold_pages.remove(&page);
        }
        Some(bytes)
    }

    pub fn write(&mut self, mut position: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - position % SECTOR_BYTES));
            self.cold_pages.remove(&(position / PAGE_BYTES));
            self.change(Change::Write { position, bytes: piece.to_vec() });
            (position, bytes) = (position + piece.len(), rest);
        }
    }

    pub fn resize(&mut self, size: usize) {
        self.change(Change::Resize(size));
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            change.apply(&mut self.durable);
        }
    }

    /// As on Linux, the dirty pages stay readable but count as clean, so no later sync writes them.
    pub fn fail_sync(&mut self) {
        for change in &mut self.unsynced {
            if let Change::Write { position, bytes } = change {
                *change = Change::Extend(*position + bytes.len());
            }
        }
    }

    pub fn evict(&mut self) {
        self.visible.clone_from(&self.durable);
        self.unsynced.iter().for_each(|change| change.apply(&mut self.visible));
        self.cold_pages = pages(0..self.visible.len()).collect();
        for change in &self.unsynced {
            if let Change::Write { position, .. } = change {
                self.cold_pages.remove(&(position / PAGE_BYTES));
            }
        }
    }

    pub fn flip(&mut self, at: usize) {
        self.visible[at] ^= 0xff;
        let unsynced = self.unsynced.iter_mut().filter_map(|change| match change {
            Change::Write { position, bytes } => bytes.get_mut(at.checked_sub(*position)?),
            _ => None,
        });
        unsynced.chain(self.durable.get_mut(at)).for_each(|byte| *byte ^= 0xff);
    }

    /// Returns whether the file is left torn: neither as last synced nor as last written.
    pub fn lose_power(&mut self, random: &SimRandom) -> bool {
        let mut is_torn = false;
        if !self.unsynced.is_empty() {
            let luck = Luck::draw(random);
            let survivors = luck.survivors(self.unsynced.len(), random);
            let mut left = self.durable.clone();
            let mut least_size = left.len();
            for (change, _) in self.unsynced.drain(..).zip(survivors).filter(|(_, survives)| *survives) {
                change.apply(&mut left);
                if let Change::Resize(size) = change {
                    least_size = size;
                }
            }
            // The size reaches the disk apart from the data, so it may fall short of it or run ahead.
            if matches!(luck, Luck::Prefix | Luck::Scattered) && random.one_in(2) {
                let growth = left.len().max(self.visible.len()) - least_size;
                resize(&mut left, least_size + random.up_to(growth));
            }
            is_torn = left != self.durable && left != self.visible;
            self.durable = left;
        }
        self.evict();
        is_torn
    }
}
