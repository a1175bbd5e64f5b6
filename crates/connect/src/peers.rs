//! What the service on one node asks of the same on another. Both directions are MessagePack.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_wire::NodeId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::supervisor::TaskId;
use crate::task::{Posted, State};
use crate::{Node, Refusal, Service};

/// For questions to all nodes, which do without those that are slow.
const PATIENCE: Duration = Duration::from_secs(7);

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered with a [`Report`] for each task.
    Report,
    /// Answered once the node has acted on the definitions as they are now.
    Settle,
    /// Answered once the task has committed what was posted.
    Post(TaskId, Posted),
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub id: TaskId,
    pub version: u64,
    pub state: State,
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(message).expect("it is plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let obscure = |error| {
        Refusal::unavailable(format_args!(
            "two nodes do not understand each other: {error}; upgrade the older"
        ))
    };
    rmp_serde::from_slice(bytes).map_err(obscure)
}

impl Service {
    pub async fn answer_peer(self: Arc<Self>, question: Vec<u8>) -> Vec<u8> {
        let answer =
            async { self.node()?.run(async move |node| node.answer(decode(&question)?).await).await };
        answer.await.unwrap_or_else(|refusal| encode(&Err::<(), _>(refusal)))
    }
}

impl Node {
    async fn answer(self: &Arc<Self>, question: Question) -> Result<Vec<u8>, Refusal> {
        match question {
            Question::Report => {
                let reports = self.tasks.all().into_iter().map(|it| Report {
                    id: it.id.clone(),
                    version: it.connector.version,
                    state: it.state(),
                });
                return Ok(encode(&Ok::<_, Refusal>(Vec::from_iter(reports))));
            }
            Question::Settle => {
                self.book.newest().await?;
                self.reconcile().await;
            }
            Question::Post(id, posted) => {
                let slot = self
                    .tasks
                    .get(&id)
                    .ok_or_else(|| Refusal::unavailable("its task is moving; send it again"))?;
                slot.post(posted).await?;
            }
        }
        Ok(encode(&Ok::<_, Refusal>(())))
    }

    pub async fn ask<T: DeserializeOwned>(&self, node: NodeId, question: &Question) -> Result<T, Refusal> {
        match self.host.call(node, encode(question)).await.map_err(Refusal::unavailable)? {
            Some(answer) => decode(&answer)?,
            None => Err(Refusal::unavailable(format_args!("node {node} does not run the connect service"))),
        }
    }

    /// The answers of those that give one, this node among them.
    pub async fn ask_all<T: DeserializeOwned>(&self, question: &Question) -> Vec<(NodeId, T)> {
        let ask = async |node| Some((node, timeout(PATIENCE, self.ask(node, question)).await.ok()?.ok()?));
        join_all(self.host.brokers().into_iter().map(ask)).await.into_iter().flatten().collect()
    }
}
