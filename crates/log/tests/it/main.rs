//! The log through its public API: on the simulated disk, but for `threads`.

mod aborts;
mod append;
mod committed;
mod compaction;
mod directory;
mod faults;
mod follow;
mod joint;
mod model;
mod older_formats;
mod read;
mod recovery;
mod restored;
mod retention;
mod support;
mod threads;
mod tiering;
mod transaction_model;
mod transactions;
mod transfer;
mod truncation;
