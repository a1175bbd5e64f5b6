//! Keeps this node's tasks as the definitions and the members have them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_wire::NodeId;
use parking_lot::RwLock;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::book::{Book, Target};
use crate::task::{self, Slot};
use crate::{Node, connect, members, renewal};

const ROUND: Duration = Duration::from_secs(1);
/// A task that takes longer is left to be fenced.
const STOP_WITHIN: Duration = Duration::from_secs(5);

/// A connector's name, and a task's number.
pub type TaskId = (String, usize);

#[derive(Default)]
pub struct Tasks {
    pub members: watch::Sender<Vec<NodeId>>,
    slots: RwLock<BTreeMap<TaskId, Arc<Slot>>>,
    turn: Mutex<()>,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl Tasks {
    pub fn all(&self) -> Vec<Arc<Slot>> {
        self.slots.read().values().cloned().collect()
    }

    pub fn get(&self, id: &TaskId) -> Option<Arc<Slot>> {
        self.slots.read().get(id).cloned()
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        let _ = timeout(2 * STOP_WITHIN, self.stopped.cancelled()).await;
    }
}

pub async fn supervise(node: Arc<Node>) {
    let tasks = &node.tasks;
    let _done = tasks.stopped.clone().drop_guard();
    let Ok(client) = connect(&node.link) else { return };
    let (mut membership, mut members) = (members::membership(&client), tasks.members.subscribe());
    let take_part = async {
        // Until there is a connector, there is no group either.
        while node.book.known().is_none_or(|book| book.connectors.is_empty()) {
            let _ = timeout(ROUND / 10, node.book.changed()).await;
        }
        members::follow(&mut membership, node.host.node(), &tasks.members).await;
    };
    let rounds = async {
        let mut is_read = false;
        loop {
            // While the definitions cannot be read, the tasks go on as they are. If their topic is missing, the node is
            // woken when it comes.
            if node.book.known().is_none()
                && (!is_read || node.host.has_topic(<Book as kasen_service::Contents>::TOPIC))
            {
                is_read = node.book.newest().await.is_ok();
            }
            node.reconcile().await;
            tokio::select! {
                () = node.book.changed() => {}
                _ = members.changed() => {}
                () = sleep(ROUND) => {}
            }
        }
    };
    tasks
        .stopping
        .run_until_cancelled(async { tokio::join!(take_part, rounds, renewal::keep_offsets(&node, &client)) })
        .await;
    node.reconcile().await;
    let _ = timeout(ROUND, membership.leave()).await;
}

impl Node {
    /// When it returns, what should not run here has stopped.
    pub async fn reconcile(self: &Arc<Self>) {
        let _turn = self.tasks.turn.lock().await;
        let book = if self.tasks.stopping.is_cancelled() { Some(Arc::default()) } else { self.book.known() };
        let Some(book) = book else { return };
        let (members, mut wanted) = (self.tasks.members.borrow().clone(), BTreeMap::new());
        for (name, connector) in book.connectors.iter().filter(|(_, it)| it.target == Target::Running) {
            let is_own =
                |task: &usize| members::place(&members, name, connector, *task) == Some(self.host.node());
            wanted
                .extend((0..connector.tasks()).filter(is_own).map(|task| ((name.clone(), task), connector)));
        }
        let is_outdated = |id: &TaskId, slot: &mut Arc<Slot>| wanted.get(id).is_none_or(|it| !slot.runs(it));
        let ending =
            Vec::from_iter(self.tasks.slots.write().extract_if(.., is_outdated).map(|(_, slot)| slot));
        ending.iter().for_each(|slot| slot.cancel.cancel());
        let _ = timeout(STOP_WITHIN, join_all(ending.iter().map(|slot| slot.ended.cancelled()))).await;
        let mut slots = self.tasks.slots.write();
        for (id, connector) in wanted {
            slots.entry(id.clone()).or_insert_with(|| task::start(self, id, connector.clone()));
        }
    }
}
