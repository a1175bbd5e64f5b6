//! The JDBC sink.

use serde_json::{Value, json};

use super::{Lab, Session, bare_json, jdbc, merged, mirror_into, same};
use crate::servers::Database;

fn keyed(rows: &[(Value, Value)]) -> Vec<(String, String)> {
    rows.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub fn run(session: &mut Session, lab: &mut Lab, name: &str, database: &dyn Database) {
    let quoted = |it: &str| {
        if name == "postgres" {
            format!("\"{}\"", it.replace('"', "\"\""))
        } else {
            format!("`{}`", it.replace('`', "``"))
        }
    };
    lab.check(
        session,
        &format!("{name}: the sink makes and widens a table, and names and values stay data"),
        |lab| {
            let (topic, odd, text) =
                (format!("{name}.rows"), r#"a"b`c; DROP TABLE x --?:d $1"#, r"'); DROP TABLE x; -- \");
            let [a, big_a, spaced] = ["a", "A", "a "].map(|it| json!({ "k": it }));
            let rows = [
                (a.clone(), json!({ "n": 1 })),
                (big_a.clone(), json!({ "n": 2 })),
                (spaced, json!({ "n": 3 })),
                (a, json!({ "n": 4, odd: text })),
                (big_a, json!(null)),
            ];
            lab.produce(&topic, keyed(&rows))?;
            lab.api.put(&topic, merged(mirror_into(database, &topic, "${topic}"), bare_json()))?;
            lab.expect(
                || database.sql(&format!("SELECT k, n, {} FROM {} ORDER BY n", quoted(odd), quoted(&topic))),
                format!("a \t3\tNULL\na\t4\t{text}"),
            )
        },
    );
    lab.check(session, &format!("{name}: an upsert never replaces the row of another key"), |lab| {
        let topic = format!("{name}-unique");
        database.sql("CREATE TABLE mailed (id int PRIMARY KEY, mail varchar(9) UNIQUE, n int)")?;
        lab.produce(
            &topic,
            keyed(
                &[(1, 1), (1, 2), (2, 3)]
                    .map(|(id, n)| (json!({ "id": id }), json!({ "mail": "a@x", "n": n }))),
            ),
        )?;
        lab.api.put(&topic, merged(mirror_into(database, &topic, "mailed"), bare_json()))?;
        lab.expect_failure(&topic, &["offset 2", "unique"])?;
        lab.api.put(
            &topic,
            merged(
                merged(mirror_into(database, &topic, "mailed"), bare_json()),
                json!({ "errors.tolerance": "all" }),
            ),
        )?;
        lab.expect(|| database.sql("SELECT id, n FROM mailed"), "1\t2")
    });
    lab.check(session, &format!("{name}: the sink names each column that would not hold its value, and goes on"), |lab| {
        let (topic, stamp) = (format!("{name}-strict"), if name == "postgres" { "timestamp(0)" } else { "DATETIME" });
        database.sql(&format!("CREATE TABLE strictly (id int PRIMARY KEY, price decimal(5, 2), n smallint, code \
                 varchar(2), seen {stamp}, day date)"))?;
        let bad = [("price", json!(1.005)), ("price", json!(1000)), ("code", json!("abc")), ("n", json!(0.5)), ("n", json!(40_000)), ("n", json!("many")), ("seen", json!("2024-01-31T09:30:00.5Z")), ("day", json!("2024-01-31T09:30:00")), ("more", json!(1))];
        let good = json!({ "price": 1.5, "n": 2.0, "seen": "2024-01-31T09:30:00+09:00" });
        let rows = bad.iter().map(|(field, value)| json!({ *field: value })).chain([good]);
        lab.produce(&topic, keyed(&Vec::from_iter((0..).map(|id| json!({ "id": id })).zip(rows))))?;
        let config = merged(merged(mirror_into(database, &topic, "strictly"), bare_json()), json!({
            "auto.evolve": false,
        }));
        lab.api.put(&topic, config.clone()).and_then(|()| lab.expect_failure(&topic, &["offset 0", "column price", "would round"]))?;
        lab.api.put(&topic, merged(config, json!({ "errors.tolerance": "all", "errors.deadletterqueue.topic.name": format!("{topic}-dead") })))?;
        lab.expect(|| database.sql("SELECT id, price, n, seen FROM strictly"), "9\t1.50\t2\t2024-01-31 00:30:00")?;
        lab.expect(|| Ok(lab.records(&format!("{topic}-dead"))?.len()), bad.len())?;
        lab.records(&format!("{topic}-dead"))?.iter().try_for_each(|letter| {
            let header = |name: &str| letter.headers.iter().find(|it| it.key.ends_with(name.as_bytes())).map(|it| String::from_utf8_lossy(it.value.as_deref().unwrap_or_default()).into_owned());
            let (cause, field) = (header("exception.message").unwrap_or_default(), bad[header(".offset").unwrap_or_default().parse::<usize>()?].0);
            super::mentions(&cause.replace(['`', '"', '\''], "").replace("shop.strictly.", ""), &[&format!("column {field}")])
        })
    });
    lab.check(
        session,
        &format!("{name}: the sink inserts, updates, and takes its key from the value or the offset"),
        |lab| {
            let topic = format!("{name}-modes");
            database.sql(
                "CREATE TABLE updated (id int PRIMARY KEY, n int, other int); INSERT INTO updated VALUES \
                 (1, 0, 0); CREATE TABLE keyless (id int, n int, other int);",
            )?;
            lab.produce(
                &topic,
                keyed(&[1, 2, 1].map(|id| (json!(null), json!({ "id": id, "n": 10 * id, "other": 5 })))),
            )?;
            let config = |table: &str, more| {
                merged(
                    merged(jdbc(database, "jdbc-sink"), bare_json()),
                    merged(json!({ "topics": topic, "table.name.format": table }), more),
                )
            };
            let by_id = json!({ "pk.mode": "record_value", "pk.fields": "id" });
            lab.api.put(
                &format!("{topic}-1"),
                config("inserted", json!({ "auto.create": true, "pk.mode": "kafka", "pk.fields": "t,p,o" })),
            )?;
            lab.api.put(
                &format!("{topic}-2"),
                config(
                    "updated",
                    merged(by_id.clone(), json!({ "insert.mode": "update", "fields.whitelist": "n" })),
                ),
            )?;
            lab.api.put(
                &format!("{topic}-3"),
                config("keyless", merged(by_id, json!({ "insert.mode": "upsert" }))),
            )?;
            lab.api.put(&format!("{topic}-4"), config("absent", json!({})))?;
            lab.expect(
                || database.sql("SELECT p, o, id FROM inserted ORDER BY o"),
                "0\t0\t1\n0\t1\t2\n0\t2\t1",
            )?;
            lab.expect(|| database.sql("SELECT * FROM updated"), "1\t10\t0")?;
            lab.expect_failure(&format!("{topic}-3"), &["keyless", "no unique"])?;
            lab.expect_failure(&format!("{topic}-4"), &["absent", "auto.create"])
                .and(same(database.sql("SELECT count(*) FROM keyless")?, "0"))
        },
    );
}
