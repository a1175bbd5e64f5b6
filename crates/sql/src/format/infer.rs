//! Columns from a registered schema.

use kasen_formats::{Member, Outline};

use crate::{Digits, Field, Type};

const MILLISECOND: i128 = 1_000_000;
/// Of a decimal whose schema does not say.
const DEFAULT_PRECISION: u32 = 64;

/// The error names the field that has no type in SQL.
pub fn type_of(outline: &Outline, keeps_case: bool) -> Result<Type, String> {
    Ok(match outline {
        Outline::Boolean => Type::Boolean,
        Outline::Int => Type::Int,
        Outline::Double => Type::Double,
        Outline::Decimal(precision, scale) => Type::Decimal(Digits {
            precision: precision.unwrap_or(DEFAULT_PRECISION).max(*scale),
            scale: *scale,
        }),
        Outline::String => Type::String,
        Outline::Bytes => Type::Bytes,
        Outline::Date => Type::Date,
        Outline::Time(MILLISECOND) => Type::Time,
        Outline::Timestamp(MILLISECOND) => Type::Timestamp,
        // SQL's times would lose what is finer than a millisecond.
        Outline::Long | Outline::Time(_) | Outline::Timestamp(_) | Outline::LocalTimestamp(_) => Type::Bigint,
        Outline::Array(item) => Type::array(type_of(item, keeps_case)?),
        Outline::Map(parts) | Outline::Entries(parts) => {
            Type::map(Type::String, type_of(&parts[1], keeps_case)?)
        }
        Outline::Struct(members) | Outline::Union(members) => {
            let field = |Member { name, outline, .. }: &Member| {
                let of = type_of(outline, keeps_case).map_err(|why| format!("{name}: {why}"))?;
                Ok(Field::new(if keeps_case { name.to_string() } else { name.to_uppercase() }, of))
            };
            Type::Struct(members.iter().map(field).collect::<Result<_, String>>()?)
        }
        Outline::Opaque(why) => return Err((*why).to_owned()),
    })
}
