use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_client::{Acks, Compression, Error, ErrorCode, Header, Offset, Partitioner, Timestamp};

use super::*;
use crate::harness::{assert_mentions, reserve_port};

#[tokio::test]
async fn every_part_of_a_record_survives_every_codec() {
    let (_node, client) = cluster(1).await;
    let mut consumer = consumer(&client, |_| {});
    consumer.assign([partition(0)]).unwrap();
    let headers = [Header::new("trace", "a"), Header { key: "trace".into(), value: None }];
    let long = [0, 255, b'\n'].repeat(1000);
    let at = |millis| Record::new(TOPIC).timestamp(Timestamp(millis));
    let records = [at(5).key("k").value(&long).headers(&headers), at(3).key("").value(""), at(9)];

    for compression in Compression::ALL {
        let producer =
            producer(&client, |config| (config.compression, config.linger) = (compression, DEADLINE));
        let mut deliveries = Vec::new();
        for record in records {
            deliveries.push(producer.send(record).await.unwrap());
        }
        producer.close().await.unwrap();

        let batches = consumer.poll_batches(DEADLINE).await.unwrap();
        assert_eq!(
            Vec::from_iter(batches.iter().map(|it| (it.compression(), it.record_count()))),
            [(compression, 3)]
        );
        for ((sent, delivery), read) in records.iter().zip(deliveries).zip(batches[0].records().unwrap()) {
            let receipt = delivery.await.unwrap();
            assert_eq!(
                (read.key.as_deref(), read.value.as_deref(), &*read.headers),
                (sent.key, sent.value, sent.headers)
            );
            assert_eq!((receipt.offset, receipt.timestamp), (Some(read.offset), read.timestamp));
            assert_eq!(Some(read.timestamp), sent.timestamp);
        }
    }
}

#[tokio::test]
async fn a_batch_lingers_until_it_is_full_or_its_time_is_up() {
    let (_node, client) = cluster(1).await;
    let patient = producer(&client, |config| {
        (config.linger, config.delivery_timeout, config.batch_bytes) = (FOR_EVER, FOR_EVER * 2, 1000);
    });
    let record = Record::new(TOPIC).value(&[7; 600]);
    let first = patient.send(record).await.unwrap();
    let second = patient.send(record).await.unwrap();
    assert_eq!(first.await.unwrap().offset, Some(Offset(0)));

    let prompt = producer(&client, |config| config.linger = BRIEFLY);
    assert_eq!(prompt.send(record).await.unwrap().await.unwrap().offset, Some(Offset(1)));

    patient.flush().await.unwrap();
    assert_eq!(second.await.unwrap().offset, Some(Offset(2)));
}

#[tokio::test]
async fn keys_go_where_java_puts_them_and_null_keys_fill_a_batch_at_a_time() {
    let (_node, client) = cluster(7).await;
    let producer = producer(&client, |config| (config.batch_bytes, config.linger) = (1000, Duration::ZERO));
    // As Java 4.4's producer placed them.
    for (key, expected) in
        [("", 2), ("a", 5), ("ab", 0), ("abc", 4), ("abcd", 5), ("order-17", 6), ("größe-ü", 3)]
    {
        let receipt = producer.send(Record::new(TOPIC).key(key)).await.unwrap().await.unwrap();
        assert_eq!(receipt.partition, expected, "{key:?}");
    }

    let mut deliveries = Vec::new();
    for _ in 0..400 {
        deliveries.push(producer.send(Record::new(TOPIC).value(&[0; 50])).await.unwrap());
    }
    let mut places = Vec::new();
    for delivery in deliveries {
        places.push(delivery.await.unwrap().partition);
    }
    assert!(places.chunk_by(|a, b| a == b).count() <= 40, "{places:?}");
    assert!(BTreeSet::from_iter(&places).len() > 1, "{places:?}");
}

#[tokio::test]
async fn a_partitioner_of_ones_own_places_what_names_no_partition() {
    #[derive(Debug)]
    struct ByLength;
    impl Partitioner for ByLength {
        fn partition(&self, record: &Record<'_>, _: i32) -> Option<i32> {
            Some(record.value?.len() as i32)
        }
    }
    let (_node, client) = cluster(3).await;
    let producer = producer(&client, |config| config.partitioner = Arc::new(ByLength));
    let place = async |record| producer.send(record).await?.await.map(|receipt| receipt.partition);

    assert_eq!(place(Record::new(TOPIC).value("ab")).await.unwrap(), 2);
    assert_eq!(place(Record::new(TOPIC).value("ab").partition(1)).await.unwrap(), 1);
    assert_mentions(&place(Record::new(TOPIC).value("abc")).await.unwrap_err().to_string(), &["from 0 to 2"]);

    Admin::new(&client).add_partitions(TOPIC, 4).await.unwrap();
    assert_eq!(place(Record::new(TOPIC).value("abc")).await.unwrap(), 3);
}

#[tokio::test]
async fn weaker_acks_deliver_without_idempotence() {
    let (_node, client) = cluster(1).await;
    for (acks, value, offset) in [(Acks::Leader, "0", Some(Offset(0))), (Acks::None, "1", None)] {
        let producer = producer(&client, |config| (config.acks, config.idempotent) = (acks, false));
        assert_eq!(
            producer.send(Record::new(TOPIC).value(value)).await.unwrap().await.unwrap().offset,
            offset
        );
    }
    let mut consumer = consumer(&client, |_| {});
    consumer.assign([partition(0)]).unwrap();
    assert_eq!(numbers(&read(&mut consumer, 2).await), [0, 1]);
}

#[tokio::test]
async fn the_receipt_has_the_brokers_time_if_the_topic_says_so() {
    let (_node, client) = cluster(1).await;
    let topic = NewTopic::new("stamped").config("message.timestamp.type", "LogAppendTime");
    Admin::new(&client).create_topic(&topic).await.unwrap();
    let producer = producer(&client, |_| {});
    let receipt = producer.send(Record::new("stamped").timestamp(Timestamp(1))).await.unwrap().await.unwrap();
    let mut consumer = consumer(&client, |_| {});
    consumer.assign([TopicPartition::new("stamped", 0)]).unwrap();
    assert!(receipt.timestamp > Timestamp(1));
    assert_eq!(read(&mut consumer, 1).await[0].timestamp, receipt.timestamp);
}

#[tokio::test]
async fn a_refused_batch_fails_alone_and_is_reported_by_one_flush() {
    let (_node, client) = cluster(1).await;
    Admin::new(&client)
        .create_topic(&NewTopic::new("narrow").config("max.message.bytes", "500"))
        .await
        .unwrap();
    let producer = producer(&client, |config| (config.batch_bytes, config.max_request_bytes) = (0, 2000));
    let send = async |bytes| producer.send(Record::new("narrow").value(&vec![0; bytes])).await;

    assert!(matches!(send(2000).await, Err(Error::RecordTooLarge { limit: 2000, .. })));
    let [before, refused, after] = [send(1).await, send(1000).await, send(1).await].map(Result::unwrap);
    assert_eq!(before.await.unwrap().offset, Some(Offset(0)));
    assert_eq!(refused.await.unwrap_err().code(), Some(ErrorCode::MESSAGE_TOO_LARGE));
    assert_eq!(after.await.unwrap().offset, Some(Offset(1)));

    assert_eq!(producer.flush().await.unwrap_err().code(), Some(ErrorCode::MESSAGE_TOO_LARGE));
    producer.flush().await.unwrap();
}

#[tokio::test]
async fn a_missing_topic_is_created_only_if_the_cluster_allows() {
    let (mut node, client) = cluster(1).await;
    let receipt = producer(&client, |_| {}).send(Record::new("new")).await.unwrap().await.unwrap();
    assert_eq!(receipt.offset, Some(Offset(0)));
    let error = producer(&client, |_| {}).send(Record::new("no spaces")).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::INVALID_TOPIC_EXCEPTION));

    node.set("auto.create.topics.enable", "false");
    node.restart();
    let error =
        producer(&client, |config| config.max_block = BRIEFLY).send(Record::new("other")).await.unwrap_err();
    assert_mentions(&error.to_string(), &["topic other", "max.block.ms"]);
}

#[tokio::test]
async fn closing_flushes_every_clone_and_dropping_abandons() {
    let (_node, client) = cluster(1).await;
    let lingering =
        || producer(&client, |config| (config.linger, config.delivery_timeout) = (FOR_EVER, FOR_EVER * 2));
    let abandoned = lingering().send(Record::new(TOPIC)).await.unwrap();
    assert!(matches!(abandoned.await, Err(Error::Closed)));

    let producer = lingering();
    let clone = producer.clone();
    let sending =
        tokio::spawn(async move { clone.send(Record::new(TOPIC)).await.map(|delivery| (clone, delivery)) });
    let (clone, delivery) = sending.await.unwrap().unwrap();
    producer.close().await.unwrap();
    assert_eq!(delivery.await.unwrap().offset, Some(Offset(0)));
    assert!(matches!(clone.send(Record::new(TOPIC)).await, Err(Error::Closed)));
}

#[tokio::test]
async fn the_api_timeout_does_not_cut_short_the_wait_for_a_topic() {
    let vacant = reserve_port();
    let mut config = kasen_client::ClientConfig::new(&format!("127.0.0.1:{}", vacant.number));
    config.api_timeout = std::time::Duration::ZERO;
    let client = kasen_client::Client::new(config).unwrap();
    let error = producer(&client, |config| config.max_block = BRIEFLY).send(Record::new(TOPIC)).await;
    assert_mentions(&error.unwrap_err().to_string(), &["max.block.ms"]);
}
