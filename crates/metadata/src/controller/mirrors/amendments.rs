//! Making topics and ACLs here follow what a mirror has seen at its source.

use std::sync::Arc;

use kasen_acl::Acl;
use kasen_wire::{Offset, Timestamp, TopicId};
use serde::{Deserialize, Serialize};

use super::{next_epoch, refusal, running_mirror};
use crate::controller::placement::Placer;
use crate::controller::{
    Decision, Layout, NewTopic, check_new_partition_count, create_acl, create_topic, each,
};
use crate::{
    ConfigResource, Configs, CopyState, Image, MetadataRecord, Mirror, Origin, Seam, Stage, Topic,
    is_local_setting,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Amendment {
    Topic(SourceTopic),
    AclAdded(Acl),
    AclRemoved(Acl),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceTopic {
    pub name: String,
    pub id: TopicId,
    pub generation: u32,
    pub partitions: i32,
    /// Already validated. The local settings among them count only for a new topic.
    pub configs: Configs,
    pub replication_factor: i16,
    /// Random, for a new topic.
    pub fresh_id: TopicId,
    pub seen_at: Timestamp,
    /// The topic of this cluster from which it was promoted, and each partition's seam.
    pub promoted_from: Option<(TopicId, Vec<Seam>)>,
}

/// Each amendment succeeds or fails alone.
pub fn amend_mirror(
    image: &Image,
    name: &str,
    cluster: &str,
    amendments: &[Amendment],
) -> Decision<Vec<Result<(), kasen_wire::ApiError>>> {
    let mirror = running_mirror(image, name, cluster)?;
    // From then on applications run here, and tidying up the source must not lock them out.
    let keeps_acls = image.topics_of(name).any(|(_, origin)| origin.stage != Stage::Mirrored);
    each(image, amendments, |image, amendment| match amendment {
        Amendment::Topic(source) => follow_topic(image, mirror, source),
        Amendment::AclAdded(acl) if image.has_mirror_created(name, acl).is_none() => {
            let (mut records, ()) = create_acl(image, acl.clone())?;
            records.push(seen(name, acl, Some(!records.is_empty())));
            Ok((records, ()))
        }
        Amendment::AclAdded(_) => Ok((Vec::new(), ())),
        Amendment::AclRemoved(acl) => {
            let goes = image.has_mirror_created(name, acl) == Some(true) && image.acls().contains(acl);
            let deletion = (goes && !keeps_acls).then(|| MetadataRecord::AclDeleted(Arc::new(acl.clone())));
            Ok((deletion.into_iter().chain([seen(name, acl, None)]).collect(), ()))
        }
    })
}

fn seen(mirror: &str, acl: &Acl, is_created: Option<bool>) -> MetadataRecord {
    MetadataRecord::MirrorAclSeen { mirror: mirror.to_owned(), acl: Arc::new(acl.clone()), is_created }
}

fn follow_topic(image: &Image, mirror: &Mirror, source: &SourceTopic) -> Decision<()> {
    let origin = Arc::new(Origin {
        mirror: mirror.name.clone(),
        cluster: mirror.source_cluster.clone(),
        topic: source.id,
        generation: source.generation.saturating_add(1),
        since: source.seen_at,
        stage: Stage::Mirrored,
    });
    let Some(topic) = image.topic(&source.name) else {
        let layout =
            Layout::Counts { partitions: source.partitions, replication_factor: source.replication_factor };
        let new =
            NewTopic { name: &source.name, id: source.fresh_id, layout, configs: source.configs.clone() };
        let (mut records, _) = create_topic(image, new)?;
        records.push(MetadataRecord::OriginSet(source.fresh_id, origin));
        return Ok((records, ()));
    };
    let own = image.origin(topic.id);
    let is_successor = own.map_or(0, |own| own.generation) < source.generation;
    let seams = source.promoted_from.as_ref().filter(|(from, _)| *from == topic.id && is_successor);
    let mut records = match (own, seams) {
        (Some(own), None) if own.mirror == mirror.name && own.stage != Stage::Mirrored => {
            return Ok((Vec::new(), ()));
        }
        (Some(own), _) if own.mirror == mirror.name && own.stage == Stage::Mirrored => {
            // Its partitions find that out themselves, and stop.
            if own.topic != source.id && !own.topic.is_zero() {
                return Err(refusal("the source's has been deleted and created again; delete the copy here"));
            }
            Vec::new()
        }
        (Some(own), _) if own.stage != Stage::Promoted => {
            return Err(refusal(format!("it is copied by mirror '{}' already", own.mirror)));
        }
        (_, Some((_, seams))) if mirror.reverses => take_over(topic, source, origin, seams)?.0,
        (_, Some(_)) => {
            return Err(refusal(
                "the source's was promoted from the one here; go back with `kasen mirror reverse`",
            ));
        }
        (_, None) => return Err(refusal("another topic of that name is here; delete it, or leave it out")),
    };
    records.extend(resemble(image, topic, source)?.0);
    Ok((records, ()))
}

fn take_over(topic: &Topic, source: &SourceTopic, origin: Arc<Origin>, seams: &[Seam]) -> Decision<()> {
    let count = topic.partitions.len();
    if count > source.partitions as usize {
        return Err(refusal(format!("it has {count} partitions here; give the source's as many")));
    }
    // A partition that was added after the promotion has nothing in common.
    let none = Seam { stable: Offset(0), copied: Offset(0), end: Offset(0), at: source.seen_at };
    let comparisons = (0..count).map(|index| {
        let seam = seams.get(index).copied().unwrap_or(none);
        MetadataRecord::CopyChanged(topic.id, index as i32, CopyState::Comparing(seam))
    });
    Ok((comparisons.chain([MetadataRecord::OriginSet(topic.id, origin), next_epoch(topic)]).collect(), ()))
}

fn resemble(image: &Image, topic: &Topic, source: &SourceTopic) -> Decision<()> {
    let mut records = Vec::new();
    let added = (source.partitions as usize).saturating_sub(topic.partitions.len());
    if added > 0 {
        check_new_partition_count(added)?;
        let partitions = Placer::new(image, &topic.partitions).place(added, topic.replication_factor())?;
        records.push(MetadataRecord::PartitionsAdded { topic: topic.id, partitions });
    }
    // The source's retention could delete what has yet to be saved.
    let is_undecided =
        |(_, state): (i32, &CopyState)| matches!(state, CopyState::Comparing(_) | CopyState::Diverged(_));
    if image.mirror_of(topic.id).is_none() || image.copy_states(topic).any(is_undecided) {
        return Ok((records, ()));
    }
    let local = topic.configs.iter().filter(|(key, _)| is_local_setting(key));
    let carried = source.configs.iter().filter(|(key, _)| !is_local_setting(key));
    let configs: Configs = local.chain(carried).map(|(key, value)| (key.clone(), value.clone())).collect();
    if configs != topic.configs {
        records.push(MetadataRecord::ConfigsSet { resource: ConfigResource::Topic(topic.id), configs });
    }
    Ok((records, ()))
}
