//! The log through its public API: on the simulated disk, but for `threads`.

mod append;
mod committed;
mod compaction;
mod directory;
mod faults;
mod follow;
mod model;
mod read;
mod recovery;
mod restored;
mod retention;
mod support;
mod threads;
mod transfer;
mod truncation;
mod version1;
