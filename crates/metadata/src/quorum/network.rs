//! Carries openraft's messages to the other voters.

use std::sync::Arc;

use kasen_env::Env;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::QuorumConfig;
use super::protocol::{CallError, Client, RaftMessage, Request};
use super::raft::{Snapshot, Types, Vote, VoterId, entry_bytes};
use super::store::Store;
use crate::{Endpoint, Image};

#[derive(Clone)]
pub(super) struct Network {
    pub env: Env,
    pub config: Arc<QuorumConfig>,
    pub store: Store,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Route;

    async fn new_client(&mut self, to: VoterId, remembered: &Option<Endpoint>) -> Route {
        Route { network: self.clone(), to, remembered: remembered.clone(), client: Mutex::default() }
    }
}

/// The way to one voter.
pub(super) struct Route {
    network: Network,
    to: VoterId,
    remembered: Option<Endpoint>,
    /// Never locked: openraft wants a route to be `Sync`, which a socket is not.
    client: Mutex<Option<Client>>,
}

impl Route {
    async fn send<T: DeserializeOwned>(
        &mut self,
        message: RaftMessage,
        bytes: u64,
    ) -> Result<T, Unreachable<Types>> {
        let Network { env, config, store } = &self.network;
        let connect = || {
            // openraft keeps a route for a whole term, even if the voter moves meanwhile.
            let remembered = store.address_of(self.to).or(self.remembered.clone());
            Some(Client::new(env, store, &config.address_of(self.to.node, remembered.as_ref())?))
        };
        let client = self.client.get_mut().take().or_else(connect);
        let mut client = client.ok_or_else(|| Unreachable::new(&CallError::NoAddress))?;
        let answer = client.call(Request::Raft { to: self.to, message }, config.transfer_timeout(bytes));
        let answer = answer.await.map_err(|error| Unreachable::new(&error))?;
        *self.client.get_mut() = Some(client);
        Ok(answer)
    }
}

impl RaftNetworkV2<Types> for Route {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let bytes = request.entries.iter().map(entry_bytes).sum();
        Ok(self.send(RaftMessage::Append(request), bytes).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(RaftMessage::Vote(request), 0).await?)
    }

    // openraft's default would count as granted.
    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(RaftMessage::PreVote(request), 0).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.send(RaftMessage::Transfer(request), 0).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let packed = self.network.store.pack(snapshot).await;
        let bytes = packed.size();
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            answer = self.send(RaftMessage::Snapshot(vote, packed), bytes) => Ok(answer?),
        }
    }
}
