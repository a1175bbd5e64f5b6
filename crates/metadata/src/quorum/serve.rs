//! The serving end: checks whom a request is from and for, and hands it on.

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse};
use serde::Serialize;

use super::cluster::{Cluster, Kinship};
use super::member::Member;
use super::protocol::{Envelope, RaftMessage, Request, VERSION};
use super::raft::{Types, Vote, VoterId, entry_bytes};
use super::stored::PackedSnapshot;
use crate::record::encode;

const OTHER_QUORUM: &str = "it belongs to another quorum";

impl Member {
    pub async fn serve(&self, version: i16, body: &[u8]) -> Vec<u8> {
        self.answer(version, body).await.unwrap_or_else(|refusal| encode(&Err::<(), String>(refusal)))
    }

    async fn answer(&self, version: i16, body: &[u8]) -> Result<Vec<u8>, String> {
        if version != VERSION {
            return Err(format!(
                "it speaks version {VERSION} of the quorum's protocol, not {version}; upgrade"
            ));
        }
        let Envelope { cluster, request } =
            postcard::from_bytes(body).map_err(|error| format!("it cannot read the request: {error}"))?;
        let kinship = cluster.as_ref().and_then(|theirs| self.meet(theirs));
        match request {
            Request::Hello => accept(self.standing()),
            _ if self.is_superseded() || kinship == Some(Kinship::Stranger) => Err(OTHER_QUORUM.into()),
            Request::Poll(poll) => accept(self.answer_poll(poll, kinship != Some(Kinship::Ancestor)).await?),
            Request::Fetch { after } => accept(self.answer_fetch(after).await?),
            Request::Raft { to, message } => {
                let cluster = cluster.filter(|_| kinship != Some(Kinship::Ancestor));
                self.answer_raft(&cluster.ok_or(OTHER_QUORUM)?, to, message).await
            }
        }
    }

    async fn answer_raft(
        &self,
        cluster: &Cluster,
        to: VoterId,
        message: RaftMessage,
    ) -> Result<Vec<u8>, String> {
        if to != self.id {
            return Err(format!("it is the voter {}, not {to}", self.id));
        }
        // Only what it can keep binds an empty node, so if the founder is lost earlier, the rest found anew.
        let binds = match &message {
            RaftMessage::Append(request) => request.prev_log_id.is_none() && !request.entries.is_empty(),
            message => matches!(message, RaftMessage::Snapshot(..)),
        };
        if self.is_foreign(Some(cluster), Some(&cluster.id)) || binds && !self.store.join(cluster) {
            return Err(OTHER_QUORUM.into());
        }
        match message {
            RaftMessage::Append(request) => accept(self.append(request).await?),
            RaftMessage::Snapshot(vote, packed) => accept(self.install(vote, packed).await?),
            RaftMessage::PreVote(request) => accept(self.answer_pre_vote(request).await.map_err(text)?),
            RaftMessage::Vote(request) => accept(self.raft.vote(request).await.map_err(text)?),
            RaftMessage::Transfer(request) => {
                accept(self.raft.handle_transfer_leader(request).await.map_err(text)?)
            }
        }
    }

    /// Raft cannot go on after a write fails, so entries that would not fit are refused before it sees them.
    pub async fn append(
        &self,
        request: AppendEntriesRequest<Types>,
    ) -> Result<AppendEntriesResponse<Types>, String> {
        let bytes = request.entries.iter().map(entry_bytes).sum();
        // Whether a change is worth the reserve is for the leader to say: refusing one would block the rest.
        if bytes > 0
            && let Err(error) = self.store.claim(bytes, true).await
        {
            if self.is_news("full") {
                tracing::error!(%error, "the metadata journal cannot grow, so it falls behind; free disk space");
            }
            return Err(format!("its journal cannot grow: {error}"));
        }
        self.raft.append_entries(request).await.map_err(text)
    }

    pub async fn install(
        &self,
        vote: Vote,
        packed: PackedSnapshot,
    ) -> Result<SnapshotResponse<Types>, String> {
        let snapshot = self.store.unpack(packed).await.map_err(|error| {
            self.fail(super::QuorumError::stopped(format!("the leader sent a snapshot, and {error}")));
            text(error)
        })?;
        // On a conflict, openraft would first drop all that this run does not know to be committed, and a crash
        // before the snapshot is stored would leave acknowledged entries forgotten. An append drops only the conflict.
        let prev_log_id = snapshot.meta.last_log_id;
        if prev_log_id.is_some_and(|id| self.store.contradicts(id)) {
            let probe = AppendEntriesRequest { vote, prev_log_id, entries: Vec::new(), leader_commit: None };
            self.append(probe).await?;
        }
        self.raft.install_full_snapshot(vote, snapshot).await.map_err(text)
    }
}

fn accept(answer: impl Serialize) -> Result<Vec<u8>, String> {
    Ok(encode(&Ok::<_, String>(answer)))
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
