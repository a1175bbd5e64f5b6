//! Internal to Kasen: object stores behind one small interface. `docs/stores.md` has their options.

mod cloud;
mod error;
mod memory;
mod open;
mod options;
mod probe;
mod threaded;
mod tree;

use std::ops::Range;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

pub use error::{Fault, OpenError, StoreError};
pub use memory::MemoryStore;
pub use open::open;
pub use options::lends_identity;
pub use probe::probe;

/// Names are relative to the store's prefix, with `/` between their parts. No part is empty or starts with a dot.
/// A folder is such a name, with or without a last `/`, and `""` is the top.
///
/// A write or a deletion that failed, or whose future was dropped, may still take effect.
pub trait Store: Send + Sync + 'static {
    /// Nobody sees a part of the object, and after `Ok` it is durable.
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<(), StoreError>>;

    /// Gives only as much of `range` as the object has, which may be nothing.
    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>>;

    /// Every object under `folder`, at any depth and in any order.
    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>>;

    /// The last parts of the folders directly in `folder`. One of them may hold no object.
    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>>;

    /// A missing object is no error.
    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    /// The whole name, not only what follows the folder.
    pub name: String,
    pub size: u64,
}

/// Whatever else is found under the prefix is not Kasen's, and is never listed.
fn is_valid_name(name: &str) -> bool {
    name.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && !part.contains(char::is_control))
}

/// What the names under `folder` start with.
fn prefix_of(folder: &str) -> String {
    match folder.trim_end_matches('/') {
        "" => String::new(),
        folder => format!("{folder}/"),
    }
}

/// The part of `range` that an object of `size` bytes has.
fn within(range: Option<Range<u64>>, size: u64) -> Range<u64> {
    let Range { start, end } = range.unwrap_or(0..size);
    start.min(size)..end.max(start).min(size)
}
