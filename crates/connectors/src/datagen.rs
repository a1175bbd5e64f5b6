//! Made-up records, for trying things out.

use std::sync::Arc;
use std::time::Duration;

use kasen_connect::Outbox;
use kasen_connect::convert::STRING;
use kasen_connect::data::{Data, Field, Kind, Record, Schema, Value};
use kasen_connect::plugin::{About, Result, Setting, Settings, Source};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::TO_TOPIC;

type Make = fn(&mut SmallRng, i64) -> Value;
/// The first column is the key. Each is made of randomness and the record's number.
type Columns = &'static [(&'static str, Kind, Make)];

fn one_of(random: &mut SmallRng, prefix: &str, count: u32) -> Value {
    Value::String(format!("{prefix}{}", random.random_range(1..=count)))
}

const NOW: Make = |_, _| Value::Long(jiff::Timestamp::now().as_millisecond());

const ORDERS: Columns = &[
    ("orderid", Kind::Int64, |_, number| Value::Long(number)),
    ("ordertime", Kind::Int64, NOW),
    ("userid", Kind::String, |random, _| one_of(random, "User_", 100)),
    ("itemid", Kind::String, |random, _| one_of(random, "Item_", 1000)),
    ("orderunits", Kind::Int32, |random, _| Value::Int(random.random_range(1..10))),
    ("price", Kind::Float64, |random, _| Value::Double(f64::from(random.random_range(100..50_000)) / 100.0)),
];
const PAGEVIEWS: Columns = &[
    ("userid", Kind::String, |random, _| one_of(random, "User_", 100)),
    ("viewtime", Kind::Int64, NOW),
    ("pageid", Kind::String, |random, _| one_of(random, "Page_", 100)),
];
const USERS: Columns = &[
    ("userid", Kind::String, |random, _| one_of(random, "User_", 100)),
    ("registertime", Kind::Int64, NOW),
    ("regionid", Kind::String, |random, _| one_of(random, "Region_", 9)),
];

pub struct Datagen {
    topic: Arc<str>,
    name: String,
    columns: Columns,
    longest_pause: Option<Duration>,
    iterations: i64,
    seed: u64,
}

impl Source for Datagen {
    const ABOUT: About = About {
        name: "datagen",
        classes: &["io.confluent.kafka.connect.datagen.DatagenConnector"],
        summary: "Makes up records.",
        is_exactly_once: true,
        settings: &[
            TO_TOPIC,
            &[
                Setting::text("quickstart", "What they are.").one_of(&["orders", "pageviews", "users"]),
                Setting::number(
                    "max.interval",
                    0..=3_600_000,
                    "The longest pause between two, in milliseconds.",
                )
                .default("500"),
                Setting::number("iterations", -1..=i64::MAX, "How many each task makes. -1 is without end.")
                    .default("-1"),
                Setting::number(
                    "random.seed",
                    i64::MIN..=i64::MAX,
                    "The same seed gives the same records, but for their times.",
                )
                .default("0"),
                Setting::text("key.converter", "How keys are stored.").default(STRING),
            ],
        ],
    };

    fn configure(settings: &Settings) -> Result<Datagen> {
        let name = settings.text("quickstart").to_owned();
        Ok(Datagen {
            topic: settings.topic("kafka.topic")?,
            columns: match &*name {
                "orders" => ORDERS,
                "pageviews" => PAGEVIEWS,
                _ => USERS,
            },
            name,
            longest_pause: settings.millis("max.interval"),
            iterations: Some(settings.number("iterations")).filter(|it| *it >= 0).unwrap_or(i64::MAX),
            seed: settings.number("random.seed").cast_unsigned(),
        })
    }

    fn most_tasks(&self) -> usize {
        usize::MAX
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let fields = self.columns.iter().map(|(name, kind, _)| Field::new(*name, Schema::of(kind.clone())));
        let schema =
            Arc::new(Schema::of(Kind::Struct(fields.collect())).named(&format!("ksql.{}", self.name)));
        let (task, tasks) = outbox.task();
        let partition = json!({ "task.id": task });
        for made in outbox.position(&partition).and_then(|it| it["current.iteration"].as_i64()).unwrap_or(0)
            ..self.iterations
        {
            let number = made * tasks as i64 + task as i64;
            let mut random = SmallRng::seed_from_u64(self.seed.rotate_left(32) ^ number.cast_unsigned());
            let value = Data::new(
                schema.clone(),
                schema.fill(self.columns.iter().map(|(.., make)| make(&mut random, number))),
            );
            let key = value.field(self.columns[0].0).expect("it is a column");
            outbox.send(Record::new(self.topic.clone(), value).key(key)).await?;
            outbox.advance(&partition, json!({ "current.iteration": made + 1 }));
            let pause = self.longest_pause.map(|it| it.mul_f64(random.random()));
            if outbox.is_due() || pause.is_some_and(|it| it > Duration::from_millis(100)) {
                outbox.commit().await?;
            }
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
        }
        Ok(())
    }
}
