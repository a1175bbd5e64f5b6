//! What any node takes, and the active controller decides.

use std::collections::BTreeSet;

use kasen_net::Link;
use kasen_wire::messages::{ApiVersionsRequest, DeleteTopicsRequest, InitProducerIdRequest};
use kasen_wire::{ApiKey, ErrorCode};

use super::*;

#[test]
fn a_node_shows_a_change_as_soon_as_it_has_confirmed_it() {
    let cluster = Cluster::builder().combined(&[1, 2]).controllers(&[100]).brokers(&[3]).start();
    for (round, id) in [1, 2, 3].repeat(5).into_iter().enumerate() {
        let (mut connection, name) = (cluster[id].connect(), format!("topic-{round}"));
        connection.create_topic(&name, 1, &[]);
        assert!(connection.partition(&name, 0).is_some(), "node {id}");
        let again = connection.call(7, &creation(&name, 0)).topics.remove(0);
        assert_eq!(again.error_code, ErrorCode::TOPIC_ALREADY_EXISTS);

        let deletion = DeleteTopicsRequest { topic_names: vec![name.clone()], ..Default::default() };
        assert_eq!(connection.call(4, &deletion).responses[0].error_code, ErrorCode::NONE);
        assert!(connection.partition(&name, 0).is_none(), "node {id}");
    }
}

#[test]
fn every_controller_listener_takes_admin_requests_and_no_records() {
    let cluster = Cluster::builder().combined(&[1]).controllers(&[100, 101]).start();
    for id in cluster.controllers() {
        let mut connection = Connection::open(&cluster[id].controller_address());
        let served = connection.call(0, &ApiVersionsRequest::default()).api_keys;
        let serves = |key: ApiKey| served.iter().any(|api| api.api_key == key.code());
        assert!(serves(ApiKey::DescribeQuorum) && !serves(ApiKey::Produce) && !serves(ApiKey::Metadata));
        assert!(
            served.iter().all(|api| ApiKey::from_i16(api.api_key).is_some()),
            "private keys stay private"
        );

        let name = format!("through-{id}");
        connection.create_topic(&name, 1, &[]);
        cluster.produce(&name, 0, &["placed on the one broker"]);
    }
}

#[test]
fn producer_ids_are_unique_across_nodes_and_controllers() {
    let mut cluster = Cluster::start(3);
    let mut ids = BTreeSet::new();
    let mut take_from_all = |cluster: &Cluster| {
        for id in [1, 2, 3].repeat(3) {
            let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
            let response = cluster[id].connect().call(4, &request);
            assert_eq!(response.error_code, ErrorCode::NONE);
            assert!(ids.insert(response.producer_id), "{} was given twice", response.producer_id);
        }
    };
    take_from_all(&cluster);
    let controller = cluster.quorum_leader();
    cluster.kill(controller);
    cluster.restart(controller);
    take_from_all(&cluster);
}

#[tokio::test]
async fn a_private_request_from_a_stranger_or_a_newer_node_is_refused_with_the_reason() {
    const CONTROLLER_REQUEST: i16 = 32001;
    let cluster = Cluster::start(1);
    let call = async |address: String, version, body: &[u8]| {
        let port = address.rsplit(':').next().unwrap().parse().unwrap();
        let mut link = Link::new(kasen_env::Env::os().net, "127.0.0.1", port, 1 << 20);
        let answer = link.call(CONTROLLER_REQUEST, version, body, DEADLINE).await;
        answer.map(|body| String::from_utf8_lossy(&body).into_owned())
    };
    let cases: [(i16, &[u8], &str); 3] =
        [(2, &[], "upgrade the controllers"), (1, &[7; 17], "another cluster"), (1, &[7], "malformed")];
    for (version, body, reason) in cases {
        assert_mentions(&call(cluster[1].controller_address(), version, body).await.unwrap(), &[reason]);
    }
    assert!(call(cluster[1].address(), 1, &[7; 17]).await.is_err(), "a client listener hangs up");
}
