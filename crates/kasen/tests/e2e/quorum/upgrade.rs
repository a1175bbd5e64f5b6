//! Upgrading a cluster from an earlier `kasen.version`, one node at a time.

use kasen_wire::ErrorCode;
use kasen_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kasen_wire::messages::{InitProducerIdRequest, OffsetFetchRequest};

use super::*;
use crate::configs::{SET, alteration, assert_setting};
use crate::controller::features::{FULL_LEVELS, levels};
use crate::security::{AUTHORIZER, acls, users};
use crate::transactions::{Protocol, Txn, committed_values};

/// Three stopped nodes as the release with that level left them: `orders` has three records on all of them.
/// At level 2 the group `billing` has read two, and at level 3 it has a session timeout of its own.
fn released_cluster(level: i16) -> Cluster {
    let cluster = Cluster::builder()
        .combined(&[1, 2, 3])
        .set("log.retention.ms", "-1")
        .set("offsets.retention.minutes", &i32::MAX.to_string())
        .set("transaction.state.log.num.partitions", "1")
        .build();
    let stored =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/e2e/quorum/cluster-at-level-{level}"));
    for id in cluster.ids() {
        copy_directory(&stored.join(id.to_string()), cluster[id].data_dir());
    }
    cluster
}

/// Of `orders`, as a restart of the node leaves it.
fn checkpoint_version(node: &mut Node) -> u8 {
    node.stop();
    let files = std::fs::read_dir(node.data_dir().join("orders-0")).unwrap().map(|file| file.unwrap().path());
    let checkpoints =
        Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "checkpoint")));
    let version = std::fs::read(&checkpoints[0]).unwrap()[5];
    node.restart();
    version
}

#[test]
fn nothing_new_is_stored_until_the_last_node_is_upgraded() {
    let mut cluster = released_cluster(2);
    cluster.restart_all(&[1, 2]);
    assert_eq!(cluster.produce("orders", 0, &["four"]), 3);
    let init = InitProducerIdRequest {
        transactional_id: Some("early".into()),
        transaction_timeout_ms: 1000,
        ..Default::default()
    };
    assert!(cluster.call(4, &init).error_code.is_error());
    let change = alteration(&[((32, "billing"), &[("consumer.session.timeout.ms", SET, Some("50000"))])]);
    assert_eq!(cluster.call(1, &change).responses[0].error_code, ErrorCode::UNSUPPORTED_VERSION);
    assert_eq!(levels(&mut cluster.connect()), [2, 0, 0]);
    // The older binary must be able to open the logs again.
    assert_eq!(checkpoint_version(&mut cluster[1]), 2);

    cluster.restart(3);
    for id in cluster.ids() {
        eventually("the levels rise", || levels(&mut cluster[id].connect()) == FULL_LEVELS);
    }
    assert_eq!(cluster.call(1, &change).responses[0].error_code, ErrorCode::NONE);
    assert_eq!(cluster.produce("orders", 0, &["plain"]), 4);
    cluster.wait_for_same_logs("orders", 0);
    assert_eq!(checkpoint_version(&mut cluster[1]), 3);
    let mut transaction = Txn::init(&cluster, "late", Protocol::V2);
    transaction.send(&cluster, "orders", 0, &["five"]);
    transaction.commit(&cluster);
    assert_eq!(committed_values(&cluster, "orders", 0), ["one", "two", "three", "four", "plain", "five"]);

    let orders = OffsetFetchRequestTopic { name: "orders".into(), partition_indexes: vec![0] };
    let request =
        OffsetFetchRequest { group_id: "billing".into(), topics: Some(vec![orders]), ..Default::default() };
    eventually("the group has its offset", || {
        let found = cluster[cluster.leader("__consumer_offsets", 0)].connect().call(5, &request).topics;
        found.iter().flat_map(|topic| &topic.partitions).any(|partition| partition.committed_offset == 2)
    });
}

#[test]
fn acls_and_users_wait_for_the_last_node_of_level_3() {
    let mut cluster = released_cluster(3);
    for id in cluster.ids() {
        cluster[id].set(AUTHORIZER.0, AUTHORIZER.1);
        cluster[id].set("super.users", "User:ANONYMOUS");
    }
    cluster[1].set("sasl.scram.initial.users", "SCRAM-SHA-512=[name=first,password=secret]");
    cluster.restart_all(&[1, 2]);
    let (mut admin, acl) = (cluster[1].connect(), ["Allow User:alice * Read Topic Literal orders"]);
    assert_eq!(acls::try_create(&mut admin, &acl), [ErrorCode::UNSUPPORTED_VERSION]);
    assert_eq!(users::try_set_password(&mut admin, "alice", "secret"), ErrorCode::UNSUPPORTED_VERSION);
    assert_eq!(levels(&mut admin), [3, 2, 1]);
    assert_eq!(cluster.produce("orders", 0, &["four"]), 3);

    cluster.restart(3);
    eventually("the first user is stored", || users::describe(&mut admin, &[]) == ["first [(2, 4096)]"]);
    assert_eq!(levels(&mut admin), FULL_LEVELS);
    assert_eq!(acls::try_create(&mut admin, &acl), [ErrorCode::NONE]);
    assert_setting(&mut admin, (32, "billing"), "consumer.session.timeout.ms", "50000", 8);
    assert_eq!(cluster.read_values("orders", 0), ["one", "two", "three", "four"]);
}
