//! Keeps this node's instances of the persistent queries as the catalogue has them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_client::{Offset, TopicPartition};
use kasen_sql::catalog::{Catalog, Entry, Query};
use kasen_sql::run::{self, Materialized};
use kasen_sql::settings::Settings;
use kasen_sql::{Result, refuse};
use kasen_streams::{Application, Config, Guarantee, Storage};
use kasen_wire::access::Operation;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::book::Book;
use crate::{Failure, Node, client_config, unavailable};

/// How often the creators' rights are looked at, and what is left of terminated queries.
const ROUND: Duration = Duration::from_secs(1);
const RETRY: std::ops::RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(30);
/// The least that a broker allows by default.
const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const STOP_WITHIN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Instances {
    slots: RwLock<BTreeMap<String, Arc<Slot>>>,
    nudge: Notify,
    /// How many rounds have begun, and how many have ended.
    rounds: watch::Sender<(u64, u64)>,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

/// One version of one query.
pub struct Slot {
    query: Mutex<Arc<Query>>,
    state: RwLock<State>,
    cancel: CancellationToken,
}

#[derive(Clone)]
pub enum State {
    Starting,
    Running(Arc<Instance>),
    /// It is tried again.
    Failed(String),
}

pub struct Instance {
    pub application: Application,
    pub table: Option<Materialized>,
}

impl Instances {
    pub fn state(&self, id: &str) -> Option<State> {
        Some(self.slots.read().get(id)?.state.read().clone())
    }

    pub fn all(&self) -> Vec<(String, State)> {
        self.slots.read().iter().map(|(id, slot)| (id.clone(), slot.state.read().clone())).collect()
    }

    /// Returns once what this node knows of the catalogue now has been acted on, and what is gone has stopped.
    pub async fn settle(&self) {
        let begun = self.rounds.borrow().0;
        self.nudge.notify_one();
        let _ = self
            .stopped
            .run_until_cancelled(self.rounds.subscribe().wait_for(|(_, ended)| *ended > begun))
            .await;
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        let _ = timeout(STOP_WITHIN, self.stopped.cancelled()).await;
    }
}

type Keepers = BTreeMap<String, (Arc<Slot>, JoinHandle<()>)>;

pub async fn supervise(node: Arc<Node>) {
    let (instances, mut keepers) = (&node.instances, Keepers::new());
    let _done = instances.stopped.clone().drop_guard();
    tokio::spawn(clean_up(node.clone()));
    let rounds = async {
        loop {
            instances.rounds.send_modify(|(begun, _)| *begun += 1);
            // While the catalogue cannot be read, the queries go on as they are.
            let book = if let Some(book) = node.ledger.known() { Ok(book) } else { node.newest().await };
            if let Ok(book) = book {
                reconcile(&node, &book.catalog, &mut keepers).await;
            }
            instances.rounds.send_modify(|(begun, ended)| *ended = *begun);
            tokio::select! {
                () = instances.nudge.notified() => {}
                () = node.ledger.changed() => {}
                () = sleep(ROUND) => {}
            }
        }
    };
    instances.stopping.run_until_cancelled(rounds).await;
    reconcile(&node, &Catalog::default(), &mut keepers).await;
}

async fn reconcile(node: &Arc<Node>, catalog: &Catalog, keepers: &mut Keepers) {
    let is_outdated = |id: &String, (slot, _): &mut (Arc<Slot>, _)| {
        let (mut own, Some(wanted)) = (slot.query.lock(), catalog.queries.get(id)) else { return true };
        let is_same =
            Arc::ptr_eq(&own, wanted) || **wanted == Query { is_paused: wanted.is_paused, ..(**own).clone() };
        *own = wanted.clone();
        if let State::Running(instance) = &*slot.state.read() {
            instance.application.set_paused(wanted.is_paused);
        }
        !is_same
    };
    let ending = Vec::from_iter(keepers.extract_if(.., is_outdated).map(|(id, (slot, keeper))| {
        slot.cancel.cancel();
        node.instances.slots.write().remove(&id);
        keeper
    }));
    let _ = timeout(STOP_WITHIN, join_all(ending)).await;
    for (id, query) in &catalog.queries {
        keepers.entry(id.clone()).or_insert_with(|| {
            let slot = Arc::new(Slot {
                query: query.clone().into(),
                state: State::Starting.into(),
                cancel: CancellationToken::new(),
            });
            node.instances.slots.write().insert(id.clone(), slot.clone());
            (slot.clone(), tokio::spawn(keep_running(node.clone(), slot)))
        });
    }
}

async fn keep_running(node: Arc<Node>, slot: Arc<Slot>) {
    let mut pause = *RETRY.start();
    loop {
        let (began, id) = (Instant::now(), slot.query.lock().id.clone());
        let Err(error) = run_once(&node, &slot).await else { return };
        let before = std::mem::replace(&mut *slot.state.write(), State::Failed(error.to_string()));
        if !matches!(before, State::Failed(cause) if cause == error.to_string()) {
            tracing::warn!(query = id, %error, "a query has stopped, and will be tried again");
        }
        let is_lasting = began.elapsed() < *RETRY.end() && error.reason != kasen_sql::Reason::Denied;
        pause = if is_lasting { (2 * pause).min(*RETRY.end()) } else { *RETRY.start() };
        if slot.cancel.run_until_cancelled(sleep(pause)).await.is_none() {
            return;
        }
    }
}

/// Until it is cancelled, or fails.
async fn run_once(node: &Arc<Node>, slot: &Slot) -> Result<()> {
    let query = slot.query.lock().clone();
    let Some(instance) = slot.cancel.run_until_cancelled(start(node, &query)).await.transpose()? else {
        return Ok(());
    };
    instance.application.set_paused(slot.query.lock().is_paused);
    *slot.state.write() = State::Running(instance.clone());
    let revoked = async {
        loop {
            sleep(ROUND).await;
            check_rights(node, &query)?;
        }
    };
    let outcome = tokio::select! {
        () = slot.cancel.cancelled() => Ok(()),
        ended = instance.application.wait() => ended.map_err(unavailable),
        denied = revoked => denied,
    };
    let _ = instance.application.stop().await;
    outcome
}

fn check_rights(node: &Arc<Node>, query: &Query) -> Result<()> {
    let creator = node.session_of(&query.owner)?;
    let reads = query.plan.root.reads().into_iter().map(|read| (Operation::Read, &read.topic.name));
    let mut needs = reads.chain(query.plan.sink.iter().map(|sink| (Operation::Write, &sink.topic.name)));
    match needs.find(|(operation, topic)| !creator.may(*operation, topic)) {
        Some((operation, topic)) => refuse!(
            Denied,
            "its creator {} needs an ACL that allows {operation} on the topic {topic}",
            query.owner.principal
        ),
        None => Ok(()),
    }
}

async fn start(node: &Arc<Node>, query: &Arc<Query>) -> Result<Arc<Instance>> {
    check_rights(node, query)?;
    // One that has been terminated meanwhile would start from nothing, and do all its work again.
    let book = node.newest().await?;
    if book.catalog.queries.get(&query.id).is_none_or(|it| it.application != query.application) {
        refuse!(Unavailable, "it has been terminated");
    }
    let (settings, own) = (Settings::of(&query.properties)?, query.clone());
    let mut config = application_config(node, &query.application);
    run::configure(&mut config, &query.id, node.limits.query_memory_bytes);
    let starts = query.starts.iter().flat_map(|(topic, offsets)| {
        (0..).zip(offsets).map(|(partition, it)| (TopicPartition::new(&**topic, partition), Offset(*it)))
    });
    (config.first_offsets, config.starts_paused) = (starts.collect(), query.is_paused);
    config.commit_interval =
        Duration::from_millis(settings.get("commit.interval.ms").expect("it has a default"));
    config.threads = settings.get("num.stream.threads").unwrap_or(config.threads);
    if settings.text("processing.guarantee") == "at_least_once" {
        config.guarantee = Guarantee::AtLeastOnce;
    }
    let compiled =
        node.blocking(move |node| run::compile(&own.plan, &node.own_session().schemas(), &settings)).await?;
    let application = Application::start(compiled.topology, config).await.map_err(unavailable)?;
    Ok(Arc::new(Instance { application, table: compiled.table }))
}

fn application_config(node: &Node, application: &str) -> Config {
    let mut config = Config::new(application, "");
    (config.client, config.env) = (client_config(&node.link), Some(node.link.env.clone()));
    (config.storage, config.memory_budget) =
        (Storage::Disk(node.state_dir.clone()), node.limits.query_memory_bytes);
    (config.address, config.session_timeout) = (node.host.node().to_string(), SESSION_TIMEOUT);
    config.replication_factor = Some(node.replicas());
    config
}

/// Deletes what terminated queries have left: their state on this node's disk, and their topics.
async fn clean_up(node: Arc<Node>) {
    loop {
        sleep(ROUND).await;
        let Some(book) = node.ledger.known().filter(|book| book.unreadable.is_empty()) else { continue };
        let directories = std::fs::read_dir(&node.state_dir).into_iter().flatten().flatten();
        let is_used = |book: &Book, name: &std::ffi::OsStr| {
            book.catalog.queries.values().any(|it| *it.application == *name)
        };
        for directory in directories.filter(|it| !is_used(&book, &it.file_name())) {
            // Its query may be newer than the book.
            if node
                .newest()
                .await
                .is_ok_and(|book| book.unreadable.is_empty() && !is_used(&book, &directory.file_name()))
            {
                let _ = node
                    .blocking(move |_| std::fs::remove_dir_all(directory.path()).map_err(unavailable))
                    .await;
            }
        }
        for application in book.catalog.retired.keys() {
            // It is refused while some node still runs the query.
            if kasen_streams::reset(&application_config(&node, application)).await.is_ok() {
                let application = application.clone();
                let forget = move |book: &Book| {
                    let entries = book
                        .catalog
                        .retired
                        .contains_key(&application)
                        .then(|| Entry::Retired(application.clone(), None));
                    Ok::<_, Failure>((Vec::from_iter(entries), ()))
                };
                let _ = node.run(async move |node| node.ledger.change(forget).await.map_err(|it| it.0)).await;
            }
        }
    }
}
