//! The optional fields that end every struct of a flexible version (KIP-482).
//!
//! A field comes with its tag and with `Some(format)` if it takes part.

use super::{DecodeError, Decoder, Encoder, Field, Format};

pub(crate) fn write_tagged(out: &mut Encoder, fields: &[(u32, Option<Format>, &dyn Field)]) {
    out.varint(fields.iter().filter(|(_, format, _)| format.is_some()).count());
    for &(tag, format, field) in fields {
        let Some(format) = format else { continue };
        out.varint(tag as usize);
        let start = out.bytes.len();
        field.write(out, format);
        let end = out.bytes.len();
        // The size is known only now, yet belongs before the value.
        out.varint(end - start);
        out.bytes[start..].rotate_left(end - start);
    }
}

/// Unknown tags are skipped.
pub(crate) fn read_tagged(
    input: &mut Decoder,
    fields: &mut [(u32, Option<Format>, &mut dyn Field)],
) -> Result<(), DecodeError> {
    for _ in 0..input.varint()? {
        let (tag, size) = (input.varint()?, input.varint()? as usize);
        let before = input.remaining().len();
        match fields.iter_mut().find(|(known, ..)| *known == tag) {
            Some((_, Some(format), field)) => field.read(input, *format)?,
            _ => _ = input.take(size)?,
        }
        if before - input.remaining().len() != size {
            return Err(DecodeError::TaggedSize);
        }
    }
    Ok(())
}
