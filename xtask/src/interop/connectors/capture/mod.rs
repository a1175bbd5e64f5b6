//! Change capture when things change or go wrong. The checks in this file hold for every database.

mod logins;
mod mysql;
mod postgres;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

pub use self::logins::{client_certificates, logins};
pub use self::mysql::of_mysql;
pub use self::postgres::of_postgres;
use super::{Lab, bare_json, capture_of, merged, mirror_into, same};
use crate::interop::expect::PATIENCE;
use crate::servers::Database;

/// Each event's operation, and its row after it or else before.
fn changes(lab: &Lab, topic: &str) -> Result<Value> {
    let brief =
        |it: &Value| json!([it["op"], if it["after"].is_null() { &it["before"] } else { &it["after"] }]);
    Ok(lab.values(topic)?.iter().filter(|it| !it.is_null()).map(brief).collect())
}

fn position(lab: &Lab, name: &str) -> Result<Value> {
    Ok(lab.api.call(Method::GET, &format!("/connectors/{name}/offsets"), Value::Null)?["offsets"][0]["offset"].clone())
}

/// Returns once the snapshot is over.
fn begin(lab: &Lab, name: &str, config: Value) -> Result<()> {
    lab.api.put(name, config)?;
    lab.expect(|| Ok(position(lab, name)?["snapshot"].take()), json!(false))
}

/// All changes are made while the connector is away, so that the catalogue no longer fits the log.
fn altered_table(lab: &Lab, database: &dyn Database, name: &str, schema: &str) -> Result<()> {
    database.sql(&format!(
        "CREATE TABLE {name} (id int PRIMARY KEY, a int, b int); INSERT INTO {name} VALUES (1, 1, 1);"
    ))?;
    begin(lab, name, merged(capture_of(database, name, name), bare_json()))?;
    lab.api.steer(name, "pause")?;
    let required = if schema == "public" { "ALTER COLUMN a SET NOT NULL" } else { "MODIFY a int NOT NULL" };
    database.sql(&format!(
        "INSERT INTO {name} VALUES (2, NULL, 2); DELETE FROM {name} WHERE id = 2; ALTER TABLE {name} {required}; \
         ALTER TABLE {name} DROP COLUMN b, ADD COLUMN c varchar(5); INSERT INTO {name} VALUES (3, 3, 'c'); \
         ALTER TABLE {name} RENAME COLUMN c TO d; UPDATE {name} SET id = 4 WHERE id = 3;"
    ))?;
    lab.api.steer(name, "resume")?;
    let look = || {
        Ok(Value::from_iter(
            changes(lab, &format!("{name}.{schema}.{name}"))?
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| if it[0] == "d" { it[1]["id"].clone() } else { it.clone() }),
        ))
    };
    let expected = json!([
        ["r", { "id": 1, "a": 1, "b": 1 }],
        ["c", { "id": 2, "a": null, "b": 2 }],
        2,
        ["c", { "id": 3, "a": 3, "c": "c" }],
        3,
        ["c", { "id": 4, "a": 3, "d": "c" }],
    ]);
    lab.expect(look, expected)
}

/// The node dies in the middle of one large transaction.
fn large_transaction(lab: &mut Lab, database: &dyn Database, name: &str, schema: &str) -> Result<()> {
    const ROWS: usize = 20_000;
    database.sql(&format!("CREATE TABLE {name} (id int PRIMARY KEY);"))?;
    begin(
        lab,
        name,
        merged(
            capture_of(database, name, name),
            merged(bare_json(), json!({ "transaction.boundary.interval.ms": 1 })),
        ),
    )?;
    database.sql(&format!("INSERT INTO {name} {}", numbers(ROWS)))?;
    let is_within = |it: Value| it["within"][1].as_u64().or(it["event"].as_u64()).is_some_and(|it| it > 0);
    crate::process::wait_for("a part of the transaction", PATIENCE, || {
        Ok(is_within(position(lab, name)?).then_some(()))
    })?;
    lab.crash()?;
    let ids = || {
        Ok(lab
            .values(&format!("{name}.{schema}.{name}"))?
            .iter()
            .filter_map(|it| it["after"]["id"].as_u64())
            .collect::<Vec<_>>())
    };
    lab.expect(|| ids().map(|it| it.len()), ROWS)?;
    same(std::collections::BTreeSet::from_iter(ids()?).len(), ROWS)
}

/// A query for the numbers below `count`, in any of the dialects.
fn numbers(count: usize) -> String {
    let digits =
        format!("({})", Vec::from_iter((0..10).map(|it| format!("SELECT {it} AS d"))).join(" UNION ALL "));
    let number = "a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d";
    format!(
        "SELECT {number} FROM {} WHERE {number} < {count}",
        ["a", "b", "c", "e", "f"].map(|it| format!("{digits} {it}")).join(", ")
    )
}

/// The snapshot fails at its last row, after the others have been committed.
pub fn interrupted_snapshot(lab: &Lab, name: &str, database: &dyn Database) -> Result<()> {
    let (table, schema) = (format!("halted_{name}"), if name == "postgres" { "public" } else { "shop" });
    let padding = if name == "postgres" { "" } else { " CHARACTER SET ascii" };
    database.sql(&format!(
        "CREATE TABLE {table} (id int PRIMARY KEY, body text{padding}); INSERT INTO {table} (id) {}; \
             INSERT INTO {table} VALUES (5000, repeat('x', 20000));",
        numbers(2000)
    ))?;
    let strict = json!({
        "producer.override.max.request.size": 10_000,
        "transaction.boundary.interval.ms": 1,
        "errors.retry.delay.max.ms": 100,
    });
    lab.api.put(&table, merged(capture_of(database, &table, &table), strict))?;
    lab.expect_failure(&table, &["max.request.size"])?;
    lab.api.steer(&table, "pause")?;
    let topic = format!("{table}.{schema}.{table}");
    ensure!(
        position(lab, &table)?["snapshot"] == true && lab.records(&topic)?.len() > 2,
        "nothing of the snapshot was committed"
    );
    database.sql(&format!(
        "UPDATE {table} SET body = 'short' WHERE id = 5000; DELETE FROM {table} WHERE id < 1999;"
    ))?;
    lab.api.put(
        &table,
        merged(capture_of(database, &table, &table), json!({ "exactly.once.support": "required" })),
    )?;
    lab.api
        .steer(&table, "resume")
        .and_then(|()| lab.expect_failure(&table, &["interrupted", "exactly.once.support"]))?;
    lab.api.put(&table, capture_of(database, &table, &table))?;
    lab.api.put("out", mirror_into(database, &topic, &format!("{table}_copy")))?;
    lab.expect(
        || database.sql(&format!("SELECT id, body FROM {table}_copy ORDER BY id LIMIT 3")),
        "1999\tNULL\n5000\tshort",
    )
}
