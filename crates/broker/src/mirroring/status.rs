//! How far a mirror is, for its description and the metrics. Each partition's leader knows that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_metadata::controller::{MAX_PARTITION_CHANGES, find_mirror};
use kasen_metadata::{CopyState, Image, Mirror, Stage};
use kasen_mirror::Progress;
use kasen_replication::PartitionKey;
use kasen_wire::{ApiError, Offset};
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use super::ChangeMirror;
use crate::Broker;
use crate::metrics::Gauges;
use crate::peers::PeerRequest;

/// A partition that has all is current while it has heard that this recently.
const FRESH: Duration = Duration::from_secs(2);

/// It never holds the client's properties.
#[derive(Serialize)]
pub struct MirrorStatus {
    pub name: String,
    pub source: String,
    pub source_cluster: String,
    pub topics: String,
    pub throttle: Option<u64>,
    pub interval_ms: u64,
    /// The most pressing of its partitions'.
    pub state: &'static str,
    pub lag: Option<i64>,
    pub lag_seconds: Option<u64>,
    pub notes: Vec<String>,
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Serialize)]
pub struct PartitionStatus {
    pub topic: Arc<str>,
    pub partition: i32,
    pub state: &'static str,
    pub copied: Option<Offset>,
    pub source_end: Option<Offset>,
    pub lag: Option<i64>,
    pub lag_seconds: Option<u64>,
    pub reason: Option<String>,
    pub tail: Option<SavedTail>,
    /// The producers whose transactions are open in the copy.
    #[serde(skip)]
    pub open: Vec<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedTail {
    pub topic: String,
    pub partition: i32,
    pub stable: Offset,
    pub common: Offset,
    pub end: Offset,
}

#[derive(Serialize, Deserialize)]
pub struct AskProgress(String);

/// A leader's view of one partition.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    copied: Offset,
    progress: Progress,
    age: Option<Duration>,
    open: Vec<i64>,
}

impl PeerRequest for AskProgress {
    /// With the notes, if it is the steward.
    type Answer = (BTreeMap<PartitionKey, Reading>, Vec<String>);

    const TIMEOUT: Duration = Duration::from_secs(2);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<Self::Answer, ApiError> {
        Ok((
            broker.readings(&self.0),
            broker.mirroring.notes.lock().get(&self.0).cloned().unwrap_or_default(),
        ))
    }
}

impl Broker {
    pub async fn describe_mirror(&self, name: &str) -> Result<MirrorStatus, ApiError> {
        if self.quorum.image().mirror(name).is_none() {
            self.newest_mirror(name).await?;
        }
        let question = AskProgress(name.to_owned());
        let (mut readings, mut notes) = (BTreeMap::new(), Vec::new());
        let answers =
            join_all(self.live_brokers().into_iter().map(|node| self.ask_peer(node, &question))).await;
        for (found, noted) in answers.into_iter().flatten() {
            readings.extend(found);
            notes.extend(noted);
        }
        let image = self.quorum.image();
        let mirror = find_mirror(&image, name)?;
        Ok(summarize(mirror, partitions(&image, name, &readings), notes))
    }

    pub async fn list_mirrors(&self) -> Vec<MirrorStatus> {
        let image = self.quorum.image();
        let described = join_all(image.mirrors().map(|mirror| self.describe_mirror(&mirror.name))).await;
        described.into_iter().flatten().collect()
    }

    /// The sender vouches that it has saved them.
    pub async fn cut_mirror_tails(&self, name: &str, tails: &[SavedTail]) -> Result<(), ApiError> {
        self.newest_mirror(name).await?;
        let image = self.quorum.image();
        let cuts = tails.iter().filter_map(|tail| {
            let id = image.topic(&tail.topic).filter(|topic| image.mirror_of(topic.id) == Some(name))?.id;
            let is_due = matches!(image.copy_state(id, tail.partition), CopyState::Diverged(it) if (it.common, it.end) == (tail.common, tail.end));
            is_due.then_some(((id, tail.partition), tail.common))
        });
        self.rewind_groups(cuts.collect()).await?;
        for tails in tails.chunks(MAX_PARTITION_CHANGES) {
            let tails = tails.iter().map(|it| (it.topic.clone(), it.partition, it.common, it.end)).collect();
            self.ask_controller(ChangeMirror::Cut { name: name.to_owned(), tails }).await?;
        }
        Ok(())
    }

    fn readings(&self, mirror: &str) -> BTreeMap<PartitionKey, Reading> {
        let (view, now) = (self.view(), self.now());
        let topics = view.image.topics_of(mirror).filter_map(|(topic, _)| view.topic_by_id(topic.id).ok());
        let readings = topics.flat_map(|topic| topic.replicas()).filter_map(|(replica, _)| {
            let progress = self.mirroring.board.progress(replica.key())?;
            let age = progress.current_at.map(|at| now.since(at));
            let copied = replica.high_watermark();
            let open = replica.log().open_transactions().iter().map(|it| it.producer.id.0).collect();
            Some((replica.key(), Reading { copied, progress, age, open }))
        });
        readings.collect()
    }
}

fn partitions(
    image: &Image,
    mirror: &str,
    readings: &BTreeMap<PartitionKey, Reading>,
) -> Vec<PartitionStatus> {
    let mut all = Vec::new();
    for (topic, origin) in image.topics_of(mirror) {
        for (index, copy) in image.copy_states(topic) {
            let reading = readings.get(&(topic.id, index));
            let source_end = reading.and_then(|it| it.progress.source_end);
            let lag = reading.zip(source_end).map(|(it, end)| (end - it.copied).max(0));
            let age = reading.and_then(|it| it.age);
            let trouble =
                reading.map_or(Some("its leader here is silent".into()), |it| it.progress.trouble.clone());
            let (state, reason) = match (origin.stage, copy) {
                (Stage::Promoted, _) => ("promoted", None),
                (Stage::Promoting, _) => ("promoting", trouble),
                (_, CopyState::Stopped(reason)) => ("stopped", Some(reason.clone())),
                (_, CopyState::Fresh | CopyState::Copying(_)) if trouble.is_some() => ("retrying", trouble),
                _ => (copy.name(), trouble),
            };
            let tail = match (origin.stage, copy) {
                (Stage::Mirrored, CopyState::Diverged(tail)) => Some(SavedTail {
                    topic: topic.name.to_string(),
                    partition: index,
                    stable: tail.stable,
                    common: tail.common,
                    end: tail.end,
                }),
                _ => None,
            };
            all.push(PartitionStatus {
                topic: topic.name.clone(),
                partition: index,
                state,
                copied: reading.map(|it| it.copied),
                source_end,
                lag,
                lag_seconds: age.map(|age| if lag == Some(0) && age < FRESH { 0 } else { age.as_secs() }),
                reason,
                tail,
                open: reading.map(|it| it.open.clone()).unwrap_or_default(),
            });
        }
    }
    all.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    all
}

fn summarize(mirror: &Mirror, partitions: Vec<PartitionStatus>, notes: Vec<String>) -> MirrorStatus {
    let states = ["stopped", "diverged", "retrying", "promoting", "comparing", "cutting", "starting"];
    let state = states.into_iter().find(|state| partitions.iter().any(|partition| partition.state == *state));
    let copies = || partitions.iter().filter(|partition| partition.state != "promoted");
    MirrorStatus {
        name: mirror.name.clone(),
        source: mirror.source.clone(),
        source_cluster: mirror.source_cluster.clone(),
        topics: mirror.topics.clone(),
        throttle: mirror.throttle,
        interval_ms: mirror.interval_ms,
        state: state.unwrap_or(if mirror.is_promoted { "promoted" } else { "copying" }),
        lag: copies().map(|partition| partition.lag).sum(),
        lag_seconds: copies().try_fold(0, |most, partition| Some(partition.lag_seconds?.max(most))),
        notes,
        partitions,
    }
}

/// Of the partitions that this node leads.
pub fn register_metrics(broker: &Broker, registry: &mut Registry) {
    let (image, mut led) = (broker.view().image.clone(), Vec::new());
    for mirror in image.mirrors() {
        let name = Arc::<str>::from(&*mirror.name);
        let statuses = partitions(&image, &name, &broker.readings(&name)).into_iter();
        led.extend(statuses.filter(|status| status.copied.is_some()).map(|status| (name.clone(), status)));
    }
    let mut gauge = |name, help, value: fn(&PartitionStatus) -> Option<i64>| {
        let samples = led.iter().filter_map(|(mirror, status)| {
            let partition = status.partition.to_string().into();
            Some((
                vec![("mirror", mirror.clone()), ("topic", status.topic.clone()), ("partition", partition)],
                value(status)?,
            ))
        });
        registry.register_collector(Box::new(Gauges { name, help, samples: samples.collect() }));
    };
    gauge("kasen_mirror_lag", "Offsets that the source has and the copy lacks.", |status| status.lag);
    gauge("kasen_mirror_lag_seconds", "How long ago the source had no more than the copy has.", |status| {
        status.lag_seconds.map(u64::cast_signed)
    });
    gauge("kasen_mirror_stopped", "1 if the partition waits for an operator.", |status| {
        Some(matches!(status.state, "stopped" | "diverged").into())
    });
}
