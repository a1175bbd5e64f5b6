//! SQL statements, from their text to a running query.

use std::sync::{Arc, LazyLock};

use kasen_sql::catalog::{Catalog, Owner, Query};
use kasen_sql::define::Context;
use kasen_sql::format::Registry;
use kasen_sql::plan::{self, Plan, Purpose};
use kasen_sql::settings::Settings;
use kasen_sql::syntax::ast::Statement;
use kasen_sql::testing::{Case, RawRecord, World};
use kasen_sql::{Field, run, syntax};
use kasen_streams::{Config, TestDriver};

use super::{Target, utf8};

pub const TARGET: Target =
    Target { name: "sql", parsers: &[(b's', script), (b'c', columns), (b't', test_case)] };

/// What every script finds.
const SOURCES: &str = "
    CREATE STREAM S (K STRING KEY, I INT, L BIGINT, D DOUBLE, N DECIMAL(6, 2), T STRING, B BOOLEAN, Y BYTES,
      W TIMESTAMP, A ARRAY<INT>, M MAP<STRING, INT>, R STRUCT<X INT>) WITH (KAFKA_TOPIC='S', VALUE_FORMAT='JSON');
    CREATE STREAM O (K STRING KEY, I INT, T STRING) WITH (KAFKA_TOPIC='O', VALUE_FORMAT='JSON');
    CREATE TABLE U (K STRING PRIMARY KEY, I INT, T STRING) WITH (KAFKA_TOPIC='U', VALUE_FORMAT='JSON');
    CREATE SOURCE TABLE V (K STRING PRIMARY KEY, I INT) WITH (KAFKA_TOPIC='V', VALUE_FORMAT='JSON');";

/// What every query reads: usual values, the ends of the ranges, and nulls.
const ROWS: [&str; 3] = [
    r#"{"I":2,"L":3,"D":0.5,"N":1.25,"T":"a é","B":true,"Y":"AQI=","W":1000,"A":[1,2],"M":{"a":1},"R":{"X":1}}"#,
    r#"{"I":-2147483648,"L":9223372036854775807,"D":-1e308,"N":-9999.99,"T":"","W":9223372036854775807,"A":[]}"#,
    "{}",
];

pub fn empty_world() -> World {
    static CASE: LazyLock<Case> = LazyLock::new(|| Case::parse(r#"{"id":"","statements":[""]}"#).unwrap());
    World::new(&CASE).unwrap()
}

pub fn start(query: &Query, world: &World) -> Option<TestDriver> {
    let registry: Arc<dyn Registry> = world.registry();
    let compiled = run::compile(&query.plan, &registry, &Settings::of(&query.properties).unwrap()).ok()?;
    let mut config = Config::new("fuzz", "");
    run::configure(&mut config, &query.id, 1 << 20);
    Some(TestDriver::with_config(compiled.topology, config))
}

fn script(input: &[u8]) -> Option<()> {
    thread_local!(static FIRST: World = {
        let mut world = empty_world();
        world.execute(SOURCES).unwrap();
        world
    });
    let (script, mut world) = (utf8(input)?, empty_world());
    FIRST.with(|first| {
        world.catalog = first.catalog.clone();
        world.topics.0 = first.topics.0.clone();
    });
    syntax::ends_with_statement(script);
    for piece in syntax::split(script) {
        match syntax::parse(piece) {
            Ok(Statement::Select(query)) => select(&world, &query)?,
            Ok(Statement::Change(_) | Statement::InsertValues { .. } | Statement::Set { .. })
            | Ok(Statement::Define { .. })
            // It may parse once its variables are in it.
            | Err(_) => world.execute(piece.text).ok()?,
            Ok(_) => {}
        }
    }
    // The query of V is not the script's.
    let mut own = world.catalog.queries.values().filter(|query| query.target != "V");
    own.try_for_each(|query| persistent(query, &world))
}

fn select(world: &World, query: &syntax::ast::Query) -> Option<()> {
    let (catalog, settings, registry) = (&world.catalog, &Settings::of([]).unwrap(), world.registry());
    let owner = &Owner::default();
    let context =
        Context { catalog, cluster: &world.topics, registry: &*registry, settings, owner, text: "" };
    let can_pull = plan::pull(catalog, settings, query).is_ok();
    (context.select(query, Purpose::Transient).is_ok() || can_pull).then_some(())
}

fn persistent(query: &Query, world: &World) -> Option<()> {
    query.plan.to_string();
    // The catalogue stores plans.
    let stored = serde_json::to_value(&query.plan).unwrap();
    assert_eq!(serde_json::from_value::<Plan>(stored).unwrap(), query.plan);

    let mut driver = start(query, world)?;
    for (row, time) in ROWS.into_iter().zip([1000, 1500, 90_000]) {
        for read in query.plan.root.reads() {
            let record =
                RawRecord { key: Some("k".into()), value: Some(row.into()), time, headers: Vec::new() };
            driver.send_raw(&read.topic.name, record).ok()?;
        }
    }
    Some(())
}

/// DESCRIBE prints columns in the way that a statement takes them.
fn columns(input: &[u8]) -> Option<()> {
    let fields = |text: &str| {
        let field = |column: syntax::ast::ColumnDefinition| {
            Catalog::default().resolve(&column.of).map(|of| Field::new(&*column.name.text, of))
        };
        syntax::parse_columns(text)?.into_iter().map(field).collect::<Result<Vec<_>, _>>()
    };
    for field in fields(utf8(input)?).ok()? {
        let text = field.to_string();
        assert_eq!(fields(&text).unwrap_or_else(|error| panic!("{error}: {text}")), [field]);
    }
    Some(())
}

/// A line of a file for `kasen sql test`.
fn test_case(input: &[u8]) -> Option<()> {
    kasen_sql::testing::run(&Case::parse(utf8(input)?).ok()?, false).failure.is_none().then_some(())
}
