//! TLS, passwords and client certificates towards a database.

use anyhow::Result;
use serde_json::json;

use super::begin;
use crate::interop::connectors::{Lab, capture_of, certified, jdbc, merged, mirror_into};
use crate::servers::{CERTIFIED_USER, Database};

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
