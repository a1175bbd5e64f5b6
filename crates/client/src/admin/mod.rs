//! Administering a cluster.

mod acls;
mod cluster;
mod configs;
mod groups;
mod quotas;
mod records;
mod topics;
mod transactions;
mod users;

use std::ops::RangeBounds;

use futures_util::future::try_join_all;
use kasen_wire::{ErrorCode, NodeId, Request, TopicPartition};

pub use acls::{Acl, AclFilter, PatternFilter};
pub use cluster::{Broker, ClusterDescription, LogDir, Quorum, QuorumReplica};
pub use configs::{ConfigChange, ConfigEntry, ConfigSource, Resource};
pub use groups::{GroupDescription, GroupListing, GroupMember};
pub use quotas::{Quota, QuotaChange, QuotaEntity, QuotaName};
pub use topics::{NewTopic, PartitionDescription, Reassignment, TopicDescription};
pub use transactions::{ProducerState, TransactionDescription, TransactionListing};
pub use users::{NewPassword, ScramCredential};

use crate::error::check;
use crate::retry::millis;
use crate::{Client, Error, Result};

/// Manages topics, settings, offsets, groups, transactions, users, ACLs and quotas.
///
/// Each call retries faults that may pass, for up to [`api_timeout`](crate::ClientConfig::api_timeout).
/// A change whose response was lost may then be reported as made already, as in `TOPIC_ALREADY_EXISTS`.
#[derive(Clone, Debug)]
pub struct Admin {
    client: Client,
}

impl Admin {
    /// An admin that shares the client's connections.
    pub fn new(client: &Client) -> Admin {
        Admin { client: client.clone() }
    }

    async fn send_to_controller<R: Request>(
        &self,
        request: &R,
        versions: impl RangeBounds<i16>,
    ) -> Result<R::Response> {
        match self.client.metadata(Some(&[]), false).await?.controller_id {
            ..0 => self.client.send_any(request, versions).await,
            controller => {
                let response = self.client.send(NodeId(controller), request, versions).await?;
                // That broker is the first to show the change.
                self.client.turn_to(Some(NodeId(controller)));
                Ok(response)
            }
        }
    }

    async fn send_to_leader<R: Request>(
        &self,
        partition: &TopicPartition,
        request: &R,
    ) -> Result<R::Response> {
        let leader = self.client.routes([&*partition.topic], false).await?.leader(partition)?;
        self.client.send(leader.broker, request, ..).await
    }

    /// Retries until all live brokers have answered without an error `code`.
    async fn ask_every_broker<R: Request>(
        &self,
        request: &R,
        code: fn(&R::Response) -> ErrorCode,
    ) -> Result<Vec<R::Response>> {
        let ask = |broker: NodeId| async move {
            let response = self.client.send(broker, request, ..).await?;
            check(format_args!("broker {broker}"), code(&response), None).map(|()| response)
        };
        let attempt = || async {
            let brokers = self.client.metadata(Some(&[]), false).await?.brokers;
            try_join_all(brokers.into_iter().map(|broker| ask(NodeId(broker.node_id)))).await
        };
        self.client.retry(attempt).await
    }

    fn timeout_ms(&self) -> i32 {
        millis(self.client.config().request_timeout)
    }
}

/// The answer to a request that asked one thing.
fn only<T>(answers: impl IntoIterator<Item = T>) -> Result<T> {
    answers.into_iter().next().ok_or_else(|| Error::unanswered("what was asked"))
}
