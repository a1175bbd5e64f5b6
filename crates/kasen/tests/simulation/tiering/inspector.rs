//! What must hold of the bucket throughout a run, and at its end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_client::{Admin, OffsetSpec};
use kasen_env::Env;
use kasen_env::sim::SimDisk;
use kasen_metadata::{Tiered, is_tiering_enabled};
use kasen_tier::Pointer;
use kasen_wire::{NodeId, Offset, TopicId, TopicPartition};
use tokio::time::Instant;

use super::survey::Survey;
use crate::audit::{self, segment_files};
use crate::clients::{self, Topic};
use crate::story::{Event, Story, promise};

/// For uploads, returns and collection to finish.
const PATIENCE: Duration = Duration::from_secs(25);

pub struct Inspector<'a> {
    env: &'a Env,
    story: &'a Story,
    disks: &'a [(NodeId, SimDisk)],
    /// The last that each partition has had.
    known: RefCell<BTreeMap<(TopicId, i32), Arc<Tiered>>>,
    /// When each topic was last seen with tiering on.
    enabled_until: RefCell<BTreeMap<String, Duration>>,
}

impl<'a> Inspector<'a> {
    pub fn new(env: &'a Env, story: &'a Story, disks: &'a [(NodeId, SimDisk)]) -> Inspector<'a> {
        Inspector { env, story, disks, known: RefCell::default(), enabled_until: RefCell::default() }
    }

    pub async fn run_beside(&self, work: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = work => {}
            () = self.watch_metadata() => {}
            () = self.watch_manifests() => {}
        }
        self.await_settling().await;
        self.verify_starts().await;
    }

    async fn watch_metadata(&self) {
        loop {
            self.story.pause(50..51).await;
            let image = self.story.image.borrow().clone();
            let enabled = image.topics().filter(|topic| is_tiering_enabled(&topic.configs));
            let now = self.story.bucket.now();
            self.enabled_until.borrow_mut().extend(enabled.map(|topic| (topic.id.to_string(), now)));
            for (key, tiered) in image.tiered_partitions() {
                if let Some(last) = self.known.borrow_mut().insert(key, tiered.clone()) {
                    self.compare(&last, tiered);
                }
            }
            if self.story.random.one_in(4) {
                self.verify_no_gaps();
            }
        }
    }

    fn compare(&self, last: &Tiered, now: &Tiered) {
        promise!(now.start >= last.start, "a start went back, from {last:?} to {now:?}");
        let event = match () {
            () if now.manifest.is_none() && last.manifest.is_some() => Event::BucketCleared,
            () if now.end > last.end => Event::Upload,
            () if now.bytes >= last.bytes => return,
            () if now.start > Offset(0) => Event::BucketTrimmed,
            () => Event::BucketCompacted,
        };
        self.story.count(event, 1);
    }

    /// Any replica that is in sync may have to lead, so its files must begin where the bucket has the rest.
    fn verify_no_gaps(&self) {
        let image = self.story.image.borrow();
        let is_kept = |name: &str| ![Topic::Trimmed.name(), Topic::Purged.name()].contains(&name);
        for (partition, state) in self.story.partitions() {
            let id = image.topic(&partition.topic).unwrap().id;
            if !is_kept(&partition.topic) || !image.was_ever_tiered(id, partition.partition) {
                continue;
            }
            let end = image.tiered(id, partition.partition).map_or(Offset(0), |tiered| tiered.end);
            for (node, disk) in self.disks.iter().filter(|(node, _)| state.isr.contains(node)) {
                let bases = segment_bases(disk, &partition).chain(unrenamed_bases(disk, &partition));
                let start = bases.min().unwrap_or(Offset(0));
                promise!(
                    start <= end,
                    "a gap: the bucket has {partition} up to {end}, and node {node} from {start}"
                );
                self.story.count(Event::Offload, (start > Offset(0)).into());
            }
        }
    }

    async fn watch_manifests(&self) {
        let mut surveyed = 0;
        loop {
            self.story.pause(300..900).await;
            if std::mem::replace(&mut surveyed, self.story.bucket.version()) != surveyed {
                self.survey().await;
            }
        }
    }

    /// Reads all that the cluster, or a restore, relies on.
    async fn survey(&self) -> Survey {
        let survey = Survey::take(self.env, self.story);
        for (partition, _) in self.story.partitions() {
            let Some((tiered, pointer)) = survey.committed(&partition) else { continue };
            survey.read(&pointer, tiered.start..tiered.end).await;
            let newest = survey.newest(&pointer.home).await;
            if newest.manifest != pointer.manifest {
                survey
                    .read(&Pointer { manifest: newest.manifest, ..pointer }, newest.start..newest.end)
                    .await;
            }
        }
        survey
    }

    async fn await_settling(&self) {
        let deadline = Instant::now() + PATIENCE;
        while let Some(left) = self.unfinished_work().await {
            promise!(Instant::now() < deadline, "without faults, {left}");
            self.story.pause(500..501).await;
        }
    }

    async fn unfinished_work(&self) -> Option<String> {
        for (partition, state) in self.story.partitions() {
            let image = self.story.image.borrow();
            let topic = image.topic(&partition.topic).unwrap();
            let tiered = image.tiered(topic.id, partition.partition);
            if !is_tiering_enabled(&topic.configs) {
                if tiered.is_some() {
                    return Some(format!("{partition} never leaves the bucket: {tiered:?}"));
                }
            } else if topic.configs.get("remote.log.copy.disable").is_none_or(|value| value == "false") {
                let leaders = self.disks.iter().filter(|(node, _)| *node == state.leader);
                let active = leaders.flat_map(|(_, disk)| segment_bases(disk, &partition)).max();
                if tiered.map(|tiered| tiered.next_offset()) < active {
                    return Some(format!("{partition} is never uploaded up to {active:?}: {tiered:?}"));
                }
            }
        }
        let survey = self.survey().await;
        for (partition, _) in self.story.partitions() {
            let Some((tiered, pointer)) = survey.committed(&partition) else { continue };
            let newest = survey.newest(&pointer.home).await;
            if newest.manifest != pointer.manifest || newest.start != tiered.start {
                return Some(format!("a restore of {partition} would take {newest:?} for {tiered:?}"));
            }
        }
        let enabled_until = self.enabled_until.borrow();
        let mut unread = survey.unread().into_iter().filter(|(name, _)| !name.starts_with("probes/"));
        // Nobody looks after a topic that has left the bucket, so what a deposed leader sends later stays.
        let leaked = unread.find(|(name, object)| {
            let topic = name.split('/').nth(1).unwrap();
            let is_tiered = survey.image.tiered_partitions().any(|((id, _), _)| id.to_string() == topic);
            is_tiered || enabled_until.get(topic).is_some_and(|until| object.written < *until)
        });
        leaked.map(|(name, object)| format!("{name}, written at {:?}, is leaked", object.written))
    }

    /// Also where tiering has been turned off since.
    async fn verify_starts(&self) {
        let admin = Admin::new(&clients::connect(self.env, self.story.plan, "inspector"));
        for ((topic, index), tiered) in self.known.take() {
            let Some(name) = self.story.image.borrow().topic_by_id(topic).map(|it| it.name.clone()) else {
                self.story.count(Event::TieredTopicDeleted, tiered.manifest.is_some().into());
                continue;
            };
            let partition = TopicPartition::new(name, index);
            let start = audit::offset(&admin, &partition, OffsetSpec::Earliest).await;
            promise!(start >= tiered.start, "a start went back: {partition} has {start} after {tiered:?}");
        }
    }
}

/// A power loss may give a committed segment its temporary name again, until the log is next opened.
fn unrenamed_bases(disk: &SimDisk, partition: &TopicPartition) -> impl Iterator<Item = Offset> + use<> {
    let folder = partition.to_string();
    disk.files().into_iter().filter_map(move |path| {
        let name = path.file_name()?.to_str()?.strip_suffix(".cleaned")?;
        path.parent()?.ends_with(&folder).then(|| Offset(name[..20].parse().unwrap()))
    })
}

fn segment_bases(disk: &SimDisk, partition: &TopicPartition) -> impl Iterator<Item = Offset> + use<> {
    let files = segment_files(disk, partition).into_iter();
    files.map(|path| Offset(path.file_stem().unwrap().to_str().unwrap().parse().unwrap()))
}
