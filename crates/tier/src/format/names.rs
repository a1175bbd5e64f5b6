//! Where objects are.

use std::fmt;
use std::sync::Arc;

use kasen_wire::{LeaderEpoch, TopicId, Uuid};
use serde::{Deserialize, Serialize};

use crate::TierError;

/// Roots have a folder of their own, so that finding the newest does not list the whole partition.
const ROOTS: &str = "roots";

/// The folder of one partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Home(Arc<str>);

impl Home {
    pub fn new(founding: Uuid, topic: TopicId, partition: i32) -> Home {
        Home(format!("{founding}/{topic}/{partition}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn path(&self, name: Name) -> Arc<str> {
        format!("{}/{name}", self.0).into()
    }

    pub(crate) fn roots(&self) -> String {
        format!("{}/{ROOTS}", self.0)
    }

    /// `None` for what Kasen did not write here.
    pub(crate) fn name_of(&self, path: &str) -> Option<Name> {
        Name::parse(path.strip_prefix(&*self.0)?.strip_prefix('/')?)
    }
}

impl From<Arc<str>> for Home {
    fn from(path: Arc<str>) -> Home {
        Home(path)
    }
}

/// One state of a partition's part in the bucket.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pointer {
    pub home: Home,
    pub manifest: Arc<str>,
}

impl Pointer {
    pub(crate) fn path(&self) -> Arc<str> {
        format!("{}/{}", self.home.0, self.manifest).into()
    }

    pub(crate) fn name(&self) -> Result<Name, TierError> {
        let name = Name::parse(&self.manifest).filter(|name| name.kind == Kind::Root);
        name.ok_or_else(|| TierError::damaged(&self.path(), "that is not the name of a manifest"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Records,
    Aborts,
    Snapshot,
    Page,
    Root,
}

impl Kind {
    const ALL: [Kind; 5] = [Kind::Records, Kind::Aborts, Kind::Snapshot, Kind::Page, Kind::Root];

    fn extension(self) -> &'static str {
        match self {
            Kind::Records => "log",
            Kind::Aborts => "aborts",
            Kind::Snapshot => "snapshot",
            Kind::Page => "page",
            Kind::Root => "root",
        }
    }
}

/// An object within its home. A name is never used twice, and later objects have greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    /// Of its writer.
    pub epoch: LeaderEpoch,
    /// The writer's clock in milliseconds, or more to keep it rising.
    pub sequence: u64,
    pub nonce: u64,
    pub kind: Kind,
}

impl Name {
    fn parse(text: &str) -> Option<Name> {
        let (stem, extension) = text.rsplit('/').next()?.split_once('.')?;
        let mut parts = stem.split('-');
        let name = Name {
            epoch: LeaderEpoch(parts.next()?.parse().ok()?),
            sequence: parts.next()?.parse().ok()?,
            nonce: u64::from_str_radix(parts.next()?, 16).ok()?,
            kind: Kind::ALL.into_iter().find(|kind| kind.extension() == extension)?,
        };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Name { epoch, sequence, nonce, kind } = self;
        if *kind == Kind::Root {
            write!(f, "{ROOTS}/")?;
        }
        write!(f, "{:010}-{sequence:013}-{nonce:016x}.{}", epoch.0, kind.extension())
    }
}
