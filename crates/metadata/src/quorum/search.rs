//! Looking for the leader.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kasen_wire::NodeId;
use tokio::time::{Instant, sleep, timeout};

use super::cluster::{Cluster, Kinship};
use super::member::Member;
use super::protocol::{CallError, Client, Request, Standing};
use super::raft::{self, Metrics};
use super::{Leadership, QuorumError};
use crate::Endpoint;

/// A leader, and where it answered.
pub(super) struct Found {
    pub id: NodeId,
    pub address: Endpoint,
    pub cluster: Cluster,
}

/// The latest answer of each listed peer that gives one, by its place in the list.
pub(super) type Answers = BTreeMap<usize, Standing>;

/// One address, which is asked again and again at its own pace, so that a silent one delays no other.
struct Inquiry {
    place: usize,
    client: Client,
    pause: Duration,
}

impl Member {
    pub fn standing(&self) -> Standing {
        let cluster = self.store.cluster();
        let Leadership { term, leader, .. } = self.leadership.borrow().clone();
        let Metrics { vote, membership_config: voters, .. } = self.metrics();
        let address = |node| voters.nodes().find(|(id, _)| id.node == node).and_then(|(_, at)| at.clone());
        Standing {
            id: self.id,
            incarnation: self.incarnation,
            address: self.config.address.clone(),
            cluster_id: cluster.as_ref().map(|cluster| cluster.id.clone()).or(self.config.cluster_id.clone()),
            may_found: self.config.is_controller && cluster.is_none() && self.config.member_of.is_none(),
            cluster,
            founders: self.founders.lock().clone(),
            leader: leader.map(|leader| (leader.id, address(leader.id))),
            term: if vote.is_committed() { term.max(vote.leader_id.term) } else { term },
        }
    }

    /// Comes before anything else, since a sole voter would otherwise lead without a word to anybody.
    pub async fn look_around(&self) -> Result<(), QuorumError> {
        let answers = self.ask_listed_peers().await;
        self.check_belonging(&answers)?;
        self.check_sole_voter(&answers)
    }

    /// A leader does not search, so it would not hear that its quorum has been replaced.
    pub async fn watch_for_successor(&self) -> Infallible {
        while self.config.lists_others() {
            sleep(self.config.stall_timeout()).await;
            let answers = self.ask_listed_peers().await;
            if let Some(twin) = self.twin_among(&answers).filter(|_| self.is_news("twin")) {
                tracing::error!(node = %twin, "two quorums were recovered from this cluster; stop one of them");
            }
        }
        std::future::pending().await
    }

    async fn ask_listed_peers(&self) -> Answers {
        let mut answers = Answers::new();
        if self.config.lists_others() {
            let peers = self.config.peers.iter().enumerate();
            let mut asking: FuturesUnordered<_> =
                peers.map(|(place, peer)| self.ask(self.inquiry(place, &peer.address))).collect();
            let collect = async {
                while let Some((inquiry, answer)) = asking.next().await {
                    answers.extend(answer.ok().map(|answer| (inquiry.place, answer)));
                }
            };
            // The silent are asked again by the search.
            let _ = timeout(self.config.election_timeout, collect).await;
        }
        answers
    }

    /// Asks the listed peers, the voters, and whomever they name, until one of them leads.
    pub async fn search(&self) -> Result<Found, QuorumError> {
        if !self.config.lists_others() {
            self.found_alone().await?;
        }
        let began = Instant::now();
        let mut addresses: Vec<Endpoint> = Vec::new();
        let mut asking = FuturesUnordered::new();
        let mut answers = Answers::new();
        let listed = self.config.peers.iter().filter(|_| self.config.lists_others());
        let mut news: Vec<Endpoint> = listed.map(|peer| peer.address.clone()).collect();
        let listed = news.len();
        loop {
            news.extend(self.other_voters());
            for address in news.drain(..) {
                if addresses.len() < listed || !addresses.contains(&address) {
                    asking.push(self.ask(self.inquiry(addresses.len(), &address)));
                    addresses.push(address);
                }
            }
            let Some((inquiry, answer)) = asking.next().await else { return std::future::pending().await };
            let place = inquiry.place;
            asking.push(self.ask(inquiry));
            if began.elapsed() > self.config.fetch_timeout.min(Duration::from_secs(2)) {
                self.report_waiting(&addresses[place], &answer);
            }
            let Ok(answer) = answer else {
                answers.remove(&place);
                continue;
            };
            if place < listed {
                answers.insert(place, answer.clone());
                self.check_belonging(&answers)?;
                self.found_together(&answers).await?;
            }
            let Some(cluster) = answer.cluster.clone().filter(|_| self.may_follow(&answer)) else { continue };
            if answer.leads() {
                return Ok(Found { id: answer.id.node, address: addresses.swap_remove(place), cluster });
            }
            news.extend(answer.leader.and_then(|(node, at)| self.config.address_of(node, at.as_ref())));
        }
    }

    fn inquiry(&self, place: usize, address: &Endpoint) -> Inquiry {
        Inquiry { place, client: self.client(address), pause: Duration::ZERO }
    }

    async fn ask(&self, mut inquiry: Inquiry) -> (Inquiry, Result<Standing, CallError>) {
        sleep(inquiry.pause).await;
        // Controllers are few, and the others wait for them.
        let longest = self.config.election_timeout / if self.config.is_controller { 5 } else { 2 };
        inquiry.pause = inquiry.pause.saturating_mul(2).min(longest).max(self.config.retry_backoff);
        let answer = inquiry.client.call::<Standing>(Request::Hello, self.config.request_timeout).await;
        if let Ok(Standing { cluster: Some(cluster), .. }) = &answer {
            self.meet(cluster);
        }
        (inquiry, answer)
    }

    fn other_voters(&self) -> Vec<Endpoint> {
        let voters = self.metrics().membership_config;
        let others = voters.nodes().filter(|(id, _)| id.node != self.id.node);
        others.filter_map(|(id, address)| self.config.address_of(id.node, address.as_ref())).collect()
    }

    fn may_follow(&self, other: &Standing) -> bool {
        let is_current = match other.cluster.as_ref().and_then(|theirs| self.meet(theirs)) {
            Some(Kinship::Same) => {
                !self.is_superseded() && !raft::has_later_leader(&self.metrics(), other.term)
            }
            Some(Kinship::Successor) | None => true,
            Some(Kinship::Ancestor | Kinship::Stranger) => false,
        };
        is_current && other.incarnation != self.incarnation && !self.is_stranger(other)
    }

    fn report_waiting(&self, Endpoint { host, port }: &Endpoint, answer: &Result<Standing, CallError>) {
        let state = match answer {
            Err(error) => format!("does not answer: {error}"),
            Ok(other) if self.is_stranger(other) => "belongs to another cluster".to_owned(),
            Ok(other) if other.leads() && !self.may_follow(other) => {
                "leads with older metadata than this node has seen".to_owned()
            }
            Ok(other) if other.incarnation == self.incarnation || other.leader.is_some() => return,
            Ok(other) if other.may_found => "is empty".to_owned(),
            Ok(_) => "knows no leader either".to_owned(),
        };
        let controller = format!("{host}:{port}");
        if self.is_news(&format!("{controller} {state}")) {
            let need = if self.standing().may_found {
                "a new cluster needs every listed controller to be up and empty, with the same list"
            } else {
                "a leader needs a majority of the voters"
            };
            tracing::warn!(controller, state, "the metadata quorum has no leader; {need}");
        }
    }
}
