//! A leader's handle on its partition's part in the bucket.
//!
//! Each change writes new objects and ends in a [`Draft`]. It counts only once the caller has committed the
//! draft's summary and called [`Archive::accept`]. Any future here may be dropped.

mod collect;
mod copy;
mod trim;
mod upload;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_wire::LeaderEpoch;

use self::collect::Garbage;
use self::copy::Copying;
use crate::format::{Home, Label, Name, Pointer, Root, Summary};
use crate::{Tier, TierError, compact};

pub struct Archive {
    pub(crate) tier: Arc<Tier>,
    pub(crate) home: Home,
    epoch: LeaderEpoch,
    /// Of the last name that was given out or seen in this epoch.
    sequence: u64,
    committed: Option<Committed>,
    /// What has been sent to the store since the last commit, whether or not it arrived.
    written: BTreeSet<Name>,
    /// What the pages name that were read or written for the next draft.
    contents: BTreeMap<Name, Vec<Name>>,
    garbage: Garbage,
    copying: Option<Copying>,
    pub(crate) compaction: compact::State,
}

struct Committed {
    name: Name,
    manifest: Arc<str>,
    root: Arc<Root>,
}

/// A manifest that is in the bucket with all that it names, but is not committed yet.
#[must_use]
pub struct Draft {
    name: Name,
    root: Root,
    summary: Summary,
    /// The root that it replaces.
    parent: Option<Name>,
    /// What nothing reaches once it is committed.
    retired: BTreeSet<Name>,
    /// A page that it drops was unreadable, so there is more than `retired`.
    leaves_strays: bool,
}

impl Draft {
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

impl Archive {
    /// `manifest` must be the committed one in `home`. A partition that is being restored has none there.
    pub async fn open(
        tier: &Arc<Tier>,
        home: Home,
        epoch: LeaderEpoch,
        manifest: Option<&str>,
    ) -> Result<Archive, TierError> {
        let mut committed = None;
        if let Some(manifest) = manifest {
            let pointer = Pointer { home: home.clone(), manifest: manifest.into() };
            let (name, root) = (pointer.name()?, Arc::new(tier.load_root(&pointer).await?));
            committed = Some(Committed { name, manifest: pointer.manifest, root });
        }
        // Names must go on rising, although epochs fall when the metadata is rolled back.
        let epoch = committed.as_ref().map_or(epoch, |it| it.name.epoch.max(epoch));
        Ok(Archive {
            tier: tier.clone(),
            home,
            epoch,
            sequence: committed.as_ref().filter(|it| it.name.epoch == epoch).map_or(0, |it| it.name.sequence),
            committed,
            written: BTreeSet::new(),
            contents: BTreeMap::new(),
            garbage: Garbage::new(),
            copying: None,
            compaction: compact::State::default(),
        })
    }

    pub fn manifest(&self) -> Option<&Arc<str>> {
        self.committed.as_ref().map(|committed| &committed.manifest)
    }

    pub fn label(&self) -> Option<&Label> {
        self.committed.as_ref().map(|committed| &committed.root.label)
    }

    /// The committed one.
    pub(crate) fn root(&self) -> Option<Arc<Root>> {
        self.committed.as_ref().map(|committed| committed.root.clone())
    }

    fn root_name(&self) -> Option<Name> {
        self.committed.as_ref().map(|committed| committed.name)
    }

    /// Notes that the cluster has committed `draft`.
    pub fn accept(&mut self, draft: Draft) {
        let Draft { name, root, summary, parent, retired, leaves_strays } = draft;
        assert_eq!(parent, self.root_name(), "a draft replaces the manifest that it was made from");
        self.committed = Some(Committed { name, manifest: summary.manifest, root: Arc::new(root) });
        // Those up to the draft's own name are either reached by it or retired.
        self.written.retain(|written| *written > name);
        self.contents.clear();
        self.copying = None;
        self.garbage.add(retired);
        if leaves_strays {
            self.garbage.suspect_more();
        }
    }
}
