//! Internal to Kasen: ksqlDB's dialect of SQL. Nothing here opens a socket or a file.
//!
//! Text becomes a tree in [`syntax`], typed expressions in `check`, and steps in [`plan`]. [`run`] makes those a
//! topology, with closures from `eval`. [`define`] decides what a statement does to the [`catalog`].

pub mod catalog;
mod check;
pub mod clock;
mod decimal;
pub mod define;
mod error;
mod eval;
pub mod expr;
pub mod format;
pub mod functions;
pub mod limits;
pub mod plan;
pub mod run;
pub mod settings;
pub mod spell;
pub mod syntax;
pub mod testing;
mod types;
mod value;

pub use error::{Error, Flaw, Position, Reason, Result, shortened, suggestion};
pub use types::{Digits, Field, Type};
pub use value::{Row, Value};
