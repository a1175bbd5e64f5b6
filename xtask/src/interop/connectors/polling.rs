//! The JDBC source.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Lab, Session, bare_json, jdbc, merged};
use crate::servers::Database;

pub fn run(session: &mut Session, lab: &mut Lab, name: &str, database: &dyn Database) {
    let config = |prefix: &str, more| {
        let base = merged(
            jdbc(database, "JdbcSourceConnector"),
            json!({ "topic.prefix": format!("{name}-{prefix}"), "poll.interval.ms": 50 }),
        );
        merged(merged(base, bare_json()), more)
    };
    let column = |lab: &Lab, topic: &str, field: &str| -> Result<Value> {
        Ok(lab.values(&format!("{name}-{topic}"))?.iter().map(|it| it[field].clone()).collect())
    };
    lab.check(session, &format!("{name}: polling finds each new or changed row once, through a crash"), |lab| {
        let kind = if name == "postgres" { "timestamptz" } else { "DATETIME(6)" };
        database.sql(&format!(
            "CREATE TABLE polled (id bigint PRIMARY KEY, changed {kind} NOT NULL, note varchar(9), price decimal(5, 2)); \
             INSERT INTO polled VALUES (2, '2020-01-01 00:00:00.000001', 'a', 1.50), (1, '2020-01-01 00:00:00.000002', 'b', NULL); \
             CREATE TABLE polled_too (id bigint PRIMARY KEY); INSERT INTO polled_too VALUES (9007199254740993);"
        ))?;
        let (counter, clock) = (json!({
            "incrementing.column.name": "id" }), json!({ "timestamp.column.name": "changed",
            "table.whitelist": "polled",
        }));
        let counted = json!({
            "mode": "incrementing",
            "table.whitelist": "polled,polled_too",
            "tasks.max": 2,
            "value.converter.decimal.format": "NUMERIC",
        });
        lab.api.put(&format!("{name}-i"), config("i-", merged(counter.clone(), counted)))?;
        lab.api.put(&format!("{name}-t"), config("t-", merged(clock.clone(), json!({ "mode": "timestamp" }))))?;
        lab.api.put(&format!("{name}-b"), config("b-", merged(merged(clock, counter.clone()), json!({ "mode": "timestamp+incrementing" }))))?;
        let query = json!({
            "mode": "incrementing",
            "query": "SELECT id, upper(note) AS loud FROM polled WHERE id > 1;",
        });
        lab.api.put(&format!("{name}-q"), config("q", merged(counter, query)))?;
        for (topic, expected) in [("i-polled", ["b", "a"]), ("t-polled", ["a", "b"]), ("b-polled", ["a", "b"])] {
            lab.expect(|| column(lab, topic, "note"), json!(expected))?;
        }
        lab.expect(|| column(lab, "q", "loud"), json!(["A"]))?;
        lab.crash()?;
        // A row of the same time as the last is found only with the counter. One from the future waits.
        database.sql("INSERT INTO polled VALUES (3, '2020-01-01 00:00:00.000002', 'c', 0), (0, '2030-01-01', 'late', 0); \
                      UPDATE polled SET note = 'd', changed = '2021-01-01' WHERE id = 2; INSERT INTO polled_too VALUES (9007199254740994);")?;
        lab.expect(|| column(lab, "i-polled", "price"), json!([null, 1.5, 0.0]))?;
        lab.expect(|| column(lab, "i-polled_too", "id"), json!([9_007_199_254_740_993_i64, 9_007_199_254_740_994_i64]))?;
        lab.expect(|| column(lab, "t-polled", "note"), json!(["a", "b", "d"]))?;
        lab.expect(|| column(lab, "b-polled", "note"), json!(["a", "b", "c", "d"]))?;
        lab.expect(|| column(lab, "q", "loud"), json!(["A", "C"]))
    });
    lab.check(
        session,
        &format!("{name}: polling over TLS begins at a given time, and leaves young rows for later"),
        |lab| {
            let kind = if name == "postgres" { "timestamptz" } else { "DATETIME" };
            database.sql(&format!(
                "CREATE TABLE timed (id int, changed {kind} NOT NULL); INSERT INTO timed VALUES (1, \
           '2019-06-01'), (2, '2020-06-01'), (3, now() - INTERVAL '1' HOUR);"
            ))?;
            let secure = json!({
                "connection.url": format!("{}?sslmode=verify-full", database.jdbc_url()),
                "ssl.ca.location": database.server().authority,
            });
            let timed = merged(
                secure,
                json!({
                    "table.whitelist": "timed",
                    "mode": "timestamp",
                    "timestamp.column.name": "changed",
                    "timestamp.initial": 1_577_836_800_000_i64,
                }),
            );
            for (delay, expected) in [(7_200_000, json!([2])), (0, json!([2, 3]))] {
                lab.api.put(
                    &format!("{name}-timed"),
                    config("", merged(timed.clone(), json!({ "timestamp.delay.interval.ms": delay }))),
                )?;
                lab.expect(|| column(lab, "timed", "id"), expected)?;
            }
            lab.expect_refusal(
                config("", json!({ "timestamp.delay.interval.ms": 1 })),
                &["timestamp.delay.interval.ms"],
            )?;
            lab.expect_refusal(
                config("", json!({ "exactly.once.support": "required" })),
                &["exactly.once.support", "bulk"],
            )?;
            lab.expect_refusal(
                config("", json!({ "table.whitelist": "a.t,b.t" })),
                &["a.t and b.t", "share a topic"],
            )
        },
    );
    lab.check(session, &format!("{name}: polling in bulk repeats, and a bad column is refused"), |lab| {
        database
            .sql("CREATE TABLE bulk_polled (id int, note text); INSERT INTO bulk_polled VALUES (1, 'a');")?;
        let table = json!({ "table.whitelist": "bulk_polled" });
        lab.api.put("bulk", config("", table.clone()))?;
        lab.expect(
            || Ok(lab.texts(&format!("{name}-bulk_polled"))?.get(2).cloned()),
            Some(r#"{"id":1,"note":"a"}"#.to_owned()),
        )?;
        for (column, words) in [("id", "may be null"), ("note", "fitting type"), ("absent", "no such column")]
        {
            let counted = json!({ "mode": "incrementing", "incrementing.column.name": column });
            lab.expect_refusal(
                config("", merged(table.clone(), counted)),
                &["incrementing.column.name", words],
            )?;
        }
        lab.expect_refusal(
            config("", json!({ "table.whitelist": "absent" })),
            &["table.whitelist", "no table absent"],
        )
    });
}
