//! Kasen's change events beside those of Debezium's own connector, on the same tables.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::types::{self, OF_POSTGRES, POSTGRES_TYPES};
use super::{Lab, Session, merged, same};
use crate::jvm::SHORT_LIVED;
use crate::servers::{Database, Debezium, Postgres};

/// Each with how many records it ends with.
const TABLES: [(&str, usize); 5] =
    [("a_typed", 11), ("b_strict", 9), ("c_whole", 4), ("d_keyless", 3), ("e_empty", 0)];
const BEFORE: &str = "
    CREATE TABLE b_strict (shop text, id bigint, n int NOT NULL, price numeric(6, 2) NOT NULL, seen timestamptz NOT NULL, body text NOT NULL, tags text[], PRIMARY KEY (id, shop));
    CREATE TABLE c_whole (id int PRIMARY KEY, body text); ALTER TABLE c_whole REPLICA IDENTITY FULL;
    CREATE TABLE d_keyless (n int); CREATE TABLE e_empty (id int PRIMARY KEY);
    CREATE FUNCTION large() RETURNS text AS $$ SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n $$ LANGUAGE sql;
    INSERT INTO b_strict VALUES ('a', 1, 1, 1.50, '2024-01-31 09:30+00', large(), ARRAY[large()]);
    INSERT INTO c_whole VALUES (1, large()); INSERT INTO d_keyless VALUES (1), (2);";
const AFTER: &str = "
    UPDATE a_typed SET c2 = 5 WHERE id = 1; DELETE FROM a_typed WHERE id = 2;
    ALTER TABLE a_typed ADD COLUMN added text; INSERT INTO a_typed (id, added) VALUES (7, 'new'); TRUNCATE a_typed;
    BEGIN; UPDATE b_strict SET n = 2; INSERT INTO b_strict VALUES ('b', 2, 2, 0, '2024-01-31 09:30+00', 'small'); UPDATE b_strict SET id = 3 WHERE id = 2; COMMIT;
    DELETE FROM b_strict WHERE id = 1; UPDATE b_strict SET n = 3;
    UPDATE c_whole SET id = 1; DELETE FROM c_whole; INSERT INTO d_keyless VALUES (3);";

pub fn run(session: &mut Session) -> Result<()> {
    let (mut lab, postgres) = (Lab::start(session)?, Postgres::start()?);
    let debezium = Debezium::start(&lab.node.bootstrap(), SHORT_LIVED)?;
    postgres.sql(
        &[
            POSTGRES_TYPES,
            &types::create("a_typed", OF_POSTGRES),
            &types::insert("a_typed", OF_POSTGRES, 1),
            BEFORE,
            "CREATE PUBLICATION dbz_publication FOR ALL TABLES",
        ]
        .concat(),
    )?;
    lab.check(session, "the events are Debezium's", |lab| {
        for (api, name) in [(&lab.api, "kasen"), (&debezium.api, "debezium")] {
            let routing = json!({
                "transforms": "r",
                "transforms.r.type": "org.apache.kafka.connect.transforms.RegexRouter",
                "transforms.r.regex": r".*\.(.*)",
                "transforms.r.replacement": format!("{name}.$1"),
            });
            let own = json!({ "topic.prefix": "shop", "slot.name": name, "skipped.operations": "none" });
            api.put(name, merged(merged(postgres.capture(), routing), own))?;
            lab.expect(|| Ok(lab.records(&format!("{name}.d_keyless"))?.len()), 2)
                .with_context(|| format!("{:?}", api.failures()))?;
        }
        lab.expect(
            || postgres.sql("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"),
            "2",
        )?;
        postgres.sql(&[&types::insert("a_typed", OF_POSTGRES, 4), AFTER].concat())?;
        let mut differences = Vec::new();
        for (table, count) in TABLES.into_iter().filter(|it| it.1 > 0) {
            let [ours, theirs] = ["kasen", "debezium"].map(|name| {
                let topic = format!("{name}.{table}");
                lab.expect(|| Ok(lab.records(&topic)?.len()), count)
                    .with_context(|| format!("{topic}: {:?}", debezium.api.failures()))
                    .and_then(|()| events(lab, &topic))
            });
            compare(table, &ours?, &theirs?, &mut differences);
        }
        differences.iter().take(60).for_each(|it| println!("{it}"));
        same(differences.len(), 0)
    });
    Ok(())
}

/// Without what differs between any two runs.
fn events(lab: &Lab, topic: &str) -> Result<Value> {
    let mut events = Vec::new();
    for record in lab.records(topic)? {
        let [key, mut value] = [&record.key, &record.value]
            .map(|it| serde_json::from_slice::<Value>(it.as_deref().unwrap_or(b"null")).unwrap_or_default());
        if let Some(payload) = value.get_mut("payload") {
            let of_snapshot: &[_] =
                if payload["op"] == "r" { &["ts_ms", "ts_us", "ts_ns", "txId", "lsn"] } else { &[] };
            ["ts_ms", "ts_us", "ts_ns"].into_iter().for_each(|it| payload[it] = payload[it].is_i64().into());
            ["version", "sequence"].iter().chain(of_snapshot).for_each(|it| _ = payload["source"][it].take());
        }
        let keys = record.headers.iter().filter(|it| it.key.ends_with(b"key"));
        let headers = Value::from_iter(keys.map(|it| {
            (
                String::from_utf8_lossy(&it.key),
                String::from_utf8_lossy(it.value.as_deref().unwrap_or_default()),
            )
        }));
        events.push(json!({ "key": key, "value": value, "headers": headers }));
    }
    Ok(events.into())
}

/// A schema's `doc` and `default` are left out, since Kasen writes neither.
fn compare(path: &str, ours: &Value, theirs: &Value, differences: &mut Vec<String>) {
    match (ours, theirs) {
        (Value::Object(left), Value::Object(right)) => {
            for key in std::collections::BTreeSet::from_iter(left.keys().chain(right.keys())) {
                match (left.get(key), right.get(key)) {
                    _ if path.contains(".schema") && (key == "doc" || key == "default") => {}
                    (Some(ours), Some(theirs)) => {
                        compare(&format!("{path}.{key}"), ours, theirs, differences)
                    }
                    (ours, theirs) => differences
                        .push(format!("{path}.{key}: Kasen has {ours:.80?}, and Debezium {theirs:.80?}")),
                }
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            left.iter().zip(right).enumerate().for_each(|(place, (ours, theirs))| {
                compare(&format!("{path}[{place}]"), ours, theirs, differences)
            });
        }
        _ if ours != theirs => differences.push(format!(
            "{path}: Kasen has {:.300}, and Debezium {:.1200}",
            ours.to_string(),
            theirs.to_string()
        )),
        _ => {}
    }
}
