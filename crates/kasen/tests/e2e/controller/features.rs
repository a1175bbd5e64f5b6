//! The cluster-wide feature levels, and the topic that comes with transactions.

use kasen_wire::ErrorCode;
use kasen_wire::messages::update_features_request::FeatureUpdateKey;
use kasen_wire::messages::{
    ApiVersionsRequest, ApiVersionsResponse, UpdateFeaturesRequest, UpdateFeaturesResponse,
};

use super::*;
use crate::configs::{FROM_TOPIC, assert_setting};

const FEATURES: [&str; 3] = ["kasen.version", "transaction.version", "group.version"];
pub const FULL_LEVELS: [i16; 3] = [6, 2, 1];
const TRANSACTIONS: &str = "__transaction_state";

const UPGRADE: i8 = 1;
const SAFE_DOWNGRADE: i8 = 2;

fn versions(connection: &mut Connection, version: i16) -> ApiVersionsResponse {
    let (client_software_name, client_software_version) = ("test".into(), "1".into());
    connection.call(
        version,
        &ApiVersionsRequest { client_software_name, client_software_version, ..Default::default() },
    )
}

/// In the order of `FEATURES`.
pub fn levels(connection: &mut Connection) -> [i16; 3] {
    let finalized = versions(connection, 4).finalized_features;
    FEATURES.map(|name| finalized.iter().find(|it| it.name == name).map_or(0, |it| it.max_version_level))
}

fn update(
    connection: &mut Connection,
    feature: &str,
    level: i16,
    upgrade_type: i8,
) -> UpdateFeaturesResponse {
    let key = FeatureUpdateKey {
        feature: feature.into(),
        max_version_level: level,
        upgrade_type,
        ..Default::default()
    };
    connection.call(2, &UpdateFeaturesRequest { feature_updates: vec![key], ..Default::default() })
}

#[test]
fn every_node_shows_the_levels_and_none_lets_them_pass_what_the_nodes_support() {
    let cluster = with_brokers(&[1, 2]).start();
    for address in [cluster[1].address(), cluster[2].address(), cluster[CONTROLLER].controller_address()] {
        let mut connection = Connection::open(&address);
        for (level, reason) in [(1, "node 100 supports levels 2 to 6"), (7, "2 to 6"), (2, "never lowered")] {
            let refused = update(&mut connection, "kasen.version", level, SAFE_DOWNGRADE);
            assert_eq!(refused.error_code, ErrorCode::INVALID_UPDATE_VERSION);
            assert_mentions(&refused.error_message.unwrap(), &[reason]);
        }
        assert_eq!(levels(&mut connection), FULL_LEVELS);
    }
}

#[test]
fn older_clients_see_every_finalized_level_but_no_range_from_0() {
    let node = Node::start();
    for (version, ranges) in [(3, &[(2, 6)][..]), (4, &[(2, 6), (0, 2), (0, 1)])] {
        let shown = versions(&mut node.connect(), version);
        assert_eq!(
            Vec::from_iter(shown.supported_features.iter().map(|it| (it.min_version, it.max_version))),
            ranges
        );
        assert!(shown.finalized_features.len() == FEATURES.len() && shown.finalized_features_epoch >= 0);
    }
}

#[test]
fn a_level_that_was_lowered_stays_low_until_it_is_raised() {
    let mut node = Node::start();
    let mut connection = node.connect();
    let epoch = versions(&mut connection, 4).finalized_features_epoch;
    assert_eq!(
        update(&mut connection, "group.version", 0, UPGRADE).error_code,
        ErrorCode::INVALID_UPDATE_VERSION
    );
    for (feature, level) in [("transaction.version", 1), ("group.version", 0)] {
        assert_eq!(update(&mut connection, feature, level, SAFE_DOWNGRADE).error_code, ErrorCode::NONE);
    }
    assert!(versions(&mut connection, 4).finalized_features_epoch > epoch);

    node.restart();
    let mut connection = node.connect();
    assert_eq!(levels(&mut connection), [6, 1, 0]);
    assert_eq!(update(&mut connection, "transaction.version", 2, UPGRADE).error_code, ErrorCode::NONE);
    assert_eq!(levels(&mut connection), [6, 2, 0]);
}

#[test]
fn the_transactions_topic_grows_with_the_cluster_to_what_its_brokers_ask_for() {
    for (factor, replicas) in [(None, &[1, 2, 3][..]), (Some("2"), &[1, 2])] {
        let mut builder = with_brokers(&[1]).set("transaction.state.log.num.partitions", "1");
        if let Some(factor) = factor {
            builder = builder.set_on(1, "transaction.state.log.replication.factor", factor);
        }
        let mut cluster = builder.start();
        assert_eq!(cluster.call(12, &asking_for(TRANSACTIONS, true)).topics[0].error_code, ErrorCode::NONE);
        for (key, value) in [("cleanup.policy", "compact"), ("min.insync.replicas", "2")] {
            assert_setting(&mut cluster.connect(), (2, TRANSACTIONS), key, value, FROM_TOPIC);
        }
        // The offsets topic shows when the controller has seen to the third broker.
        cluster.create_topic("__consumer_offsets", &[&[1]], &[]);
        for id in [2, 3] {
            cluster.add(id, Roles::Broker).restart();
            cluster.wait_for_isr("__consumer_offsets", 0, &Vec::from_iter(1..=id));
        }
        cluster.wait_for_isr(TRANSACTIONS, 0, replicas);
        assert_eq!(cluster.partition(TRANSACTIONS, 0).replicas.len(), replicas.len());
    }
}
