//! What the service on one node asks of the same on another. Both directions are MessagePack.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_sql::catalog::Owner;
use kasen_sql::plan::Lookup;
use kasen_sql::run::Answerer;
use kasen_sql::{Result, refuse};
use kasen_streams::Phase;
use kasen_wire::NodeId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::pull::{Progress, Search};
use crate::supervisor::State;
use crate::{Node, Service, unavailable};

/// For questions to all nodes, which do without those that are slow.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Progress`].
    Search { query: String, lookup: Lookup, search: Search },
    /// Answered with a [`Report`].
    Report,
    /// Answered once the node has acted on the catalogue as it is now.
    Settle,
    /// Ends a push query for this user. The answer says whether the node had it.
    Close { id: String, user: Owner },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub queries: BTreeMap<String, QueryReport>,
    /// With their statements and their owners.
    pub pushes: BTreeMap<String, (String, Owner)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct QueryReport {
    pub error: Option<String>,
    /// Whether it has joined its group, and has none that is still being restored.
    pub is_ready: bool,
    pub tasks: Vec<String>,
    pub records: u64,
    pub failed_records: u64,
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(message).expect("it is plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| {
        unavailable(format_args!("two nodes do not understand each other: {error}; upgrade the older"))
    })
}

impl Service {
    pub async fn answer_peer(self: Arc<Self>, request: Vec<u8>) -> Vec<u8> {
        let answer = async { self.node()?.run(async move |node| node.answer(decode(&request)?).await).await };
        answer.await.unwrap_or_else(|error| encode(&Result::<()>::Err(error)))
    }
}

impl Node {
    async fn answer(self: &Arc<Self>, request: Request) -> Result<Vec<u8>> {
        Ok(match request {
            Request::Search { query, lookup, search } => {
                let progress: Result<Progress> =
                    self.blocking(move |node| node.search(&query, &Answerer::new(&lookup)?, search)).await;
                encode(&progress)
            }
            Request::Report => encode(&Result::Ok(self.report())),
            Request::Settle => {
                self.newest().await?;
                self.instances.settle().await;
                encode(&Result::Ok(()))
            }
            Request::Close { id, user } => encode(&self.pushes.close(&id, &self.session_of(&user)?)),
        })
    }

    fn report(&self) -> Report {
        let report = |state: State| match state {
            State::Starting => QueryReport::default(),
            State::Failed(error) => QueryReport { error: Some(error), ..QueryReport::default() },
            State::Running(instance) => {
                let metrics = instance.application.metrics();
                let running = metrics.tasks.iter().filter(|task| task.phase == Phase::Running);
                QueryReport {
                    error: None,
                    is_ready: metrics.tasks.iter().all(|task| task.phase == Phase::Running),
                    tasks: running.map(|task| format!("{}-{}", task.stage, task.partition)).collect(),
                    records: metrics
                        .operators
                        .iter()
                        .filter(|it| it.name.starts_with("read-"))
                        .map(|it| it.records)
                        .sum(),
                    failed_records: metrics.operators.iter().map(|it| it.failed + it.late).sum(),
                }
            }
        };
        Report {
            queries: self.instances.all().into_iter().map(|(id, state)| (id, report(state))).collect(),
            pushes: self.pushes.list(),
        }
    }

    pub async fn ask<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        node: NodeId,
        request: &Request,
    ) -> Result<T> {
        let request = encode(request);
        self.run(async move |own| match own.host.call(node, request).await.map_err(unavailable)? {
            Some(answer) => decode(&answer)?,
            None => refuse!(Unsupported, "node {node} does not run the SQL service"),
        })
        .await
    }

    /// With this node. Those that do not run the service are left out.
    pub async fn ask_all<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        request: &Request,
    ) -> Vec<(NodeId, Result<T>)> {
        let ask = async |node| {
            let answer = timeout(PATIENCE, self.ask(node, request)).await;
            (node, answer.unwrap_or_else(|_| Err(unavailable(format_args!("node {node} does not answer")))))
        };
        let mut answers = join_all(self.host.brokers().into_iter().map(ask)).await;
        answers.retain(|(_, answer)| {
            !answer.as_ref().is_err_and(|error| error.reason == kasen_sql::Reason::Unsupported)
        });
        answers
    }
}
