//! Change capture when things change or go wrong.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Lab, Session, bare_json, capture_of, certified, eventually, jdbc, merged, mirror_into, same};
use crate::process::Run;
use crate::servers::{CERTIFIED_USER, Database, Mysql, Postgres};

/// Text that is too large for its row, even compressed.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)";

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
    crate::process::wait_for("a part of the transaction", super::super::expect::PATIENCE, || {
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

pub fn of_postgres(session: &mut Session, lab: &mut Lab, postgres: &Postgres) {
    let slot = |name: &str, column: &str| {
        postgres.sql(&format!("SELECT {column} FROM pg_replication_slots WHERE slot_name = '{name}'"))
    };
    lab.check(session, "postgres: events follow a table as it is altered", |lab| {
        altered_table(lab, postgres, "altered", "public")
    });
    lab.check(session, "postgres: a transaction that a crash divides arrives once", |lab| {
        large_transaction(lab, postgres, "divided", "public")
    });
    lab.check(session, "postgres: an unchanged large value never becomes null", |lab| {
        postgres.sql(&format!(
            "CREATE TABLE large (id int PRIMARY KEY, n int, body text NOT NULL, doc jsonb, days date[]); \
             INSERT INTO large SELECT 1, 0, {LARGE}, to_jsonb({LARGE}), \
             array(SELECT '2000-01-01'::date + (random() * 9999)::int FROM generate_series(1, 5000)); \
             CREATE TABLE large_copy (LIKE large INCLUDING ALL);"
        ))?;
        begin(lab, "large", capture_of(postgres, "large", "large"))?;
        lab.api.put("out", mirror_into(postgres, "large.public.large", "large_copy"))?;
        let dump = |table: &str| {
            postgres.sql(&format!("SELECT id, n, md5(body), md5(doc::text), md5(days::text) FROM {table}"))
        };
        for change in [
            "UPDATE large SET n = 1",
            "UPDATE large SET id = 2",
            "ALTER TABLE large REPLICA IDENTITY FULL; UPDATE large SET n = 2",
        ] {
            postgres.sql(change).and_then(|_| lab.expect(|| dump("large_copy"), dump("large")?))?;
        }
        let events = lab.values("large.public.large")?;
        let lengths = Vec::from_iter(
            events.iter().filter_map(|it| it["payload"]["after"]["body"].as_str().map(str::len)),
        );
        same(lengths, [32_000, "__debezium_unavailable_value".len(), 32_000, 32_000])
    });
    lab.check(session, "postgres: the slot advances while the captured tables are idle, and what it retains is a metric", |lab| {
        postgres.sql("CREATE TABLE idle (id int PRIMARY KEY); CREATE TABLE busy (n int); CREATE DATABASE elsewhere;")?;
        begin(lab, "idle", capture_of(postgres, "idle", "idle"))?;
        for place in [
            "INSERT INTO busy SELECT generate_series(1, 1000);",
            "\\c elsewhere\nCREATE TABLE far AS SELECT generate_series(1, 1000);",
        ] {
            let end = postgres.sql(&format!("{place} SELECT pg_current_wal_lsn()"))?;
            lab.expect(|| slot("idle", &format!("confirmed_flush_lsn >= '{end}'")), "t")?;
        }
        eventually(|| {
            let metrics = crate::stores::curl()?
                .arg(format!("http://{}/metrics", lab.node.http))
                .run(super::super::expect::PATIENCE)?;
            let reported = metrics
                .lines()
                .find_map(|it| it.strip_prefix(r#"kasen_connector_retained_log_bytes{connector="idle",task="0"} "#));
            same(reported.context("there is no such metric")?, slot("idle", "pg_current_wal_lsn() - restart_lsn")?)
        })
    });
    lab.check(session, "postgres: the slot is told of nothing that is not committed", |lab| {
        postgres.sql("CREATE TABLE held (id int PRIMARY KEY, n numeric);")?;
        begin(lab, "held", capture_of(postgres, "held", "held"))?;
        let end = postgres.sql("INSERT INTO held VALUES (1, 1), (2, 'NaN'); SELECT pg_current_wal_lsn()")?;
        lab.expect_failure("held", &["held.n", "NaN"])?;
        same(slot("held", &format!("confirmed_flush_lsn < '{end}'"))?, "t")
    });
    lab.check(session, "postgres: a slot that is lost or made anew stops the task, which says so", |lab| {
        postgres.sql("CREATE TABLE lost (id int PRIMARY KEY); INSERT INTO lost VALUES (1);")?;
        begin(lab, "lost", merged(capture_of(postgres, "lost", "lost"), bare_json()))?;
        let steps = [
            ("SELECT pg_drop_replication_slot('lost'); INSERT INTO lost VALUES (2);", "slot lost is gone"),
            ("SELECT pg_create_logical_replication_slot('lost', 'pgoutput')", "made anew"),
        ];
        for (mishap, words) in steps {
            lab.api.steer("lost", "stop").and_then(|()| eventually(|| postgres.sql(mishap)))?;
            lab.api
                .steer("lost", "resume")
                .and_then(|()| lab.expect_failure("lost", &[words, "delete its offsets"]))?;
        }
        lab.api.steer("lost", "stop")?;
        lab.api.call(Method::DELETE, "/connectors/lost/offsets", Value::Null)?;
        lab.api.steer("lost", "resume")?;
        lab.expect(
            || changes(lab, "lost.public.lost"),
            json!([["r", { "id": 1 }], ["r", { "id": 1 }], ["r", { "id": 2 }]]),
        )?;
        lab.api.steer("lost", "stop")?;
        postgres.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0; SELECT pg_reload_conf();")?;
        let lose = "INSERT INTO lost SELECT max(id) + 1 FROM lost; SELECT pg_switch_wal(); CHECKPOINT;";
        let is_lost = lab.expect(|| postgres.sql(lose).and_then(|_| slot("lost", "wal_status")), "lost");
        postgres.sql("ALTER SYSTEM RESET max_slot_wal_keep_size; SELECT pg_reload_conf();").and(is_lost)?;
        lab.api.steer("lost", "resume").and_then(|()| lab.expect_failure("lost", &["slot lost is lost"]))
    });
    lab.check(session, "postgres: a partitioned table or a new one is captured, or fails by name", |lab| {
        postgres.sql(
            "CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY RANGE (id); \
             CREATE TABLE tree_leaf PARTITION OF tree DEFAULT; \
             CREATE PUBLICATION leaves FOR TABLE tree; \
             CREATE TABLE \"注文\" (id int); CREATE TABLE \"顧客\" (id int);",
        )?;
        let config = |name, tables, mode| {
            merged(
                merged(capture_of(postgres, name, tables), bare_json()),
                json!({
                    "publication.name": name,
                    "publication.autocreate.mode": mode,
                }),
            )
        };
        lab.api.put("leaves", config("leaves", "tree", "disabled"))?;
        lab.expect_failure("leaves", &["public.tree is chosen", "publish_via_partition_root"])?;
        lab.api.put("alike", config("alike", "注文|顧客", "filtered"))?;
        lab.expect_failure("alike", &["public.注文 and public.顧客", "share a topic"])?;
        let takers = [
            ("root", "tree", "all_tables"),
            ("later", "tree|sprout", "filtered"),
            ("leaf", "tree_leaf", "filtered"),
        ];
        takers
            .into_iter()
            .try_for_each(|(name, tables, mode)| begin(lab, name, config(name, tables, mode)))?;
        postgres.sql("CREATE TABLE sprout (id int PRIMARY KEY)")?;
        lab.expect(
            || postgres.sql("SELECT count(*) FROM pg_publication_tables WHERE pubname = 'later'"),
            "2",
        )?;
        postgres.sql("INSERT INTO tree VALUES (1); INSERT INTO sprout VALUES (1);")?;
        let topics =
            ["root.public.tree", "later.public.tree", "later.public.sprout", "leaf.public.tree_leaf"];
        topics
            .into_iter()
            .try_for_each(|topic| lab.expect(|| changes(lab, topic), json!([["c", { "id": 1 }]])))
    });
    lab.check(session, "postgres: what is altered while the task is behind loses no large value, and makes no part of \
             a key", |lab| {
  postgres.sql(&format!("CREATE TABLE behind (id int PRIMARY KEY, a text, b text); \
             INSERT INTO behind VALUES (1, {LARGE}, {LARGE}); \
             CREATE TABLE behind_pair (a int, b int, PRIMARY KEY (a, b)); \
             ALTER TABLE behind_pair REPLICA IDENTITY FULL;"))?;
  begin(lab, "behind", merged(capture_of(postgres, "behind", "behind.*"), bare_json()))?;
  lab.api.steer("behind", "pause")?;
  postgres.sql("UPDATE behind SET id = 2; UPDATE behind SET a = NULL; INSERT INTO behind_pair VALUES (1, 1); \
           ALTER TABLE behind_pair RENAME b TO c;")?;
  lab.api.steer("behind", "resume")?;
  lab.expect(|| Ok(Vec::from_iter(lab.records("behind.public.behind_pair")?.into_iter().map(|it| it.key))), [None])?;
  let moved = lab.values("behind.public.behind")?.into_iter().find(|it| it["op"] == "c");
  same(moved.and_then(|it| it["after"]["b"].as_str().map(str::len)), Some(32_000))?;
  lab.api.steer("behind", "pause")?;
  postgres.sql("UPDATE behind SET id = 3; ALTER TABLE behind RENAME b TO c;")?;
  lab.api.steer("behind", "resume").and_then(|()| lab.expect_failure("behind", &["public.behind.b", "REPLICA IDENTITY FULL"]))
 });
    lab.check(session, "postgres: publications, partitioned tables, truncations and the modes of snapshots", |lab| {
        postgres.sql("CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id); \
                      CREATE TABLE parted_low PARTITION OF parted DEFAULT; \
                      CREATE TABLE apart (id int PRIMARY KEY); INSERT INTO parted VALUES (1); INSERT INTO apart VALUES (1); \
                      CREATE PUBLICATION whole FOR TABLE parted WITH (publish_via_partition_root);")?;
        let config = |name, tables, more| merged(merged(capture_of(postgres, name, tables), bare_json()), more);
        let given = json!({ "publication.name": "whole", "publication.autocreate.mode": "disabled" });
        lab.api.put("whole", config("whole", "parted|apart", given.clone()))?;
        lab.expect_failure("whole", &["public.apart", "publication whole"])?;
        begin(lab, "whole", config("whole", "parted", given))?;
        let filtered = json!({
            "publication.name": "own",
            "publication.autocreate.mode": "filtered",
            "snapshot.mode": "no_data",
            "skipped.operations": "u",
        });
        begin(lab, "own", config("own", "apart", filtered))?;
        begin(lab, "once", config("once", "apart", json!({ "snapshot.mode": "initial_only" })))?;
        postgres.sql("INSERT INTO parted VALUES (2); INSERT INTO apart VALUES (2); UPDATE apart SET id = id; \
                 TRUNCATE apart;")?;
        lab.expect(|| changes(lab, "whole.public.parted"), json!([["r", { "id": 1 }], ["c", { "id": 2 }]]))?;
        lab.expect(|| changes(lab, "own.public.apart"), json!([["c", { "id": 2 }], ["t", null]]))?;
        same(changes(lab, "once.public.apart")?, json!([["r", { "id": 1 }]])).and(same(slot("once", "1")?, ""))
    });
}

fn cascades(lab: &Lab, database: &Mysql, name: &str) -> Result<()> {
    database
        .sql(&format!("CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1), (2);"))?;
    let children = [
        ("deleted", "ON DELETE CASCADE"),
        ("emptied", "ON DELETE SET NULL"),
        ("moved", "ON UPDATE CASCADE"),
        ("plain", ""),
        ("unchosen", "ON DELETE CASCADE"),
    ];
    for (child, rule) in children {
        database.sql(&format!(
            "CREATE TABLE {name}_{child} (id int PRIMARY KEY, parent int, \
             CONSTRAINT key_{child} FOREIGN KEY (parent) REFERENCES {name} (id) {rule})"
        ))?;
    }
    database.sql(&format!("INSERT INTO {name}_deleted VALUES (1, 1)"))?;
    let tables = format!("{name}(_deleted|_emptied|_moved|_plain)?");
    begin(lab, name, merged(capture_of(database, name, &tables), bare_json()))?;
    let warned = || {
        let log = lab.node.log();
        let is_named = |child: &&str| {
            let words = ["WARN", "foreign key", &format!("shop.{name}_{child}"), &format!("key_{child}")];
            log.lines().any(|line| words.iter().all(|it| line.contains(it)))
        };
        Ok(Vec::from_iter(children.map(|it| it.0).into_iter().filter(is_named)))
    };
    lab.expect(warned, ["deleted", "emptied", "moved"])?;
    // The warning is true: a later change arrives, and the deletion before it does not.
    database.sql(&format!("DELETE FROM {name} WHERE id = 1; INSERT INTO {name}_deleted VALUES (2, 2);"))?;
    lab.expect(
        || changes(lab, &format!("{name}.shop.{name}_deleted")),
        json!([["r", { "id": 1, "parent": 1 }], ["c", { "id": 2, "parent": 2 }]]),
    )
}

/// A true `BINARY` looks the same in the log, and must still pass.
fn disguised_later(lab: &Lab, database: &Mysql) -> Result<()> {
    let cases = [
        ("uuid", "ADD own UUID", "uuid()"),
        ("inet4", "ADD own INET4", "'192.0.2.1'"),
        ("inet6", "MODIFY own INET6", "'2001:db8::1'"),
    ];
    for (kind, change, value) in cases {
        let name = format!("later_{kind}");
        let binary = if change.starts_with("MODIFY") { ", own BINARY(16)" } else { "" };
        database.sql(&format!("CREATE TABLE {name} (id int PRIMARY KEY{binary})"))?;
        let config = merged(capture_of(database, &name, &name), bare_json());
        let events = || changes(lab, &format!("{name}.shop.{name}"));
        begin(lab, &name, config.clone())?;
        database.sql(&format!("INSERT INTO {name} (id) VALUES (1)"))?;
        let first = json!([
            "c",
            if binary.is_empty() { json!({ "id": 1 }) } else { json!({ "id": 1, "own": null }) }
        ]);
        lab.expect(events, json!([first]))?;
        database.sql(&format!("ALTER TABLE {name} {change}; INSERT INTO {name} VALUES (2, {value});"))?;
        lab.expect_failure(&name, &[&format!("shop.{name}.own"), &format!("type {kind}")])?;
        same(events()?, json!([first]))?;
        lab.api.put(&name, merged(config, json!({ "column.exclude.list": format!("shop.{name}.own") })))?;
        database.sql(&format!("INSERT INTO {name} VALUES (3, {value})"))?;
        lab.expect(events, json!([first, ["c", { "id": 2 }], ["c", { "id": 3 }]]))?;
    }
    Ok(())
}

pub fn of_mysql(session: &mut Session, lab: &mut Lab, name: &str, database: &Mysql) {
    lab.check(session, &format!("{name}: events follow a table as it is altered"), |lab| {
        altered_table(lab, database, &format!("altered_{name}"), "shop")
    });
    lab.check(session, &format!("{name}: a transaction that a crash divides arrives once"), |lab| {
        large_transaction(lab, database, &format!("divided_{name}"), "shop")
    });
    lab.check(session, &format!("{name}: a purged log stops the task, which says so"), |lab| {
        let own = format!("purged_{name}");
        database.sql("CREATE TABLE purged (id int PRIMARY KEY);")?;
        begin(lab, &own, capture_of(database, &own, "purged"))?;
        let newest = || {
            anyhow::Ok(
                database
                    .sql("SHOW BINARY LOGS")?
                    .lines()
                    .last()
                    .and_then(|it| it.split('\t').next())
                    .unwrap_or_default()
                    .to_owned(),
            )
        };
        database.sql("FLUSH BINARY LOGS")?;
        lab.expect(|| Ok(position(lab, &own)?["file"].take()), newest()?)
            .context("the position follows the log while the table is idle")?;
        lab.api.steer(&own, "stop")?;
        database.sql("INSERT INTO purged VALUES (1); FLUSH BINARY LOGS;")?;
        eventually(|| {
            database
                .sql(&format!("PURGE BINARY LOGS TO '{}'; SHOW BINARY LOGS", newest()?))
                .and_then(|it| same(it.lines().count(), 1))
        })?;
        lab.api
            .steer(&own, "resume")
            .and_then(|()| lab.expect_failure(&own, &["purged", "delete its offsets"]))
    });
    lab.check(session, &format!("{name}: what the log does not hold whole stops the task"), |lab| {
        let mishaps = [
            ("SET binlog_format = STATEMENT; INSERT INTO T VALUES (2, 2);", "binlog_format=ROW"),
            (
                "SET binlog_format = STATEMENT; PREPARE s FROM '/* app */ UPDATE T SET n = 2'; EXECUTE s;",
                "binlog_format=ROW",
            ),
            ("SET binlog_row_image = MINIMAL; UPDATE T SET n = 2;", "binlog_row_image=FULL"),
            ("XA START 'x'; DELETE FROM T; XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x';", "XA transaction"),
        ];
        for (number, (mishap, words)) in mishaps.into_iter().enumerate() {
            let own = format!("partial_{name}_{number}");
            database.sql(&format!(
                "CREATE TABLE {own} (id int PRIMARY KEY, n int); INSERT INTO {own} VALUES (1, 1);"
            ))?;
            begin(lab, &own, capture_of(database, &own, &own))?;
            database.sql(&mishap.replace(" T ", &format!(" {own} ")).replace(" T;", &format!(" {own};")))?;
            lab.expect_failure(&own, &[&own, words])?;
        }
        database.sql("SET GLOBAL binlog_row_metadata = MINIMAL")?;
        let refusal =
            lab.expect_refusal(capture_of(database, "minimal", "none"), &["binlog_row_metadata", "FULL"]);
        database.sql("SET GLOBAL binlog_row_metadata = FULL").and(refusal)
    });
    lab.check(
        session,
        &format!("{name}: the node's log names each foreign key whose cascades make no event"),
        |lab| cascades(lab, database, &format!("cascades_{name}")),
    );
    if database.is_mariadb {
        lab.check(
            session,
            "mariadb: a UUID or an address that is added meanwhile fails by name, and loses nothing",
            |lab| disguised_later(lab, database),
        );
    } else {
        lab.check(session, "mysql: compressed transactions are read", |lab| {
            database.sql("CREATE TABLE squeezed (id int PRIMARY KEY);")?;
            begin(lab, "squeezed", merged(capture_of(database, "squeezed", "squeezed"), bare_json()))?;
            for round in 1..=2 {
                database.sql(&format!(
                    "SET binlog_transaction_compression = ON; INSERT INTO squeezed SELECT n.* FROM ({}) n",
                    numbers(500).replacen("SELECT ", &format!("SELECT {round}000 + "), 1)
                ))?;
                lab.expect(|| Ok(lab.values("squeezed.shop.squeezed")?.len()), 500 * round)?;
                lab.api.steer("squeezed", "pause").and_then(|()| lab.api.steer("squeezed", "resume"))?;
            }
            Ok(())
        });
    }
}

pub fn logins(lab: &Lab, name: &str, database: &dyn Database) -> Result<()> {
    let (own, stranger) = (database.server().authority.display().to_string(), crate::workspace::scratch()?);
    let other = crate::certificates::Authority::new(stranger.path())?.file.display().to_string();
    let (mode, strict, authority) = match name {
        "postgres" => ("database.sslmode", "verify-full", "database.sslrootcert"),
        _ => ("database.ssl.mode", "verify_identity", "ssl.ca.location"),
    };
    let (table, capture) = (
        format!("secure_{name}"),
        capture_of(database, &format!("secure_{name}"), &format!("secure_{name}")),
    );
    let capture = merged(capture, json!({ mode: strict, authority: own }));
    lab.expect_refusal(
        merged(capture.clone(), json!({ authority: other })),
        &["database.hostname", "certificate"],
    )?;
    lab.expect_refusal(
        merged(capture.clone(), json!({ "database.hostname": "localhost" })),
        &["database.hostname", "certificate"],
    )?;
    lab.expect_refusal(
        merged(capture.clone(), json!({ "database.password": "wrong-secret" })),
        &["database.password"],
    )?;
    let secure = json!({
        "connection.url": format!("{}?sslmode=verify-full", database.jdbc_url()),
        "ssl.ca.location": own,
    });
    for base in [
        merged(jdbc(database, "jdbc-source"), json!({ "table.whitelist": table })),
        mirror_into(database, "any", "any"),
    ] {
        let base = merged(base, secure.clone());
        lab.expect_refusal(
            merged(base.clone(), json!({ "ssl.ca.location": other })),
            &["connection.url", "certificate"],
        )?;
        lab.expect_refusal(
            merged(base, json!({ "connection.password": "wrong-secret" })),
            &["connection.password"],
        )?;
    }
    database.sql(&format!("CREATE TABLE {table} (id int PRIMARY KEY);"))?;
    begin(lab, &table, capture)?;
    let topic = format!("{table}.{}.{table}", if name == "postgres" { "public" } else { "shop" });
    lab.api.put("out", merged(mirror_into(database, &topic, &format!("{table}_copy")), secure))?;
    database.sql(&format!("INSERT INTO {table} VALUES (7)"))?;
    lab.expect(|| database.sql(&format!("SELECT id FROM {table}_copy")), "7")
}

/// A row goes through each of the three plugins, as a user who cannot log in without a certificate.
pub fn client_certificates(lab: &Lab, name: &str, database: &dyn Database) -> Result<()> {
    let (server, table) = (database.server(), format!("mutual_{name}"));
    let (identity, usual) = (&server.client_identity, "ssl.certificate.location");
    let (schema, key, shown) = match name {
        "postgres" => (
            "public",
            "database.sslcert",
            json!({ "database.sslcert": identity, "database.sslkey": identity }),
        ),
        _ => ("shop", usual, certified(server)),
    };
    database.sql(&format!("CREATE TABLE {table} (id int PRIMARY KEY)"))?;
    let capture = merged(capture_of(database, &table, &table), json!({ "database.user": CERTIFIED_USER }));
    lab.expect_refusal(capture.clone(), &[key, "client certificate"])?;
    begin(lab, &table, merged(capture, shown))?;
    let (copy, topic) = (format!("{table}_copy"), format!("{table}.{schema}.{table}"));
    let polling = json!({
        "table.whitelist": copy,
        "mode": "incrementing",
        "incrementing.column.name": "id",
        "topic.prefix": "polled-",
        "poll.interval.ms": 100,
    });
    database.sql(&format!("CREATE TABLE {copy} (id int PRIMARY KEY); INSERT INTO {table} VALUES (7);"))?;
    let login = json!({
        "connection.url": format!("{}?sslmode=verify-full", database.jdbc_url()),
        "connection.user": CERTIFIED_USER,
        "ssl.ca.location": server.authority,
    });
    for (own, base) in [
        ("out", mirror_into(database, &topic, &copy)),
        ("in", merged(jdbc(database, "jdbc-source"), polling)),
    ] {
        let config = merged(base, login.clone());
        lab.expect_refusal(config.clone(), &[usual, "client certificate"])?;
        lab.api.put(&format!("{table}-{own}"), merged(config, certified(server)))?;
    }
    lab.expect(
        || Ok(lab.values(&format!("polled-{copy}"))?.pop().map(|mut it| it["payload"].take())),
        Some(json!({ "id": 7 })),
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
