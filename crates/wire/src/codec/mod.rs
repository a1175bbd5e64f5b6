//! How values become bytes and back: the parts that every message is made of.

mod decoder;
mod encoder;
mod field;
mod tagged;

pub use decoder::{DecodeError, Decoder};
pub use encoder::{Encoder, Gap};
pub use field::Records;
pub(crate) use field::{Field, Format, Nullable, Prefix};
pub(crate) use tagged::{read_tagged, write_tagged};
