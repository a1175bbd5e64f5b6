//! What the nodes of a quorum say to each other, and the calling end.
//!
//! A request is an [`Envelope`] and an answer a `Result<T, String>`, both in postcard's encoding. Variants
//! and fields are sent by position, so any change needs a higher `VERSION`.

use std::collections::BTreeSet;
use std::time::Duration;

use kasen_env::Env;
use kasen_net::{Link, LinkError};
use kasen_wire::{NodeId, Uuid};
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::raft::{LogId, Types, Vote, VoterId};
use super::store::Store;
use super::stored::PackedSnapshot;
use crate::Endpoint;
use crate::record::encode;

/// Far from Kafka's own keys, and not advertised.
pub const QUORUM_API_KEY: i16 = 32000;
/// A snapshot travels whole. This is enough for millions of partitions.
pub const MAX_QUORUM_MESSAGE_BYTES: usize = 256 << 20;
pub(super) const VERSION: i16 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    /// The sender's, if it has one yet.
    pub cluster: Option<Cluster>,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Answered by any node with its [`Standing`].
    Hello,
    /// Answered by the leader with [`Polled`].
    Poll(Poll),
    /// Answered by the leader with the committed [`Backlog`].
    Fetch { after: Option<LogId> },
    /// Answered only by the very voter that it is meant for.
    Raft { to: VoterId, message: RaftMessage },
}

#[derive(Serialize, Deserialize)]
pub(super) enum RaftMessage {
    Append(AppendEntriesRequest<Types>),
    Snapshot(Vote, PackedSnapshot),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Standing {
    pub id: VoterId,
    /// Random for each run, which tells a node from one that was given a copy of its directory.
    pub incarnation: Uuid,
    pub address: Option<Endpoint>,
    pub cluster: Option<Cluster>,
    /// The cluster's id, or before it has one, the id that the node insists on.
    pub cluster_id: Option<String>,
    /// Whether it is a controller that has never been part of a cluster.
    pub may_found: bool,
    /// Those on its list, once it has found that all of them may found.
    pub founders: BTreeSet<VoterId>,
    /// The leader that it is in touch with, which may be itself.
    pub leader: Option<(NodeId, Option<Endpoint>)>,
    /// The last term in which it knows that there was a leader.
    pub term: u64,
}

impl Standing {
    pub fn leads(&self) -> bool {
        self.leader.as_ref().is_some_and(|(leader, _)| *leader == self.id.node)
    }
}

/// Every node but the leader keeps one of these waiting there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Poll {
    pub from: VoterId,
    pub incarnation: Uuid,
    /// Only a controller has one.
    pub address: Option<Endpoint>,
    pub wants_to_vote: bool,
    pub vote: Option<Vote>,
    pub applied: Option<LogId>,
    /// The serial of the last answer, which proves that the sender was alive after that was given.
    pub echo: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Polled {
    Leading {
        term: u64,
        serial: u64,
        /// The index of the last committed entry.
        committed: u64,
        /// About how much there is to fetch, if the sender should.
        backlog_bytes: Option<u64>,
    },
    /// Another node had the sender's id a moment ago, and may still be alive.
    Contested,
    /// It is alive.
    Duplicate,
    /// The sender has applied an entry that the leader never had.
    Diverged,
}

/// What a leader would push to a voter, but only what is committed.
#[derive(Serialize, Deserialize)]
pub(super) enum Backlog {
    Entries(AppendEntriesRequest<Types>),
    Snapshot(Vote, PackedSnapshot),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("{0}")]
    Refused(String),
    #[error("its answer cannot be read: {0}")]
    Unreadable(#[from] postcard::Error),
    #[error("its address is not known")]
    NoAddress,
}

/// Calls one address in the name of the cluster that the store belongs to.
pub(super) struct Client {
    link: Link,
    store: Store,
}

impl Client {
    pub fn new(env: &Env, store: &Store, address: &Endpoint) -> Client {
        let link = Link::new(env.net.clone(), &address.host, address.port, MAX_QUORUM_MESSAGE_BYTES);
        Client { link, store: store.clone() }
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        request: Request,
        timeout: Duration,
    ) -> Result<T, CallError> {
        let body = encode(&Envelope { cluster: self.store.cluster(), request });
        let answer = match self.link.call(QUORUM_API_KEY, VERSION, &body, timeout).await {
            // Every request may be repeated, and a new connection tells a restart or a reset from a death.
            Err(LinkError::Closed | LinkError::Broken(_)) => {
                self.link.call(QUORUM_API_KEY, VERSION, &body, timeout).await?
            }
            answer => answer?,
        };
        postcard::from_bytes::<Result<T, String>>(&answer)?.map_err(CallError::Refused)
    }
}
