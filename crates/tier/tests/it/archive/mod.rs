//! Writing to the bucket and collecting in it, through the public API, from a log on the simulated disk.

mod collection;
mod format;
mod model;
pub mod support;
mod uploads;
