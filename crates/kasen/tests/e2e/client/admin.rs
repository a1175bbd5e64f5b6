use std::collections::BTreeMap;

use kasen_client::{
    ConfigChange, ConfigSource, Error, ErrorCode, NodeId, Offset, OffsetSpec, Resource, Timestamp,
};

use super::*;
use crate::harness::{assert_mentions, reserve_port};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: kasen_client::Result<T>, code: ErrorCode) {
    assert!(matches!(&result, Err(Error::Broker { code: found, .. }) if *found == code), "{result:?}");
}

#[tokio::test]
async fn a_topic_lives_grows_and_dies() {
    let (_node, client) = cluster(2).await;
    let admin = Admin::new(&client);
    assert_refused(admin.create_topic(&NewTopic::new(TOPIC)).await, ErrorCode::TOPIC_ALREADY_EXISTS);
    let copied = NewTopic::new("copied").replication_factor(3);
    assert_refused(admin.create_topic(&copied).await, ErrorCode::INVALID_REPLICATION_FACTOR);

    admin.add_partitions(TOPIC, 3).await.unwrap();
    let topic = admin.describe_topic(TOPIC).await.unwrap();
    let last = &topic.partitions[2];
    assert_eq!(
        (&last.partition, last.leader, &*last.in_sync),
        (&partition(2), Some(NodeId(1)), &[NodeId(1)][..])
    );
    assert_eq!(admin.list_topics().await.unwrap(), [topic]);

    admin.delete_topic(TOPIC).await.unwrap();
    assert_refused(admin.describe_topic(TOPIC).await, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(admin.list_topics().await.unwrap(), []);
}

#[tokio::test]
async fn settings_change_at_every_level_and_name_their_source() {
    let (_node, client) = cluster(1).await;
    let admin = Admin::new(&client);
    let (topic, broker) = (Resource::Topic(TOPIC.into()), Resource::Broker(NodeId(1)));
    let steps = [
        (&Resource::Cluster, ConfigChange::set("log.retention.ms", "1000"), "1000", ConfigSource::Cluster),
        (&broker, ConfigChange::set("log.retention.ms", "2000"), "2000", ConfigSource::Broker),
        (&topic, ConfigChange::set("retention.ms", "3000"), "3000", ConfigSource::Topic),
        (&topic, ConfigChange::delete("retention.ms"), "2000", ConfigSource::Broker),
    ];
    for (resource, change, value, source) in steps {
        admin.alter_config(resource, &[change]).await.unwrap();
        let entries = admin.describe_config(&topic).await.unwrap();
        let entry = entries.iter().find(|entry| entry.key == "retention.ms").unwrap();
        assert_eq!((entry.value.as_deref(), entry.source), (Some(value), source));
    }
    assert!(
        admin
            .describe_config(&broker)
            .await
            .unwrap()
            .iter()
            .any(|entry| entry.key == "node.id" && entry.read_only)
    );
    assert_refused(
        admin.alter_config(&topic, &[ConfigChange::set("retention.ms", "soon")]).await,
        ErrorCode::INVALID_CONFIG,
    );
}

#[tokio::test]
async fn offsets_are_found_by_end_and_by_time_and_records_deleted() {
    let (_node, client) = cluster(1).await;
    let admin = Admin::new(&client);
    let producer = producer(&client, |_| {});
    for time in [100, 200, 300] {
        producer.send(Record::new(TOPIC).timestamp(Timestamp(time))).await.unwrap();
    }
    producer.close().await.unwrap();
    assert_eq!(admin.delete_records(&partition(0), Offset(1)).await.unwrap(), Offset(1));
    assert_refused(admin.delete_records(&partition(0), Offset(9)).await, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert!(matches!(admin.delete_records(&partition(0), Offset(-1)).await, Err(Error::Usage(_))));

    let at = |time| OffsetSpec::Time(Timestamp(time));
    for (spec, offset) in
        [(OffsetSpec::Earliest, Some(1)), (OffsetSpec::Latest, Some(3)), (at(201), Some(2)), (at(301), None)]
    {
        let found = admin.list_offsets(&[partition(0)], spec).await.unwrap();
        assert_eq!(found.get(&partition(0)).map(|offset| offset.0), offset, "{spec:?}");
    }
    assert_refused(
        admin.list_offsets(&[partition(1)], OffsetSpec::Latest).await,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    );
}

#[tokio::test]
async fn a_group_can_be_changed_only_once_its_members_have_gone() {
    let (_node, client) = cluster(2).await;
    let admin = Admin::new(&client);
    let mut member = consumer(&client, |config| config.group_id = Some("billing".into()));
    member.subscribe([TOPIC]).unwrap();
    member.poll(DEADLINE).await.unwrap();

    let group = admin.describe_group("billing").await.unwrap();
    assert_eq!((&*group.state, &*group.protocol), ("Stable", "range"));
    assert_eq!(
        (&*group.members[0].client_id, &group.members[0].assignment),
        ("kasen-client", &member.assignment())
    );
    assert_eq!(admin.list_groups().await.unwrap()[0].id, "billing");
    let offsets = BTreeMap::from([(partition(0), Offset(7)), (partition(1), Offset(8))]);
    assert_refused(admin.alter_group_offsets("billing", &offsets).await, ErrorCode::NON_EMPTY_GROUP);
    assert_refused(
        admin.delete_group_offsets("billing", &[partition(0)]).await,
        ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
    );
    assert_refused(admin.delete_group("billing").await, ErrorCode::NON_EMPTY_GROUP);

    member.close().await.unwrap();
    admin.alter_group_offsets("billing", &offsets).await.unwrap();
    admin.delete_group_offsets("billing", &[partition(0)]).await.unwrap();
    assert_eq!(admin.group_offsets("billing").await.unwrap(), BTreeMap::from([(partition(1), Offset(8))]));
    admin.delete_group("billing").await.unwrap();
    assert_refused(admin.describe_group("billing").await, ErrorCode::GROUP_ID_NOT_FOUND);
}

#[tokio::test]
async fn the_cluster_its_disks_and_its_quorum_are_described() {
    let (node, client) = cluster(1).await;
    fill(&client, 0, 0..1).await;
    let admin = Admin::new(&client);
    let broker = admin.describe_cluster().await.unwrap().brokers.remove(0);
    assert_eq!((broker.id, broker.port), (NodeId(1), node.port()));

    let dir = admin.describe_log_dirs(broker.id).await.unwrap().remove(0);
    assert_eq!(std::path::Path::new(&dir.path), node.data_dir());
    assert!(dir.partition_bytes[&partition(0)] > 0 && dir.usable_bytes.is_some());

    let quorum = admin.describe_quorum().await.unwrap();
    assert_eq!((quorum.leader, quorum.voters[0].id), (broker.id, broker.id));
}

#[tokio::test]
async fn a_dead_bootstrap_server_is_passed_over_or_named() {
    let (node, _) = cluster(1).await;
    let port = reserve_port();
    let dead = format!("127.0.0.1:{}", port.number);
    for _ in 0..8 {
        client_of(&format!("{dead}, PLAINTEXT://{}", node.address()), |_| {}).connect().await.unwrap();
    }
    assert_mentions(&client_of(&dead, |_| {}).connect().await.unwrap_err().to_string(), &[&dead]);
    let admin = Admin::new(&client_of(&dead, |config| config.api_timeout = BRIEFLY));
    assert_mentions(&admin.list_topics().await.unwrap_err().to_string(), &["default.api.timeout.ms"]);
}
