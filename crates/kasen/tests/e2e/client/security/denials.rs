//! A missing permission is reported with its resource, and work goes on once it is granted.

use Operation::{Describe, Read, Write};
use ResourceType::{Group, Topic, TransactionalId};
use kasen_client::TransactionError;

use super::*;

#[tokio::test]
async fn a_producer_fails_just_the_records_that_are_denied() {
    let cluster = Guarded::start(&[]).await;
    let producer = producer(&cluster.alice(), |_| {});
    assert_denied(&deliver(&producer, 0).await.unwrap_err(), &["topic orders", "ACL"]);
    cluster.allow(Describe, Topic, TOPIC).await;
    for number in [1, 3] {
        assert_denied(&deliver(&producer, number).await.unwrap_err(), &["orders-0"]);
        assert_denied(&producer.flush().await.unwrap_err(), &["orders-0"]);
        cluster.allow(Write, Topic, TOPIC).await;
        deliver(&producer, number + 1).await.unwrap();
        cluster.revoke(Write, Topic, TOPIC).await;
    }
    assert_eq!(cluster.stored().await, [2, 4]);
}

#[tokio::test]
async fn a_transaction_with_anything_denied_is_rejected_whole() {
    for version in VERSIONS {
        let cluster = Guarded::start(&[]).await;
        let client = cluster.alice();
        let error = TransactionalProducer::start(&client, transactional_config(version)).await.unwrap_err();
        assert_denied(&error, &["transactional id till"]);
        cluster.allow(Write, TransactionalId, TILL).await;
        cluster.allow(Describe, Topic, TOPIC).await;
        let mut producer = transactional(&client, version, |_| {}).await;

        let lacking = [
            (Write, Topic, TOPIC, "orders-0"),
            (Read, Group, GROUP, "group billing"),
            (Read, Topic, TOPIC, "orders-0"),
        ];
        for (operation, kind, name, mention) in lacking {
            let mut transaction = written(&mut producer, 1, 0..2).await;
            if operation == Read {
                transaction.add_offsets(progress_to(7)).unwrap();
            }
            let Err(TransactionError::Rejected(error)) = transaction.commit().await else {
                panic!("{operation} {name}")
            };
            assert_denied(&error, &[mention]);
            cluster.allow(operation, kind, name).await;
        }
        let mut transaction = written(&mut producer, 1, 2..4).await;
        transaction.add_offsets(progress_to(1)).unwrap();
        transaction.commit().await.unwrap();
        assert_eq!((cluster.stored().await, stable_offset(&cluster.client).await), (vec![2, 3], 1));

        let mut transaction = stored(&mut producer, 1, 4..5).await;
        cluster.revoke(Write, TransactionalId, TILL).await;
        let Err(TransactionError::Fatal(error)) = transaction.commit().await else {
            panic!("it was not fatal")
        };
        assert_denied(&error, &["transactional id till"]);
    }
}

/// Polls past the errors of requests that were made before a permission was granted.
async fn read_again(consumer: &mut Consumer, count: usize) -> Vec<i64> {
    let (mut records, patience) = (Vec::new(), Patience::new());
    while records.len() < count {
        patience.check("reading goes on");
        records.extend(
            consumer.poll(BRIEFLY).await.inspect_err(|error| assert_denied(error, &[])).unwrap_or_default(),
        );
    }
    numbers(&records)
}

async fn await_denial(consumer: &mut Consumer, mention: &str) {
    let patience = Patience::new();
    loop {
        let error = poll_error(consumer).await;
        assert_denied(&error, &[]);
        if error.to_string().contains(mention) {
            return;
        }
        patience.check(&format!("{mention} is denied, and not {error}"));
    }
}

#[tokio::test]
async fn a_member_is_told_of_each_permission_that_it_lacks_and_skips_no_record() {
    for protocol in PROTOCOLS {
        let cluster = Guarded::start(&[]).await;
        fill(&cluster.client, 0, 0..3).await;
        cluster.allow(Read, Group, GROUP).await;
        let mut member = member_of(&cluster.alice(), protocol, |_| {});
        assert_denied(&poll_error(&mut member).await, &["topic orders"]);
        cluster.allow(Describe, Topic, TOPIC).await;
        await_denial(&mut member, "orders-0").await;
        cluster.allow(Read, Topic, TOPIC).await;
        assert_eq!(read_again(&mut member, 3).await, [0, 1, 2]);
        member.commit().await.unwrap();

        cluster.revoke(Read, Group, GROUP).await;
        await_denial(&mut member, "group billing").await;
        assert_eq!(member.assignment(), []);
        fill(&cluster.client, 0, 3..5).await;
        cluster.allow(Read, Group, GROUP).await;
        assert_eq!(read_again(&mut member, 2).await, [3, 4]);
    }
}

#[tokio::test]
async fn a_classic_member_that_may_not_see_its_topic_says_so_and_leaves_the_group_alone() {
    let cluster = Guarded::start(&[]).await;
    cluster.allow(Read, Group, GROUP).await;
    let mut leader = member_of(&cluster.client, GroupProtocol::Classic, |_| {});
    settle([&mut leader], [1]).await;
    let proxy = Proxy::start(&cluster.node).await;
    let mut member = member_of(&logging_in(&proxy.address(), plain("alice")), GroupProtocol::Classic, |_| {});
    for _ in 0..2 {
        assert_denied(&poll_error(&mut member).await, &["topic orders"]);
    }
    assert_eq!(count(&proxy, ApiKey::JoinGroup), 0);
}

#[tokio::test]
async fn a_commit_that_is_denied_fails() {
    let cluster = Guarded::start(&[]).await;
    fill(&cluster.client, 0, 0..1).await;
    cluster.allow(Read, Topic, TOPIC).await;
    cluster.allow(Describe, Group, GROUP).await;
    let mut reader = consumer(&cluster.alice(), |config| config.group_id = Some(GROUP.into()));
    reader.assign([partition(0)]).unwrap();
    read(&mut reader, 1).await;
    assert_denied(&reader.commit().await.unwrap_err(), &["group billing"]);
    assert_denied(&reader.close().await.unwrap_err(), &["group billing"]);
}
