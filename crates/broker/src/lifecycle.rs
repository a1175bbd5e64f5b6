//! A node from its first contact with the quorum to its end.

use std::sync::Arc;
use std::time::Duration;

use kasen_log::LogError;
use kasen_metadata::controller::{self, Registration};
use kasen_metadata::{BrokerDefaults, BrokerEpoch, supported_features};
use kasen_sasl::scram;
use kasen_wire::{ApiError, Uuid};
use tokio::time::{sleep, timeout};

use crate::control::heartbeat;
use crate::directories::Directories;
use crate::listener::BoundListener;
use crate::{Broker, StartError, replication, tiering};

/// For all of a controlled shutdown's dealings with the controller.
const HAND_OVER_WITHIN: Duration = Duration::from_secs(10);
/// An election that takes longer is unlikely to succeed, as when the whole cluster is stopping.
const ELECTION_WITHIN: Duration = Duration::from_secs(2);
/// For the requests in progress to be answered.
const DRAIN_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    FindingQuorum,
    Registering,
    OpeningLogs,
    /// It has asked to be unfenced.
    CatchingUp,
    Serving,
    Stopping,
}

/// What a node holds between being opened and joining.
pub struct Unjoined {
    pub directories: Directories,
    pub client_listeners: Vec<BoundListener>,
}

#[derive(Debug, thiserror::Error)]
#[error("not everything could be flushed, so the next start will run recovery: {0}")]
pub struct ShutdownError(LogError);

impl Broker {
    /// Returns once the node serves. Call it once; it may be dropped in favour of [`Broker::shutdown`].
    pub async fn join(self: &Arc<Self>) -> Result<(), StartError> {
        let unjoined = self.unjoined.lock().take().expect("a node joins once");
        tokio::select! {
            biased;
            cause = self.ending() => Err(cause),
            joined = self.join_and_serve(unjoined) => joined,
        }
    }

    async fn join_and_serve(self: &Arc<Self>, unjoined: Unjoined) -> Result<(), StartError> {
        let first_users = scram::parse_users(&self.env, self.settings.security.initial_users.expose())
            .map_err(|cause| StartError::FirstUsers(cause.to_string()))?;
        let limit = self.settings.membership.registration_timeout;
        let too_slow = |_| StartError::RegistrationTimedOut { limit };
        if self.settings.is_controller {
            // It waits however long it takes, because leaving would only keep the quorum from forming.
            self.quorum.joined().await?;
        }
        let epoch = timeout(limit, self.register(unjoined.directories));
        let epoch = epoch.await.map_err(too_slow)??;
        self.offer_first_users(first_users).await?;
        if let Some(epoch) = epoch {
            self.epoch.set(epoch).expect("a node joins once");
            self.phase.send_replace(Phase::OpeningLogs);
            heartbeat::start(self, epoch);
            replication::start(self);
            tiering::start(self);
            crate::mirroring::start(self);
            tokio::spawn(self.until_stopped(crate::watchdog::run(self.clone())));
            self.storage.open_replicas(epoch).await;
            self.phase.send_replace(Phase::CatchingUp);
            let mut views = self.views.subscribe();
            let unfenced = views.wait_for(|view| self.is_unfenced_in(&view.image)).await;
            unfenced.expect("the broker holds the sender");
            tokio::spawn(self.until_stopped(crate::balancer::answer_surveys(self.clone())));
        }
        self.phase.send_replace(Phase::Serving);
        unjoined.client_listeners.into_iter().for_each(|listener| listener.start(self));
        Ok(())
    }

    /// A node without the broker role gets no epoch.
    async fn register(&self, directories: Directories) -> Result<Option<BrokerEpoch>, StartError> {
        self.quorum.joined().await?;
        self.phase.send_replace(Phase::Registering);
        let settings = &self.settings;
        let found = self.storage.attach(directories, &self.quorum.image()).await?;
        if settings.is_controller {
            self.register_controller().await?;
        }
        if !settings.is_broker {
            return Ok(None);
        }
        self.tiering.check_needs(&self.quorum.image())?;
        let mut features = supported_features();
        features.extend(self.tiering.tier().map(|_| (kasen_metadata::HAS_STORE.to_owned(), 1..=1)));
        let registration = Registration {
            id: self.node_id,
            incarnation: Uuid::from_random(self.env.random.bytes()),
            directory_id: self.directory_id,
            log_directories: found.log_directories,
            rack: settings.rack.clone(),
            endpoints: self.endpoints.iter().map(|at| (at.listener.clone(), at.address())).collect(),
            defaults: BrokerDefaults {
                min_insync_replicas: settings.replication.static_min_insync_replicas,
                unclean_leader_election: settings.elections.unclean,
                offsets_replication_factor: settings.offsets.topic_replication_factor,
            },
            features,
            clean_shutdown_of: found.clean_epoch,
        };
        self.register_broker(registration).await.map(Some)
    }

    /// Resolves, with the cause, if the node cannot go on.
    pub async fn failed(&self) -> String {
        self.ending().await.to_string()
    }

    async fn ending(&self) -> StartError {
        tokio::select! {
            biased;
            cause = self.quorum.failed() => cause.into(),
            Some(cause) = self.loss_of_registration() => cause,
        }
    }

    async fn loss_of_registration(&self) -> Option<StartError> {
        self.phase.subscribe().wait_for(|_| self.epoch().is_some()).await.ok()?;
        let (node, epoch) = (self.node_id, self.epoch()?);
        let mut images = self.quorum.images();
        let image = images.wait_for(|image| controller::check_registration(image, node, epoch).is_err());
        Some(match image.await.ok()?.broker(node) {
            Some(_) => StartError::Superseded { node },
            None => StartError::Unregistered { node },
        })
    }

    /// Hands over its partitions and the quorum's lead, answers what it can, and flushes every log.
    pub async fn shutdown(&self) -> Result<(), ShutdownError> {
        self.phase.send_replace(Phase::Stopping);
        if self.has_someone_to_hand_over_to() {
            let cause = tokio::select! {
                biased;
                outcome = self.hand_over_and_drain() => outcome.err().map(|error| error.message),
                () = self.lasting_loss_of_quorum() => Some("There is no quorum.".to_owned()),
                () = sleep(HAND_OVER_WITHIN) => Some("The controller did not answer in time.".to_owned()),
            };
            match cause {
                Some(cause) => tracing::warn!(cause, "stopping without handing over its partitions"),
                None => tracing::info!("handed over its partitions"),
            }
        }
        self.drain().await;
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.transactions.shards.shutdown().await;
        self.groups.shutdown().await;
        // First, because closing a directory gives up its lock.
        self.quorum.shutdown().await;
        self.left_quorum.cancel();
        drop(self.unjoined.lock().take());
        self.storage.close(self.epoch()).await.map_err(ShutdownError)
    }

    fn has_someone_to_hand_over_to(&self) -> bool {
        let image = self.quorum.image();
        self.settings.membership.controlled_shutdown
            && self.is_unfenced_in(&image)
            && image.brokers().len() > 1
    }

    async fn hand_over_and_drain(&self) -> Result<(), ApiError> {
        self.hand_over().await?;
        // Requests that wait on a partition are answered, with its new leader, once the view has moved on.
        let index = self.quorum.image().index();
        let mut views = self.views.subscribe();
        views.wait_for(|view| view.image.index() >= index).await.expect("the broker holds the sender");
        self.drain().await;
        self.leave().await
    }

    /// Has each client connection answer the requests that it has begun, and close.
    async fn drain(&self) {
        if !self.draining.is_cancelled() {
            self.draining.cancel();
            self.clients.close();
            let _ = timeout(DRAIN_WITHIN, self.clients.wait()).await;
        }
    }

    async fn lasting_loss_of_quorum(&self) {
        let mut leadership = self.quorum.leadership();
        while leadership.wait_for(|now| now.leader.is_none()).await.is_ok() {
            if timeout(ELECTION_WITHIN, leadership.wait_for(|now| now.leader.is_some())).await.is_err() {
                return;
            }
        }
    }
}
