//! The drivers of mirrors. Each broker copies the partitions that it leads, and the one with the lowest id is the
//! steward, which carries over everything else.

mod definition;
mod groups;
mod promotion;
mod requests;
mod status;
mod steward;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_metadata::controller::MAX_PARTITION_CHANGES;
use kasen_metadata::{Mirror, Stage};
use kasen_mirror::{Board, Job, Work};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

pub use self::definition::{Alteration, Definition};
pub use self::groups::{CarryOffsets, RewindOffsets};
pub use self::promotion::Promotion;
pub use self::requests::ChangeMirror;
pub use self::status::{AskProgress, MirrorStatus, SavedTail, register_metrics};
use crate::Broker;
use crate::view::View;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Mirroring {
    board: Arc<Board>,
    /// By mirror, while this node is the steward.
    notes: Mutex<BTreeMap<String, Vec<String>>>,
}

pub fn start(broker: &Arc<Broker>) {
    tokio::spawn(broker.until_stopped(supervise(broker.clone())));
    tokio::spawn(broker.until_stopped(report(broker.clone())));
}

async fn supervise(broker: Arc<Broker>) {
    let mut views = broker.views.subscribe();
    // A copier ends when its sender is dropped.
    let mut copiers = BTreeMap::<String, watch::Sender<Arc<Work>>>::new();
    let mut stewards = BTreeMap::<String, (Arc<Mirror>, AbortOnDropHandle<()>)>::new();
    loop {
        let view = views.borrow_and_update().clone();
        let is_steward = view.image.brokers().find(|it| !it.fenced).is_some_and(|it| it.id == broker.node_id);
        stewards.retain(|name, (mirror, _)| is_steward && view.image.mirror(name) == Some(mirror));
        broker.mirroring.notes.lock().retain(|name, _| stewards.contains_key(name));
        copiers.retain(|name, _| view.image.mirror(name).is_some());
        for mirror in view.image.mirrors() {
            if is_steward && !mirror.is_promoted {
                stewards.entry(mirror.name.clone()).or_insert_with(|| {
                    let task = broker.until_stopped(steward::run(broker.clone(), mirror.clone()));
                    (mirror.clone(), AbortOnDropHandle::new(tokio::spawn(task)))
                });
            }
            let work = Arc::new(Work { mirror: mirror.clone(), jobs: jobs(&view, &broker, &mirror.name) });
            let copier = copiers.entry(mirror.name.clone()).or_insert_with(|| {
                let (sender, receiver) = watch::channel(work.clone());
                let task = kasen_mirror::copy(broker.env.clone(), broker.mirroring.board.clone(), receiver);
                broker.env.scheduler.spawn_io(Box::pin(broker.until_stopped(task)));
                sender
            });
            copier.send_replace(work);
        }
        drop(view);
        if views.changed().await.is_err() {
            return;
        }
    }
}

fn jobs(view: &View, broker: &Broker, mirror: &str) -> Vec<Job> {
    let mut jobs = Vec::new();
    for (topic, origin) in view.image.topics_of(mirror).filter(|(_, origin)| origin.stage != Stage::Promoted)
    {
        for ((index, state), partition) in view.image.copy_states(topic).zip(&topic.partitions) {
            if let Ok(replica) = view.replica(&topic.name, index)
                && partition.leader == broker.node_id
            {
                let (replica, epoch) = (replica.clone(), partition.leader_epoch);
                jobs.push(Job { replica, epoch, origin: origin.clone(), state: state.clone() });
            }
        }
    }
    jobs
}

async fn report(broker: Arc<Broker>) {
    loop {
        for changes in broker.mirroring.board.take_changes().await.chunks(MAX_PARTITION_CHANGES) {
            while let Err(error) = broker.ask_controller(ChangeMirror::Report(changes.to_vec())).await {
                tracing::debug!(%error, "cannot report on mirrored partitions; will try again");
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}
