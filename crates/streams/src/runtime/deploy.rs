//! Fitting a topology to the cluster: its topics, and the state that is there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_client::{Admin, Client, Resource};

use super::register::{Register, Registered};
use crate::engine::{Job, TopicInfo};
use crate::layout::{Change, Layout};
use crate::topology::{Feed, Graph, Target};
use crate::{Config, Error, OnError, Result};

/// Instances that start together fence each other out of the layout's topic.
const ATTEMPTS: u32 = 20;

pub(super) struct Deployment {
    pub job: Arc<Job>,
    pub revision: i64,
    pub layout: Layout,
    /// For each stage that has state.
    pub changelogs: Vec<Option<Log>>,
    pub globals: Vec<Log>,
}

/// A compacted topic from which state is restored.
#[derive(Clone)]
pub(super) struct Log {
    pub topic: TopicInfo,
    /// How long a deletion is sure to stay in it, in milliseconds.
    pub keeps_deletions: i64,
}

impl Log {
    pub async fn of(client: &Client, topic: TopicInfo) -> Result<Log> {
        let settings = Admin::new(client).describe_config(&Resource::Topic(topic.name.to_string())).await?;
        let setting = settings.into_iter().find(|setting| setting.key == "delete.retention.ms");
        Ok(Log {
            topic,
            keeps_deletions: setting.and_then(|setting| setting.value?.parse().ok()).unwrap_or(0),
        })
    }
}

pub(super) async fn input(register: &Register<'_>, name: &str) -> Result<TopicInfo> {
    let missing =
        || Error::Topology(format!("the input topic {name} does not exist; check the name, or create it"));
    register.expect(name).await?.ok_or_else(missing)
}

/// The application's own topics that its stages read.
pub(super) async fn inputs(register: &Register<'_>, graph: &Graph) -> Result<BTreeMap<String, TopicInfo>> {
    let mut topics = BTreeMap::new();
    for source in &graph.sources {
        if let Feed::Topic { name, .. } = &source.feed {
            topics.insert(name.to_string(), input(register, name).await?);
        }
    }
    Ok(topics)
}

impl Deployment {
    pub async fn new(client: &Client, graph: &Arc<Graph>, config: &Arc<Config>) -> Result<Deployment> {
        let mut attempts = 1;
        loop {
            match Deployment::attempt(client, graph, config).await {
                Err(error) if error.may_pass() && attempts < ATTEMPTS && !is_timeout(&error) => attempts += 1,
                result => return result,
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(50..500))).await;
        }
    }

    async fn attempt(client: &Client, graph: &Arc<Graph>, config: &Arc<Config>) -> Result<Deployment> {
        let (register, id) = (Register { client, config }, &config.application_id);
        let (own, mut globals) = (inputs(&register, graph).await?, Vec::new());
        for global in &graph.globals {
            globals.push(Log::of(client, input(&register, &global.topic).await?).await?);
        }
        let Registered { layout, topics, revision, .. } = settle(&register, graph, &own).await?;
        let internal = async |name: String, partitions| {
            Ok::<_, Error>(TopicInfo { partitions, ..register.recognize(&name, topics[&name]).await? })
        };
        let mut inputs = Vec::new();
        for name in (0..graph.sources.len()).map(|source| graph.source_name(source)) {
            inputs.push(match own.get(name) {
                Some(topic) => topic.clone(),
                None => internal(layout.input_topic(id, name), layout.inputs[name].partitions).await?,
            });
        }
        let (mut outputs, mut changelogs) = (Vec::new(), Vec::new());
        for sink in &graph.sinks {
            let tasks = layout.stages[&graph.stages[graph.nodes[sink.node].stage].name].tasks;
            outputs.push(match &sink.target {
                Target::Topic(name) => register.ensure(register.new_topic(name, tasks), name).await?,
                Target::Repartition(source) => inputs[*source].clone(),
            });
        }
        if let OnError::DeadLetter(name) = &config.on_error {
            outputs.push(register.ensure(register.new_topic(name, 1), name).await?);
        }
        for stage in &graph.stages {
            let (name, tasks) = (layout.changelog(id, &stage.name), layout.stages[&stage.name].tasks);
            changelogs.push(if stage.is_stateful {
                Some(Log::of(client, internal(name, tasks).await?).await?)
            } else {
                None
            });
        }
        let job = Arc::new(Job::new(graph.clone(), config.clone(), inputs, outputs));
        Ok(Deployment { job, revision, layout, changelogs, globals })
    }

    /// Whether one of its topics has been widened, deleted or replaced.
    pub async fn is_outdated(&self, client: &Client) -> Result<bool> {
        let (job, register) = (&self.job, Register { client, config: &self.job.config });
        let logs = self.changelogs.iter().flatten().chain(&self.globals).map(|log| &log.topic);
        for topic in job.inputs.iter().chain(&job.outputs).chain(logs) {
            let is_own = job.graph.reads_or_writes(&topic.name);
            let found = register.expect(&topic.name).await?;
            if found
                .is_none_or(|found| found.id != topic.id || (is_own && found.partitions > topic.partitions))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The client has been retrying already.
fn is_timeout(error: &Error) -> bool {
    matches!(error, Error::Client(kasen_client::Error::TimedOut { .. }))
}

async fn settle(
    register: &Register<'_>,
    graph: &Graph,
    inputs: &BTreeMap<String, TopicInfo>,
) -> Result<Registered> {
    let old = register.read().await?;
    let earlier = old.as_ref().map(|old| &old.layout);
    let layout =
        Layout::plan(graph, inputs, earlier, earlier.map_or_else(String::new, |it| it.generation.clone()))?;
    if let Some(old) = &old {
        if old.layout == layout {
            return Ok(old.clone());
        }
        old.layout.check_successor(&layout, Change::InPlace)?;
    }
    let mut new =
        register.provide(layout, old.as_ref().map(|old| old.topics.clone()).unwrap_or_default()).await?;
    register.replace(old.as_ref(), &mut new, BTreeMap::new()).await?;
    Ok(new)
}
