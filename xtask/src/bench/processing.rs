//! kasen-streams beside Kafka Streams, on one Kasen node, exactly once.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kasen_client::{
    Admin, Client, ClientConfig, Isolation, NewTopic, Producer, ProducerConfig, Record, Timestamp,
};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::server::{Kind, Server};
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::interop::processing::{JOBS, read_each};
use crate::jvm::{Jars, STREAMS_PROGRAMS};
use crate::process::{Process, wait_for};
use crate::workspace;

const PARTITIONS: i32 = 4;
const KEYS: u64 = 10_000;
const EVENTS_PER_MS: u64 = 5;
/// Rounds for the JVM to compile what it runs.
const WARM_UP: usize = 2;
const JVM_FLAGS: &[&str] = &["-Xmx512m"];
/// Its counterpart: by default mimalloc keeps freed memory for a second.
const ALLOCATOR_SETTING: (&str, &str) = ("MIMALLOC_PURGE_DELAY", "20");
const STATE_ENTRIES: u64 = 4_000_000;
const ENTRY_BYTES: usize = 500;
const BUDGET_MB: f64 = 200.0;
const PROBES: u64 = 1000;
const PATIENCE: Duration = Duration::from_mins(30);

/// Each with its inputs, and how many records each of those gets in a round.
const JOBS_AND_LOADS: [(&str, &[&str], u64); 3] = [
    ("filter", &["left"], 3_000_000),
    ("count", &["left"], 1_500_000),
    ("join", &["left", "right"], 400_000),
];

/// One library running one job.
struct Side<'a> {
    bench: &'a Bench,
    kind: Kind,
    job: &'static str,
    id: String,
    address: String,
    folder: TempDir,
    process: Option<Process>,
    /// How many records its inputs have.
    written: u64,
    client: Client,
    runtime: Runtime,
}

impl<'a> Side<'a> {
    fn new(bench: &'a Bench, server: &Server, kind: Kind, job: &'static str) -> Result<Side<'a>> {
        let (id, address, folder) =
            (format!("{kind:?}-{job}").to_lowercase(), server.address(), workspace::scratch()?);
        fs::write(folder.path().join("client.properties"), format!("bootstrap.servers={address}"))?;
        fs::create_dir(folder.path().join("snapshots"))?;
        let (client, runtime) = (
            Client::new(ClientConfig::new(&address))?,
            tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        );
        for topic in ["left", "right", "out"] {
            let topic =
                NewTopic::new(format!("{id}-{topic}")).partitions(PARTITIONS).config("retention.ms", "-1");
            runtime.block_on(Admin::new(&client).create_topic(&topic))?;
        }
        Ok(Side { bench, kind, job, id, address, folder, process: None, written: 0, client, runtime })
    }

    fn start(&mut self, threads: usize) -> Result<u32> {
        let (threads, jars) = (threads.to_string(), Jars::streams()?);
        let mut command = Command::new(self.bench.kasen.with_file_name(JOBS));
        if self.kind == Kind::Kafka {
            command = jars.compile(STREAMS_PROGRAMS)?.program_with(JVM_FLAGS, "Measured");
            command.args([self.job, &self.id, &self.address, "state", &threads]);
        } else {
            command.args(["measure", self.job, "--id", &self.id, "--threads", &threads]);
            command.args((self.job == "table").then(|| format!("--budget-mb={BUDGET_MB}")));
            command.args([
                "--client=client.properties",
                "--state=state",
                "--session-ms=45000",
                "--snapshots",
            ]);
            command.arg(self.folder.path().join("snapshots")).envs([ALLOCATOR_SETTING]);
        }
        Ok(self.process.insert(Process::spawn(command.current_dir(&self.folder), b"")?).pid())
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("it has been started")
    }

    fn stop(&mut self) -> Result<()> {
        self.process().signal(Signal::TERM)?;
        self.process().wait(PATIENCE).map(drop)
    }

    /// `make` gives each number its key and value. Both sides get the same.
    fn write(
        &mut self,
        topic: &str,
        numbers: Range<u64>,
        make: fn(u64, &mut SmallRng) -> (String, Vec<u8>),
    ) -> Result<()> {
        let (mut random, mut config) =
            (SmallRng::seed_from_u64(numbers.start + topic.len() as u64), ProducerConfig::default());
        config.batch_bytes = 128 << 10;
        self.written += numbers.end - numbers.start;
        let topic = format!("{}-{topic}", self.id);
        self.runtime.block_on(async {
            let producer = Producer::new(&self.client, config)?;
            for number in numbers {
                let ((key, value), time) =
                    (make(number, &mut random), Timestamp((number / EVENTS_PER_MS) as i64));
                producer.send(Record::new(&topic).key(&key).value(&value).timestamp(time)).await?;
            }
            Ok(producer.close().await?)
        })
    }

    fn await_commit(&mut self) -> Result<()> {
        wait_for("the input to be processed", PATIENCE, || {
            // Asking more often would take a core from what is measured.
            std::thread::sleep(Duration::from_millis(20));
            self.process().ensure_running()?;
            let offsets = self.runtime.block_on(Admin::new(&self.client).group_offsets(&self.id))?;
            Ok((offsets.values().map(|offset| offset.0 as u64).sum::<u64>() == self.written).then_some(()))
        })
    }

    /// How many records its output has, and a hash of them that does not depend on their order.
    fn output(&self) -> Result<(u64, u64)> {
        let (mut count, mut sum) = (0, 0u64);
        self.runtime.block_on(read_each(
            &self.client,
            &format!("{}-out", self.id),
            Isolation::ReadCommitted,
            |record| {
                let mut hasher = DefaultHasher::new();
                (&record.key, &record.value, record.timestamp.0).hash(&mut hasher);
                (count, sum) = (count + 1, sum.wrapping_add(hasher.finish()));
            },
        ))?;
        Ok((count, sum))
    }
}

fn event(number: u64, random: &mut SmallRng) -> (String, Vec<u8>) {
    let (user, amount, page, note) = (
        random.random_range(0..KEYS),
        random.random_range(0..100_000),
        random.random_range(0..500),
        random.next_u64(),
    );
    let json = format!(
        r#"{{"id":{number},"amount":{amount},"page":"/shop/items/{page}","note":"reference {note:016x} from the web"}}"#
    );
    (format!("user-{user}"), json.into())
}

/// The keys come in no order, and the values cannot be compressed.
fn entry(number: u64, random: &mut SmallRng) -> (String, Vec<u8>) {
    let mut value = vec![0; ENTRY_BYTES];
    random.fill_bytes(&mut value);
    (format!("{:016x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15)), value)
}

fn sides<'a>(bench: &'a Bench, server: &Server, job: &'static str) -> Result<Vec<Side<'a>>> {
    bench.brokers.iter().map(|kind| Side::new(bench, server, *kind, job)).collect()
}

fn ensure_same_output(sides: &[Side]) -> Result<u64> {
    let outputs = sides.iter().map(Side::output).collect::<Result<Vec<_>>>()?;
    ensure!(
        outputs.iter().all(|output| *output == outputs[0] && output.0 > 0),
        "the outputs differ: {outputs:?}"
    );
    Ok(outputs[0].0)
}

pub fn throughput(bench: &Bench, table: &mut Table) -> Result<()> {
    for (job, inputs, load) in JOBS_AND_LOADS {
        let (server, load, mut rounds) = (Server::kasen_with(bench, &[])?, bench.scaled(load), Rounds::new());
        let mut sides = sides(bench, &server, job)?;
        for round in 0..WARM_UP + bench.rounds {
            for side in &mut sides {
                // It sleeps while its input is written, and so meets a backlog.
                side.process.iter_mut().try_for_each(|process| process.signal(Signal::STOP))?;
                let first = round as u64 * load;
                inputs.iter().try_for_each(|topic| side.write(topic, first..first + load, event))?;
                let pid = if round == 0 { side.start(1)? } else { side.process().pid() };
                let before = proc::cpu_seconds(pid)?;
                side.process().signal(Signal::CONT)?;
                side.await_commit()?;
                let rate = (load * inputs.len() as u64) as f64 / (proc::cpu_seconds(pid)? - before);
                if round >= WARM_UP {
                    rounds.push(side.kind, (rate / 1e3, proc::peak_resident_megabytes(pid)?));
                }
            }
        }
        sides.iter_mut().try_for_each(Side::stop)?;
        ensure_same_output(&sides)?;
        table.row(
            "streams",
            &format!("{job}: thousand records per CPU-second"),
            Target::Above(5.0),
            &rounds,
            |it| it.0,
        );
        table.row("streams", &format!("{job}: peak resident MB"), Target::Below(4.0), &rounds, |it| it.1);
    }
    Ok(())
}

pub fn state(bench: &Bench, table: &mut Table) -> Result<()> {
    let (server, entries) = (Server::kasen_with(bench, &[])?, bench.scaled(STATE_ENTRIES).max(PROBES));
    let (mut sides, mut filling, mut restoring) =
        (sides(bench, &server, "table")?, Rounds::new(), Rounds::new());
    for side in &mut sides {
        side.write("left", 0..entries, entry)?;
        let pid = side.start(2)?;
        side.await_commit()?;
        if side.kind == Kind::Kasen {
            side.process().signal(Signal::USR1)?;
            wait_for("the snapshots", PATIENCE, || {
                side.process()
                    .ensure_running()
                    .and(side.process().stdout())
                    .map(|text| text.contains("taken").then_some(()))
            })?;
        }
        filling.push(side.kind, proc::peak_resident_megabytes(pid)?);
        side.stop()?;
    }
    for round in 0..=bench.rounds {
        for side in &mut sides {
            fs::remove_dir_all(side.folder.path().join("state"))?;
            side.write("right", 0..PROBES, entry)?;
            rustix::fs::sync();
            let (began, pid) = (Instant::now(), side.start(2)?);
            side.await_commit()?;
            if round > 0 {
                restoring
                    .push(side.kind, (began.elapsed().as_secs_f64(), proc::peak_resident_megabytes(pid)?));
            }
            side.stop()?;
        }
    }
    ensure!(
        ensure_same_output(&sides)? == PROBES * (bench.rounds as u64 + 1),
        "not every key was found after a restore"
    );
    table.row(
        "state",
        "s from the start on an empty disk to committed output",
        Target::Below(5.0),
        &restoring,
        |it| it.0,
    );
    table.row("state", "peak resident MB while restoring", Target::Always(BUDGET_MB), &restoring, |it| it.1);
    table.row(
        "state",
        "peak resident MB while the state is built and copied",
        Target::Always(BUDGET_MB),
        &filling,
        |it| *it,
    );
    Ok(())
}
