//! The permission table against Apache Kafka. `cargo test` holds Kasen to the same rows.

use anyhow::Result;
use kasen_permissions::{Listeners, Table};

use super::Session;
use crate::broker::{Broker, Program};
use crate::host::Host;
use crate::jvm::SHORT_LIVED;

pub fn run(session: &mut Session) -> Result<()> {
    let host = Host::on_loopback()?;
    // Kafka has no use for the HTTP port.
    let listeners =
        Listeners { with_login: host.http, without_login: host.clients, controller: host.controller };
    let for_clients = format!("PLAINTEXT://{},LOGIN://{}", listeners.without_login, listeners.with_login);
    let all = format!("{for_clients},CONTROLLER://{}", listeners.controller);
    let table_settings = kasen_permissions::settings();
    let mut settings = vec![("listeners", &*all), ("advertised.listeners", &*for_clients)];
    settings.extend(table_settings.iter().map(|(key, value)| (*key, &**value)));

    let program = Program::Kafka { jvm_flags: SHORT_LIVED };
    let _kafka = Broker::prepare(program, 1, host, &[listeners.controller], &settings)?.start()?;
    let only = session.only.clone();
    Table::set_up(listeners)?
        .run(&only, |api, outcome| session.record(&format!("Kafka obeys the rows for {api}"), outcome));
    Ok(())
}
