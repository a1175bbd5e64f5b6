//! The typed API, which builds the graph and the closures in it.

mod aggregate;
mod builder;
mod join;
mod placement;
mod port;
mod processor;
mod rows;
mod stream;
mod table;
mod window;

pub use aggregate::{GroupedTable, PreAggregated};
pub use builder::Builder;
pub use join::{GlobalTable, JoinWindow};
pub use processor::{MapStore, Processor, ProcessorContext, Stores, Timer, ValueStore};
pub use rows::View;
pub(crate) use rows::{Home, without_times};
pub use stream::{Origin, Stream};
pub use table::Table;
pub use window::{Sessions, Window, Windowed, WindowedStream, WindowedTable, Windows};

/// What the application's closures must be: all tasks and threads share them.
pub trait Shared: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Shared for T {}
