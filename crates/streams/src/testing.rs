//! Running a topology without a cluster.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_client::{Header, Uuid};

use crate::codec::{Codec, decode_nullable};
use crate::config::millis;
use crate::dsl::{Home, without_times};
use crate::engine::{Admitted, Checkpoint, Committed, Engine, Input, Job, Meter, Outbox, Site, TopicInfo};
use crate::error::{Fault, Outcome};
use crate::metrics::{self, Sample};
use crate::state::{Key, State};
use crate::topology::Target;
use crate::{Config, Data, Error, Metrics, OnError, Result, Topic, Topology, View, Windowed};

/// Runs a topology in the calling thread, with the operators and the state of an application but no broker.
///
/// Every topic has one partition. Each record is processed to the end, through any repartitions, and committed,
/// before the call that sent it returns. The wall clock starts at 0, and moves only when it is told to.
pub struct TestDriver {
    job: Arc<Job>,
    /// For each stage.
    tasks: Vec<(Engine, Arc<State>)>,
    waiting: VecDeque<(Arc<str>, RawRecord)>,
    next_offsets: BTreeMap<Arc<str>, i64>,
    outputs: BTreeMap<Arc<str>, Vec<RawRecord>>,
    meters: Vec<Meter>,
    wall_clock: i64,
}

/// A record as a topic holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawRecord {
    /// `None` is null.
    pub key: Option<Bytes>,
    /// `None` is null.
    pub value: Option<Bytes>,
    /// In milliseconds since 1970.
    pub time: i64,
    /// In order.
    pub headers: Vec<Header>,
}

/// A record that the topology has written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output<K, V> {
    /// Its key.
    pub key: K,
    /// `None` is a deletion.
    pub value: Option<V>,
    /// In milliseconds since 1970.
    pub time: i64,
}

impl TestDriver {
    /// With the default settings.
    pub fn new(topology: Topology) -> TestDriver {
        TestDriver::with_config(topology, Config::new("test", ""))
    }

    /// Of the settings, `on_error`, `letter`, `warns_of_late`, `watermarks` and the limits on bytes apply.
    /// Watermarks move after each record.
    pub fn with_config(Topology(graph): Topology, config: Config) -> TestDriver {
        let topic = |name: &str| TopicInfo { name: name.into(), id: Uuid::ZERO, partitions: 1 };
        let inputs = Vec::from_iter((0..graph.sources.len()).map(|source| topic(graph.source_name(source))));
        let mut outputs = Vec::from_iter(graph.sinks.iter().map(|sink| match &sink.target {
            Target::Topic(name) => topic(name),
            Target::Repartition(source) => inputs[*source].clone(),
        }));
        if let OnError::DeadLetter(name) = &config.on_error {
            outputs.push(topic(name));
        }
        let job = Arc::new(Job::new(graph.clone(), Arc::new(config), inputs, outputs));
        let in_memory = |lanes| Arc::new(State::new(lanes, None).expect("there is no disk to fail"));
        job.globals.iter().for_each(|global| *global.write() = Some(in_memory(1)));
        let task = |stage: usize| {
            let state = in_memory(graph.stages[stage].lanes);
            (Engine::new(Site::new(job.clone(), stage, 0), state.clone(), &Checkpoint::default(), 0), state)
        };
        let (tasks, meters) =
            ((0..graph.stages.len()).map(task).collect(), vec![Meter::default(); graph.nodes.len()]);
        let (waiting, next_offsets, outputs) = Default::default();
        TestDriver { job, tasks, waiting, next_offsets, outputs, meters, wall_clock: 0 }
    }

    /// Adds a record to a topic that the topology reads.
    pub fn send<K: 'static, V: 'static>(
        &mut self,
        topic: &Topic<K, V>,
        key: K,
        value: V,
        time: i64,
    ) -> Result<()> {
        let (key, value) = (encode(&*topic.key, &key)?, encode(&*topic.value, &value)?);
        self.send_raw(&topic.name, RawRecord { key, value, time, headers: Vec::new() })
    }

    /// Adds a record with a null value, which deletes its key from a table.
    pub fn delete<K: 'static, V>(&mut self, topic: &Topic<K, V>, key: K, time: i64) -> Result<()> {
        self.send_raw(
            &topic.name,
            RawRecord { key: encode(&*topic.key, &key)?, time, ..RawRecord::default() },
        )
    }

    /// Like [`send`](Self::send), with any bytes and headers.
    pub fn send_raw(&mut self, topic: &str, record: RawRecord) -> Result<()> {
        let mut read = self
            .job
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(self.job.graph.globals.iter().map(|it| &it.topic));
        let unread = || Error::Config(format!("the topology does not read a topic named {topic}"));
        self.waiting.push_back((read.find(|name| ***name == *topic).ok_or_else(unread)?.clone(), record));
        self.settle()
    }

    /// Moves the wall clock, which fires its timers, and lets quiet partitions become idle.
    pub fn advance_wall_clock(&mut self, by: Duration) -> Result<()> {
        self.wall_clock += millis(by);
        self.tasks.iter_mut().for_each(|(engine, _)| engine.set_wall_clock(self.wall_clock));
        self.settle()
    }

    /// Takes what has been written to a topic since the last call.
    ///
    /// # Panics
    /// If the topic's codecs cannot read it.
    pub fn read<K: 'static, V: 'static>(&mut self, topic: &Topic<K, V>) -> Vec<Output<K, V>> {
        let decode = |RawRecord { key, value, time, .. }| {
            let value = value.map(|value| topic.value.decode(&value)).transpose()?;
            Outcome::Ok(Output { key: decode_nullable(&*topic.key, "key", key.as_deref())?, value, time })
        };
        self.read_raw(&topic.name)
            .into_iter()
            .map(decode)
            .collect::<Outcome<_>>()
            .expect("the codecs must fit the topic")
    }

    /// Like [`read`](Self::read), as the table that those records make.
    pub fn table<K: Ord + 'static, V: 'static>(&mut self, topic: &Topic<K, V>) -> BTreeMap<K, V> {
        let latest: BTreeMap<K, Option<V>> =
            self.read(topic).into_iter().map(|output| (output.key, output.value)).collect();
        latest.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// Like [`read`](Self::read), with bytes and headers.
    pub fn read_raw(&mut self, topic: &str) -> Vec<RawRecord> {
        self.outputs.remove(topic).unwrap_or_default()
    }

    /// See [`Application::get`](crate::Application::get).
    pub fn get<K: Data, V>(&self, view: &View<K, V>, key: &K) -> Result<Option<V>> {
        let found = self.reader(view, Some(key)).and_then(|mut reader| view.rows.get(&mut reader, key));
        Ok(found.map_err(Fault::into_error)?.map(|(value, _)| value))
    }

    /// See [`Application::windows`](crate::Application::windows).
    pub fn windows<K: Data, V>(&self, view: &View<Windowed<K>, V>, key: &K) -> Result<Vec<(Windowed<K>, V)>> {
        let key = Windowed::anywhere(key);
        self.reader(view, Some(&key))
            .and_then(|mut reader| view.windows(&mut reader, &key))
            .map_err(Fault::into_error)
    }

    /// See [`Application::scan`](crate::Application::scan).
    pub fn scan<K: Data, V>(&self, view: &View<K, V>) -> Result<Vec<(K, V)>> {
        let (mut reader, mut cursor) = (self.reader(view, None).map_err(Fault::into_error)?, Key::default());
        let pages = std::iter::from_fn(|| view.rows.page(&mut reader, &mut cursor).transpose());
        Ok(pages
            .collect::<Outcome<Vec<_>>>()
            .map_err(Fault::into_error)?
            .into_iter()
            .flat_map(without_times)
            .collect())
    }

    /// What its state takes.
    pub fn memory_bytes(&self) -> usize {
        self.tasks.iter().map(|(_, state)| state.memory_bytes()).sum()
    }

    /// The operators' figures.
    pub fn metrics(&self) -> Metrics {
        let sample = |(engine, _): &(Engine, _)| Sample {
            stage: engine.site().stage,
            gauges: engine.gauges(),
            snapshot_age: None,
        };
        let samples = Vec::from_iter(self.tasks.iter().map(sample));
        Metrics {
            operators: metrics::of_operators(&self.job.graph, &self.meters, &[], &samples),
            tasks: Vec::new(),
        }
    }

    fn reader<K: Data, V>(&self, view: &View<K, V>, key: Option<&K>) -> Outcome<Committed> {
        match &view.home {
            Home::Everywhere(index) => {
                Ok(Committed::of_global(&self.job, *index).expect("it was made at the start"))
            }
            Home::Tasks(source, scheme) => {
                let group = key.map(|key| scheme.group(key)).transpose()?.unwrap_or_default();
                Ok(Committed::new(
                    &self.job.graph,
                    self.tasks[self.job.graph.stage_of_source(*source)].1.clone(),
                    group,
                ))
            }
        }
    }

    fn settle(&mut self) -> Result<()> {
        self.deliver()?;
        // A watermark takes one round to be reached and another to be passed on, in each stage.
        for _ in 0..self.job.config.watermarks.map_or(0, |_| 2 * self.tasks.len()) {
            let now = self.wall_clock;
            self.tasks.iter_mut().try_for_each(|(engine, _)| engine.move_watermarks(now, |_| Some(now)))?;
            self.deliver()?;
        }
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        (0..self.tasks.len()).try_for_each(|stage| self.run(stage))?;
        while let Some((topic, RawRecord { key, value, time, headers })) = self.waiting.pop_front() {
            let offset =
                *self.next_offsets.entry(topic.clone()).and_modify(|offset| *offset += 1).or_default();
            let input = |source| {
                Input::new(source, offset, time, [key.as_deref(), value.as_deref()], headers.clone())
            };
            let job = self.job.clone();
            for (index, state) in
                job.globals.iter().enumerate().filter(|(index, _)| job.graph.globals[*index].topic == topic)
            {
                job.load_global(
                    index,
                    state.read().as_ref().expect("it was made at the start"),
                    0,
                    &input(0),
                )?;
            }
            if let Some(source) = job.inputs.iter().position(|input| input.name == topic) {
                let stage = job.graph.stage_of_source(source);
                self.tasks[stage].0.enqueue(Admitted::new(&job.graph, input(source)));
                self.run(stage)?;
            }
        }
        Ok(())
    }

    fn run(&mut self, stage: usize) -> Result<()> {
        loop {
            let (engine, state) = &mut self.tasks[stage];
            let result = engine.run(usize::MAX).and_then(|_| engine.flush());
            engine.read_meters(&mut self.meters);
            let mut progress = Default::default();
            while engine.has_changes() && !engine.log_changes(&mut progress, &mut Outbox::default())? {}
            state.commit();
            for outgoing in engine.output() {
                let [key, value] =
                    [outgoing.key, outgoing.value].map(|part| part.map(Bytes::copy_from_slice));
                let time = outgoing.time.unwrap_or(self.wall_clock);
                let record = RawRecord { key, value, time, headers: outgoing.headers.to_vec() };
                let topic = &self.job.outputs[outgoing.sink].name;
                if !self
                    .job
                    .graph
                    .sinks
                    .get(outgoing.sink)
                    .is_some_and(|sink| matches!(sink.target, Target::Repartition(_)))
                {
                    self.outputs.entry(topic.clone()).or_default().push(record.clone());
                }
                self.waiting.push_back((topic.clone(), record));
            }
            engine.clear_output();
            if result.is_err() || engine.is_drained() {
                return result;
            }
        }
    }
}

fn encode<T: 'static>(codec: &dyn Codec<T>, value: &T) -> Result<Option<Bytes>> {
    let mut bytes = Vec::new();
    let encoded = (!codec.is_null(value)).then(|| codec.encode(value, &mut bytes)).transpose();
    Ok(encoded
        .map_err(|error| Error::Config(format!("cannot encode the record: {error}")))?
        .map(|()| bytes.into()))
}

impl fmt::Debug for TestDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestDriver").field("wall_clock", &self.wall_clock).finish_non_exhaustive()
    }
}
