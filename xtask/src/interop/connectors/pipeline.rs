//! From one database through topics to another, under constant writes, while both and three nodes crash.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{Session, capture_of, eventually, merged, mirror_into, same};
use crate::broker::TIMEOUT;
use crate::cluster::{Cluster, REPLICATED};
use crate::connectors::Site;
use crate::process::Run;
use crate::servers::Database;

const KEYS: u32 = 300;

pub fn run(session: &mut Session, name: &str, source: &mut dyn Database, target: &mut dyn Database) {
    let check = format!("{name}: the tables end the same after crashes of both and of every node");
    if check.contains(&session.only) {
        let rounds = if session.full { 2 } else { 1 };
        let outcome = session.kasen_binary().and_then(|binary| {
            story(
                Cluster::kasen(&binary, REPLICATED)?.start()?,
                &name.replace(' ', "_"),
                rounds,
                source,
                target,
            )
        });
        session.record(&check, outcome);
    }
}

fn is_postgres(database: &dyn Database) -> bool {
    database.jdbc_url().contains("postgres")
}

/// Each transaction also adds one entry to the journal, which is never changed.
fn write(mut client: Command, [accounts, journal]: &[String; 2], is_done: &AtomicBool) {
    let mut random = SmallRng::seed_from_u64(7);
    for round in 0.. {
        let mut script = String::new();
        for entry in 10 * round..10 * round + 10 {
            let (id, other, cents) = (
                random.random_range(0..KEYS),
                random.random_range(0..KEYS),
                random.random_range(-99_999..99_999),
            );
            let large = String::from_iter((0..400).map(|_| format!("{:016x}", random.random::<u64>())));
            let change = match random.random_range(0..6) {
                0 | 1 => format!(
                    "DELETE FROM {accounts} WHERE id = {id}; INSERT INTO {accounts} (id, amount, seen, note) \
                 VALUES ({id}, {cents}e-2, CURRENT_TIMESTAMP(6), '{large}')"
                ),
                2 | 3 => format!(
                    "UPDATE {accounts} SET amount = amount + 0.01, seen = CURRENT_TIMESTAMP(6) WHERE id \
                 BETWEEN {id} AND {id} + 5"
                ),
                4 => format!(
                    "DELETE FROM {accounts} WHERE id = {other}; UPDATE {accounts} SET id = {other} WHERE id = {id}"
                ),
                _ => format!("DELETE FROM {accounts} WHERE id = {id}"),
            };
            script += &format!("BEGIN; {change}; INSERT INTO {journal} VALUES ({entry}); COMMIT;\n");
        }
        // It fails while the database is down.
        let _ = client.run_with_input(script.as_bytes(), TIMEOUT);
        std::thread::sleep(Duration::from_millis(100));
        if is_done.load(Ordering::Relaxed) {
            return;
        }
    }
}

fn dump(database: &dyn Database, table: &str) -> Result<String> {
    let seen = if is_postgres(database) { "to_char(seen, 'YYYY-MM-DD HH24:MI:SS.US')" } else { "seen" };
    database.sql(&format!("SELECT id, amount, {seen}, md5(note), extra FROM {table} ORDER BY id"))
}

fn story(
    mut cluster: Cluster,
    name: &str,
    rounds: usize,
    source: &mut dyn Database,
    target: &mut dyn Database,
) -> Result<()> {
    let (tables, (schema, stamp)) = (
        ["accounts", "journal"].map(|it| format!("{name}_{it}")),
        if is_postgres(source) { ("public", "timestamptz") } else { ("shop", "TIMESTAMP(6) NULL") },
    );
    let [accounts, journal] = &tables;
    source.sql(&format!(
        "CREATE TABLE {accounts} (id int PRIMARY KEY, amount decimal(12, 2), seen {stamp}, note text); \
             CREATE TABLE {journal} (id int PRIMARY KEY);"
    ))?;
    let (is_done, client, site) = (AtomicBool::new(false), source.client(), Site::of(&cluster.nodes[0])?);
    let count = |database: &dyn Database| {
        Ok::<_, anyhow::Error>(database.sql(&format!("SELECT count(*) FROM {journal}"))?.parse::<u64>()?)
    };
    let context = || format!("failing tasks: {:?}", site.api.failures().map(|it| it.to_string()));
    std::thread::scope(|scope| {
        scope.spawn(|| write(client, &tables, &is_done));
        let mut upset = || {
            eventually(|| count(source).and_then(|it| same(it > 50, true)))?;
            let retries = json!({ "errors.retry.delay.max.ms": 500 });
            let shape = json!({ "topic.creation.default.partitions": 3, "exactly.once.support": "required" });
            site.api.put(
                "in",
                merged(merged(capture_of(source, name, &tables.join("|")), shape), retries.clone()),
            )?;
            let routing = json!({
                "transforms": "r",
                "transforms.r.type": "RegexRouter",
                "transforms.r.regex": r".*\.(.*)",
                "transforms.r.replacement": "$1",
                "tasks.max": 3,
            });
            let topics =
                tables.iter().map(|it| format!("{name}.{schema}.{it}")).collect::<Vec<_>>().join(",");
            site.api
                .put("out", merged(merged(mirror_into(target, &topics, "${topic}"), routing), retries))?;
            for victim in (0..rounds).flat_map(|_| 0..5_usize) {
                // Each crash comes while changes are flowing.
                let before = count(source)?;
                eventually(|| count(target).and_then(|it| same(it > before, true))).with_context(context)?;
                match victim {
                    0 => source.restart()?,
                    2 => target.restart()?,
                    node => cluster.nodes[node.saturating_sub(2)]
                        .spawn()
                        .and_then(|_| cluster.wait_until_ready())?,
                }
                if victim == 1 && source.sql(&format!("SELECT extra FROM {accounts} LIMIT 1")).is_err() {
                    source.sql(&format!("ALTER TABLE {accounts} ADD COLUMN extra varchar(9); UPDATE {accounts} SET extra = 'added';"))?;
                }
            }
            anyhow::Ok(())
        };
        let outcome = upset();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })?;
    let (entries, rows) = (count(source)?, dump(source, accounts)?);
    eventually(|| same(count(target)?, entries).and_then(|()| same(dump(target, accounts)?, &*rows)))
        .with_context(context)?;
    let mut times = BTreeMap::<_, u32>::new();
    site.values(&format!("{name}.{schema}.{journal}"))?
        .iter()
        .for_each(|it| *times.entry(it["payload"]["after"]["id"].as_i64()).or_default() += 1);
    ensure!(
        times.len() as u64 == entries && times.values().all(|it| *it == 1),
        "of {entries} entries, some are not in the topic exactly once"
    );
    println!("{entries} transactions left {} rows", rows.lines().count());
    Ok(())
}
