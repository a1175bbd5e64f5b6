//! What the binary log of MySQL and MariaDB loses, leaves out or disguises.

use anyhow::{Context, Result};
use serde_json::json;

use super::{altered_table, begin, changes, large_transaction, numbers, position};
use crate::interop::Session;
use crate::interop::connectors::{Lab, bare_json, capture_of, merged};
use crate::interop::expect::{eventually, same};
use crate::servers::{Database, Mysql};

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
