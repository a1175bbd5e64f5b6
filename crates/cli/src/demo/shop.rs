//! The demo's applications. One shop has far more orders than the others, and `billing` is too slow for it.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use kasen_client::{Client, Consumer, ConsumerConfig, OffsetReset, Producer, ProducerConfig, Record};
use kasen_formats::{Schema, SchemaType, Type, framing, json};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, sleep};

pub const ORDERS: &str = "orders";
pub const ORDER_PARTITIONS: i32 = 6;
pub const PAGEVIEWS: &str = "pageviews";

const HOT_SHOP: &str = "megamart";
const HOT_SHARE: f64 = 0.45;
/// With this many orders in each, 200 a second. Over half go to the hot shop's partition.
const TICK: Duration = Duration::from_millis(50);
const ORDERS_PER_TICK: usize = 10;
/// At most 60 orders a second for each member, which is enough for any two of the other partitions.
const BILLING_TIME: Duration = Duration::from_micros(16_700);
const ITEMS: [&str; 8] =
    ["backpack", "coffee", "headphones", "kettle", "lamp", "notebook", "plant", "sneakers"];
const COUNTRIES: [&str; 6] = ["BR", "DE", "IN", "JP", "NG", "US"];

/// The versions of an order's schema, the oldest first.
pub fn schemas() -> [String; 2] {
    let first = [
        ("id", "long"),
        ("customer", "string"),
        ("card", "string"),
        ("item", "string"),
        ("amount", "double"),
    ];
    let first = first.map(|(name, kind)| json!({ "name": name, "type": kind })).to_vec();
    let second = [&*first, &[json!({ "name": "country", "type": "string", "default": "US" })]].concat();
    [first, second].map(|fields| {
        json!({ "type": "record", "name": "Order", "namespace": "shop", "fields": fields }).to_string()
    })
}

fn order(random: &mut SmallRng, id: u64) -> (String, Value) {
    let shop = match random.random_bool(HOT_SHARE) {
        true => HOT_SHOP.to_owned(),
        false => format!("shop-{:03}", random.random_range(0..400)),
    };
    // Every few seconds, a stolen card is tried again and again.
    let customer = if id % 1000 < 8 { id / 1000 * 7919 % 90_000 } else { random.random_range(0..90_000) };
    let order = json!({
        "id": id,
        "customer": format!("customer-{customer}"),
        "card": format!("card-{}", 10_000 + customer),
        "item": ITEMS.choose(random),
        "amount": f64::from(random.random_range(199..30_000)) / 100.0,
        "country": COUNTRIES.choose(random),
    });
    (shop, order)
}

pub async fn take_orders(client: &Client, schema_id: i32) -> Result<()> {
    let [.., latest] = schemas();
    let schema = Schema::parse(SchemaType::Avro, &latest, &[])?;
    let (producer, mut random) =
        (Producer::new(client, ProducerConfig::default())?, SmallRng::seed_from_u64(1));
    let (mut ticks, mut ids) = (interval(TICK), 0..);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        for id in ids.by_ref().take(ORDERS_PER_TICK) {
            let (shop, order) = order(&mut random, id);
            let value = framing::encode(
                schema_id,
                &schema,
                0,
                &json::decode(order.to_string().as_bytes(), &Type::Any)?,
            )?;
            producer.send(Record::new(ORDERS).key(&shop).value(&value)).await?;
        }
    }
}

pub async fn run_consumers(client: &Client) -> Result<()> {
    // One for each partition, since a consumer that is behind on one would leave its others waiting.
    let billing = std::iter::repeat_n(("billing", ORDERS, BILLING_TIME), ORDER_PARTITIONS as usize);
    let members =
        billing.chain([("shipping", ORDERS, Duration::ZERO), ("analytics", PAGEVIEWS, Duration::ZERO)]);
    try_join_all(members.map(|(group, topic, time)| consume(client, group, topic, time))).await.map(drop)
}

async fn consume(client: &Client, group: &str, topic: &str, time_per_record: Duration) -> Result<()> {
    let mut config = ConsumerConfig::default();
    (config.group_id, config.offset_reset) = (Some(group.to_owned()), OffsetReset::Earliest);
    (config.auto_commit_interval, config.heartbeat_interval) =
        (Duration::from_millis(500), Duration::from_millis(500));
    if !time_per_record.is_zero() {
        config.max_poll_records = 20;
    }
    let mut consumer = Consumer::new(&client.isolated(), config)?;
    consumer.subscribe([topic])?;
    loop {
        let records = consumer.poll(Duration::from_secs(1)).await?;
        sleep(time_per_record * records.len() as u32).await;
    }
}
