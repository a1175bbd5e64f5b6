//! Whole brokers on simulated disks and clocks, for what real disks do not do on request.

mod faults;
mod hangs;
mod moves;
mod promises;

use std::sync::Arc;
use std::time::Duration;

use kasen_env::Env;
use kasen_env::sim::{Machine, START_MS};
use kasen_replication::{Acks, Replica, Written};
use kasen_settings::Settings;
use kasen_wire::records::{BatchBuilder, BatchOptions};
use kasen_wire::{ApiError, Timestamp};
use tokio::time::{sleep, timeout};

use crate::view::Hosting;
use crate::{Broker, StartError};

const TOPIC: &str = "orders";
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const TWO_DIRECTORIES: &[(&str, &str)] = &[("log.dirs", "/first,/second"), ("metadata.log.dir", "/metadata")];
const ALWAYS_FLUSH: (&str, &str) = ("flush.messages", "1");

/// Runs one process, all of whose tasks end with `main`.
fn process<T>(main: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(main)
}

async fn try_start(env: Env, settings: &[(&str, &str)]) -> Result<Arc<Broker>, StartError> {
    let settings = [&[("log.dirs", "/data"), ("listeners", "PLAINTEXT://127.0.0.1:0")], settings].concat();
    Broker::start(Env { net: Env::os().net, ..env }, Settings::from_pairs(&settings).unwrap()).await
}

/// A lone node, which creates the topic unless it has it.
async fn start(
    env: Env,
    settings: &[(&str, &str)],
    partitions: i32,
    configs: &[(&str, &str)],
) -> Arc<Broker> {
    let broker = try_start(env, settings).await.unwrap();
    let configs = configs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    broker.create_internal_topic(TOPIC, partitions, 1, configs).await.unwrap();
    broker
}

fn replica(broker: &Broker, partition: i32) -> Arc<Replica> {
    broker.view().replica(TOPIC, partition).unwrap().clone()
}

/// `None` unless it is online.
fn home(broker: &Broker, topic: &str, partition: usize) -> Option<usize> {
    match broker.view().topic(topic).ok()?.partitions[partition] {
        Hosting::Online { directory, .. } => Some(directory),
        _ => None,
    }
}

async fn append(broker: &Broker, partition: i32) -> Result<Written, ApiError> {
    let mut builder = BatchBuilder::new(BatchOptions::default());
    builder.push(Timestamp(START_MS), None, Some(b"value".as_slice()), &[]);
    let replica = broker.view().replica(TOPIC, partition)?.clone();
    replica.append(&builder.finish().into(), Acks::All).await.map_err(|refusal| refusal.error)
}

/// Returns the offset that was acknowledged.
async fn produce(broker: &Broker, partition: i32) -> Result<i64, ApiError> {
    let written = append(broker, partition).await?;
    if let Some(commit) = written.commit {
        commit.await?;
    }
    Ok(written.base_offset.0)
}

async fn eventually(what: &str, condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            sleep(SECOND / 100).await;
        }
    };
    timeout(2 * MINUTE, wait).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

/// The directories under which some file belongs to the topic.
fn holders(machine: &Machine) -> Vec<&'static str> {
    let files = machine.disk.files();
    let holds =
        |root: &&str| files.iter().any(|file| file.to_string_lossy().starts_with(&format!("{root}/{TOPIC}")));
    ["/first", "/second"].into_iter().filter(holds).collect()
}
