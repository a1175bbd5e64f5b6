//! The handle on a cluster: its settings, its brokers' addresses, and connections to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kasen_env::Env;
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::{MetadataRequest, MetadataResponse};
use kasen_wire::{ErrorCode, NodeId, Request};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::connection::{Address, Connection, Dialer};
use crate::error::check;
use crate::routing::Sightings;
use crate::{ClientConfig, Error, Result};

/// How long a broker has to itself, before the next is asked the same question.
pub(crate) const HEAD_START: Duration = Duration::from_millis(250);

/// A handle on a cluster, from which producers, consumers and admins are made.
///
/// It connects on first use. Clones are cheap and share their connections.
#[derive(Clone)]
pub struct Client {
    cluster: Arc<Cluster>,
    connections: Arc<Mutex<BTreeMap<Address, Arc<Slot>>>>,
}

struct Cluster {
    dialer: Dialer,
    bootstrap: Vec<Address>,
    brokers: Mutex<BTreeMap<NodeId, Address>>,
    /// Gets the requests that any broker could answer, so that what was changed there is also read there.
    informant: Mutex<Option<Address>>,
    sightings: Mutex<Sightings>,
}

/// Locked while connecting, so that callers share one attempt.
type Slot = tokio::sync::Mutex<Option<Arc<Connection>>>;

impl Client {
    /// A client that uses the operating system's sockets, clock and randomness.
    ///
    /// It reads the files that the security settings name, and fails if it cannot use them.
    pub fn new(config: ClientConfig) -> Result<Client> {
        Client::with_env(config, Env::os())
    }

    /// A client that reaches the outside world only through `env`, as a simulation needs.
    pub fn with_env(config: ClientConfig, env: Env) -> Result<Client> {
        config.validate()?;
        let parse = |server: &String| {
            Address::parse(server).ok_or_else(|| {
                Error::Config(format!(
                    "{server:?} is not a broker address; write HOST:PORT, as in localhost:9092"
                ))
            })
        };
        let bootstrap = config.bootstrap_servers.iter().map(parse).collect::<Result<_>>()?;
        let (brokers, informant, sightings) = Default::default();
        let cluster = Cluster { dialer: Dialer::new(config, env)?, bootstrap, brokers, informant, sightings };
        Ok(Client { cluster: Arc::new(cluster), connections: Arc::default() })
    }

    /// A handle on the same cluster with connections of its own.
    ///
    /// Brokers answer each connection in order, so a request that waits long delays those behind it.
    pub fn isolated(&self) -> Client {
        Client { cluster: self.cluster.clone(), connections: Arc::default() }
    }

    /// The settings that this client was made with.
    pub fn config(&self) -> &ClientConfig {
        &self.cluster.dialer.config
    }

    /// Makes one attempt to reach the cluster, for programs that would rather fail than wait for it.
    pub async fn connect(&self) -> Result<()> {
        self.any_connection().await.map(drop)
    }

    /// Sends a request to one broker, once, in the highest of `versions` that both sides speak.
    ///
    /// Error codes inside the response are left to the caller.
    pub async fn send<R: Request>(
        &self,
        broker: NodeId,
        request: &R,
        versions: impl RangeBounds<i16>,
    ) -> Result<R::Response> {
        self.send_patiently(broker, request, versions, Duration::ZERO).await
    }

    /// Like [`send`](Client::send), to whichever broker can be reached.
    pub async fn send_any<R: Request>(
        &self,
        request: &R,
        versions: impl RangeBounds<i16>,
    ) -> Result<R::Response> {
        let connection = self.any_connection().await?;
        let version = connection.version::<R>(versions)?;
        connection.call(request, version, self.config().request_timeout).await
    }

    /// Asks once about `topics`, or all if `None`, without creating any, and notes where the brokers are.
    pub async fn ask_metadata(&self, topics: Option<&[&str]>) -> Result<MetadataResponse> {
        self.metadata(topics, false).await
    }

    /// Like `send_any`, for a request that may be repeated freely, so that a silent broker need not be waited for.
    pub(crate) async fn ask_around<R: Request>(
        &self,
        request: &R,
        versions: impl RangeBounds<i16> + Clone,
    ) -> Result<R::Response> {
        self.first_answer(|address| {
            let versions = versions.clone();
            async move {
                let connection = self.connection_at(&address).await?;
                let version = connection.version::<R>(versions)?;
                connection.call(request, version, self.config().request_timeout).await
            }
        })
        .await
    }

    /// For a request that the broker may hold for `wait` before it answers.
    pub(crate) async fn send_patiently<R: Request>(
        &self,
        broker: NodeId,
        request: &R,
        versions: impl RangeBounds<i16>,
        wait: Duration,
    ) -> Result<R::Response> {
        let connection = self.connection(broker).await?;
        let version = connection.version::<R>(versions)?;
        connection.call(request, version, self.config().request_timeout + wait).await
    }

    /// Asks about `topics`, or all if `None`, and notes where the brokers are.
    pub(crate) async fn metadata(&self, topics: Option<&[&str]>, create: bool) -> Result<MetadataResponse> {
        let topic = |name: &&str| MetadataRequestTopic { name: Some((*name).into()), ..Default::default() };
        let request = MetadataRequest {
            topics: topics.map(|names| names.iter().map(topic).collect()),
            allow_auto_topic_creation: create,
            ..Default::default()
        };
        // Before version 4, asking about a topic always creates it.
        let response = self.ask_around(&request, 4..).await?;
        check("the cluster's metadata", response.error_code, None)?;
        for broker in &response.brokers {
            self.note_broker(NodeId(broker.node_id), &broker.host, broker.port);
        }
        let is_live = |id: NodeId| response.brokers.iter().any(|broker| broker.node_id == id.0);
        self.cluster.brokers.lock().retain(|id, _| is_live(*id));
        Ok(response)
    }

    pub(crate) fn note_broker(&self, broker: NodeId, host: &str, port: i32) {
        if let Ok(port) = port.try_into() {
            self.cluster.brokers.lock().insert(broker, Address { host: host.to_owned(), port });
        }
    }

    /// Has `broker` answer what any could. With `None`, one is picked at random.
    pub(crate) fn turn_to(&self, broker: Option<NodeId>) {
        let address = broker.and_then(|broker| self.cluster.brokers.lock().get(&broker).cloned());
        *self.cluster.informant.lock() = address;
    }

    pub(crate) fn sightings(&self) -> &Mutex<Sightings> {
        &self.cluster.sightings
    }

    pub(crate) fn env(&self) -> &Env {
        &self.cluster.dialer.env
    }

    pub(crate) async fn connection(&self, broker: NodeId) -> Result<Arc<Connection>> {
        let known = || self.cluster.brokers.lock().get(&broker).cloned();
        if known().is_none() {
            self.metadata(Some(&[]), false).await?;
        }
        let address = known().ok_or_else(|| {
            let detail = Some("it is not among the cluster's live brokers");
            Error::refused(format_args!("broker {broker}"), ErrorCode::NETWORK_EXCEPTION, detail)
        })?;
        self.connection_at(&address).await
    }

    async fn connection_at(&self, address: &Address) -> Result<Arc<Connection>> {
        let slot = self.connections.lock().entry(address.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(connection) = slot.as_ref().filter(|connection| connection.is_open()) {
            return Ok(connection.clone());
        }
        let connection = self.cluster.dialer.open(address, slot.as_deref()).await?;
        Ok(slot.insert(Arc::new(connection)).clone())
    }

    async fn any_connection(&self) -> Result<Arc<Connection>> {
        self.first_answer(|address| async move { self.connection_at(&address).await }).await
    }

    /// Tries one broker after another, without giving up on those that are slow. The first to succeed
    /// becomes the informant.
    async fn first_answer<T, F>(&self, attempt: impl Fn(Address) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut untried = self.candidates();
        let mut attempts = FuturesUnordered::new();
        loop {
            if let Some(address) = untried.pop() {
                let outcome = attempt(address.clone());
                attempts.push(async move { (outcome.await, address) });
            }
            let head_start = HEAD_START * attempts.len() as u32;
            tokio::select! {
                biased;
                Some((outcome, address)) = attempts.next() => match outcome {
                    Ok(answer) => {
                        *self.cluster.informant.lock() = Some(address);
                        return Ok(answer);
                    }
                    Err(error @ Error::Connection { .. }) if untried.len() + attempts.len() > 0 => {
                        tracing::debug!(%error, "trying another broker");
                    }
                    Err(error) => return Err(error),
                },
                () = sleep(head_start), if !untried.is_empty() => {}
            }
        }
    }

    /// Every known address in random order, but with the informant's last.
    fn candidates(&self) -> Vec<Address> {
        let informant = self.cluster.informant.lock().clone();
        let mut others: BTreeSet<_> = self.cluster.brokers.lock().values().cloned().collect();
        others.extend(self.cluster.bootstrap.iter().cloned());
        let mut addresses: Vec<_> =
            others.into_iter().filter(|other| Some(other) != informant.as_ref()).collect();
        addresses.sort_by_cached_key(|_| self.env().random.u64());
        addresses.extend(informant);
        addresses
    }

    pub(crate) fn random_below(&self, bound: usize) -> usize {
        (self.env().random.u64() % bound as u64) as usize
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("config", self.config()).finish_non_exhaustive()
    }
}
