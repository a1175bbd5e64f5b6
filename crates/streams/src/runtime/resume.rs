//! Resuming from a savepoint: its records are written to a new generation of internal topics, each to where the new
//! topology looks for it. One transaction then makes that generation the current one, and sets the offsets.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::TryStreamExt;
use kasen_client::{Admin, Client, Offset, Producer, Record, Timestamp, TopicPartition};

use super::commit::producer_config;
use super::inputs::first_offset;
use super::register::{Register, Registered};
use super::savepoint::{self, Savepoint, fence_tasks, require_stopped};
use super::vault::Folder;
use super::{deploy, nonce, wall_clock};
use crate::data::KeyGroup;
use crate::engine::Checkpoint;
use crate::layout::{Change, Layout, Stored};
use crate::topology::{Feed, Graph, prefix_of};
use crate::{Config, Error, Result, Topology};

/// By stage and partition.
type Checkpoints = BTreeMap<(String, i32), Checkpoint>;

/// Sets a stopped application back to a savepoint, for `topology` to go on from there once it is started.
///
/// The topology may have other stages, and other numbers of partitions behind repartitions by hash. State that it
/// would lose or misread is refused, unless `discard` names it. The internal topics from before are kept, until a
/// [`reset`](crate::reset) or until they are deleted by hand.
pub async fn resume_savepoint(
    topology: &Topology,
    config: &Config,
    name: &str,
    discard: &[&str],
) -> Result<()> {
    let ((home, _), client) = (savepoint::folder(config, name)?, config.connect()?);
    let missing = || Error::Config(format!("{} has no savepoint named {name}", config.application_id));
    let saved: Savepoint = home.manifest().await?.ok_or_else(missing)?;
    let register = Register { client: &client, config };
    let layout = plan(&register, topology, &saved, discard).await?;
    require_stopped(&client, config).await?;
    let old = register.read().await?;
    let known = old.as_ref().map(|old| old.topics.clone()).unwrap_or_default();
    let mut new = register.provide(layout, known.clone()).await?;
    let copier = Copier {
        config,
        saved: &saved,
        new: &new.layout,
        discard,
        folder: home.join(&saved.folder),
        producer: Producer::new(&client, producer_config(config))?,
    };
    let copied = async {
        let offsets = copier.copy(&client, &topology.0).await?;
        require_stopped(&client, config).await?;
        if let Some(Registered { layout, .. }) = &old {
            fence_tasks(&client, config, layout).await?;
        }
        Ok(offsets)
    };
    match copied.await {
        Ok(offsets) => register.replace(old.as_ref(), &mut new, offsets).await,
        Err(error) => {
            for topic in new.topics.keys().filter(|topic| !known.contains_key(*topic)) {
                let _ = Admin::new(&client).delete_topic(topic).await;
            }
            Err(error)
        }
    }
}

async fn plan(
    register: &Register<'_>,
    Topology(graph): &Topology,
    saved: &Savepoint,
    discard: &[&str],
) -> Result<Layout> {
    if let Some(name) = discard
        .iter()
        .find(|name| !saved.layout.states.contains_key(**name) && !saved.repartitions.contains_key(**name))
    {
        return Err(Error::Config(format!("the savepoint has no state named {name} to discard")));
    }
    let inputs = deploy::inputs(register, graph).await?;
    if let Some((name, _)) =
        saved.inputs.iter().find(|(name, (id, _))| inputs.get(*name).is_some_and(|topic| topic.id != *id))
    {
        return Err(Error::Lost(format!(
            "topic {name} is not the one that the savepoint's offsets belong to"
        )));
    }
    let layout = Layout::plan(graph, &inputs, Some(&saved.layout), format!("-{}", nonce()))?;
    let empty = saved.repartitions.iter().filter(|(_, parts)| parts.iter().all(|count| *count == 0));
    let discard = Vec::from_iter(empty.map(|(name, _)| name.as_str()).chain(discard.iter().copied()));
    saved.layout.check_successor(&layout, Change::Resume { discard: &discard })?;
    Ok(layout)
}

struct Copier<'a> {
    config: &'a Config,
    saved: &'a Savepoint,
    new: &'a Layout,
    discard: &'a [&'a str],
    folder: Folder,
    producer: Producer,
}

/// The partition for a key that was in `partition`.
fn destination(old: &Stored, new: &Stored, partition: i32, group: KeyGroup) -> i32 {
    if old.partitions == new.partitions { partition } else { group.partition(new.partitions) }
}

impl Copier<'_> {
    /// Returns the offsets to go on from.
    async fn copy(&self, client: &Client, graph: &Graph) -> Result<BTreeMap<TopicPartition, Offset>> {
        let (id, old) = (&self.config.application_id, &self.saved.layout);
        let routes = BTreeMap::from_iter(
            self.kept_states()
                .map(|(name, old, new)| (prefix_of(name), (old, new, self.new.changelog(id, &new.stage)))),
        );
        let mut checkpoints = Checkpoints::new();
        for (stage, partition, parts) in each_partition(&self.saved.changelogs) {
            let mut checkpoint = None;
            let route = |key: &[u8], value: Option<&[u8]>| {
                if key == Checkpoint::KEY {
                    checkpoint = value.map(Vec::from);
                }
                let (old, new, topic) = routes.get(key.first_chunk()?)?;
                Some((topic.as_str(), destination(old, new, partition, KeyGroup::at_end_of(key))))
            };
            self.copy_parts(
                self.folder.join(old.changelog(id, stage)).join(partition),
                parts,
                Some(wall_clock()),
                route,
            )
            .await?;
            checkpoints.insert(
                (stage.clone(), partition),
                checkpoint.map(|bytes| Checkpoint::decode(&bytes)).transpose()?.unwrap_or_default(),
            );
        }
        for (name, partition, parts) in each_partition(&self.saved.repartitions) {
            if parts > 0 && !self.discard.contains(&name.as_str()) {
                let [from, to] = [old, self.new].map(|layout| {
                    layout.inputs[name].repartition.as_ref().expect("the layouts were checked")
                });
                let topic = self.new.input_topic(id, name);
                let route = |key: &[u8], _: Option<&[u8]>| {
                    Some((topic.as_str(), destination(from, to, partition, KeyGroup::at_end_of(key))))
                };
                self.copy_parts(
                    self.folder.join(old.input_topic(id, name)).join(partition),
                    parts,
                    None,
                    route,
                )
                .await?;
            }
        }
        let mut offsets = self.offsets(&checkpoints);
        self.start_afresh(client, graph, &mut offsets).await?;
        for ((stage, partition), checkpoint) in self.inherit(&checkpoints, &offsets) {
            let (topic, value) = (self.new.changelog(id, &stage), checkpoint.encode());
            self.producer
                .send(Record::new(&topic).partition(partition).key(Checkpoint::KEY).value(&value))
                .await?;
        }
        self.producer.flush().await?;
        Ok(offsets)
    }

    fn kept_states(&self) -> impl Iterator<Item = (&String, &Stored, &Stored)> {
        let kept = self.saved.layout.states.iter().filter(|(name, _)| !self.discard.contains(&name.as_str()));
        kept.map(|(name, old)| (name, old, &self.new.states[name]))
    }

    /// `route` gives each record its topic and partition, or leaves it out. Without `time`, records keep their own.
    async fn copy_parts<'t>(
        &self,
        folder: Folder,
        count: u32,
        time: Option<i64>,
        mut route: impl FnMut(&[u8], Option<&[u8]>) -> Option<(&'t str, i32)>,
    ) -> Result<()> {
        let mut parts = folder.parts(count);
        while let Some(part) = parts.try_next().await? {
            for input in part.inputs()? {
                let Some((topic, partition)) = route(input.key().unwrap_or_default(), input.value()) else {
                    continue;
                };
                let mut record = Record::new(topic)
                    .partition(partition)
                    .headers(&input.headers)
                    .timestamp(Timestamp(time.unwrap_or(input.time)));
                (record.key, record.value) = (input.key(), input.value());
                self.producer.send(record).await?;
            }
        }
        Ok(())
    }

    /// Where the group's offsets had expired, the tasks' own count.
    fn offsets(&self, checkpoints: &Checkpoints) -> BTreeMap<TopicPartition, Offset> {
        let mut offsets = BTreeMap::new();
        for (name, (id, committed)) in
            self.saved.inputs.iter().filter(|(name, _)| self.new.inputs.contains_key(*name))
        {
            let input = &self.saved.layout.inputs[name];
            for number in 0..input.partitions {
                let stored = || checkpoints.get(&(input.stage.clone(), number))?.offsets.get(&id.to_string());
                offsets.extend(
                    committed
                        .get(&number)
                        .or_else(stored)
                        .map(|offset| (TopicPartition::new(&**name, number), Offset(*offset))),
                );
            }
        }
        for (name, repartition) in self.new.repartitions() {
            let topic = self.new.input_topic(&self.config.application_id, name);
            offsets.extend(
                (0..repartition.partitions).map(|number| (TopicPartition::new(&*topic, number), Offset(0))),
            );
        }
        offsets
    }

    /// The group may have read on in partitions that the savepoint does not know. A table whose rows it does not bring
    /// is read again too.
    async fn start_afresh(
        &self,
        client: &Client,
        graph: &Graph,
        offsets: &mut BTreeMap<TopicPartition, Offset>,
    ) -> Result<()> {
        for source in &graph.sources {
            let Feed::Topic { name, is_table } = &source.feed else { continue };
            let mut own =
                graph.states.iter().filter(|state| graph.nodes[state.node].parents == [source.node]);
            let lacks_rows =
                *is_table && !own.any(|state| self.kept_states().any(|(name, ..)| *name == state.name));
            for partition in (0..self.new.inputs[&**name].partitions)
                .map(|number| TopicPartition::new(name.clone(), number))
            {
                if lacks_rows || !offsets.contains_key(&partition) {
                    let first = first_offset(client, self.config, self.new, &source.feed, &partition).await?;
                    offsets.insert(partition, Offset(first));
                }
            }
        }
        Ok(())
    }

    /// A new task's clocks are the furthest of those whose state it gets, so that no window that has closed reopens.
    fn inherit(&self, old: &Checkpoints, offsets: &BTreeMap<TopicPartition, Offset>) -> Checkpoints {
        let mut new = Checkpoints::new();
        for (name, from, to) in self.kept_states() {
            for partition in 0..from.partitions {
                let groups = (0..KeyGroup::COUNT as u16).map(KeyGroup);
                let groups = groups.filter(|group| {
                    from.partitions == to.partitions || group.partition(from.partitions) == partition
                });
                let heirs = BTreeSet::from_iter(groups.map(|group| destination(from, to, partition, group)));
                let source = &old[&(from.stage.clone(), partition)];
                for number in &heirs {
                    let heir = new.entry((to.stage.clone(), *number)).or_default();
                    for (theirs, ours) in
                        [(&source.times, &mut heir.times), (&source.newest, &mut heir.newest)]
                    {
                        for (clock, time) in
                            theirs.iter().filter(|(clock, _)| !self.is_discarded_clock(clock))
                        {
                            ours.entry(clock.clone())
                                .and_modify(|ours| *ours = (*ours).max(*time))
                                .or_insert(*time);
                        }
                    }
                    heir.serial = heir.serial.max(source.serial);
                    *heir.sizes.entry(name.clone()).or_default() +=
                        source.sizes.get(name).map_or(0, |size| size / heirs.len() as u64);
                }
            }
        }
        for (partition, offset) in offsets {
            if let Some((id, _)) = self.saved.inputs.get(&*partition.topic)
                && let Some(heir) =
                    new.get_mut(&(self.new.inputs[&*partition.topic].stage.clone(), partition.partition))
            {
                heir.offsets.insert(id.to_string(), offset.0);
            }
        }
        new
    }

    fn is_discarded_clock(&self, clock: &str) -> bool {
        clock.split_once('/').is_some_and(|(operator, _)| self.discard.contains(&operator))
    }
}

fn each_partition(parts: &BTreeMap<String, Vec<u32>>) -> Vec<(&String, i32, u32)> {
    parts
        .iter()
        .flat_map(|(name, counts)| (0..).zip(counts).map(move |(partition, count)| (name, partition, *count)))
        .collect()
}
