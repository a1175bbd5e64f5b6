//! Stream processing for Kasen and any other Kafka-compatible cluster, as a library.
//!
//! Describe the work with a [`Builder`], try it with a [`TestDriver`], and run it as an [`Application`]. Start
//! the same program again elsewhere, and the instances share the work.
//!
//! ```
//! use kasen_streams::codec::{Ignored, Printed, Text};
//! use kasen_streams::{Builder, TestDriver, Topic};
//!
//! let text = Topic::new("text", Ignored, Text);
//! let counts = Topic::new("counts", Text, Printed);
//!
//! let builder = Builder::new();
//! builder
//!     .stream(&text)
//!     .flat_map_values(|line| line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>())
//!     .key_by(|_, word| word.clone())
//!     .count()
//!     .named("words")
//!     .to(&counts);
//!
//! let mut driver = TestDriver::new(builder.build()?);
//! driver.send(&text, (), "to be or not to be".into(), 0)?;
//! assert_eq!(driver.table(&counts)["be"], 2);
//! # Ok::<(), kasen_streams::Error>(())
//! ```

#![warn(missing_docs)]

pub mod codec;
mod config;
mod data;
mod dsl;
mod engine;
mod error;
mod layout;
mod metrics;
pub mod report;
mod runtime;
mod state;
mod testing;
mod topic;
mod topology;

pub use config::{Config, Guarantee, OnError, Snapshots, Start, Storage, Watermarks};
pub use data::Data;
pub use dsl::{
    Builder, GlobalTable, GroupedTable, JoinWindow, MapStore, Origin, PreAggregated, Processor,
    ProcessorContext, Sessions, Stores, Stream, Table, Timer, ValueStore, View, Window, Windowed,
    WindowedStream, WindowedTable, Windows,
};
pub use error::{BoxError, Error, RecordError, Result};
pub use kasen_client as client;
pub use metrics::{Metrics, OperatorMetrics, Phase, TaskMetrics};
pub use runtime::{Application, Bookmark, Owner, QueryError, Scan, reset, resume_savepoint, take_savepoint};
pub use testing::{Output, RawRecord, TestDriver};
pub use topic::{Partitioning, Topic};
pub use topology::Topology;
