//! Tiered storage, on a directory and on a stand-in for S3.

mod bucket;
pub mod collection;
mod compaction;
mod damage;
mod limits;
mod lineage;
mod metrics;
mod offsets;
mod outages;
mod partition;
mod reads;
mod recovery;
mod replicas;
mod restore;
mod retention;
mod s3;
mod start;
mod switching;
mod uploads;

pub use self::bucket::Bucket;
pub use self::partition::*;
pub use self::s3::Condition;
use crate::harness::*;

const TOPIC: &str = "events";
