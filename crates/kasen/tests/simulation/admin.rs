//! A lone node's administrator, who keeps changing a few topics, and expects every acknowledged change to last.

use std::collections::BTreeMap;

use kasen_client::{
    Admin, Client, ConfigChange, ErrorCode, NewTopic, Offset, OffsetSpec, Producer, ProducerConfig, Record,
    Resource, TopicPartition,
};
use kasen_env::Env;

use crate::audit;
use crate::clients::{self, insist, persist};
use crate::story::{Event, Story};

/// Few, so that deleted names come back.
const NAMES: &[&str] = &["scratch-a", "scratch-b"];
const SETTING: &str = "max.message.bytes";

#[derive(Debug, PartialEq)]
struct Scratch {
    partitions: i32,
    setting: String,
    /// Of partition 0.
    start: Offset,
    end: Offset,
}

/// What the topics must look like.
#[derive(Default)]
pub struct Model(BTreeMap<&'static str, Scratch>);

/// Makes changes until it has made one after the faults ended.
pub async fn run(env: &Env, story: &Story) -> Model {
    let client = clients::connect(env, story.plan, "administrator");
    let mut model = Model::default();
    loop {
        let is_last = story.is_calm();
        model.change(&client, story).await;
        story.count(Event::AdminChange, 1);
        story.pause(100..500).await;
        model.verify(&Admin::new(&client)).await;
        if is_last {
            return model;
        }
    }
}

impl Model {
    async fn change(&mut self, client: &Client, story: &Story) {
        let (admin, name) = (Admin::new(client), story.pick(NAMES));
        let setting = (10_000 + story.random.below(1_000_000)).to_string();
        let Some(topic) = self.0.get_mut(name) else {
            let new =
                NewTopic::new(name).partitions(1).config("flush.messages", "1").config(SETTING, &setting);
            insist(&[ErrorCode::TOPIC_ALREADY_EXISTS], async || admin.create_topic(&new).await).await;
            self.0.insert(name, Scratch { partitions: 1, setting, start: Offset(0), end: Offset(0) });
            return;
        };
        match story.random.below(6) {
            0 => {
                insist(&[ErrorCode::UNKNOWN_TOPIC_OR_PARTITION], async || admin.delete_topic(name).await)
                    .await;
                self.0.remove(name);
            }
            1 => {
                topic.partitions += 1;
                let grow = async || admin.add_partitions(name, topic.partitions).await;
                insist(&[ErrorCode::INVALID_PARTITIONS], grow).await;
            }
            2 => {
                let (resource, changes) = (resource(name), [ConfigChange::set(SETTING, &setting)]);
                insist(&[], async || admin.alter_config(&resource, &changes).await).await;
                topic.setting = setting;
            }
            3 if topic.start < topic.end => {
                topic.start.0 += 1 + story.random.below((topic.end.0 - topic.start.0) as u64) as i64;
                let partition = TopicPartition::new(name, 0);
                insist(&[], async || admin.delete_records(&partition, topic.start).await.map(drop)).await;
            }
            _ => {
                let producer = Producer::new(client, ProducerConfig::default()).unwrap();
                for _ in 0..3 {
                    producer.send(Record::new(name).partition(0).value("scratch")).await.unwrap();
                    topic.end.0 += 1;
                }
                producer.close().await.unwrap();
            }
        }
    }

    pub async fn verify(&self, admin: &Admin) {
        let listed = persist(async || admin.list_topics().await).await.unwrap();
        for &name in NAMES {
            let found = match listed.iter().find(|topic| topic.name == name) {
                Some(topic) => Some(describe(admin, name, topic.partitions.len() as i32).await),
                None => None,
            };
            assert_eq!(found.as_ref(), self.0.get(name), "topic {name}, as found and as acknowledged");
        }
    }
}

fn resource(name: &str) -> Resource {
    Resource::Topic(name.to_owned())
}

async fn describe(admin: &Admin, name: &str, partitions: i32) -> Scratch {
    let settings = persist(async || admin.describe_config(&resource(name)).await).await.unwrap();
    let setting =
        settings.into_iter().find(|entry| entry.key == SETTING).and_then(|entry| entry.value).unwrap();
    let partition = TopicPartition::new(name, 0);
    let start = audit::offset(admin, &partition, OffsetSpec::Earliest).await;
    let end = audit::offset(admin, &partition, OffsetSpec::Latest).await;
    Scratch { partitions, setting, start, end }
}
