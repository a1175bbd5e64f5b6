//! What PostgreSQL's catalogue says of types and tables.

use kasen_connect::plugin::Result;

use super::Postgres;
use crate::database::form::{Form, JSON};
use crate::database::{Column, Table};

/// Types whose text says all, and is read back as it is.
const TEXTS: [&str; 22] = [
    "text",
    "varchar",
    "bpchar",
    "char",
    "name",
    "citext",
    "inet",
    "cidr",
    "macaddr",
    "macaddr8",
    "int4range",
    "int8range",
    "numrange",
    "tsrange",
    "tstzrange",
    "daterange",
    "int4multirange",
    "int8multirange",
    "nummultirange",
    "tsmultirange",
    "tstzmultirange",
    "datemultirange",
];

fn built_in(name: &str, modifier: i32) -> Form {
    let digits = u8::try_from(modifier).unwrap_or(6);
    match name {
        "bool" => Form::Boolean,
        "int2" => Form::Int16,
        "int4" => Form::Int32,
        "int8" | "oid" => Form::Int64,
        "float4" => Form::Float32,
        "float8" => Form::Float64,
        // The scale is eleven bits, with a sign.
        "numeric" => {
            Form::Decimal((modifier >= 4).then(|| {
                ((modifier as u32 - 4) >> 16, i64::from((((modifier - 4) & 0x7ff) ^ 0x400) - 0x400))
            }))
        }
        "money" => Form::Money,
        "json" | "jsonb" => JSON,
        "xml" => Form::Named("io.debezium.data.Xml"),
        "uuid" => Form::Named("io.debezium.data.Uuid"),
        "ltree" => Form::Named("io.debezium.data.Ltree"),
        "tsvector" => Form::Named("io.debezium.data.Tsvector"),
        "bytea" => Form::Bytea,
        "bit" if modifier > 0 => Form::Bits(modifier as u32),
        "date" => Form::Date,
        "time" => Form::Time(digits),
        "timetz" => Form::ZonedTime,
        "timestamp" => Form::Timestamp(digits),
        "timestamptz" => Form::ZonedTimestamp(digits),
        "interval" => Form::Interval,
        "point" => Form::Point,
        _ if TEXTS.contains(&name) => Form::Text,
        _ => Form::Unknown(name.to_owned()),
    }
}

impl Postgres {
    pub(super) async fn form(&mut self, id: u32, modifier: i32) -> Result<Form> {
        if let Some(known) = self.forms.get(&(id, modifier)) {
            return Ok(known.clone());
        }
        let query = format!(
            "SELECT typname, typtype, typbasetype, typtypmod, CASE WHEN typlen = -1 THEN typelem ELSE 0 END, \
             (SELECT string_agg(enumlabel, ',' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid) FROM pg_type t WHERE oid = {id}"
        );
        let form = match self.ask(&query).await?.pop() {
            // It has been dropped since the change was made.
            None => Form::Text,
            // Its labels may grow.
            Some([_, kind, _, _, _, labels]) if kind == "e" => return Ok(Form::Enum(labels)),
            Some([_, kind, base, own, ..]) if kind == "d" => {
                return Box::pin(self.form(base.parse()?, own.parse()?)).await;
            }
            Some([name, _, _, _, item, _]) if item != "0" && name.starts_with('_') => {
                match Box::pin(self.form(item.parse()?, modifier)).await? {
                    Form::Unknown(_) => Form::Unknown(name),
                    item => Form::Array(item.into()),
                }
            }
            Some([name, ..]) => built_in(&name, modifier),
        };
        self.forms.insert((id, modifier), form.clone());
        Ok(form)
    }

    /// Its key is its replica identity's index, or else its primary key. The log leaves out generated columns.
    pub(super) async fn table(&mut self, id: u32, with_generated: bool) -> Result<Table> {
        let query = format!(
            "SELECT attname, atttypid, atttypmod, attnotnull FROM pg_attribute \
             WHERE attrelid = {id} AND attnum > 0 AND NOT attisdropped AND ({with_generated} OR attgenerated = '') ORDER BY attnum"
        );
        let mut columns = Vec::new();
        for [name, kind, modifier, is_required] in self.ask(&query).await? {
            columns.push(Column {
                name,
                form: self.form(kind.parse()?, modifier.parse()?).await?,
                is_optional: is_required != "t",
            });
        }
        let query = format!(
            "SELECT attname FROM (SELECT * FROM pg_index WHERE indrelid = {id} AND (indisprimary OR indisreplident) ORDER BY indisreplident DESC LIMIT 1) i, \
             unnest(indkey) WITH ORDINALITY k (number, place), pg_attribute \
             WHERE attrelid = {id} AND attnum = number AND place <= indnkeyatts ORDER BY place"
        );
        Ok(Table { columns, key: self.ask(&query).await?.into_iter().map(|[name]| name).collect() })
    }
}
