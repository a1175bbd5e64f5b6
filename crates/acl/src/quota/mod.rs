//! Quotas: who has which, and how long a caller that is over one must wait.

mod bucket;
mod entity;
mod requests;
mod table;
#[cfg(test)]
mod tests;

pub use bucket::{Bucket, Terms};
pub use entity::{Entity, Key, Name, Rate};
pub use table::{Change, Quota, Quotas};
