//! What a running query parses: its records, and the patterns, paths and times that functions are given.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_sql::clock::{self, Pattern, iso};
use kasen_sql::format::{Reader, Registry, Writer};
use kasen_sql::testing::RawRecord;
use kasen_sql::{Row, Type};
use kasen_streams::TestDriver;

use super::sql::{empty_world, start};
use super::{Target, choose, lines, utf8};

pub const TARGET: Target = Target {
    name: "sql-values",
    parsers: &[(b'r', record), (b'f', function), (b'p', time_pattern), (b'i', iso_time)],
};

const SCALARS: &str =
    "B BOOLEAN, I INT, L BIGINT, D DOUBLE, N DECIMAL(6, 2), T STRING, Y BYTES, E DATE, C TIME, W TIMESTAMP";
const NESTED: &str = ", A ARRAY<INT>, M MAP<STRING, DOUBLE>, R STRUCT<X STRING, Z ARRAY<STRING>>";
const FORMATS: [&str; 4] = ["JSON", "DELIMITED", "AVRO", "PROTOBUF_NOSR"];

/// Of the strings `A` and `B`.
const EXPRESSIONS: [&str; 23] = [
    "A LIKE B",
    "A LIKE B ESCAPE '!'",
    "EXTRACTJSONFIELD(A, B)",
    "JSON_ARRAY_CONTAINS(A, B)",
    "JSON_CONCAT(A, B)",
    "JSON_RECORDS(A)",
    "REGEXP_REPLACE(A, '(.)(b)?', B)",
    "REGEXP_EXTRACT_ALL(B, A)",
    "REGEXP_SPLIT_TO_ARRAY(A, B)",
    "SPLIT_TO_MAP(A, B, '=')",
    "URL_EXTRACT_PARAMETER(A, B)",
    "URL_DECODE_PARAM(A)",
    "ENCODE(A, B, 'utf8')",
    "TO_BYTES(A, B)",
    "CHR(A)",
    "PARSE_DATE(A, B)",
    "PARSE_TIME(A, B)",
    "STRINGTOTIMESTAMP(A, B)",
    "CONVERT_TZ(CAST(A AS TIMESTAMP), B, 'UTC')",
    "CAST(A AS DECIMAL(20, 4))",
    "CAST(A AS DOUBLE)",
    "CAST(A AS BIGINT)",
    "CAST(A AS BOOLEAN)",
];

/// With the id of the schema, if the format has one.
fn codec(format: &str) -> (Reader, Writer, Option<i32>) {
    let (mut world, nested) = (empty_world(), if format == "DELIMITED" { "" } else { NESTED });
    world
        .execute(&format!(
            "CREATE STREAM S ({SCALARS}{nested}) WITH (KAFKA_TOPIC='S', VALUE_FORMAT='{format}');"
        ))
        .unwrap();
    let (part, registry) = (world.catalog.sources["S"].value(), world.registry() as Arc<dyn Registry>);
    let id = registry.latest("S-value").unwrap();
    (Reader::whole(&part, &registry).unwrap(), Writer::new(&part, id, &*registry).unwrap(), id)
}

/// A row that a query writes can be read by the next, and is then written the same.
fn record(input: &[u8]) -> Option<()> {
    thread_local!(static CODECS: [(Reader, Writer, Option<i32>); 4] = FORMATS.map(codec));
    CODECS.with(|codecs| {
        let ((reader, writer, id), payload) = choose(codecs, input)?;
        let head = id.map_or(Vec::new(), |id| [&[0][..], &id.to_be_bytes()].concat());
        let write = |row: Row| {
            let mut out = Vec::new();
            writer.write(&row, &mut out).map(|()| out)
        };
        // A schema's type may be narrower than a column's, as that of a date is.
        let written = write(reader.read(&[&head, payload].concat()).ok()??).ok()?;
        let Ok(Some(row)) = reader.read(&written) else { panic!("{} is unreadable", written.escape_ascii()) };
        assert_eq!(write(row).unwrap().escape_ascii().to_string(), written.escape_ascii().to_string());
        Some(())
    })
}

fn query_of(expression: &str) -> TestDriver {
    let mut world = empty_world();
    world
        .execute("CREATE STREAM S (A STRING, B STRING) WITH (KAFKA_TOPIC='S', VALUE_FORMAT='JSON');")
        .unwrap();
    world.execute(&format!("CREATE STREAM T AS SELECT {expression} AS X FROM S;")).unwrap();
    start(world.catalog.queries.values().next().unwrap(), &world).unwrap()
}

/// Whatever a function makes of a record, the query goes on.
fn function(input: &[u8]) -> Option<()> {
    thread_local!(static QUERIES: RefCell<BTreeMap<&'static str, TestDriver>> = RefCell::default());
    let (expression, rest) = choose(&EXPRESSIONS, input)?;
    let [a, b] = lines(rest)?;
    QUERIES.with_borrow_mut(|queries| {
        let driver = queries.entry(expression).or_insert_with(|| query_of(expression));
        let value = Some(serde_json::json!({ "A": a, "B": b }).to_string().into());
        driver.send_raw("S", RawRecord { value, ..RawRecord::default() }).unwrap();
        let (rows, errors) = (driver.read_raw("T"), driver.read_raw(kasen_sql::run::LOG_TOPIC));
        assert!(rows.len() == 1 || !errors.is_empty(), "the record is lost without a word");
        errors.is_empty().then_some(())
    })
}

fn time_pattern(input: &[u8]) -> Option<()> {
    let [pattern, zone, text] = lines(input)?;
    let (pattern, zone) = (Pattern::new(pattern).ok()?, clock::zone(zone).ok()?);
    for millis in [-377_000_000_000_000, -1, 1_709_251_199_999, 253_402_000_000_000] {
        if let Ok(printed) = pattern.print(millis, &zone) {
            drop(pattern.read(&printed));
        }
    }
    let (time, named) = pattern.read(text).ok()?;
    pattern.print(clock::millis_in(time, named.as_ref().unwrap_or(&zone)).ok()?, &zone).ok().map(drop)
}

fn iso_time(input: &[u8]) -> Option<()> {
    let types = [Type::Date, Type::Timestamp, Type::Time];
    let (of, text) = choose(&types, input)?;
    let count = iso::parse(utf8(text)?, of).ok()?;
    let printed = iso::spell(count, of);
    // A time of day is printed without its fraction, and a zone can move a time to before the year 0.
    if !printed.starts_with('-') {
        let expected = if *of == Type::Time { count - count % 1000 } else { count };
        assert_eq!(iso::parse(&printed, of).ok(), Some(expected), "{printed}");
    }
    Some(())
}
