//! Quorums of several nodes on a simulated network.

mod elections;
mod faults;
mod founding;
mod recovery;
mod voters;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kasen_env::sim::{Crash, Host, Route, Trace, World};
use kasen_env::{Env, Socket};
use kasen_metadata::{
    ConfigResource, Endpoint, Image, MAX_QUORUM_MESSAGE_BYTES, Peer, Quorum, QuorumConfig, QuorumError,
    controller,
};
use kasen_net::{Call, Connection};
use kasen_wire::{ApiError, NodeId, Uuid};
use tokio::sync::mpsc;

const PORT: u16 = 9093;
const DIR: &str = "/data/quorum";
const SECOND: Duration = Duration::from_secs(1);
const FOREVER: Duration = Duration::from_secs(100_000);
const PATIENCE: Duration = Duration::from_secs(30);

type Job = Box<dyn FnOnce(Arc<Quorum>) -> LocalBoxFuture<'static, ()>>;
/// Filled when a job ends.
type Outcome<T> = Rc<Cell<Option<T>>>;

struct Process {
    quorum: Rc<RefCell<Option<Arc<Quorum>>>>,
    jobs: mpsc::UnboundedSender<Job>,
}

struct Node {
    host: Host,
    config: QuorumConfig,
    process: Option<Process>,
    checked: Arc<Image>,
}

/// Nodes are known by a number, which is their node id unless a test changes that.
struct Cluster {
    world: World,
    nodes: BTreeMap<i32, Node>,
    directories: u128,
    /// The first image that any node showed for each founding and index.
    history: BTreeMap<(Uuid, u64), Arc<Image>>,
}

fn address(number: i32) -> Endpoint {
    Endpoint { host: format!("node-{number}"), port: PORT }
}

fn voters(numbers: &[i32]) -> Vec<Peer> {
    numbers.iter().map(|&number| Peer { id: Some(NodeId(number)), address: address(number) }).collect()
}

fn bootstrap_servers(numbers: &[i32]) -> Vec<Peer> {
    numbers.iter().map(|&number| Peer { id: None, address: address(number) }).collect()
}

impl Cluster {
    fn new(seed: u64) -> Cluster {
        Cluster::traced(seed, &Trace::default())
    }

    fn traced(seed: u64, trace: &Trace) -> Cluster {
        let world = World::new(seed, Duration::from_millis(5), trace);
        Cluster { world, nodes: BTreeMap::new(), directories: 0, history: BTreeMap::new() }
    }

    /// Voters 1 to 3, with a leader.
    fn of_three(seed: u64) -> Cluster {
        Cluster::new(seed).with_three_voters()
    }

    fn with_three_voters(mut self) -> Cluster {
        for number in 1..=3 {
            self.add(number, voters(&[1, 2, 3]));
            self.start(number);
        }
        self.settle(&[1, 2, 3]);
        self
    }

    /// A controller, which is not started yet.
    fn add(&mut self, number: i32, peers: Vec<Peer>) -> &mut QuorumConfig {
        let host = self.world.add_host(&address(number).host);
        let config = QuorumConfig {
            address: Some(address(number)),
            peers,
            snapshot_after_bytes: 4000,
            ..QuorumConfig::new(DIR.into(), NodeId(number), self.new_directory())
        };
        self.nodes.insert(number, Node { host, config, process: None, checked: Arc::default() });
        self.config(number)
    }

    fn add_broker(&mut self, number: i32) -> &mut QuorumConfig {
        let config = self.add(number, voters(&[1, 2, 3]));
        (config.is_controller, config.address) = (false, None);
        config
    }

    fn new_directory(&mut self) -> Uuid {
        self.directories += 1;
        Uuid(self.directories.to_be_bytes())
    }

    fn config(&mut self, number: i32) -> &mut QuorumConfig {
        &mut self.nodes.get_mut(&number).unwrap().config
    }

    fn host(&self, number: i32) -> Host {
        self.nodes[&number].host.clone()
    }

    fn start(&mut self, number: i32) {
        let node = self.nodes.get_mut(&number).unwrap();
        let (jobs, queue) = mpsc::unbounded_channel();
        let process = Process { quorum: Rc::default(), jobs };
        self.world
            .start(&node.host, run(node.host.env(), node.config.clone(), process.quorum.clone(), queue));
        node.process = Some(process);
    }

    fn crash(&mut self, number: i32, crash: Crash) {
        let node = self.nodes.get_mut(&number).unwrap();
        self.world.crash(&node.host, crash);
        node.process = None;
    }

    fn kill(&mut self, number: i32) {
        self.crash(number, Crash::Kill);
    }

    fn wipe(&mut self, number: i32) {
        self.kill(number);
        // A node that was killed early has made no directory.
        let _ = self.host(number).env().fs.remove_dir_all(DIR.as_ref());
        self.config(number).directory_id = self.new_directory();
    }

    fn journal(&self, number: i32) -> Vec<u8> {
        self.host(number).machine.disk.contents(format!("{DIR}/quorum.journal"))
    }

    fn put_journal(&self, number: i32, dir: impl AsRef<Path>, journal: &[u8]) {
        let fs = self.host(number).env().fs;
        fs.create_dir_durably(dir.as_ref()).unwrap();
        fs.replace(&dir.as_ref().join("quorum.journal"), journal).unwrap();
    }

    fn cut(&self, from: i32, to: i32, duration: Duration) {
        self.world.network.cut(Route::new(&self.host(from), &self.host(to)), duration);
    }

    fn isolate(&self, number: i32) {
        for &other in self.nodes.keys().filter(|other| **other != number) {
            self.cut(number, other, FOREVER);
            self.cut(other, number, FOREVER);
        }
    }

    fn quorum(&self, number: i32) -> Option<Arc<Quorum>> {
        self.nodes[&number].process.as_ref()?.quorum.borrow().clone()
    }

    fn image(&self, number: i32) -> Arc<Image> {
        self.quorum(number).map(|quorum| quorum.image()).unwrap_or_default()
    }

    fn is_active(&self, number: i32) -> bool {
        self.quorum(number).is_some_and(|quorum| quorum.leadership().borrow().is_active)
    }

    fn term(&self, number: i32) -> u64 {
        self.quorum(number).unwrap().status().term
    }

    fn voter_ids(&self, number: i32) -> Vec<i32> {
        self.quorum(number).unwrap().status().voters.iter().map(|voter| voter.id.0).collect()
    }

    fn failure(&self, number: i32) -> Option<QuorumError> {
        self.quorum(number)?.failed().now_or_never()
    }

    fn has_joined(&self, number: i32) -> bool {
        self.quorum(number).is_some_and(|quorum| quorum.joined().now_or_never() == Some(Ok(())))
    }

    /// Checks after every step that one index never shows two states.
    fn step(&mut self) {
        self.world.step();
        for (number, node) in &mut self.nodes {
            let quorum = node.process.as_ref().and_then(|process| process.quorum.borrow().clone());
            let Some(image) = quorum.map(|quorum| quorum.image()) else { continue };
            if !Arc::ptr_eq(&image, &node.checked) && !image.founding_id().is_zero() {
                let first = self.history.entry((image.founding_id(), image.index())).or_insert(image.clone());
                assert!(*first == image, "node {number} shows another state at {}", image.index());
                node.checked = image;
            }
        }
    }

    fn run_for(&mut self, duration: Duration) {
        let end = self.world.elapsed() + duration;
        while self.world.elapsed() < end {
            self.step();
        }
    }

    /// Returns how long it took.
    #[track_caller]
    fn until(&mut self, what: &str, condition: impl Fn(&Cluster) -> bool) -> Duration {
        let began = self.world.elapsed();
        while !condition(self) {
            if self.world.elapsed() - began > PATIENCE {
                let state = |&number| (self.failure(number), self.quorum(number).map(|it| it.status()));
                panic!("waited in vain until {what}: {:?}", Vec::from_iter(self.nodes.keys().map(state)));
            }
            self.step();
        }
        self.world.elapsed() - began
    }

    /// Waits until these nodes follow one of them and show all that it does. Returns that one.
    #[track_caller]
    fn settle(&mut self, numbers: &[i32]) -> i32 {
        let settled = |cluster: &Cluster| {
            let leader = *numbers.iter().find(|&&number| cluster.is_active(number))?;
            let id = cluster.nodes[&leader].config.node_id;
            let follows = |&number: &i32| {
                cluster.has_joined(number)
                    && cluster.quorum(number).unwrap().status().leader == Some(id)
                    && cluster.image(number).index() == cluster.image(leader).index()
            };
            numbers.iter().all(follows).then_some(leader)
        };
        self.until(&format!("{numbers:?} agree"), |cluster| settled(cluster).is_some());
        settled(self).unwrap()
    }

    /// Waits until the leader's voters are these nodes, with the directories that they have now.
    #[track_caller]
    fn settle_voters(&mut self, numbers: &[i32]) -> i32 {
        let expected: Vec<Uuid> =
            numbers.iter().map(|number| self.nodes[number].config.directory_id).collect();
        let has_them = |quorum: Arc<Quorum>| {
            quorum.status().voters.iter().map(|voter| voter.directory_id).eq(expected.iter().copied())
        };
        self.until(&format!("{numbers:?} vote"), |cluster| {
            numbers.iter().all(|&number| cluster.quorum(number).is_some_and(has_them))
        });
        self.settle(numbers)
    }

    fn submit<T: 'static>(&self, number: i32, job: impl AsyncFnOnce(&Quorum) -> T + 'static) -> Outcome<T> {
        let outcome = Outcome::default();
        let slot = outcome.clone();
        let job: Job = Box::new(|quorum| async move { slot.set(Some(job(&quorum).await)) }.boxed_local());
        assert!(self.nodes[&number].process.as_ref().unwrap().jobs.send(job).is_ok());
        outcome
    }

    #[track_caller]
    fn on<T: 'static>(&mut self, number: i32, job: impl AsyncFnOnce(&Quorum) -> T + 'static) -> T {
        let outcome = self.submit(number, job);
        self.until("a job ends", |_| Rc::strong_count(&outcome) == 1);
        outcome.take().unwrap()
    }

    /// Commits a value, which `value` reads back.
    #[track_caller]
    fn set(&mut self, number: i32, value: &str) -> Result<(), ApiError> {
        let configs = [("key".into(), value.into())].into();
        self.on(number, async |quorum| {
            quorum.decide(|image| controller::set_configs(image, ConfigResource::Cluster, configs)).await
        })
    }

    fn value(&self, number: i32) -> String {
        self.image(number).default_broker_configs().get("key").cloned().unwrap_or_default()
    }

    /// Commits enough that a snapshot replaces every earlier entry.
    fn outgrow_the_log(&mut self, leader: i32) {
        for round in 0..24 {
            self.set(leader, &round.to_string().repeat(500)).unwrap();
        }
    }
}

fn others(leader: i32) -> [i32; 2] {
    [leader % 3 + 1, (leader + 1) % 3 + 1]
}

async fn run(
    env: Env,
    config: QuorumConfig,
    slot: Rc<RefCell<Option<Arc<Quorum>>>>,
    mut jobs: mpsc::UnboundedReceiver<Job>,
) {
    let listener = env.net.listen("", PORT).await.unwrap();
    let quorum = Arc::new(Quorum::start(env, config).await.unwrap());
    slot.replace(Some(quorum.clone()));
    loop {
        tokio::select! {
            biased;
            Some(job) = jobs.recv() => drop(tokio::task::spawn_local(job(quorum.clone()))),
            Ok(incoming) = listener.accept() => {
                tokio::spawn(serve(quorum.clone(), (incoming.attach)().unwrap()));
            }
        }
    }
}

async fn serve(quorum: Arc<Quorum>, socket: Box<dyn Socket>) {
    let mut connection = Connection::new(socket, MAX_QUORUM_MESSAGE_BYTES);
    while let Ok(Some(frame)) = connection.read_frame().await {
        let call = Call::parse(&frame).unwrap();
        let answer = quorum.serve(call.version, call.body.clone()).await;
        if connection.write_all(&call.answer(&answer)).await.is_err() {
            return;
        }
    }
}
