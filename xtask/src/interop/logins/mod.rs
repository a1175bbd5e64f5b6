//! Other people's clients log in by each mechanism, and are refused with bad credentials.

mod cases;
mod drivers;
mod issuer;
mod jks;
mod kcat;
mod kdc;
mod mishaps;
mod node;
mod own;
mod spelling;
mod stores;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use self::cases::{CASES, Client};
use self::drivers::Driver;
use self::issuer::Issuer;
use self::kdc::Kdc;
use self::node::Node;
use self::stores::Stores;
use self::tools::Tools;
use super::Session;
use super::expect::now_ms;
use crate::broker::Program;
use crate::toolchains;

const PACKAGES: &[&str] =
    &["krb5-kdc", "krb5-admin-server", "krb5-user", "kcat", "libsasl2-modules-gssapi-mit"];

const BROKER_PRINCIPAL: &str = "kafka/127.0.0.1";
/// It becomes a user by a `RULE`.
const KEYTAB_PRINCIPAL: &str = "Keytab/batch";
/// It becomes a user by `DEFAULT`.
const TICKET_PRINCIPAL: &str = "ticket-user";

/// Those who vouch for clients.
struct Authorities {
    stores: Stores,
    issuer: Arc<Issuer>,
    kdc: Kdc,
    /// It has the same realm and principals, but other keys.
    impostor: Kdc,
    expiring_tickets: PathBuf,
    tickets_refused_from_ms: i64,
}

impl Authorities {
    fn start() -> Result<Self> {
        let lasting = [TICKET_PRINCIPAL, KEYTAB_PRINCIPAL, BROKER_PRINCIPAL, "other/127.0.0.1"];
        let principals = [&lasting.map(|name| (name, Duration::from_hours(8)))[..], &[own::NODES]].concat();
        let (kdc, impostor) = (Kdc::start(&principals)?, Kdc::start(&principals)?);
        let (expiring_tickets, tickets_refused_from_ms) =
            kdc.expiring_tickets(TICKET_PRINCIPAL, BROKER_PRINCIPAL)?;
        let (stores, issuer) = (Stores::make()?, Issuer::start()?);
        Ok(Self { stores, issuer, kdc, impostor, expiring_tickets, tickets_refused_from_ms })
    }

    fn expired_tickets(&self) -> Result<PathBuf> {
        thread::sleep(Duration::from_millis(
            (self.tickets_refused_from_ms - now_ms()?).try_into().unwrap_or(0),
        ));
        Ok(self.expiring_tickets.clone())
    }
}

pub fn run(session: &mut Session) -> Result<()> {
    toolchains::debian_packages(PACKAGES)?;
    let binary = session.kasen_binary()?;
    let mut java = Driver::java()?;
    let mut confluent = Driver::python(Client::Confluent, "current", "logins_confluent.py")?;
    let mut legacy = Driver::python(Client::Legacy, "legacy", "logins_legacy.py")?;
    let authorities = Authorities::start()?;

    session.each_product(|session, program| {
        let mut peers = None;
        if let Program::Kasen { .. } = program {
            // Started early, so that their first tickets run out during the other checks.
            peers = Some(own::Peers::start(program, &authorities));
            let outcome = jks::convert(&binary, &authorities.stores);
            session.record("a JKS store is refused with a command that converts it", outcome);
        }
        let mut node = Node::start(program, &authorities)?;
        Tools { java: &mut java, node: &node }.admit_users()?;

        for client in Client::ALL {
            for case in CASES.iter().filter(|case| client.tries(case, node.broker.name)) {
                let name = format!("{} {}", client.name(), case.name());
                if name.contains(&session.only) {
                    let outcome = match client {
                        Client::Java => java.attempt(&node, case),
                        Client::Confluent => confluent.attempt(&node, case),
                        Client::Legacy => legacy.attempt(&node, case),
                        Client::Kcat => kcat::attempt(&node, case),
                        Client::Kasen => own::attempt(&binary, &node, case),
                    };
                    session.record(&name, outcome.and_then(|outcome| case.judge(client, outcome)));
                }
            }
        }
        for (name, check) in tools::CHECKS {
            session.record(name, check(&mut Tools { java: &mut java, node: &node }));
        }
        if let Program::Kasen { .. } = program {
            for (name, check) in mishaps::CHECKS {
                session.record(name, check(&binary, &node));
            }
        }
        session.record("the node survives", node.broker.process()?.ensure_running());
        if let Some(peers) = peers {
            let outcome = peers.and_then(|peers| peers.outlive_their_tickets(&binary));
            session.record("nodes log in to each other by Kerberos, and renew their tickets", outcome);
        }
        Ok(())
    })
}
