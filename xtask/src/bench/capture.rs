//! Change capture from PostgreSQL beside Debezium, and connectors' memory as their input grows.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use kasen_client::{Admin, NewTopic, OffsetSpec, TopicPartition};
use serde_json::{Value, json};

use super::server::{Kind, Server};
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::connectors::{Api, Site, merged};
use crate::process::wait_for;
use crate::servers::{Database, Debezium, PASSWORD, Postgres, USER};

const ROWS: u64 = 300_000;
const ROWS_PER_TRANSACTION: u64 = 100;
const PATIENCE: Duration = Duration::from_mins(15);
/// Those of Kafka's start script, but for a collector that costs less CPU.
const JVM_FLAGS: &[&str] = &["-Xms256m", "-Xmx2g", "-XX:+UseParallelGC"];
/// The JVM's compiler needs these.
const DISCARDED_ROUNDS: usize = 2;

fn create(postgres: &Postgres, table: &str) -> Result<String> {
    postgres.sql(&format!(
        "CREATE TABLE {table} (id bigint PRIMARY KEY, customer int NOT NULL, amount numeric(12, \
                 2), placed timestamptz, status varchar(10), note text)"
    ))
}

fn fill(postgres: &Postgres, table: &str, rows: u64, step: u64) -> Result<String> {
    postgres.sql(&format!(
        "SET synchronous_commit = off; DO $$ BEGIN FOR base IN 0..{rows} - 1 BY {step} LOOP \
         INSERT INTO {table} SELECT n, n % 1000, n / 100.0, now(), 'paid', md5(n::text) || md5((-n)::text) FROM generate_series(base, least(base + {step}, {rows}) - 1) n; \
         COMMIT; END LOOP; END $$; CHECKPOINT;"
    ))
}

fn capture(postgres: &Postgres, table: &str) -> Value {
    let bare = |side| {
        [
            (format!("{side}.converter"), "org.apache.kafka.connect.json.JsonConverter"),
            (format!("{side}.converter.schemas.enable"), "false"),
        ]
    };
    let own = json!({
        "topic.prefix": "bench",
        "slot.name": table,
        "table.include.list": format!("public.{table}"),
        "database.sslmode": "disable",
    });
    merged(merged(postgres.capture(), own), Value::from_iter([bare("key"), bare("value")].concat()))
}

/// Runs a connector until the topic has so many records. Markers take offsets too, so the records are counted after.
fn drain(site: &Site, api: &Api, topic: &str, config: Value, rows: u64) -> Result<()> {
    let partition = TopicPartition::new(topic, 0);
    site.with_client(async |client| Ok(Admin::new(&client).create_topic(&NewTopic::new(topic)).await?))?;
    api.put(topic, config)?;
    let end = || {
        site.with_client(async |client| {
            Ok(Admin::new(&client)
                .list_offsets(std::slice::from_ref(&partition), OffsetSpec::LastStable)
                .await?[&partition]
                .0)
        })
    };
    let mut last = 0;
    wait_for("the connector to catch up", PATIENCE, || {
        std::thread::sleep(Duration::from_millis(250));
        let end = end()?;
        Ok((std::mem::replace(&mut last, end) == end && end >= rows as i64).then_some(()))
    })
}

fn remove(site: &Site, api: &Api, postgres: &Postgres, topic: &str) -> Result<()> {
    api.delete(topic)?;
    site.with_client(async |client| Ok(Admin::new(&client).delete_topic(topic).await?))?;
    wait_for("the slot to be free", PATIENCE, || {
        Ok(postgres.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots").ok())
    })
    .map(drop)
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let (postgres, rows, mut server) =
        (Postgres::start()?, bench.scaled(ROWS), Server::kasen_with(bench, &[])?);
    let (site, node) = (Site::of(&server.cluster()?.nodes[0])?, server.pids()?[0]);
    let debezium = bench
        .brokers
        .contains(&Kind::Kafka)
        .then(|| Debezium::start(&server.address(), JVM_FLAGS))
        .transpose()?;
    postgres.sql("CREATE PUBLICATION dbz_publication FOR ALL TABLES")?;
    for (what, mode) in [("changes", "no_data"), ("a snapshot", "initial")] {
        let mut rounds = Rounds::new();
        for (round, kind) in (0..DISCARDED_ROUNDS + bench.rounds)
            .flat_map(|round| bench.brokers.iter().map(move |kind| (round, *kind)))
        {
            let (name, peer) = (
                format!("{mode}_{round}_{kind:?}").to_lowercase(),
                debezium.as_ref().filter(|_| kind == Kind::Kafka),
            );
            let (api, topic) = (peer.map_or(&site.api, |it| &it.api), format!("bench.public.{name}"));
            create(&postgres, &name)?;
            if mode == "no_data" {
                postgres.sql(&format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"))?;
            }
            fill(&postgres, &name, rows, ROWS_PER_TRANSACTION)?;
            let cpu = || {
                peer.map(Debezium::pid).into_iter().chain([node]).map(proc::cpu_seconds).sum::<Result<f64>>()
            };
            let before = cpu()?;
            drain(
                &site,
                api,
                &topic,
                merged(capture(&postgres, &name), json!({ "snapshot.mode": mode })),
                rows,
            )?;
            let seconds = cpu()? - before;
            ensure!(
                site.records(&topic)?.len() as u64 == rows,
                "{topic} has another number of records than {rows}"
            );
            if round >= DISCARDED_ROUNDS {
                rounds.push(kind, rows as f64 / seconds / 1e3);
            }
            remove(&site, api, &postgres, &topic)
                .and_then(|()| postgres.sql(&format!("DROP TABLE {name}")))?;
        }
        table.row(
            "capture",
            &format!("{what}: thousand rows per CPU-second"),
            Target::Above(2.0),
            &rounds,
            |it| *it,
        );
    }
    drop((debezium, server));
    [
        "a snapshot",
        "one transaction",
        "a polled table",
        "a followed file",
        "a CSV file",
        "a JSON file",
        "an XML file",
    ]
    .into_iter()
    .try_for_each(|input| memory(bench, table, &postgres, input))
}

/// JSON and XML are one document each.
fn write_orders(folder: &Path, input: &str, rows: u64) -> Result<()> {
    let (name, head, row, foot): (_, _, fn(u64) -> String, _) = match input {
        "a JSON file" => ("orders.json", "[{}", |id| format!(r#",{{"id":{id},"note":"{id:080}"}}"#), "]"),
        "an XML file" => {
            ("orders.xml", "<all>", |id| format!("<row id='{id}'><note>{id:080}</note></row>"), "</all>")
        }
        _ => ("orders.csv", "id,customer,note", |id| format!("{id},{},{id:080}", id % 1000), ""),
    };
    let mut file = BufWriter::new(File::create(folder.join(name))?);
    writeln!(file, "{head}")?;
    (0..rows).try_for_each(|id| writeln!(file, "{}", row(id)))?;
    write!(file, "{foot}")?;
    Ok(file.flush()?)
}

/// Each size has a node of its own.
fn memory(bench: &Bench, table: &mut Table, postgres: &Postgres, input: &str) -> Result<()> {
    let peak = |rows: u64| {
        let mut server = Server::kasen_with(bench, &[])?;
        let node = &server.cluster()?.nodes[0];
        let (site, files) = (Site::of(node)?, node.log_dir().join("files"));
        let config = if input.ends_with("file") {
            fs::create_dir_all(&files)?;
            write_orders(&files, input, rows)?;
            let own = if input != "a followed file" {
                json!({ "connector.class": "folder-source", "input.path": "." })
            } else {
                json!({ "connector.class": "file-source", "file": "orders.csv" })
            };
            merged(own, json!({ "topic": "bench.public.orders" }))
        } else {
            create(postgres, "orders")?;
            postgres
                .sql("SELECT pg_create_logical_replication_slot('orders', 'pgoutput')")
                .and_then(|_| fill(postgres, "orders", rows, rows))?;
            match input {
                "a polled table" => json!({
                 "connector.class": "jdbc-source", "connection.url": postgres.jdbc_url(), "connection.user": USER, "connection.password": PASSWORD,
                 "table.whitelist": "orders", "topic.prefix": "bench.public.", "mode": "incrementing", "incrementing.column.name": "id",
                }),
                "a snapshot" => capture(postgres, "orders"),
                _ => merged(capture(postgres, "orders"), json!({ "snapshot.mode": "no_data" })),
            }
        };
        drain(&site, &site.api, "bench.public.orders", config, rows)?;
        let megabytes = proc::peak_resident_megabytes(server.pids()?[0])?;
        remove(&site, &site.api, postgres, "bench.public.orders")?;
        postgres.sql("DROP TABLE IF EXISTS orders").map(|_| megabytes)
    };
    let mut rounds = Rounds::new();
    rounds.push(Kind::Kasen, (peak(bench.scaled(ROWS))?, peak(10 * bench.scaled(ROWS))?));
    table.row("capture", &format!("{input}: the node's peak MB"), Target::None, &rounds, |it| it.0);
    table.row(
        "capture",
        &format!("{input} ten times the size, over that"),
        Target::AtMost(1.25),
        &rounds,
        |it| it.1 / it.0,
    );
    Ok(())
}
