//! What each broker tells of itself, and the picture that this adds up to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_http::Finding;
use kasen_wire::{ApiError, LeaderEpoch, NodeId, Offset, ProducerId, Timestamp, TopicId};
use serde::{Deserialize, Serialize};

use super::findings::{self, transactions::Holdup};
use super::node::DiskReading;
use super::timeline::{KEPT, WINDOW};
use super::{GroupReading, History, Moment};
use crate::Broker;
use crate::peers::PeerRequest;
use crate::view::{HostedTopic, View};

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Choice<T> {
    #[default]
    None,
    One(T),
    All,
}

#[derive(Default, Serialize, Deserialize)]
pub struct AskReading {
    pub topics: Choice<TopicId>,
    pub groups: Choice<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// The newest first.
    pub moments: Vec<Moment>,
    pub disks: Vec<DiskReading>,
    /// When each step ended, the newest first.
    steps: Vec<Timestamp>,
    topics: Vec<(TopicId, TopicReading)>,
    groups: Vec<GroupReading>,
    findings: Vec<(Finding, Option<String>)>,
    far_behind: Vec<String>,
    holdups: Vec<Holdup>,
    /// Whose the transactions are that have been open for a window.
    transactional_ids: Vec<(ProducerId, String)>,
}

/// Of the partitions that have answered.
#[derive(Serialize, Deserialize)]
pub struct TopicReading {
    pub partitions: Vec<PartitionReading>,
    /// Records a second in each step, the newest first. It is empty if there were none.
    pub rates: Vec<f32>,
    /// Whether each has been watched for all those steps.
    pub is_whole: bool,
}

#[derive(Serialize, Deserialize)]
pub struct PartitionReading {
    pub index: i32,
    pub start: Offset,
    pub end: Offset,
    pub last_stable: Offset,
    pub bytes: u64,
    pub records_in: f64,
}

impl PeerRequest for AskReading {
    type Answer = Reading;

    const TIMEOUT: Duration = Duration::from_secs(3);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<Reading, ApiError> {
        let mut groups = match &self.groups {
            Choice::None => Vec::new(),
            Choice::One(id) => broker.measure_groups(|group| group == id).await,
            Choice::All => broker.list_groups(),
        };
        let (view, window) = (broker.view(), broker.settings.monitor.window);
        let is_complete = matches!(self.topics, Choice::All);
        let (holdups, transactional_ids) = match is_complete {
            true => (
                findings::transactions::holdups(&view, broker.now(), window),
                broker.transactions.open_since(broker.now() - window),
            ),
            false => Default::default(),
        };
        let history = broker.monitor.history.lock();
        for group in &mut groups {
            match self.groups {
                Choice::One(_) => history.groups.add_history(group, &history.timeline),
                _ => history.groups.add_latest_lag(group),
            }
        }
        let own =
            history.groups.findings().chain(&history.node.findings).map(|finding| (finding.clone(), None));
        Ok(Reading {
            moments: history.node.moments.iter().copied().collect(),
            disks: history.node.disks.clone(),
            steps: (0..KEPT)
                .map_while(|back| history.timeline.time(back + 1).and(history.timeline.time(back)))
                .collect(),
            topics: self.chosen(&view).filter_map(|topic| history.read_topic(topic)).collect(),
            groups,
            findings: own.chain(history.of_services.iter().cloned()).filter(|_| is_complete).collect(),
            far_behind: history.groups.far_behind().cloned().collect(),
            holdups,
            transactional_ids,
        })
    }
}

impl AskReading {
    fn chosen<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a HostedTopic> {
        let (one, all) = match self.topics {
            Choice::None => (None, None),
            Choice::One(id) => (view.topic_by_id(id).ok(), None),
            Choice::All => (None, Some(view.topics.values().map(Arc::as_ref))),
        };
        one.into_iter().chain(all.into_iter().flatten())
    }
}

impl History {
    fn read_topic(&self, topic: &HostedTopic) -> Option<(TopicId, TopicReading)> {
        let mut reading = TopicReading { partitions: Vec::new(), rates: Vec::new(), is_whole: true };
        for (replica, _) in topic.replicas() {
            let Ok((_, bounds)) = replica.leader_bounds(LeaderEpoch::NONE) else { continue };
            let key = replica.key();
            reading.is_whole &= self.partitions.add_rates(key, &self.timeline, &mut reading.rates);
            reading.partitions.push(PartitionReading {
                index: key.1,
                start: bounds.log_start,
                end: bounds.high_watermark,
                last_stable: bounds.last_stable,
                bytes: replica.log().size(),
                records_in: self.partitions.records_in(key),
            });
        }
        (!reading.partitions.is_empty()).then_some((topic.metadata.id, reading))
    }
}

pub struct Panorama {
    pub nodes: BTreeMap<NodeId, Reading>,
    /// The brokers that serve, but did not answer.
    pub silent: Vec<NodeId>,
    pub topics: BTreeMap<TopicId, TopicReading>,
    pub groups: BTreeMap<String, GroupReading>,
}

impl Panorama {
    /// When each of a topic's rates ended.
    pub fn steps(&self) -> &[Timestamp] {
        self.nodes
            .values()
            .map(|reading| &reading.steps[..])
            .max_by_key(|steps| steps.len())
            .unwrap_or_default()
    }
}

impl Broker {
    pub(crate) async fn panorama(&self, question: &AskReading) -> Panorama {
        let _turn = self.monitor.panoramas.0.acquire().await;
        let brokers = self.live_brokers();
        let answers = join_all(brokers.iter().map(|&node| self.ask_peer(node, question))).await;
        let mut all = Panorama {
            nodes: BTreeMap::new(),
            silent: Vec::new(),
            topics: BTreeMap::new(),
            groups: BTreeMap::new(),
        };
        for (node, answer) in brokers.into_iter().zip(answers) {
            let Ok(mut reading) = answer else {
                all.silent.push(node);
                continue;
            };
            all.groups.extend(reading.groups.drain(..).map(|group| (group.id.clone(), group)));
            for (id, share) in reading.topics.drain(..) {
                let Some(topic) = all.topics.get_mut(&id) else {
                    all.topics.insert(id, share);
                    continue;
                };
                topic.partitions.extend(share.partitions);
                topic.rates.resize(topic.rates.len().max(share.rates.len()), 0.0);
                topic.rates.iter_mut().zip(share.rates).for_each(|(sum, rate)| *sum += rate);
                topic.is_whole &= share.is_whole;
            }
            all.nodes.insert(node, reading);
        }
        all
    }

    /// The gravest first, with the brokers that did not answer. They name only the transactional ids that `shows` allows.
    pub(crate) async fn findings(&self, shows: impl Fn(&str) -> bool) -> (Vec<Finding>, Vec<NodeId>) {
        let all = self.panorama(&AskReading { topics: Choice::All, groups: Choice::None }).await;
        let (image, readings) = (self.quorum.image(), || all.nodes.values());
        let far_behind = BTreeSet::from_iter(readings().flat_map(|reading| &reading.far_behind));
        let told = readings().flat_map(|reading| &reading.findings);
        let holding = told.filter(|(_, group)| group.as_ref().is_none_or(|group| far_behind.contains(group)));
        let mut found = Vec::from_iter(holding.map(|(finding, _)| finding.clone()));
        let owners = BTreeMap::from_iter(
            readings()
                .flat_map(|reading| reading.transactional_ids.iter().filter(|(_, id)| shows(id)).cloned()),
        );
        found.extend(findings::transactions::examine(
            readings().flat_map(|reading| &reading.holdups),
            &owners,
        ));
        let third = self.settings.monitor.window.max(self.settings.monitor.interval * WINDOW as u32) / 3;
        for (id, reading) in &all.topics {
            let topic =
                image.topic_by_id(*id).filter(|topic| topic.partitions.len() == reading.partitions.len());
            if let Some(topic) =
                topic.filter(|topic| reading.is_whole && super::partitions::is_users(&topic.name))
            {
                found.extend(findings::rates::examine(&topic.name, &reading.rates, third));
            }
        }
        found.extend(findings::cluster::examine(&image));
        found.sort();
        // Each node of a query or a connector may say the same.
        found.dedup_by(|a, b| (&a.kind, &a.subject, &a.title) == (&b.kind, &b.subject, &b.title));
        (found, all.silent)
    }

    /// Each group with the topics that it has committed in, whoever may see them.
    pub async fn group_topics(&self) -> Vec<(String, Vec<String>)> {
        let all = self.panorama(&AskReading { topics: Choice::None, groups: Choice::All }).await;
        all.groups.into_iter().map(|(id, group)| (id, group.topics)).collect()
    }
}
