//! A tiered topic of events, with a query and a connector that read it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kasen_client::{Admin, Client, ClientConfig, Config, OffsetSpec};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Builder;

use super::archive;
use super::events::{EVENTS, PARTITIONS, TOTALS};
use super::readers::{Readers, partitions};
use super::samples::files_below;
use super::writer::Writer;
use crate::chaos::run::Run;
use crate::cluster::Cluster;
use crate::rest::Rest;
use crate::security::User;
use crate::workspace;

const STATEMENTS: &str = "
    CREATE STREAM events (account STRING KEY, number BIGINT)
        WITH (KAFKA_TOPIC = 'events', VALUE_FORMAT = 'JSON');
    CREATE TABLE totals WITH (KAFKA_TOPIC = 'totals') AS
        SELECT account, COUNT(*) AS events, SUM(number) AS total FROM events GROUP BY account;";

const SEGMENT_MS: &str = "4000";

/// What all nodes share.
pub struct Folders(TempDir);

impl Folders {
    pub fn new() -> Result<Folders> {
        let folders = Folders(workspace::scratch()?);
        [folders.bucket(), folders.archive()].iter().try_for_each(fs::create_dir)?;
        Ok(folders)
    }

    pub fn settings(&self) -> [(&'static str, String); 2] {
        [
            ("remote.storage.url", format!("file://{}", self.bucket().display())),
            ("connect.file.roots", self.archive().display().to_string()),
        ]
    }

    pub fn keep(self) -> PathBuf {
        self.0.keep()
    }

    fn bucket(&self) -> PathBuf {
        self.0.path().join("bucket")
    }

    fn archive(&self) -> PathBuf {
        self.0.path().join("archive")
    }
}

pub struct Pipeline<'a> {
    folders: &'a Folders,
    rest: Rest,
    admin: Admin,
    writer: Arc<Writer>,
    readers: Arc<Readers>,
    /// Until it has ended, as are the others.
    writing: Option<JoinHandle<Result<()>>>,
    reading: [Option<JoinHandle<Result<()>>>; 2],
    /// The first objects with records that were seen in the bucket.
    first_uploads: Vec<PathBuf>,
}

impl<'a> Pipeline<'a> {
    pub fn start(run: &mut Run, folders: &'a Folders, per_second: f64, retention: Duration) -> Result<Self> {
        let retention_ms = retention.as_millis().to_string();
        // The totals are not compacted, so that every row can be checked.
        let expiring = [("retention.ms", &*retention_ms), ("segment.ms", SEGMENT_MS)];
        let tiered = [expiring, [("remote.storage.enable", "true"), ("local.retention.ms", SEGMENT_MS)]];
        for (topic, configs) in [(EVENTS, tiered.as_flattened()), (TOTALS, &expiring)] {
            run.retry(topic, |run| run.cluster.nodes[0].create_topic(topic, PARTITIONS, configs))?;
        }

        let rest = Rest::of(&run.cluster.nodes[0], User::Operator)?;
        let call = |method, path, body: Value| {
            rest.call(method, path, &body)?.map_err(|refusal| anyhow!("{path} answers {refusal}"))
        };
        let properties = json!({ "auto.offset.reset": "earliest", "commit.interval.ms": "500" });
        call(Method::POST, "/ksql", json!({ "ksql": STATEMENTS, "streamsProperties": properties }))?;
        call(Method::PUT, archive::ROUTE, archive::settings(&folders.archive()))?;

        let config = client_config(&run.cluster)?;
        let (writer, readers) = (Arc::new(Writer::default()), Arc::new(Readers::new()));
        let (writing, totals, events) = (writer.clone(), readers.clone(), readers.clone());
        let mut pipeline = Pipeline {
            folders,
            admin: Admin::new(&rest.block_on(async { Client::new(config.clone()) })?),
            rest,
            writing: spawn("the writer of events", &config, async move |it| {
                writing.run(it, per_second).await
            }),
            reading: [
                spawn("the reader of the query", &config, async move |it| totals.follow_totals(it).await),
                spawn("the reader of the bucket", &config, async move |it| events.trail_events(it).await),
            ],
            writer,
            readers,
            first_uploads: Vec::new(),
        };
        pipeline.await_recovery(run).map(|()| pipeline)
    }

    pub fn folder(&self) -> &Path {
        self.folders.0.path()
    }

    /// Waits until the query and the connector have passed what was written so far, and the replicas are in sync.
    pub fn await_recovery(&mut self, run: &mut Run) -> Result<()> {
        let before = self.writer.acknowledged.load(SeqCst);
        self.wait(run, "the query and the connector", |pipeline, cluster| {
            let (totals, archived) = (pipeline.readers.totals().count(), pipeline.archived()?);
            ensure!(totals.min(archived) > before, "of {before} events they have {totals} and {archived}");
            cluster.ensure_in_sync(EVENTS)
        })?;
        if self.first_uploads.is_empty() {
            self.first_uploads = files_below(&self.folders.bucket());
            self.first_uploads.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        }
        Ok(())
    }

    pub fn time_writes(&self) {
        *self.writer.latencies.lock().expect("no holder panics") = Some(Vec::new());
    }

    /// The latencies since [`Pipeline::time_writes`].
    pub fn timed_writes(&mut self) -> Result<Vec<Duration>> {
        self.reap()?;
        self.writer.latencies.lock().expect("no holder panics").take().context("no writes were timed")
    }

    /// Stops the writer, and fails unless every output equals the input. Returns a line of figures.
    pub fn finish(mut self, run: &mut Run) -> Result<String> {
        self.writer.is_stopping.store(true, SeqCst);
        self.wait(run, "the last events", |pipeline, _| {
            ensure!(pipeline.writing.as_ref().is_none_or(JoinHandle::is_finished), "some are not answered");
            Ok(())
        })?;
        self.readers.is_finishing.store(true, SeqCst);
        let written = self.writer.acknowledged.load(SeqCst);
        self.wait(run, "the outputs to be complete", |pipeline, _| {
            pipeline.readers.totals().ensure_complete(written).context("the query")?;
            pipeline.readers.events().ensure_complete(written).context("the topic")?;
            let archived = pipeline.archived()?;
            ensure!(archived == written, "the connector has committed {archived} of {written} events");
            Ok(())
        })?;
        let objects = archive::check(&self.folders.archive(), written).context("the connector's objects")?;

        let from_bucket = self.readers.from_bucket.load(SeqCst);
        ensure!(
            from_bucket > written / 2,
            "only {from_bucket} of {written} events were read from the bucket"
        );
        ensure!(!self.first_uploads.is_empty(), "no upload was seen");
        self.wait(run, "retention", Pipeline::ensure_expired)?;
        Ok(format!(
            "{written} events: each is in the query's rows and in one of the connector's {objects} objects, and \
             {from_bucket} were read from the bucket; retention has taken {} of them and {} rows",
            self.starts(EVENTS)?.iter().sum::<i64>(),
            self.starts(TOTALS)?.iter().sum::<i64>(),
        ))
    }

    /// Fails until the oldest records have left the partitions, every node's disk and the bucket.
    fn ensure_expired(&self, cluster: &Cluster) -> Result<()> {
        for topic in [EVENTS, TOTALS] {
            ensure!(!self.starts(topic)?.contains(&0), "a partition of {topic} still starts at 0");
        }
        let replicas = cluster.nodes.iter().flat_map(|node| {
            let partitions = [EVENTS, TOTALS].into_iter().flat_map(partitions);
            partitions.map(|partition| node.log_dir().join(partition.to_string()))
        });
        for replica in replicas {
            let is_trimmed = replica.exists() && !replica.join(format!("{:020}.log", 0)).exists();
            ensure!(is_trimmed, "{} is missing, or has its first segment", replica.display());
        }
        let kept = self.first_uploads.iter().find(|object| object.exists());
        ensure!(kept.is_none(), "the bucket still has {kept:?}");
        Ok(())
    }

    fn starts(&self, topic: &str) -> Result<Vec<i64>> {
        let starts = self.rest.block_on(self.admin.list_offsets(&partitions(topic), OffsetSpec::Earliest))?;
        Ok(starts.values().map(|offset| offset.0).collect())
    }

    /// Each offset is an event, since they are not written in transactions.
    fn archived(&self) -> Result<u64> {
        let offsets = self.rest.block_on(self.admin.group_offsets(archive::GROUP))?;
        Ok(offsets.values().map(|offset| offset.0 as u64).sum())
    }

    /// Repeats `attempt` until it succeeds, or a thread fails.
    fn wait(
        &mut self,
        run: &mut Run,
        what: &str,
        attempt: impl Fn(&Self, &Cluster) -> Result<()>,
    ) -> Result<()> {
        loop {
            let is_done = run.retry(what, |run| {
                let mut threads = self.reading.iter().chain([&self.writing]).flatten();
                match threads.any(JoinHandle::is_finished) {
                    true => Ok(false),
                    false => attempt(self, &run.cluster).map(|()| true),
                }
            })?;
            self.reap()?;
            if is_done {
                return Ok(());
            }
        }
    }

    /// Fails with the error of a thread that has ended.
    fn reap(&mut self) -> Result<()> {
        let threads = self.reading.iter_mut().chain([&mut self.writing]);
        let mut ended = threads.filter_map(|thread| thread.take_if(|thread| thread.is_finished()));
        ended.try_for_each(|thread| thread.join().map_err(|_| anyhow!("a client panicked"))?)
    }
}

fn client_config(cluster: &Cluster) -> Result<ClientConfig> {
    let access = cluster.access(User::Application);
    let own = [("bootstrap.servers", access.bootstrap.clone()), ("request.timeout.ms", "3000".into())];
    Ok(Config::from_properties(access.properties().into_iter().chain(own))?.client)
}

/// Each client has a thread, so that no reader's work is in the writer's latency.
fn spawn(
    name: &'static str,
    config: &ClientConfig,
    work: impl AsyncFnOnce(Client) -> Result<()> + Send + 'static,
) -> Option<JoinHandle<Result<()>>> {
    let config = config.clone();
    Some(thread::spawn(move || {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { work(Client::new(config)?).await }).with_context(|| format!("{name} failed"))
    }))
}
