//! The topics that a task uses: its owner's rights to them, and making those that are missing.
//!
//! A task works with the node's identity, since its positions and its records are in one transaction. So it is here
//! that rights are checked.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kasen_client::{Admin, ErrorCode, NewTopic};
use kasen_http::Visitor;
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};
use kasen_wire::service_topics::is_internal;
use tokio::time::Instant;

use crate::plugin::{Explain, Result};
use crate::{fail, reject};

/// How soon a right that has been taken away is missed.
pub const REVIEW: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 249;
/// Of one task. A transform that makes up names could otherwise fill the cluster.
const MAX_TOPICS: usize = 10_000;

pub struct Topics {
    pub admin: Admin,
    owner: Visitor,
    /// Those that are known to exist, each with whether it has been used since the last commit.
    admitted: HashMap<Arc<str>, bool>,
    used: BTreeSet<Arc<str>>,
    reviewed_at: HashMap<Arc<str>, Instant>,
}

pub fn check_topic_name(name: &str) -> Result<()> {
    let is_legal = |it: u8| it.is_ascii_alphanumeric() || b"._-".contains(&it);
    if ["", ".", ".."].contains(&name) || name.len() > MAX_NAME_BYTES || !name.bytes().all(is_legal) {
        reject!(
            "{:?} is no name for a topic, which has up to {MAX_NAME_BYTES} letters, digits and ._-",
            kasen_properties::error::excerpt(name)
        );
    } else if is_internal(name) {
        reject!("the topic {name} is the cluster's own");
    }
    Ok(())
}

pub fn require(owner: &Visitor, operation: Operation, topic: &str) -> Result<()> {
    let may_create_any =
        operation == Operation::Create && owner.may_quietly(operation, ResourceType::Cluster, CLUSTER_NAME);
    if !may_create_any && !owner.may(operation, ResourceType::Topic, topic) {
        fail!("its owner {} needs an ACL that allows {operation} on the topic {topic}", owner.principal());
    }
    Ok(())
}

impl Topics {
    pub fn new(admin: Admin, owner: Visitor) -> Topics {
        Topics { admin, owner, admitted: HashMap::new(), used: BTreeSet::new(), reviewed_at: HashMap::new() }
    }

    /// Before a record is written to it.
    pub async fn admit(&mut self, topic: &Arc<str>, shape: impl FnOnce(NewTopic) -> NewTopic) -> Result<()> {
        let is_known = match self.admitted.get(topic) {
            Some(true) => return Ok(()),
            known => known.is_some(),
        };
        if self.reviewed_at.get(topic).is_none_or(|at| at.elapsed() > REVIEW) {
            check_topic_name(topic)?;
            require(&self.owner, Operation::Write, topic)?;
            self.reviewed_at.insert(topic.clone(), Instant::now());
        }
        if !is_known && self.admitted.len() >= MAX_TOPICS {
            fail!("one task writes to at most {MAX_TOPICS} topics");
        } else if !is_known {
            self.provide(topic, shape).await?;
        }
        self.admitted.insert(topic.clone(), true);
        self.note_use(topic);
        Ok(())
    }

    async fn provide(&self, topic: &str, shape: impl FnOnce(NewTopic) -> NewTopic) -> Result<()> {
        match self.admin.describe_topic(topic).await {
            Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                require(&self.owner, Operation::Create, topic)?
            }
            found => return Ok(found.map(drop)?),
        }
        match self.admin.create_topic(&shape(NewTopic::new(topic))).await {
            Ok(()) => self.owner.note_change(
                "CreateTopics",
                format!("Topic:{topic}"),
                "by a connector".to_owned(),
                ErrorCode::NONE,
            ),
            Err(error) if error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {}
            Err(error) => return Err(error).within(format_args!("cannot make the topic {topic}")),
        }
        Ok(())
    }

    pub fn note_use(&mut self, topic: &Arc<str>) {
        if !self.used.contains(topic) {
            self.used.insert(topic.clone());
        }
    }

    pub fn take_used(&mut self) -> BTreeSet<Arc<str>> {
        for topic in &self.used {
            self.admitted.get_mut(topic).into_iter().for_each(|is_used| *is_used = false);
        }
        std::mem::take(&mut self.used)
    }
}
