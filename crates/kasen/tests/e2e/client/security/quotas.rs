//! Working under a quota.

use std::sync::{Arc, Mutex};

use kasen_client::{QuotaChange, QuotaEntity};
use kasen_wire::messages::{CreateTopicsRequest, FetchRequest, ProduceRequest};

use super::*;
use crate::client::proxy::edit;

const SHORT_WINDOW: (&str, &str) = ("quota.window.num", "2");

async fn limited(settings: &[(&str, &str)], limits: &[QuotaChange]) -> (Guarded, Proxy, Client) {
    let cluster = Guarded::start(settings).await;
    cluster.allow(Operation::All, ResourceType::Topic, "*").await;
    cluster.admin.alter_quota(&QuotaEntity::new().user("alice"), limits).await.unwrap();
    let proxy = Proxy::start(&cluster.node).await;
    let client = logging_in(&proxy.address(), plain("alice"));
    (cluster, proxy, client)
}

#[tokio::test]
async fn throttled_producers_and_consumers_lose_and_repeat_nothing() {
    let limits = ["producer_byte_rate", "consumer_byte_rate"].map(|key| QuotaChange::set(key, 20_000.0));
    let (_cluster, proxy, client) = limited(&[SHORT_WINDOW], &limits).await;
    let longest = Arc::new(Mutex::new([0; 2]));
    let noted = longest.clone();
    proxy.tamper(move |header, frame| {
        let [produce, fetch] = &mut *noted.lock().unwrap();
        let frame = edit::<ProduceRequest>(header, frame, |it| *produce = it.throttle_time_ms.max(*produce));
        Some(edit::<FetchRequest>(header, frame, |it| *fetch = it.throttle_time_ms.max(*fetch)))
    });
    let producer = producer(&client, |config| (config.idempotent, config.retries) = (false, 0));
    for number in 0..50 {
        producer.send(Record::new(TOPIC).key(&[0; 1000]).value(&number.to_string())).await.unwrap();
    }
    producer.close().await.unwrap();
    let mut reader = consumer(&client, |_| {});
    reader.assign([partition(0)]).unwrap();
    assert_eq!(numbers(&read(&mut reader, 50).await), Vec::from_iter(0..50));
    assert!(longest.lock().unwrap().iter().all(|throttle_ms| *throttle_ms > 0), "{longest:?}");
}

#[tokio::test]
async fn topic_changes_beyond_the_quota_are_made_later() {
    let limit = [QuotaChange::set("controller_mutation_rate", 2.0)];
    let (_cluster, proxy, client) = limited(&[("controller.quota.window.num", "1")], &limit).await;
    let codes = Arc::new(Mutex::new(Vec::new()));
    let noted = codes.clone();
    proxy.tamper(move |header, frame| {
        Some(edit::<CreateTopicsRequest>(header, frame, |it| {
            noted.lock().unwrap().push(it.topics[0].error_code)
        }))
    });
    let admin = Admin::new(&client);
    let (large, small) = (NewTopic::new("large").partitions(5), NewTopic::new("small").partitions(5));
    tokio::try_join!(admin.create_topic(&large), admin.create_topic(&small)).unwrap();
    assert!(codes.lock().unwrap().contains(&ErrorCode::THROTTLING_QUOTA_EXCEEDED), "{codes:?}");
}
