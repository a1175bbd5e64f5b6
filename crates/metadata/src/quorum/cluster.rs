//! Which cluster a journal or a message belongs to.

use kasen_wire::Uuid;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cluster {
    pub id: String,
    pub founding: Uuid,
    /// A random id for each `kasen cluster recover` so far. Each began a new quorum.
    pub recoveries: Vec<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kinship {
    Same,
    /// A quorum that the other has replaced.
    Ancestor,
    /// A quorum that has replaced the other.
    Successor,
    Stranger,
}

impl Cluster {
    pub fn new(id: String, founding: Uuid) -> Cluster {
        Cluster { id, founding, recoveries: Vec::new() }
    }

    /// What this is to `other`.
    pub fn kinship(&self, other: &Cluster) -> Kinship {
        let continues = |later: &Cluster, earlier: &Cluster| {
            later.founding == earlier.founding && later.recoveries.starts_with(&earlier.recoveries)
        };
        match (continues(self, other), continues(other, self)) {
            (true, true) => Kinship::Same,
            (true, false) => Kinship::Successor,
            (false, true) => Kinship::Ancestor,
            (false, false) => Kinship::Stranger,
        }
    }
}
