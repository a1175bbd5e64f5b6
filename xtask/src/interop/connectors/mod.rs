//! Kasen's own connectors against real servers.

mod capture;
pub mod debezium;
pub mod extension;
pub mod objects;
mod pipeline;
mod polling;
pub mod queues;
mod sink;
mod types;

use std::fmt::Debug;
use std::ops::Deref;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Session;
use super::expect::{eventually, same};
use crate::broker::Broker;
use crate::connectors::{Site, merged};
use crate::servers::{Database, Mysql, PASSWORD, Postgres, Server, USER};

/// One node, which may read the servers' certificates.
struct Lab {
    node: Broker,
    site: Site,
}

impl Deref for Lab {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Lab {
    fn start(session: &mut Session) -> Result<Lab> {
        let roots =
            format!("{},{}", std::env::temp_dir().display(), crate::workspace::cache("scratch").display());
        let node = Broker::kasen(&session.kasen_binary()?, &[("connect.secret.roots", &roots)])?.start()?;
        Ok(Lab { site: Site::of(&node)?, node })
    }

    fn crash(&mut self) -> Result<()> {
        self.node.spawn().and_then(|_| self.node.wait_until_ready())
    }

    /// A failure says how the tasks are.
    fn expect<A: Debug + PartialEq<B>, B: Debug + Clone>(
        &self,
        mut look: impl FnMut() -> Result<A>,
        expected: B,
    ) -> Result<()> {
        eventually(|| same(look()?, expected.clone()))
            .with_context(|| format!("failing tasks: {:?}", self.api.failures().map(|it| it.to_string())))
    }

    fn expect_failure(&self, name: &str, words: &[&str]) -> Result<()> {
        eventually(|| mentions(&self.api.failures()?[name].to_string(), words))
    }

    fn expect_refusal(&self, config: Value, words: &[&str]) -> Result<()> {
        match self.api.put("refused", config) {
            Ok(()) => bail!("it was accepted, and should have been refused for {words:?}"),
            Err(refusal) => mentions(&refusal.to_string(), words),
        }
    }

    /// Runs one check, and removes its connectors.
    fn check(&mut self, session: &mut Session, name: &str, work: impl FnOnce(&mut Lab) -> Result<()>) {
        if name.contains(&session.only) {
            let outcome = work(self);
            let names = self.api.call(reqwest::Method::GET, "/connectors", Value::Null);
            let cleared = names.and_then(|it| {
                it.as_array()
                    .into_iter()
                    .flatten()
                    .try_for_each(|it| self.api.delete(it.as_str().unwrap_or_default()))
            });
            session.record(name, outcome.and(cleared));
        }
    }
}

fn mentions(text: &str, words: &[&str]) -> Result<()> {
    ensure!(
        words.iter().all(|it| text.contains(it)) && !text.contains(PASSWORD),
        "expected {words:?} and no password in {text}"
    );
    Ok(())
}

fn bare_json() -> Value {
    json!({ "key.converter.schemas.enable": false, "value.converter.schemas.enable": false })
}

/// The settings that show the server's client certificate.
fn certified(server: &Server) -> Value {
    json!({ "ssl.certificate.location": server.client_identity, "ssl.key.location": server.client_identity })
}

/// The topics begin with `name`, and so does the slot.
fn capture_of(database: &dyn Database, name: &str, tables: &str) -> Value {
    let mut config = merged(
        database.capture(),
        json!({
            "topic.prefix": name,
            "table.include.list": format!(r".*\.({tables})"),
            "heartbeat.interval.ms": "200",
        }),
    );
    if config.get("plugin.name").is_some() {
        config["slot.name"] = name.into();
    }
    config
}

fn jdbc(database: &dyn Database, class: &str) -> Value {
    json!({
        "connector.class": class,
        "connection.url": database.jdbc_url(),
        "connection.user": USER,
        "connection.password": PASSWORD,
    })
}

/// Keeps a table the same as the one whose events the topic has.
fn mirror_into(database: &dyn Database, topic: &str, table: &str) -> Value {
    let rules = json!({
        "insert.mode": "upsert",
        "pk.mode": "record_key",
        "delete.enabled": true,
        "auto.create": true,
        "auto.evolve": true,
    });
    merged(
        merged(jdbc(database, "JdbcSinkConnector"), rules),
        json!({ "topics": topic, "table.name.format": table }),
    )
}

pub fn databases(session: &mut Session) -> Result<()> {
    let (mut lab, mut postgres) = (Lab::start(session)?, Postgres::start()?);
    let mut others = vec![("mariadb", Mysql::mariadb()?)];
    others.extend(
        (session.full || session.only.contains("mysql"))
            .then(Mysql::original)
            .transpose()?
            .map(|it| ("mysql", it)),
    );
    types::of_postgres(session, &mut lab, &postgres, &others[0].1);
    capture::of_postgres(session, &mut lab, &postgres);
    for (name, database) in &others {
        types::of_mysql(session, &mut lab, name, database, &postgres);
        capture::of_mysql(session, &mut lab, name, database);
    }
    let all = others.iter().map(|(name, it)| (*name, it as &dyn Database));
    for (name, database) in all.chain([("postgres", &postgres as &dyn Database)]) {
        lab.check(
            session,
            &format!("{name}: TLS is checked, and a bad login is refused by its setting"),
            |lab| capture::logins(lab, name, database),
        );
        lab.check(
            session,
            &format!("{name}: a client certificate is shown, and a missing one is named"),
            |lab| capture::client_certificates(lab, name, database),
        );
        lab.check(session, &format!("{name}: an unfinished snapshot leaves no deleted row behind"), |lab| {
            capture::interrupted_snapshot(lab, name, database)
        });
        polling::run(session, &mut lab, name, database);
        sink::run(session, &mut lab, name, database);
    }
    drop(lab);
    pipeline::run(session, "postgres to mariadb", &mut postgres, &mut others[0].1);
    // Without MySQL, MariaDB stands in for it.
    for (name, database) in others.iter_mut().rev().take(if session.full { 2 } else { 1 }) {
        pipeline::run(session, &format!("{name} to postgres"), database, &mut postgres);
    }
    Ok(())
}
