use futures_util::FutureExt;
use kasen_client::{Error, Offset, Position};

use super::*;

fn assigned(client: &Client, numbers: &[i32], adjust: impl FnOnce(&mut ConsumerConfig)) -> Consumer {
    let mut consumer = consumer(client, adjust);
    consumer.assign(numbers.iter().map(|number| partition(*number))).unwrap();
    consumer
}

#[tokio::test]
async fn seeking_drops_what_was_fetched_and_may_land_inside_a_batch() {
    let (_node, client) = cluster(1).await;
    fill(&client, 0, 0..10).await;
    let mut consumer = assigned(&client, &[0], |config| config.max_poll_records = 3);
    assert_eq!(numbers(&read(&mut consumer, 1).await), [0, 1, 2]);
    assert_eq!(consumer.position(&partition(0)).await.unwrap(), Offset(3));

    consumer.seek(&partition(0), Position::At(Offset(8))).unwrap();
    assert_eq!(numbers(&read(&mut consumer, 1).await), [8, 9]);
    consumer.seek(&partition(0), Position::Beginning).unwrap();
    assert_eq!(numbers(&read(&mut consumer, 1).await), [0, 1, 2]);
    consumer.seek(&partition(0), Position::End).unwrap();
    assert_eq!(consumer.position(&partition(0)).await.unwrap(), Offset(10));
    fill(&client, 0, 10..11).await;
    assert_eq!(numbers(&read(&mut consumer, 1).await), [10]);

    assert!(matches!(consumer.seek(&partition(1), Position::End), Err(Error::Usage(_))));
}

#[tokio::test]
async fn batches_take_over_where_records_left_off() {
    let (_node, client) = cluster(1).await;
    fill(&client, 0, 0..5).await;
    let mut consumer = assigned(&client, &[0], |config| config.max_poll_records = 2);
    read(&mut consumer, 2).await;
    let batches = consumer.poll_batches(DEADLINE).await.unwrap();
    assert_eq!((batches[0].base_offset(), batches[0].next_offset()), (Offset(0), Offset(5)));
    assert_eq!(numbers(&batches[0].records().unwrap()), [2, 3, 4]);
    assert_eq!(consumer.position(&partition(0)).await.unwrap(), Offset(5));
}

#[tokio::test]
async fn a_paused_partition_waits_while_the_others_go_on() {
    let (_node, client) = cluster(2).await;
    fill(&client, 0, 0..3).await;
    let mut consumer = assigned(&client, &[0, 1], |config| config.max_poll_records = 1);
    assert_eq!(numbers(&read(&mut consumer, 1).await), [0]);

    consumer.pause(&partition(0)).unwrap();
    fill(&client, 1, 10..12).await;
    assert_eq!(numbers(&read(&mut consumer, 2).await), [10, 11]);
    consumer.resume(&partition(0)).unwrap();
    assert_eq!(numbers(&read(&mut consumer, 2).await), [1, 2]);
}

#[tokio::test]
async fn the_reset_policy_decides_when_there_is_no_position() {
    let (_node, client) = cluster(1).await;
    fill(&client, 0, 0..6).await;
    Admin::new(&client).delete_records(&partition(0), Offset(4)).await.unwrap();
    let with = |reset| assigned(&client, &[0], |config| config.offset_reset = reset);

    assert_eq!(with(OffsetReset::Latest).position(&partition(0)).await.unwrap(), Offset(6));
    assert!(matches!(poll_error(&mut with(OffsetReset::Fail)).await, Error::NoPosition(_)));

    let [mut earliest, mut failing] = [OffsetReset::Earliest, OffsetReset::Fail].map(with);
    for consumer in [&mut earliest, &mut failing] {
        consumer.seek(&partition(0), Position::At(Offset(1))).unwrap();
    }
    assert_eq!(numbers(&read(&mut earliest, 2).await), [4, 5]);
    assert!(matches!(poll_error(&mut failing).await, Error::NoPosition(_)));
}

#[tokio::test]
async fn partitions_take_turns_when_a_fetch_holds_only_one_batch() {
    let (_node, client) = cluster(2).await;
    for number in 0..4 {
        fill(&client, number as i32 / 2, number..number + 1).await;
    }
    let mut consumer = assigned(&client, &[0, 1], |config| config.fetch_max_bytes = 1);
    assert_eq!(numbers(&read(&mut consumer, 4).await), [0, 2, 1, 3]);
}

#[tokio::test]
async fn cancelled_polls_lose_nothing() {
    let (_node, client) = cluster(1).await;
    for start in 0..5 {
        fill(&client, 0, start * 10..start * 10 + 10).await;
    }
    let mut consumer =
        assigned(&client, &[0], |config| (config.partition_max_bytes, config.max_poll_records) = (1, 7));
    let (mut records, patience) = (Vec::new(), Patience::new());
    while records.len() < 50 {
        records.extend(consumer.poll(Duration::MAX).now_or_never().into_iter().flat_map(Result::unwrap));
        patience.pause("the records arrive").await;
    }
    assert_eq!(numbers(&records), Vec::from_iter(0..50));
}
