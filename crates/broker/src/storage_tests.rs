//! What a topic's settings promise about its records, on a simulated disk and clock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use kasen_env::sim::{Crash, Machine, START_MS};
use kasen_env::tasks::Job;
use kasen_env::{Blocking, Env, Scheduler};
use kasen_replication::{Acks, Replica, Written};
use kasen_settings::Settings;
use kasen_wire::records::{BatchBuilder, BatchOptions};
use kasen_wire::{Offset, Timestamp};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::Broker;

const TOPIC: &str = "orders";
const SECOND: Duration = Duration::from_secs(1);

async fn start(env: Env, configs: &[(&str, &str)]) -> (Arc<Broker>, Arc<Replica>) {
    let settings = Settings::from_pairs(&[
        ("log.dirs", "/data"),
        ("listeners", "PLAINTEXT://127.0.0.1:0"),
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "100"),
    ]);
    let broker = Broker::start(Env { net: Env::os().net, ..env }, settings.unwrap()).await.unwrap();
    let configs = configs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    broker.create_internal_topic(TOPIC, 1, 1, configs).await.unwrap();
    let replica = broker.view().replica(TOPIC, 0).unwrap().clone();
    (broker, replica)
}

async fn produce(replica: &Arc<Replica>) -> Written {
    let mut builder = BatchBuilder::new(BatchOptions::default());
    builder.push(Timestamp(START_MS), None, Some(b"value".as_slice()), &[]);
    replica.append(&builder.finish().into(), Acks::All).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn flush_ms_makes_records_survive_a_power_loss() {
    for (configs, is_safe) in [(&[("flush.ms", "1000")][..], true), (&[], false)] {
        let mut ends = Vec::new();
        for seed in 0..8 {
            let machine = Machine::new(seed);
            let (_broker, replica) = start(machine.env(), configs).await;
            produce(&replica).await;
            sleep(2 * SECOND).await;
            machine.disk.crash(Crash::PowerLoss);
            ends.push(start(machine.env(), configs).await.1.high_watermark());
        }
        assert_eq!(ends == [Offset(1); 8], is_safe, "{configs:?}: {ends:?}");
    }
}

/// Runs blocking jobs as usual, except that it hands the next one to a test that asks for it.
struct Interceptor {
    inner: Arc<dyn Scheduler>,
    taker: Arc<Mutex<Option<oneshot::Sender<Job>>>>,
}

impl Scheduler for Interceptor {
    fn spawn_io(&self, task: BoxFuture<'static, ()>) {
        self.inner.spawn_io(task);
    }

    fn blocking_pool(&self, name: &str, max_threads: usize) -> Blocking {
        let (pool, taker) = (self.inner.blocking_pool(name, max_threads), self.taker.clone());
        Blocking::new(move |job| match taker.lock().take() {
            Some(taker) => drop(taker.send(job)),
            None => pool.spawn(job),
        })
    }
}

#[tokio::test(start_paused = true)]
async fn retention_never_passes_the_high_watermark() {
    let (env, taker) = (Machine::new(1).env(), Arc::new(Mutex::new(None)));
    let scheduler = Arc::new(Interceptor { inner: env.scheduler.clone(), taker: taker.clone() });
    let (_broker, replica) =
        start(Env { scheduler, ..env }, &[("flush.messages", "1"), ("retention.bytes", "0")]).await;
    sleep(SECOND).await;

    let commit = produce(&replica).await.commit.expect("the record waits for its sync");
    let (sender, hung_sync) = oneshot::channel();
    *taker.lock() = Some(sender);
    sleep(10 * SECOND).await;
    assert_eq!((replica.log().offsets().start, replica.high_watermark()), (Offset(0), Offset(0)));

    hung_sync.await.unwrap()();
    commit.await.unwrap();
    sleep(SECOND).await;
    assert_eq!((replica.log().offsets().start, replica.high_watermark()), (Offset(1), Offset(1)));
}
