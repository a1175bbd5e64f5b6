//! Who a caller is, and what it may do.

mod access;
pub mod audit;

pub use access::{Identity, Policy};
