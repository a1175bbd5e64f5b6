//! The client on three nodes, of which one fails, hangs or falls behind.

use kasen_client::{ErrorCode, NodeId, Offset};

use super::*;
use crate::harness::Cluster;

const TWO_IN_SYNC: &[(&str, &str)] = &[("min.insync.replicas", "2")];

/// Whatever ends a wait in these tests, it is not one of the client's timeouts.
fn never_timing_out(bootstrap: &str) -> Client {
    client_of(bootstrap, |config| (config.request_timeout, config.connect_timeout) = (FOR_EVER, FOR_EVER))
}

async fn send(producer: &Producer, numbers: std::ops::Range<i64>) {
    for number in numbers {
        producer.send(Record::new(TOPIC).partition(0).value(&number.to_string())).await.unwrap();
    }
}

#[tokio::test]
async fn records_are_stored_once_and_in_order_while_leaders_die() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], TWO_IN_SYNC);
    let client = client_of(&cluster.bootstrap(), |_| {});
    let producer = producer(&client, |config| config.batch_bytes = 200);
    let mut consumer = consumer(&client, |config| config.offset_reset = OffsetReset::Fail);
    consumer.assign([partition(0)]).unwrap();
    consumer.seek(&partition(0), kasen_client::Position::Beginning).unwrap();

    let mut records = Vec::new();
    for round in 0..2 {
        let leader = cluster.leader(TOPIC, 0);
        send(&producer, round * 1000..(round + 1) * 1000).await;
        // Some are stored, some in flight, and some still queued.
        records.extend(read(&mut consumer, 1).await);
        cluster.kill(leader);
        producer.flush().await.unwrap();
        records.extend(read(&mut consumer, (round as usize + 1) * 1000 - records.len()).await);
        cluster.restart(leader);
        cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    }
    assert_eq!(numbers(&records), Vec::from_iter(0..2000));
    assert_eq!(cluster.read_all(TOPIC, 0).len(), 2000);
}

#[tokio::test]
async fn a_leader_that_hangs_is_left_without_waiting_for_a_timeout() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).short_timeouts().start();
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], TWO_IN_SYNC);
    let leader = cluster.leader(TOPIC, 0);
    // It is also the broker that the client asks for metadata.
    let client = never_timing_out(&cluster[leader].address());
    let (producer, mut consumer) = (producer(&client, |_| {}), consumer(&client, |_| {}));
    consumer.assign([partition(0)]).unwrap();
    send(&producer, 0..5).await;
    assert_eq!(numbers(&read(&mut consumer, 5).await), [0, 1, 2, 3, 4]);

    cluster.pause(leader);
    send(&producer, 5..8).await;
    assert_eq!(numbers(&read(&mut consumer, 3).await), [5, 6, 7]);
    producer.close().await.unwrap();
}

#[tokio::test]
async fn a_broker_that_is_cut_off_does_not_mislead_the_client_for_ever() {
    let cluster = Cluster::builder().combined(&[1, 2, 3]).short_timeouts().cuttable().start();
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], TWO_IN_SYNC);
    let deposed = cluster.leader(TOPIC, 0);
    // Each knows only that broker, which goes on calling itself the leader.
    let producer = producer(&never_timing_out(&cluster[deposed].address()), |_| {});
    let impatient =
        client_of(&cluster[deposed].address(), |config| config.request_timeout = Duration::from_secs(1));
    let mut consumer = consumer(&impatient, |_| {});
    consumer.assign([partition(0)]).unwrap();
    send(&producer, 0..1).await;
    assert_eq!(numbers(&read(&mut consumer, 1).await), [0]);

    cluster.isolate(deposed);
    send(&producer, 1..3).await;
    assert_eq!(numbers(&read(&mut consumer, 2).await), [1, 2]);
    producer.close().await.unwrap();
}

#[tokio::test]
async fn too_few_replicas_are_waited_for_and_named_if_they_stay_away() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic(TOPIC, &[&[1, 2]], TWO_IN_SYNC);
    let client = client_of(&cluster.bootstrap(), |_| {});
    cluster.stop(2);
    cluster.wait_for_isr(TOPIC, 0, &[1]);

    let hasty = producer(&client, |config| config.delivery_timeout = Duration::from_millis(300));
    let patience = Patience::new();
    let error = loop {
        patience.check("a refusal arrives before the timeout");
        send(&hasty, 100..101).await;
        let error = hasty.flush().await.unwrap_err();
        if error.code() == Some(ErrorCode::NOT_ENOUGH_REPLICAS) {
            break error;
        }
    };
    assert!(error.to_string().contains("min.insync.replicas"), "{error}");

    let patient = producer(&client, |_| {});
    send(&patient, 0..2).await;
    cluster.spawn(2);
    patient.close().await.unwrap();
    assert!(cluster.read_values(TOPIC, 0).ends_with(&["0".into(), "1".into()]));
}

#[tokio::test]
async fn a_member_goes_on_committing_as_its_coordinator_moves() {
    let mut cluster = Cluster::builder()
        .combined(&[1, 2, 3])
        .set("offsets.topic.num.partitions", "1")
        .set("group.initial.rebalance.delay.ms", "0")
        .start();
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], TWO_IN_SYNC);
    let client = client_of(&cluster.bootstrap(), |_| {});
    let mut member =
        consumer(&client, |config| (config.group_id, config.auto_commit) = (Some("billing".into()), false));
    member.subscribe([TOPIC]).unwrap();
    fill(&client, 0, 0..3).await;
    read(&mut member, 3).await;
    member.commit().await.unwrap();

    cluster.kill(cluster.leader("__consumer_offsets", 0));
    let committed = async || Admin::new(&client).group_offsets("billing").await.unwrap()[&partition(0)];
    assert_eq!(committed().await, Offset(3));
    fill(&client, 0, 3..5).await;
    assert_eq!(numbers(&read(&mut member, 2).await), [3, 4]);
    member.commit().await.unwrap();
    assert_eq!(committed().await, Offset(5));
}

#[tokio::test]
async fn a_consumer_reads_from_its_rack_for_as_long_as_that_replica_runs() {
    let builder = Cluster::builder().combined(&[1, 2, 3]).rack(1, "a").rack(2, "b").rack(3, "c");
    let selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let mut cluster = builder.set("replica.selector.class", selector).start();
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], TWO_IN_SYNC);
    let client = client_of(&cluster.bootstrap(), |_| {});
    let mut consumer = consumer(&client, |config| config.rack = Some("b".into()));
    consumer.assign([partition(0)]).unwrap();

    // Only serving such a record can make a follower send that much.
    const RECORD_BYTES: usize = 60_000;
    let (producer, patience, mut next) = (producer(&client, |_| {}), Patience::new(), 0);
    loop {
        patience.check("the follower serves a record");
        let before = cluster[2].metric("kasen_sent_bytes_total");
        producer.send(Record::new(TOPIC).value(&format!("{next:0RECORD_BYTES$}"))).await.unwrap();
        assert_eq!(numbers(&read(&mut consumer, 1).await), [next]);
        next += 1;
        if cluster[2].metric("kasen_sent_bytes_total") >= before + RECORD_BYTES {
            break;
        }
    }
    let topic = Admin::new(&client).describe_topic(TOPIC).await.unwrap();
    assert_eq!(topic.partitions[0].leader, Some(NodeId(1)));

    cluster.kill(2);
    fill(&client, 0, next..next + 2).await;
    assert_eq!(numbers(&read(&mut consumer, 2).await), [next, next + 1]);
}
