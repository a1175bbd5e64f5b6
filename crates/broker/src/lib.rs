//! Internal to Kasen: listeners, request handlers, and the drivers that join logs, metadata and groups.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod admin;
mod admissions;
mod api;
mod balancer;
mod caller;
mod cleanup;
mod compaction;
mod connection;
mod control;
mod directories;
mod fetch;
mod groups;
mod high_watermarks;
mod joint;
mod leader_hint;
mod lifecycle;
mod listener;
mod log_settings;
mod markers;
mod metrics;
mod mirroring;
mod monitor;
mod outbox;
mod peers;
mod producer_ids;
mod quotas;
mod readiness;
mod reconciler;
mod recovery;
mod replication;
mod restore;
mod retries;
mod security;
mod services;
mod shards;
mod start;
mod storage;
#[cfg(test)]
mod storage_tests;
mod tiering;
mod transactions;
mod verification;
mod view;
mod watchdog;
mod web;
mod witnesses;

use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use kasen_env::Env;
use kasen_metadata::{BrokerEpoch, Image, Quorum, controller};
use kasen_settings::Settings;
use kasen_wire::{NodeId, Timestamp, Uuid};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use lifecycle::ShutdownError;
pub use listener::Endpoint;
pub use mirroring::{Alteration, Definition, MirrorStatus, Promotion, SavedTail};
pub use monitor::Finder;
pub use readiness::NotReady;
pub use recovery::{PlannedRecovery, RecoverError};
pub use security::audit::AUDIT_TARGET;
pub use security::certificates::Certificates;
pub use services::Answerers;
pub use start::StartError;
use view::{View, Views};
pub use web::Web;

/// One running node, in any role.
pub struct Broker {
    this: Weak<Broker>,
    env: Env,
    node_id: NodeId,
    /// Of the directory that holds its metadata.
    directory_id: Uuid,
    /// Without the changes that were made live.
    settings: Arc<Settings>,
    endpoints: Vec<Endpoint>,
    security: security::Security,
    quorum: Quorum,
    control: control::Control,
    views: Views,
    storage: storage::Storage,
    replication: replication::Replication,
    compaction: compaction::Compaction,
    balancer: balancer::Balancer,
    tiering: tiering::Tiering,
    mirroring: mirroring::Mirroring,
    monitor: monitor::Monitor,
    groups: groups::Groups,
    transactions: transactions::Transactions,
    peers: peers::Links,
    admissions: Arc<admissions::Admissions>,
    quotas: quotas::Enforcement,
    fetch_sessions: fetch::Sessions,
    joint_appends: joint::JointAppends,
    /// What is left of the block that the controller last gave this node.
    producer_ids: tokio::sync::Mutex<Range<i64>>,
    service_calls: OnceLock<services::Answerers>,
    judge: OnceLock<Arc<dyn kasen_wire::validation::Judge>>,
    traffic: metrics::Traffic,
    repaired_transactions: prometheus_client::metrics::counter::Counter,

    unjoined: parking_lot::Mutex<Option<lifecycle::Unjoined>>,
    phase: watch::Sender<lifecycle::Phase>,
    epoch: OnceLock<BrokerEpoch>,
    /// A shutdown's first signal: `clients` take no further request.
    draining: CancellationToken,
    clients: TaskTracker,
    /// Its second: `tasks` end where they stand.
    stopping: CancellationToken,
    tasks: TaskTracker,
    /// Its last: the controller listener closes.
    left_quorum: CancellationToken,
}

impl Broker {
    /// The client listeners, as advertised.
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    pub fn cluster_id(&self) -> String {
        self.quorum.image().cluster_id().to_owned()
    }

    /// This node's part in the metadata quorum.
    pub fn quorum(&self) -> &Quorum {
        &self.quorum
    }

    /// This run's registration.
    fn epoch(&self) -> Option<BrokerEpoch> {
        self.epoch.get().copied()
    }

    /// Whether it is this run that is unfenced, and not an earlier one.
    fn is_unfenced_in(&self, image: &Image) -> bool {
        let own =
            self.epoch().and_then(|epoch| controller::check_registration(image, self.node_id, epoch).ok());
        own.is_some_and(|own| !own.fenced)
    }

    fn view(&self) -> Arc<View> {
        self.views.current()
    }

    /// With all the committed changes, which the view may not show yet.
    fn live_settings(&self) -> Arc<Settings> {
        let image = self.quorum.image();
        Arc::new(
            self.settings.with_dynamic(image.default_broker_configs(), image.broker_configs(self.node_id)),
        )
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.env.clock.now_ms())
    }

    /// Wraps a task so that shutdown ends it and waits for that.
    fn until_stopped<F: Future<Output = ()>>(&self, task: F) -> impl Future<Output = ()> + use<F> {
        // A token of its own, since polling one takes its lock.
        let stopping = self.stopping.child_token();
        self.tasks.track_future(async move {
            stopping.run_until_cancelled(task).await;
        })
    }
}
