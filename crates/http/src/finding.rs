//! Something that is wrong, as the broker and the services tell it.

use serde::{Deserialize, Serialize};

/// It travels between nodes by position, so variants are added at the end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    /// In snake case, for programs.
    pub kind: String,
    pub subject: Subject,
    pub title: String,
    pub evidence: Vec<String>,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    #[serde(rename = "type")]
    pub kind: SubjectKind,
    pub name: String,
}

/// Whoever may describe a topic or a group sees its findings. The rest need Describe on the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SubjectKind {
    Cluster,
    Node,
    Topic,
    Group,
    Query,
    Connector,
    Mirror,
}

impl SubjectKind {
    pub fn named(self, name: impl ToString) -> Subject {
        Subject { kind: self, name: name.to_string() }
    }
}
