//! Parquet files: records taken apart into columns, with the levels that say how they nest.

use std::sync::Arc;

use kasen_connect::data::{Kind, Logical, MICROSECOND, MILLISECOND, Schema, Value, instant_of};
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_connect::reject;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

/// The most that the usual readers take.
const PRECISION: u32 = 38;

pub struct Columns {
    schema: Arc<Schema>,
    message: Arc<Type>,
    leaves: Vec<Leaf>,
    bytes: usize,
}

#[derive(Default)]
struct Leaf {
    /// Numbers and truths as bits, or else bytes.
    words: Vec<i64>,
    strings: Vec<ByteArray>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    /// How many repeated groups lie above.
    depth: i16,
}

impl Columns {
    pub fn new(schema: &Arc<Schema>) -> Result<Columns> {
        if schema.fields().is_empty() {
            reject!("Parquet takes only a struct; wrap it with HoistField");
        }
        let message =
            Type::group_type_builder("record").with_fields(fields_of(schema)?).build().of_record()?;
        let leaves = std::iter::repeat_with(Leaf::default).take(leaves_of(schema)).collect();
        Ok(Columns { schema: schema.clone(), message: message.into(), leaves, bytes: 0 })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, value: &Value) -> Result<()> {
        let sizes = Vec::from_iter(
            self.leaves.iter().map(|it| (it.words.len(), it.strings.len(), it.definitions.len())),
        );
        let outcome = shred_present(&self.schema, value, Levels::default(), &mut self.leaves);
        for (leaf, (words, strings, levels)) in self.leaves.iter_mut().zip(sizes) {
            if outcome.is_err() {
                leaf.words.truncate(words);
                leaf.strings.truncate(strings);
                leaf.definitions.truncate(levels);
                leaf.repetitions.truncate(levels);
            }
            let text = leaf.strings[strings..].iter().map(|it| size_of::<ByteArray>() + it.len());
            self.bytes += 12 * (leaf.definitions.len() - levels) + text.sum::<usize>();
        }
        outcome
    }

    pub fn finish(self, codec: &str) -> Result<Vec<u8>> {
        let compression = match codec {
            "snappy" => Compression::SNAPPY,
            "zstd" => Compression::ZSTD(Default::default()),
            "gzip" => Compression::GZIP(Default::default()),
            _ => Compression::UNCOMPRESSED,
        };
        let properties = WriterProperties::builder().set_compression(compression).build();
        let mut file = SerializedFileWriter::new(Vec::new(), self.message, properties.into())?;
        let mut group = file.next_row_group()?;
        for Leaf { words, strings, definitions, repetitions } in self.leaves {
            let mut column = group.next_column()?.expect("there is one for each leaf");
            let (defined, repeated, each) =
                (Some(&definitions[..]), Some(&repetitions[..]), words.iter().copied());
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(it) => {
                    it.write_batch(&Vec::from_iter(each.map(|it| it != 0)), defined, repeated)
                }
                ColumnWriter::Int32ColumnWriter(it) => {
                    it.write_batch(&Vec::from_iter(each.map(|it| it as i32)), defined, repeated)
                }
                ColumnWriter::Int64ColumnWriter(it) => it.write_batch(&words, defined, repeated),
                ColumnWriter::FloatColumnWriter(it) => it.write_batch(
                    &Vec::from_iter(each.map(|it| f32::from_bits(it as u32))),
                    defined,
                    repeated,
                ),
                ColumnWriter::DoubleColumnWriter(it) => it.write_batch(
                    &Vec::from_iter(each.map(|it| f64::from_bits(it as u64))),
                    defined,
                    repeated,
                ),
                ColumnWriter::ByteArrayColumnWriter(it) => it.write_batch(&strings, defined, repeated),
                _ => unreachable!("no such column is declared"),
            }?;
            column.close()?;
        }
        group.close()?;
        Ok(file.into_inner()?)
    }
}

fn fields_of(schema: &Schema) -> Result<Vec<Arc<Type>>> {
    schema
        .fields()
        .iter()
        .map(|it| declare(&it.name, &it.schema).within(format_args!("field {}", it.name)))
        .collect()
}

fn declare(name: &str, schema: &Schema) -> Result<Arc<Type>> {
    let repetition = if schema.is_optional { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let group = |name, repetition, logical, fields| {
        let group = Type::group_type_builder(name).with_repetition(repetition).with_logical_type(logical);
        group.with_fields(fields).build().map(Arc::new).of_record()
    };
    let unit = |nanos| match nanos {
        MILLISECOND => TimeUnit::MILLIS,
        MICROSECOND => TimeUnit::MICROS,
        _ => TimeUnit::NANOS,
    };
    let (precision, scale) = (schema.precision().unwrap_or(PRECISION) as i32, schema.scale() as i32);
    let (physical, logical) = match (&schema.kind, schema.logical()) {
        // Parquet's decimals have one scale for a column.
        (_, Some(Logical::VariableDecimal)) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        (Kind::Struct(fields), _) if fields.is_empty() => reject!("Parquet has no struct without fields"),
        (Kind::Struct(_), _) => return group(name, repetition, None, fields_of(schema)?),
        (Kind::Array(item), _) => {
            let list = group("list", Repetition::REPEATED, None, vec![declare("element", item)?])?;
            return group(name, repetition, Some(LogicalType::List), vec![list]);
        }
        (Kind::Map(entry), _) => {
            let pair = vec![declare("key", &Schema::of(Kind::String))?, declare("value", entry)?];
            return group(
                name,
                repetition,
                Some(LogicalType::Map),
                vec![group("key_value", Repetition::REPEATED, None, pair)?],
            );
        }
        (_, Some(Logical::Decimal)) => (Physical::BYTE_ARRAY, Some(LogicalType::decimal(scale, precision))),
        (_, Some(Logical::Date)) => (Physical::INT32, Some(LogicalType::Date)),
        (_, Some(Logical::Time(MILLISECOND))) => {
            (Physical::INT32, Some(LogicalType::time(false, TimeUnit::MILLIS)))
        }
        (_, Some(Logical::Time(nanos))) => (Physical::INT64, Some(LogicalType::time(false, unit(nanos)))),
        (_, Some(Logical::Timestamp)) => {
            (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS)))
        }
        (_, Some(Logical::ZonedTimestamp)) => {
            (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
        }
        (_, Some(Logical::LocalTimestamp(nanos))) => {
            (Physical::INT64, Some(LogicalType::timestamp(false, unit(nanos))))
        }
        (Kind::Boolean, _) => (Physical::BOOLEAN, None),
        (Kind::Int8 | Kind::Int16 | Kind::Int32, _) => (Physical::INT32, None),
        (Kind::Int64, _) => (Physical::INT64, None),
        (Kind::Float32, _) => (Physical::FLOAT, None),
        (Kind::Float64, _) => (Physical::DOUBLE, None),
        (Kind::String, _) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        (Kind::Bytes, _) => (Physical::BYTE_ARRAY, None),
    };
    let mut leaf =
        Type::primitive_type_builder(name, physical).with_repetition(repetition).with_logical_type(logical);
    if schema.logical() == Some(Logical::Decimal) {
        leaf = leaf.with_precision(precision).with_scale(scale);
    }
    leaf.build().map(Arc::new).of_record()
}

fn leaves_of(schema: &Schema) -> usize {
    match &schema.kind {
        Kind::Struct(fields) if schema.logical().is_none() => {
            fields.iter().map(|it| leaves_of(&it.schema)).sum()
        }
        Kind::Array(item) => leaves_of(item),
        Kind::Map(entry) => 1 + leaves_of(entry),
        _ => 1,
    }
}

fn mark(leaves: &mut [Leaf], levels: Levels) {
    for leaf in leaves {
        leaf.definitions.push(levels.definition);
        leaf.repetitions.push(levels.repetition);
    }
}

/// `leaves` are those of this schema alone.
fn shred(schema: &Schema, value: &Value, levels: Levels, leaves: &mut [Leaf]) -> Result<()> {
    match value {
        Value::Null if schema.is_optional => mark(leaves, levels),
        Value::Null => reject!("it is null, and its schema is not optional"),
        _ => shred_present(
            schema,
            value,
            Levels { definition: levels.definition + i16::from(schema.is_optional), ..levels },
            leaves,
        )?,
    }
    Ok(())
}

fn shred_present(schema: &Schema, value: &Value, levels: Levels, mut leaves: &mut [Leaf]) -> Result<()> {
    let depth = levels.depth + 1;
    let of_item = |place| Levels {
        definition: levels.definition + 1,
        repetition: if place == 0 { levels.repetition } else { depth },
        depth,
    };
    match (&schema.kind, value) {
        (Kind::Array(_), Value::Array(items)) if items.is_empty() => mark(leaves, levels),
        (Kind::Map(_), Value::Map(entries)) if entries.is_empty() => mark(leaves, levels),
        (Kind::Array(item), Value::Array(items)) => {
            items.iter().enumerate().try_for_each(|(place, it)| shred(item, it, of_item(place), leaves))?
        }
        (Kind::Map(entry), Value::Map(entries)) => {
            for (place, (key, value)) in entries.iter().enumerate() {
                shred(
                    &Schema::of(Kind::String),
                    &Value::String(key.to_string()),
                    of_item(place),
                    &mut leaves[..1],
                )?;
                shred(entry, value, of_item(place), &mut leaves[1..])?;
            }
        }
        (Kind::Struct(fields), Value::Struct(members))
            if schema.logical().is_none() && members.len() == fields.len() =>
        {
            for (field, (_, value)) in fields.iter().zip(members) {
                let own = leaves.split_off_mut(..leaves_of(&field.schema)).expect("they were counted alike");
                shred(&field.schema, value, levels, own).within(format_args!("field {}", field.name))?;
            }
        }
        _ => {
            store(schema, value, &mut leaves[0])?;
            mark(leaves, levels);
        }
    }
    Ok(())
}

fn store(schema: &Schema, value: &Value, leaf: &mut Leaf) -> Result<()> {
    match (schema.logical(), &schema.kind, value) {
        (Some(logical @ Logical::VariableDecimal), ..) => {
            let decimal = logical.lift(value).ok_or_else(|| Error::record("it is no decimal"))?;
            leaf.strings.push(decimal.spelling().unwrap_or_default().as_bytes().to_vec().into());
        }
        (Some(Logical::ZonedTimestamp), ..) => match instant_of(value)? {
            time if time.subsec_nanosecond() % 1000 == 0 => leaf.words.push(time.as_microsecond()),
            time => reject!("{time} is finer than microseconds"),
        },
        (Some(Logical::Decimal), _, Value::Decimal(decimal)) => match decimal.with_scale(schema.scale()) {
            scaled if scaled.digits() > schema.precision().unwrap_or(PRECISION).into() => {
                reject!("{decimal} has too many digits")
            }
            scaled => leaf.strings.push(scaled.into_bigint_and_scale().0.to_signed_bytes_be().into()),
        },
        (_, Kind::Boolean, Value::Boolean(truth)) => leaf.words.push((*truth).into()),
        (_, Kind::Int8 | Kind::Int16 | Kind::Int32, Value::Int(number)) => leaf.words.push((*number).into()),
        (_, Kind::Int64, Value::Long(number)) => leaf.words.push(*number),
        (_, Kind::Float32, Value::Float(number)) => leaf.words.push(number.to_bits().into()),
        (_, Kind::Float64, Value::Double(number)) => leaf.words.push(number.to_bits().cast_signed()),
        (_, Kind::String, Value::String(text)) => leaf.strings.push(text.as_str().into()),
        (_, Kind::Bytes, Value::Bytes(bytes)) => leaf.strings.push(bytes.clone().into()),
        (_, kind, _) => reject!("it is no {}", kind.name()),
    }
    Ok(())
}
