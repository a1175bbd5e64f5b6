//! The encoding of each type that a message's field can have.

use bytes::Bytes;

use super::{DecodeError, Decoder, Encoder, Gap};
use crate::{ErrorCode, Uuid};

/// All that a field's encoding depends on, besides its type.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub version: i16,
    /// Lengths are varints and structs end with tagged fields.
    pub flexible: bool,
    /// Only an `Option` looks at this.
    pub nullable: bool,
}

impl Format {
    pub fn new(version: i16, flexible: bool) -> Format {
        Format { version, flexible, nullable: false }
    }

    pub fn nullable(self, nullable: bool) -> Format {
        Format { nullable, ..self }
    }
}

pub(crate) trait Field {
    fn write(&self, out: &mut Encoder, format: Format);

    /// Reads in place, so that the fields which a version lacks keep their defaults.
    fn read(&mut self, input: &mut Decoder, format: Format) -> Result<(), DecodeError>;
}

/// What comes before a value, and is negative for null.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prefix {
    /// A 16-bit length.
    Short,
    /// A 32-bit length.
    Long,
    /// One byte, written only where null is allowed.
    Presence,
}

pub(crate) trait Nullable: Field + Default {
    const PREFIX: Prefix;
}

/// Record batches, which the codec carries without looking inside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Records {
    /// When decoded, a slice of the frame.
    Bytes(Bytes),
    /// Only a length: the encoder notes a [`Gap`], which the sender fills from a file.
    Elsewhere(usize),
}

impl Records {
    pub fn len(&self) -> usize {
        match self {
            Records::Bytes(bytes) => bytes.len(),
            Records::Elsewhere(length) => *length,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that are in memory, which for decoded records is all of them.
    pub fn into_bytes(self) -> Bytes {
        match self {
            Records::Bytes(bytes) => bytes,
            Records::Elsewhere(_) => Bytes::new(),
        }
    }
}

impl Default for Records {
    fn default() -> Records {
        Records::Bytes(Bytes::new())
    }
}

impl From<Bytes> for Records {
    fn from(bytes: Bytes) -> Records {
        Records::Bytes(bytes)
    }
}

macro_rules! fixed_width {
    ($($type:ty: $to_bytes:expr, $from_bytes:expr;)*) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Encoder, _: Format) {
                out.put(&$to_bytes(*self));
            }

            fn read(&mut self, input: &mut Decoder, _: Format) -> Result<(), DecodeError> {
                *self = input.array().map($from_bytes)?;
                Ok(())
            }
        }
    )*};
}

fixed_width! {
    i8: i8::to_be_bytes, i8::from_be_bytes;
    i16: i16::to_be_bytes, i16::from_be_bytes;
    u16: u16::to_be_bytes, u16::from_be_bytes;
    i32: i32::to_be_bytes, i32::from_be_bytes;
    i64: i64::to_be_bytes, i64::from_be_bytes;
    f64: f64::to_be_bytes, f64::from_be_bytes;
    bool: |flag| [u8::from(flag)], |[byte]: [u8; 1]| byte != 0;
    Uuid: |Uuid(bytes)| bytes, Uuid;
    ErrorCode: |ErrorCode(code)| code.to_be_bytes(), |bytes| ErrorCode(i16::from_be_bytes(bytes));
}

impl Nullable for String {
    const PREFIX: Prefix = Prefix::Short;
}

impl Field for String {
    fn write(&self, out: &mut Encoder, format: Format) {
        out.string(self, format.flexible);
    }

    fn read(&mut self, input: &mut Decoder, format: Format) -> Result<(), DecodeError> {
        let length = input.length(Self::PREFIX, format.flexible, 1)?;
        let fits = |length| if length > i16::MAX as usize { Err(DecodeError::StringTooLong) } else { Ok(()) };
        fits(length)?;
        // Kafka also replaces bad UTF-8, so a client whose id is in Latin-1 works with it.
        *self = String::from_utf8_lossy(input.take(length)?).into_owned();
        // A replacement takes three bytes, and whatever is decoded must be fit to store and to send back.
        fits(self.len())
    }
}

impl Nullable for Bytes {
    const PREFIX: Prefix = Prefix::Long;
}

impl Field for Bytes {
    fn write(&self, out: &mut Encoder, format: Format) {
        out.length(Self::PREFIX, format.flexible, Some(self.len()));
        out.put(self);
    }

    fn read(&mut self, input: &mut Decoder, format: Format) -> Result<(), DecodeError> {
        let length = input.length(Self::PREFIX, format.flexible, 1)?;
        // A copy, because a group keeps its members' bytes for long and must not pin a read buffer.
        *self = Bytes::copy_from_slice(input.take(length)?);
        Ok(())
    }
}

impl Nullable for Records {
    const PREFIX: Prefix = Prefix::Long;
}

impl Field for Records {
    fn write(&self, out: &mut Encoder, format: Format) {
        out.length(Self::PREFIX, format.flexible, Some(self.len()));
        match self {
            Records::Bytes(bytes) => out.put(bytes),
            Records::Elsewhere(length) => out.gaps.push(Gap { at: out.bytes.len(), length: *length }),
        }
    }

    fn read(&mut self, input: &mut Decoder, format: Format) -> Result<(), DecodeError> {
        let length = input.length(Self::PREFIX, format.flexible, 0)?;
        *self = Records::Bytes(input.share(length)?);
        Ok(())
    }
}

impl<T: Field + Default> Nullable for Vec<T> {
    const PREFIX: Prefix = Prefix::Long;
}

impl<T: Field + Default> Field for Vec<T> {
    fn write(&self, out: &mut Encoder, format: Format) {
        out.length(Self::PREFIX, format.flexible, Some(self.len()));
        for item in self {
            item.write(out, format);
        }
    }

    fn read(&mut self, input: &mut Decoder, format: Format) -> Result<(), DecodeError> {
        let length = input.length(Self::PREFIX, format.flexible, size_of::<T>())?;
        *self = Vec::with_capacity(length);
        while self.len() < length {
            let mut item = T::default();
            item.read(input, format)?;
            self.push(item);
        }
        Ok(())
    }
}

impl<T: Nullable> Field for Option<T> {
    fn write(&self, out: &mut Encoder, format: Format) {
        match self {
            None if format.nullable => out.length(T::PREFIX, format.flexible, None),
            None => T::default().write(out, format),
            Some(value) => {
                if format.nullable && T::PREFIX == Prefix::Presence {
                    out.length(Prefix::Presence, format.flexible, Some(1));
                }
                value.write(out, format);
            }
        }
    }

    fn read(&mut self, input: &mut Decoder, format: Format) -> Result<(), DecodeError> {
        if format.nullable && input.null(T::PREFIX, format.flexible)? {
            *self = None;
            return Ok(());
        }
        self.insert(T::default()).read(input, format)
    }
}
