//! The image's part for mirrors.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use kasen_acl::Acl;
use kasen_wire::TopicId;

use super::Image;
use crate::{CopyState, MetadataRecord, Mirror, Origin, Stage, Topic};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Mirrors {
    definitions: OrdMap<String, Arc<Mirror>>,
    origins: OrdMap<TopicId, Arc<Origin>>,
    copies: OrdMap<(TopicId, i32), CopyState>,
    /// By mirror: the ACLs that it last saw at its source, and whether it created each here.
    acls: OrdMap<String, OrdMap<Arc<Acl>, bool>>,
}

impl Mirrors {
    pub fn define(&mut self, mirror: &Arc<Mirror>) {
        self.definitions.insert(mirror.name.clone(), mirror.clone());
    }

    pub fn delete(&mut self, name: &str) {
        self.definitions.remove(name);
        self.acls.remove(name);
        for (topic, origin) in self.origins.clone().into_iter().filter(|(_, origin)| origin.mirror == name) {
            self.set_origin(topic, &Arc::new(Origin { mirror: String::new(), ..Origin::clone(&origin) }));
        }
    }

    pub fn set_origin(&mut self, topic: TopicId, origin: &Arc<Origin>) {
        self.origins.insert(topic, origin.clone());
    }

    pub fn set_copy(&mut self, topic: TopicId, partition: i32, state: &CopyState) {
        self.copies.insert((topic, partition), state.clone());
    }

    pub fn note_acl(&mut self, mirror: &str, acl: &Arc<Acl>, is_created: Option<bool>) {
        let seen = self.acls.entry(mirror.to_owned()).or_default();
        match is_created {
            Some(is_created) => seen.insert(acl.clone(), is_created),
            None => seen.remove(acl),
        };
        if seen.is_empty() {
            self.acls.remove(mirror);
        }
    }

    pub fn delete_topic(&mut self, topic: TopicId) {
        self.origins.remove(&topic);
        for (key, _) in self.copies.clone().range((topic, 0)..=(topic, i32::MAX)) {
            self.copies.remove(key);
        }
    }

    pub fn records(&self) -> impl Iterator<Item = MetadataRecord> {
        use MetadataRecord::*;
        let acls = self.acls.iter().flat_map(|(mirror, seen)| {
            seen.iter().map(|(acl, &is_created)| MirrorAclSeen {
                mirror: mirror.clone(),
                acl: acl.clone(),
                is_created: Some(is_created),
            })
        });
        let origins = self.origins.iter().map(|(&topic, origin)| OriginSet(topic, origin.clone()));
        let copies =
            self.copies.iter().map(|(&(topic, index), state)| CopyChanged(topic, index, state.clone()));
        self.definitions.values().cloned().map(MirrorSet).chain(acls).chain(origins).chain(copies)
    }
}

impl Image {
    pub fn mirror(&self, name: &str) -> Option<&Arc<Mirror>> {
        self.mirrors.definitions.get(name)
    }

    pub fn mirrors(&self) -> impl ExactSizeIterator<Item = &Arc<Mirror>> {
        self.mirrors.definitions.values()
    }

    pub fn origin(&self, topic: TopicId) -> Option<&Arc<Origin>> {
        self.mirrors.origins.get(&topic)
    }

    /// Present while only a mirror may write to the topic.
    pub fn mirror_of(&self, topic: TopicId) -> Option<&str> {
        self.origin(topic).filter(|origin| origin.stage != Stage::Promoted).map(|origin| &*origin.mirror)
    }

    /// The promoted ones too.
    pub fn topics_of<'a>(
        &'a self,
        mirror: &'a str,
    ) -> impl Iterator<Item = (&'a Arc<Topic>, &'a Arc<Origin>)> {
        let own = self.mirrors.origins.iter().filter(move |(_, origin)| origin.mirror == mirror);
        own.filter_map(|(&id, origin)| Some((self.topic_by_id(id)?, origin)))
    }

    pub fn copy_state(&self, topic: TopicId, partition: i32) -> &CopyState {
        self.mirrors.copies.get(&(topic, partition)).unwrap_or(&CopyState::Fresh)
    }

    /// Of each partition.
    pub fn copy_states<'a>(&'a self, topic: &'a Topic) -> impl Iterator<Item = (i32, &'a CopyState)> {
        (0..topic.partitions.len() as i32).map(|index| (index, self.copy_state(topic.id, index)))
    }

    /// The ACLs that a mirror last saw at its source.
    pub fn mirrored_acls(&self, mirror: &str) -> impl Iterator<Item = &Acl> {
        self.mirrors.acls.get(mirror).into_iter().flat_map(|seen| seen.keys().map(Arc::as_ref))
    }

    /// `None` if the mirror has not seen it.
    pub(crate) fn has_mirror_created(&self, mirror: &str, acl: &Acl) -> Option<bool> {
        self.mirrors.acls.get(mirror)?.get(acl).copied()
    }

    /// The ACLs that mirrors have created here, each with the cluster that it came from.
    pub fn carried_acls(&self) -> impl Iterator<Item = (&str, &Acl)> {
        self.mirrors().flat_map(|mirror| {
            let seen = self.mirrors.acls.get(&mirror.name).into_iter().flatten();
            seen.filter(|(_, is_created)| **is_created).map(|(acl, _)| (&*mirror.source_cluster, &**acl))
        })
    }

    /// The partitions whose [`CopyState`] differs from `earlier`.
    pub fn copy_changes<'a>(&'a self, earlier: &'a Image) -> impl Iterator<Item = (TopicId, i32)> {
        earlier.mirrors.copies.diff(&self.mirrors.copies).map(|change| match change {
            DiffItem::Add(key, _) | DiffItem::Update { new: (key, _), .. } | DiffItem::Remove(key, _) => *key,
        })
    }

    /// The topics whose [`Origin`] differs from `earlier`.
    pub fn origin_changes<'a>(&'a self, earlier: &'a Image) -> impl Iterator<Item = TopicId> {
        earlier.mirrors.origins.diff(&self.mirrors.origins).map(|change| match change {
            DiffItem::Add(id, _) | DiffItem::Update { new: (id, _), .. } | DiffItem::Remove(id, _) => *id,
        })
    }
}
