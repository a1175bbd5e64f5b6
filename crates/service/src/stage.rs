//! How a service describes its work for the console's graph.

use std::collections::BTreeSet;

/// Something that reads or writes topics.
pub struct Stage {
    pub kind: StageKind,
    pub name: String,
    pub state: Option<String>,
    pub reads: BTreeSet<String>,
    pub writes: BTreeSet<String>,
    /// The one in which it commits what it has read.
    pub group: Option<String>,
}

/// The error says why they are not known.
pub type Stages = Result<Vec<Stage>, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StageKind {
    Source,
    Mirror,
    Query,
    Sink,
    Group,
}

impl Stage {
    pub fn new(kind: StageKind, name: String) -> Stage {
        Stage { kind, name, state: None, reads: BTreeSet::new(), writes: BTreeSet::new(), group: None }
    }

    pub fn topics(&self) -> impl Iterator<Item = &String> {
        self.reads.union(&self.writes)
    }
}

impl StageKind {
    pub fn name(self) -> &'static str {
        match self {
            StageKind::Source => "source",
            StageKind::Mirror => "mirror",
            StageKind::Query => "query",
            StageKind::Sink => "sink",
            StageKind::Group => "group",
        }
    }
}
