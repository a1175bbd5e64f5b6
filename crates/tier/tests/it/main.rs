//! The bucket through the public API, on a store in memory and a simulated disk.

mod archive;
mod compaction;
mod reads;
