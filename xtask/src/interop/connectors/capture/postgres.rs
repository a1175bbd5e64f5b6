//! PostgreSQL's slots, publications and large values.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::{altered_table, begin, changes, large_transaction};
use crate::interop::Session;
use crate::interop::connectors::{Lab, bare_json, capture_of, merged, mirror_into};
use crate::interop::expect::{PATIENCE, eventually, same};
use crate::process::Run;
use crate::servers::{Database, Postgres};

/// Text that is too large for its row, even compressed.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)";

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
                .run(PATIENCE)?;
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
    lab.check(
        session,
        "postgres: what is altered while the task is behind loses no large value, and makes no part of a key",
        |lab| altered_while_behind(lab, postgres),
    );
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

fn altered_while_behind(lab: &Lab, postgres: &Postgres) -> Result<()> {
    postgres.sql(&format!(
        "CREATE TABLE behind (id int PRIMARY KEY, a text, b text); \
         INSERT INTO behind VALUES (1, {LARGE}, {LARGE}); \
         CREATE TABLE behind_pair (a int, b int, PRIMARY KEY (a, b)); \
         ALTER TABLE behind_pair REPLICA IDENTITY FULL;"
    ))?;
    begin(lab, "behind", merged(capture_of(postgres, "behind", "behind.*"), bare_json()))?;
    lab.api.steer("behind", "pause")?;
    postgres.sql(
        "UPDATE behind SET id = 2; UPDATE behind SET a = NULL; INSERT INTO behind_pair VALUES (1, 1); \
         ALTER TABLE behind_pair RENAME b TO c;",
    )?;
    lab.api.steer("behind", "resume")?;
    lab.expect(
        || Ok(Vec::from_iter(lab.records("behind.public.behind_pair")?.into_iter().map(|it| it.key))),
        [None],
    )?;
    let moved = lab.values("behind.public.behind")?.into_iter().find(|it| it["op"] == "c");
    same(moved.and_then(|it| it["after"]["b"].as_str().map(str::len)), Some(32_000))?;
    lab.api.steer("behind", "pause")?;
    postgres.sql("UPDATE behind SET id = 3; ALTER TABLE behind RENAME b TO c;")?;
    lab.api
        .steer("behind", "resume")
        .and_then(|()| lab.expect_failure("behind", &["public.behind.b", "REPLICA IDENTITY FULL"]))
}
