//! A directory whose disk stops answering.

use std::cell::OnceCell;
use std::rc::Rc;

use futures_util::future::BoxFuture;
use kasen_env::sim::{Crash, Trace, World};
use kasen_env::tasks::Job;
use kasen_env::{Blocking, Scheduler};
use kasen_metadata::controller;
use kasen_wire::NodeId;
use parking_lot::Mutex;

use super::*;

/// Keeps the jobs of one directory from running.
pub struct Stalls {
    inner: Arc<dyn Scheduler>,
    state: Arc<Mutex<StallState>>,
}

#[derive(Default)]
struct StallState {
    directories: usize,
    /// The directory, and how many more of its jobs to hold.
    holding: (usize, usize),
    held: Vec<Job>,
}

impl Stalls {
    pub fn around(env: Env) -> (Arc<Stalls>, Env) {
        let stalls = Arc::new(Stalls { inner: env.scheduler.clone(), state: Arc::default() });
        (stalls.clone(), Env { scheduler: stalls, ..env })
    }

    /// Directories count in the order in which they are opened. At a first start, that of the metadata leads.
    pub fn hold(&self, directory: usize, jobs: usize) {
        self.state.lock().holding = (directory, jobs);
    }

    pub fn release(&self) {
        self.hold(0, 0);
        let held = std::mem::take(&mut self.state.lock().held);
        held.into_iter().for_each(|job| job());
    }
}

impl Scheduler for Stalls {
    fn spawn_io(&self, task: BoxFuture<'static, ()>) {
        self.inner.spawn_io(task);
    }

    fn spawn_apart(&self, name: &str, task: BoxFuture<'static, ()>) {
        self.inner.spawn_apart(name, task);
    }

    fn blocking_pool(&self, name: &str, max_threads: usize) -> Blocking {
        let (pool, state) = (self.inner.blocking_pool(name, max_threads), self.state.clone());
        // A directory is looked at from a pool of the second kind just before it gets its own.
        let this = state.lock().directories;
        match name {
            "kasen-disk" => state.lock().directories += 1,
            "kasen-start" => {}
            _ => return pool,
        }
        Blocking::new(move |job| match &mut *state.lock() {
            StallState { holding: (directory, jobs @ 1..), held, directories }
                if *directory == this && *directories > this =>
            {
                *jobs -= 1;
                held.push(job);
            }
            _ => pool.spawn(job),
        })
    }
}

async fn delete_topic(broker: &Broker, name: &str) {
    let id = broker.view().topic(name).unwrap().metadata.id;
    broker.quorum.decide(|image| controller::delete_topic(image, id)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_topic_is_created_only_once_the_log_of_its_deleted_namesake_is_gone() {
    let (stalls, env) = Stalls::around(Machine::new(1).env());
    let broker = start(env, &[], 1, &[]).await;
    produce(&broker, 0).await.unwrap();
    stalls.hold(0, usize::MAX);
    delete_topic(&broker, TOPIC).await;
    eventually("it is gone", || broker.view().topic(TOPIC).is_err()).await;

    let mut creation = std::pin::pin!(broker.create_internal_topic(TOPIC, 1, 1, Default::default()));
    assert!(timeout(2 * SECOND, &mut creation).await.is_err());
    stalls.release();
    creation.await.unwrap();
    assert_eq!(produce(&broker, 0).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_hung_directory_fails_after_the_timeout_and_returns_with_its_records() {
    let (stalls, env) = Stalls::around(Machine::new(1).env());
    let broker =
        start(env, &[TWO_DIRECTORIES, &[("log.dir.failure.timeout.ms", "6000")]].concat(), 2, &[]).await;
    produce(&broker, 1).await.unwrap();
    stalls.hold(2, usize::MAX);
    sleep(5 * SECOND).await;
    assert_eq!(home(&broker, TOPIC, 1), Some(1));
    sleep(6 * SECOND).await;
    assert_eq!(home(&broker, TOPIC, 1), None);
    assert_eq!(produce(&broker, 0).await.unwrap(), 0);

    stalls.release();
    sleep(5 * SECOND).await;
    assert_eq!(produce(&broker, 1).await.unwrap(), 1);
}

#[test]
fn a_directory_that_hangs_while_it_is_opened_counts_as_missing() {
    let machine = Machine::new(1);
    process(async { start(machine.env(), TWO_DIRECTORIES, 2, &[]).await.shutdown().await.unwrap() });
    let refusal = process(async {
        let (stalls, env) = Stalls::around(machine.env());
        stalls.hold(1, usize::MAX);
        timeout(2 * MINUTE, try_start(env, TWO_DIRECTORIES)).await.unwrap().err().unwrap()
    });
    assert!(matches!(&refusal, StartError::DirectoryMissing { path, .. } if path == "/second"), "{refusal}");
}

/// Node 1 is the controller too. It deletes the topic `doomed` when `delete` is notified.
async fn run_node(id: usize, env: Env, started: Rc<OnceCell<Arc<Broker>>>, delete: Rc<tokio::sync::Notify>) {
    let (node, listener) = (id.to_string(), format!("PLAINTEXT://node{id}:9092"));
    let with_controller = format!("{listener},CONTROLLER://node1:9093");
    let own = [
        ("node.id", node.as_str()),
        ("process.roles", if id == 1 { "broker,controller" } else { "broker" }),
        ("listeners", if id == 1 { &with_controller } else { &listener }),
        ("controller.listener.names", "CONTROLLER"),
        ("controller.quorum.voters", "1@node1:9093"),
    ];
    let broker =
        Broker::start(env, Settings::from_pairs(&[TWO_DIRECTORIES, &own].concat()).unwrap()).await.unwrap();
    started.get_or_init(|| broker.clone());
    if id == 1 {
        eventually("all serve", || (1..=3).all(|id| broker.view().image.is_active(NodeId(id)))).await;
        for topic in [TOPIC, "doomed"] {
            broker.create_internal_topic(topic, 6, 3, Default::default()).await.unwrap();
        }
        delete.notified().await;
        delete_topic(&broker, "doomed").await;
    }
}

fn step_until(world: &mut World, limit: Duration, what: &str, condition: impl Fn() -> bool) {
    let deadline = world.elapsed() + limit;
    while !condition() {
        assert!(world.elapsed() < deadline, "gave up waiting until {what}");
        world.step();
    }
}

#[test]
fn a_hung_directory_does_not_stall_a_failover_and_its_replicas_are_rebuilt() {
    let mut world = World::new(1, SECOND / 200, &Trace::default());
    let delete = Rc::new(tokio::sync::Notify::new());
    let [_, (_, stalls, started), (third, ..)] = [1, 2, 3].map(|id| {
        let (host, started) = (world.add_host(&format!("node{id}")), Rc::new(OnceCell::new()));
        let (stalls, env) = Stalls::around(host.env());
        world.start(&host, run_node(id, env, started.clone(), delete.clone()));
        (host, stalls, started)
    });
    step_until(&mut world, MINUTE, "it has the topics", || {
        started.get().is_some_and(|it| home(it, "doomed", 5).is_some())
    });
    let broker = started.get().unwrap();
    let partitions = || broker.view().topic(TOPIC).unwrap().metadata.partitions.clone();

    stalls.hold(2, usize::MAX);
    delete.notify_one();
    step_until(&mut world, SECOND, "a deletion hangs", || broker.view().is_deleting);
    world.crash(&third, Crash::Kill);
    step_until(&mut world, 5 * SECOND, "every replica has its new role", || {
        partitions().iter().zip(0..).all(|(partition, index)| {
            let replica = replica(broker, index);
            let leader =
                replica.leader_epoch().map(|_| broker.node_id).or(replica.tenure().map(|it| it.leader));
            partition.leader != NodeId(3) && leader == Some(partition.leader)
        })
    });
    assert!(broker.view().is_deleting);

    step_until(&mut world, MINUTE, "all are in sync in the first directory", || {
        let is_in_sync = partitions().iter().all(|partition| partition.isr.contains(&broker.node_id));
        is_in_sync && (0..6).all(|index| home(broker, TOPIC, index) == Some(0))
    });
}
