//! One task, on a thread of its own: running it, and trying it again when it fails.

mod inbox;
mod journal;
mod letters;
mod outbox;
mod subscription;
mod topics;

use std::sync::Arc;
use std::time::Duration;

pub use inbox::{Inbox, RENEWAL, group_id};
pub use journal::transactional_id;
use kasen_http::Visitor;
use kasen_wire::access::Principal;
pub use outbox::{Outbox, Posted, Request};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub use subscription::Subscription;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
pub use topics::{check_topic_name, require};

use crate::blueprint::{Blueprint, Pipeline};
use crate::book::Connector;
use crate::metrics::Meters;
use crate::plugin::{Error, Result, surviving_panics};
use crate::supervisor::TaskId;
use crate::{Node, Refusal};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A try that lasts so long has got past what failed, even if it has had nothing to commit.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);
/// For aborting the open transaction, which would hold up readers until the next try.
const GRACE: Duration = Duration::from_secs(2);
const MAX_WAITING_REQUESTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Running,
    /// It is tried again.
    Failed(String),
}

/// One version of one task.
pub struct Slot {
    pub id: TaskId,
    pub connector: Arc<Connector>,
    pub meters: Meters,
    pub cancel: CancellationToken,
    pub ended: CancellationToken,
    state: Mutex<State>,
    /// Present while the task takes requests.
    requests: Mutex<Option<mpsc::Sender<Request>>>,
}

/// One try of a task.
pub struct Task {
    pub node: Arc<Node>,
    pub slot: Arc<Slot>,
    pub owner: Visitor,
    pipeline: Option<Pipeline>,
    secrets: crate::secrets::Secrets,
    /// Kept here, so that it outlasts the connector's future.
    producer: journal::SharedProducer,
}

impl Slot {
    pub fn runs(&self, wanted: &Connector) -> bool {
        let (own, task) = (&self.connector, self.id.1);
        own.version == wanted.version && own.restarts.get(task) == wanted.restarts.get(task)
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }

    fn recover(&self) {
        *self.state.lock() = State::Running;
    }

    pub async fn post(&self, posted: Posted) -> std::result::Result<(), Refusal> {
        let busy = || Refusal::unavailable("its task takes no request now; send it again");
        let (reply, answer) = oneshot::channel();
        self.requests
            .lock()
            .as_ref()
            .ok_or_else(busy)?
            .try_send(Request::new(posted, reply))
            .map_err(|_| busy())?;
        let unsure = |_| Refusal::unavailable("its task has stopped, and may or may not have stored it");
        answer.await.map_err(unsure)?.map_err(Refusal::invalid)
    }
}

pub fn start(node: &Arc<Node>, id: TaskId, connector: Arc<Connector>) -> Arc<Slot> {
    let (meters, cancel, ended, requests) = Default::default();
    let slot =
        Arc::new(Slot { id, connector, meters, cancel, ended, state: State::Running.into(), requests });
    let (node, own, ended) = (node.clone(), slot.clone(), slot.ended.clone().drop_guard());
    let run = move || {
        let _ended = ended;
        kasen_service::give_way();
        keep_running(&node, &own);
    };
    if let Err(error) = kasen_service::thread().spawn(run) {
        *slot.state.lock() = State::Failed(format!("no thread can be started for it: {error}; restart it"));
    }
    slot
}

/// Each try has a runtime of its own, with which all its connections end.
fn keep_running(node: &Arc<Node>, slot: &Arc<Slot>) {
    let mut pause = FIRST_PAUSE;
    while !slot.cancel.is_cancelled() {
        let (began, mut longest_pause) = (Instant::now(), Duration::from_mins(1));
        let outcome = kasen_service::block_on(try_once(node, slot, &mut longest_pause));
        let Err(error) = outcome.map_err(Error::from).flatten() else { return };
        slot.meters.failures.inc();
        let failed = State::Failed(error.to_string());
        if std::mem::replace(&mut *slot.state.lock(), failed.clone()) != failed {
            tracing::warn!(connector = slot.id.0, task = slot.id.1, %error, "a task has failed, and will be tried again");
        }
        pause = if began.elapsed() < RECOVERED_AFTER { 2 * pause } else { FIRST_PAUSE }.min(longest_pause);
        // A timer needs no runtime here: the service's own is there.
        node.runtime.block_on(async { slot.cancel.run_until_cancelled(sleep(pause)).await });
    }
}

async fn try_once(node: &Arc<Node>, slot: &Arc<Slot>, longest_pause: &mut Duration) -> Result<()> {
    let reading = surviving_panics(async { Ok(node.site.read(&slot.connector.config)) }).await?;
    let Blueprint { connector, pipeline, .. } = reading.blueprint.map_err(|mut faults| faults.remove(0))?;
    *longest_pause = pipeline.settings.millis("errors.retry.delay.max.ms").expect("it has a default");
    let (principal, address) = &slot.connector.owner;
    let principal = Principal::parse(principal).ok_or_else(|| Error::new("its owner is unknown"))?;
    let producer = journal::SharedProducer::default();
    let task = Task {
        node: node.clone(),
        slot: slot.clone(),
        owner: node.host.rights_of(principal, *address),
        pipeline: Some(pipeline),
        secrets: reading.secrets.clone(),
        producer: producer.clone(),
    };
    let lasting = async {
        sleep(RECOVERED_AFTER).await;
        slot.recover();
        slot.cancel.cancelled().await;
    };
    let outcome = tokio::select! {
        outcome = surviving_panics(connector.run(task)) => outcome.inspect(|()| slot.recover()),
        () = slot.cancel.cancelled() => Ok(()),
        () = lasting => Ok(()),
    };
    *slot.requests.lock() = None;
    if let Some(producer) = producer.take() {
        let _ = tokio::time::timeout(GRACE, producer.close()).await;
    }
    outcome.map_err(|error| reading.secrets.scrub(error))
}
