//! Every advertised API as an anonymous, a denied and an allowed caller. The rows are in
//! `interop/permissions`, and `cargo xtask interop permissions` holds Apache Kafka to them too.

use kasen_permissions::{Listeners, Table};

use crate::harness::{Cluster, ClusterBuilder, reserve_port};

const BROKER: i32 = 1;

fn obeys_the_table(nodes: ClusterBuilder, controller: i32) {
    let settings = kasen_permissions::settings();
    let mut cluster = settings.iter().fold(nodes, |nodes, (key, value)| nodes.set(key, value)).build();
    let login_port = reserve_port();
    let listeners = Listeners {
        with_login: ([127, 0, 0, 1], login_port.number).into(),
        without_login: cluster[BROKER].address().parse().unwrap(),
        controller: cluster[controller].controller_address().parse().unwrap(),
    };
    let mut bound = format!("PLAINTEXT://{},LOGIN://{}", listeners.without_login, listeners.with_login);
    if controller == BROKER {
        bound += &format!(",CONTROLLER://{}", listeners.controller);
    }
    cluster[BROKER].set("listeners", &bound);
    cluster[BROKER].set("advertised.listeners", &bound);
    cluster.restart_all(&cluster.ids());

    let mut table = Table::set_up(listeners).unwrap();
    table.check_coverage().unwrap();
    let mut failures = Vec::new();
    table.run("", |api, outcome| failures.extend(outcome.err().map(|error| format!("{api}: {error:#}"))));
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn every_advertised_api_has_a_row_and_obeys_it() {
    obeys_the_table(Cluster::builder().combined(&[BROKER]), BROKER);
}

#[test]
fn the_rows_hold_when_admin_requests_travel_to_another_node() {
    obeys_the_table(Cluster::builder().brokers(&[BROKER]).controllers(&[2]), 2);
}
