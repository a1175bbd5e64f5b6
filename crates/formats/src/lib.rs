//! Internal to Kasen: one value model, to and from every data format. Nothing here opens a file or a URL.

mod avro;
mod coerce;
mod comparison;
pub mod delimited;
mod error;
pub mod files;
pub mod framing;
pub mod json;
mod json_schema;
mod outline;
pub mod primitive;
mod protobuf;
mod schema;
mod value;
pub mod xml;

pub use avro::logical::read_decimal;
pub use avro::write_long as write_avro_long;
pub use bigdecimal::BigDecimal;
pub use error::{Error, Result};
pub use outline::{Member, Outline};
pub use schema::{Dependency, Policy, Schema, SchemaType, Selection};
pub use value::{Members, Type, Value};

/// Of a schema's text, and of a value.
pub const MAX_DEPTH: usize = 100;
/// Of one schema's text.
pub const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// Of a type's full name, whose namespace is repeated in every name within it.
pub const MAX_NAME_BYTES: usize = 512;
/// Of a decimal, and of its exponent.
pub const MAX_DIGITS: usize = 1000;
