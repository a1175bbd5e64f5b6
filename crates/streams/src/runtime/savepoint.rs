//! Savepoints: all that a stopped application has in the cluster, copied to the object store under a name.
//!
//! That is its offsets, each task's latest snapshot with the changelog since, and the records that were on their way
//! through repartitions. So taking one needs neither the topology nor any local state.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use kasen_client::{Admin, Client, ErrorCode, Offset, OffsetSpec, TopicPartition, Uuid};
use serde::{Deserialize, Serialize};

use super::deploy::{self, Log};
use super::nonce;
use super::reader::{self, Stretch};
use super::register::{FORMAT, Register, Registered};
use super::replica::can_continue;
use super::snapshot::{Shots, Snapshot};
use super::vault::{Folder, PART_BYTES, new_part};
use crate::config::check_name;
use crate::layout::{Layout, transactional_id};
use crate::{Config, Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Savepoint {
    format: u32,
    /// Holds the parts, so that those of an attempt that failed are never mixed in.
    pub folder: String,
    pub layout: Layout,
    /// The application's own inputs, with their ids and the offset for each partition that had one.
    pub inputs: BTreeMap<String, (Uuid, BTreeMap<i32, i64>)>,
    /// How many parts each partition has, by stage.
    pub changelogs: BTreeMap<String, Vec<u32>>,
    /// The same by repartition.
    pub repartitions: BTreeMap<String, Vec<u32>>,
}

pub(super) fn folder(config: &Config, name: &str) -> Result<(Folder, Folder)> {
    config.validate()?;
    check_name("the savepoint's name", name).map_err(Error::Config)?;
    let root = Folder::root(config)?
        .ok_or_else(|| Error::Config("savepoints need an object store; set snapshots".into()))?;
    Ok((root.join("savepoints").join(name), root))
}

pub(super) async fn require_stopped(client: &Client, config: &Config) -> Result<()> {
    let members = match Admin::new(client).describe_group(&config.application_id).await {
        Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => 0,
        group => group?.members.len(),
    };
    if members == 0 {
        return Ok(());
    }
    let id = &config.application_id;
    Err(Error::Config(format!(
        "{id} still has instances, {members} of them; stop them, or wait until their sessions end"
    )))
}

/// Ends whatever an instance that was killed has left open, and keeps one that was only paused from going on.
pub(super) async fn fence_tasks(client: &Client, config: &Config, layout: &Layout) -> Result<()> {
    for (name, stage) in &layout.stages {
        for partition in 0..stage.tasks {
            Admin::new(client)
                .fence_producer(&transactional_id(&config.application_id, name, partition))
                .await?;
        }
    }
    Ok(())
}

/// Saves a stopped application's state and offsets under `name`, in the store of [`Config::snapshots`].
///
/// The application is left as it is, and can simply be started again. Savepoints are never deleted or replaced.
pub async fn take_savepoint(config: &Config, name: &str) -> Result<()> {
    let ((home, root), client) = (folder(config, name)?, config.connect()?);
    if home.manifest::<Savepoint>().await?.is_some() {
        return Err(Error::Config(format!("there is a savepoint named {name} already; choose another name")));
    }
    let register = Register { client: &client, config };
    let never_ran = || {
        Error::Config(format!(
            "{} has never run on this cluster; check the application id",
            config.application_id
        ))
    };
    let registered = register.read().await?.ok_or_else(never_ran)?;
    require_stopped(&client, config).await?;
    fence_tasks(&client, config, &registered.layout).await?;
    let attempt = nonce();
    match copy(&register, registered, &root, &home, &attempt).await {
        Ok(savepoint) => home.put_manifest(&savepoint).await,
        Err(error) => home.join(attempt).delete().await.and(Err(error)),
    }
}

async fn copy(
    register: &Register<'_>,
    registered: Registered,
    root: &Folder,
    home: &Folder,
    attempt: &str,
) -> Result<Savepoint> {
    let (Register { client, config }, Registered { layout, topics, .. }) = (*register, registered);
    let (id, admin) = (&config.application_id, Admin::new(client));
    let (mut inputs, mut changelogs, mut repartitions) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let offsets = admin.group_offsets(id).await?;
    // Where each of the application's topics ended when it was copied.
    let mut ends = BTreeMap::new();
    for (name, input) in &layout.inputs {
        let topic = layout.input_topic(id, name);
        let offset_of = |number| offsets.get(&TopicPartition::new(&*topic, number)).map(|offset| offset.0);
        if input.repartition.is_none() {
            let offsets = (0..input.partitions).filter_map(|number| Some((number, offset_of(number)?)));
            inputs.insert(name.clone(), (deploy::input(register, name).await?.id, offsets.collect()));
            continue;
        }
        let (topic, parts) = (
            register.recognize(&topic, topics[&topic]).await?,
            repartitions.entry(name.clone()).or_insert_with(Vec::new),
        );
        for partition in (0..input.partitions).map(|number| topic.partition(number)) {
            let start = reader::offset(client, &partition, OffsetSpec::Earliest).await?;
            let expired = || {
                Error::Lost(format!(
                    "the group has no offset in {partition}; run the application once, and stop it"
                ))
            };
            let end = reader::offset(client, &partition, OffsetSpec::Latest).await?;
            let from =
                offset_of(partition.partition).or((start == end).then_some(start)).ok_or_else(expired)?;
            let folder = home.join(attempt).join(&topic.name).join(partition.partition);
            parts.push(copy_records(Stretch::new(client, partition.clone(), from..end)?, &folder, 0).await?);
            ends.insert(partition, Offset(end));
        }
    }
    for (name, stage) in layout.stages.iter().filter(|(_, stage)| stage.is_stateful) {
        let topic = layout.changelog(id, name);
        let log = Log::of(client, register.recognize(&topic, topics[&topic]).await?).await?;
        for partition in (0..stage.tasks).map(|number| log.topic.partition(number)) {
            let end = reader::offset(client, &partition, OffsetSpec::Latest).await?;
            let folder = home.join(attempt).join(&topic).join(partition.partition);
            let parts = copy_state(client, root, &log, &partition, end, &folder).await?;
            changelogs.entry(name.clone()).or_insert_with(Vec::new).push(parts);
            ends.insert(partition, Offset(end));
        }
    }
    let partitions = Vec::from_iter(ends.keys().cloned());
    if admin.group_offsets(id).await? != offsets
        || admin.list_offsets(&partitions, OffsetSpec::Latest).await? != ends
    {
        return Err(Error::Unavailable(format!(
            "an instance of {id} has run meanwhile; stop it, and try again"
        )));
    }
    Ok(Savepoint { format: FORMAT, folder: attempt.into(), layout, inputs, changelogs, repartitions })
}

/// Returns how many parts it has made.
async fn copy_state(
    client: &Client,
    root: &Folder,
    log: &Log,
    partition: &TopicPartition,
    end: i64,
    folder: &Folder,
) -> Result<u32> {
    let (mut from, mut parts) = (reader::offset(client, partition, OffsetSpec::Earliest).await?, 0);
    let snapshots = Shots::new(root, log, partition.partition).list().await?;
    if let Some(latest) = snapshots.iter().find(|it| can_continue(&it.manifest.marker, log, &[from], &[end]))
    {
        match copy_snapshot(latest, folder).await {
            Ok(()) => (from, parts) = (latest.manifest.marker.offsets[0], latest.manifest.parts),
            Err(error) => tracing::warn!(%error, "a snapshot is passed over"),
        }
    }
    copy_records(Stretch::new(client, partition.clone(), from..end)?, folder, parts).await
}

async fn copy_snapshot(snapshot: &Snapshot, folder: &Folder) -> Result<()> {
    let (mut parts, mut order, mut number) =
        (snapshot.folder.parts(snapshot.manifest.parts), snapshot.order(), 0);
    while let Some(part) = parts.try_next().await? {
        order.each_entry(&part, |_, _| Ok(()))?;
        folder.put(number, part.bytes).await?;
        number += 1;
    }
    order.finish()
}

/// Adds to the `parts` that the folder has, and returns how many it has then. Watermarks are left out.
async fn copy_records(mut stretch: Stretch, folder: &Folder, mut parts: u32) -> Result<u32> {
    let (mut part, mut has_more) = (new_part(), true);
    while has_more {
        let mut full = Vec::new();
        let take = |record: kasen_wire::records::Record<'_>| {
            if record.key.is_some() {
                part.push(record.timestamp, record.key, record.value, &Vec::from_iter(record.headers));
            }
            full.extend(
                (part.size() >= PART_BYTES).then(|| std::mem::replace(&mut part, new_part()).finish()),
            );
        };
        has_more = stretch.read(take).await?;
        full.extend(
            (!has_more && !part.is_empty()).then(|| std::mem::replace(&mut part, new_part()).finish()),
        );
        for bytes in full {
            folder.put(parts, bytes.into()).await?;
            parts += 1;
        }
    }
    Ok(parts)
}

/// Deletes a stopped application's internal topics, offsets and snapshots, so that its next start is a first one.
///
/// Its own topics and its savepoints stay.
pub async fn reset(config: &Config) -> Result<()> {
    config.validate()?;
    let client = config.connect()?;
    let (register, admin) = (Register { client: &client, config }, Admin::new(&client));
    require_stopped(&client, config).await?;
    let mut topics = Vec::new();
    if let Some(registered) = register.read().await? {
        fence_tasks(&client, config, &registered.layout).await?;
        topics.extend(registered.topics.into_keys());
    }
    let unless = |missing: ErrorCode| {
        move |error: kasen_client::Error| if error.code() == Some(missing) { Ok(()) } else { Err(error) }
    };
    // The layout goes last: while it is there, a start finds that topics are missing, and a reset can be repeated.
    for topic in &topics {
        admin.delete_topic(topic).await.or_else(unless(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
    }
    admin.delete_group(&config.application_id).await.or_else(unless(ErrorCode::GROUP_ID_NOT_FOUND))?;
    if let Some(root) = Folder::root(config)? {
        Shots::of_all(&root).delete().await?;
    }
    Ok(admin.delete_topic(&register.topic()).await.or_else(unless(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?)
}
