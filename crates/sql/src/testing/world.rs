//! A catalogue, topics and a registry, in memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_formats::{Dependency, Schema, SchemaType};
use kasen_streams::RawRecord;
use parking_lot::Mutex;

use super::case::SchemaSpec;
use super::{Case, Verdict};
use crate::catalog::{Catalog, Owner};
use crate::define::{Cluster, Context, Need, TopicShape};
use crate::format::Registry;
use crate::run::{LOG_STREAM, log_statement};
use crate::settings::Settings;
use crate::syntax::ast::{Change, Statement};
use crate::syntax::{self, Variables};
use crate::{Reason, Result, refuse};

/// Of a topic that a case only mentions.
const DEFAULT_PARTITIONS: i32 = 4;

pub struct World {
    pub catalog: Catalog,
    /// What `INSERT ... VALUES` has written, by topic.
    pub inserted: BTreeMap<String, Vec<RawRecord>>,
    pub topics: Topics,
    schemas: Arc<Schemas>,
    /// Those that the case lists without an id. They get theirs in the order in which statements come to their topics.
    unregistered: Vec<SchemaSpec>,
    /// The topics whose partitions have been stated.
    settled: BTreeSet<String>,
    settings: Settings,
    variables: Variables,
}

#[derive(Default)]
pub struct Topics(pub RefCell<BTreeMap<String, TopicShape>>);

#[derive(Default)]
pub struct Schemas {
    by_id: Mutex<BTreeMap<i32, (Arc<Schema>, String)>>,
    latest: Mutex<BTreeMap<String, i32>>,
}

fn shape(partitions: i32) -> TopicShape {
    TopicShape { partitions, replicas: None, retention_ms: None }
}

impl World {
    pub fn new(case: &Case) -> Verdict<World> {
        let named = case.inputs.iter().map(|sample| (sample.topic.clone(), shape(DEFAULT_PARTITIONS)));
        let topics = named.chain(
            case.topics.iter().map(|topic| (topic.name.clone(), shape(topic.partitions.unwrap_or(1)))),
        );
        let (numbered, unregistered): (Vec<_>, _) =
            case.topics.iter().flat_map(|it| it.schemas.clone()).partition(|it| it.id.is_some());
        let mut world = World {
            catalog: Catalog::default(),
            inserted: BTreeMap::new(),
            topics: Topics(RefCell::new(topics.collect())),
            schemas: Arc::default(),
            unregistered,
            settled: case
                .topics
                .iter()
                .filter(|it| it.partitions.is_some())
                .map(|it| it.name.clone())
                .collect(),
            settings: Settings::of(&case.properties).map_err(|error| error.to_string())?,
            variables: Variables::new(),
        };
        numbered
            .iter()
            .try_for_each(|spec| world.schemas.add(spec).map(drop))
            .map_err(|error| error.to_string())?;
        let names_log = |statement: &String| statement.to_uppercase().contains(LOG_STREAM);
        if case.statements.iter().any(names_log) {
            let unregistered = std::mem::take(&mut world.unregistered);
            world.execute(&log_statement()).map_err(|error| error.to_string())?;
            world.unregistered = unregistered;
        }
        Ok(world)
    }

    pub fn registry(&self) -> Arc<Schemas> {
        self.schemas.clone()
    }

    pub fn execute(&mut self, script: &str) -> Result<()> {
        for piece in syntax::split(script) {
            let (statement, text) = syntax::interpret(piece, &mut self.settings, &mut self.variables)?;
            self.provide(&statement)?;
            let (catalog, owner) = (&self.catalog, &Owner::default());
            let cx = Context {
                catalog,
                cluster: &self.topics,
                registry: &*self.schemas,
                settings: &self.settings,
                owner,
                text: &text,
            };
            match statement {
                Statement::Change(change) => {
                    cx.decide(&change)?.entries.into_iter().for_each(|it| self.catalog.apply(it))
                }
                Statement::InsertValues { target, columns, values } => {
                    let (topic, record) = cx.insert_values(&target, &columns, &values)?;
                    self.inserted.entry(topic).or_default().push(record);
                }
                Statement::Set { .. } | Statement::Define { .. } => {}
                _ => {
                    refuse!(
                        Unsupported at piece.at,
                        "a test runs definitions, inserts and persistent queries, and this needs a node"
                    )
                }
            }
        }
        Ok(())
    }

    /// What the statement expects to find in the cluster.
    fn provide(&mut self, statement: &Statement) -> Result<()> {
        let mut topic = None;
        if let Statement::Change(change) = statement
            && let Change::Create { head, .. } = &**change
        {
            let property =
                |key: &str| head.properties.iter().find(|it| it.key.text == key).map(|it| it.value.clone());
            let name = topic.insert(property("KAFKA_TOPIC").unwrap_or_else(|| head.name.text.clone()));
            let stated = property("PARTITIONS").and_then(|it| it.parse().ok());
            let mut topics = self.topics.0.borrow_mut();
            let known = topics.entry(name.clone()).or_insert(shape(DEFAULT_PARTITIONS));
            if let Some(stated) = stated.filter(|_| self.settled.insert(name.clone())) {
                known.partitions = stated;
            }
        }
        let is_due = |spec: &mut SchemaSpec| {
            topic.as_ref().is_none_or(|topic| spec.subject.rsplit_once('-').is_some_and(|it| it.0 == topic))
        };
        self.unregistered.extract_if(.., is_due).try_for_each(|spec| self.schemas.add(&spec).map(drop))
    }
}

impl Cluster for Topics {
    fn topic(&self, name: &str) -> Result<Option<TopicShape>> {
        Ok(self.0.borrow().get(name).copied())
    }

    fn create_topic(&self, name: &str, shape: TopicShape, _: &str) -> Result<()> {
        self.0.borrow_mut().insert(name.to_owned(), shape);
        Ok(())
    }

    fn ends(&self, _: &str) -> Result<Vec<i64>> {
        Ok(Vec::new())
    }

    fn require(&self, _: Need, _: &str) -> Result<()> {
        Ok(())
    }

    fn require_control(&self, _: &Owner, _: &str) -> Result<()> {
        Ok(())
    }
}

fn dependencies(spec: &SchemaSpec) -> Vec<Dependency> {
    let with_own = |it: &SchemaSpec| {
        dependencies(it).into_iter().chain([Dependency { name: it.subject.clone(), text: it.text.clone() }])
    };
    spec.references.iter().flat_map(with_own).collect()
}

impl Schemas {
    fn add(&self, spec: &SchemaSpec) -> Result<i32> {
        let schema = Schema::parse(spec.kind, &spec.text, &dependencies(spec));
        let schema = schema.map_err(|error| {
            Reason::Registry.because(format_args!("the schema of {} is invalid: {error}", spec.subject))
        })?;
        let mut by_id = self.by_id.lock();
        let id = spec
            .id
            .or_else(|| (1..).find(|id| by_id.get(id).is_none_or(|(_, text)| *text == spec.text)))
            .expect("one is free");
        by_id.insert(id, (schema.into(), spec.text.clone()));
        self.adopt(&spec.subject, id).map(|()| id)
    }

    /// As it was registered.
    pub fn latest_text(&self, subject: &str) -> Option<String> {
        Some(self.by_id.lock()[self.latest.lock().get(subject)?].1.clone())
    }
}

impl Registry for Schemas {
    fn by_id(&self, id: i32) -> Result<Option<Arc<Schema>>> {
        Ok(self.by_id.lock().get(&id).map(|(schema, _)| schema.clone()))
    }

    fn latest(&self, subject: &str) -> Result<Option<i32>> {
        Ok(self.latest.lock().get(subject).copied())
    }

    fn adopt(&self, subject: &str, id: i32) -> Result<()> {
        self.latest.lock().insert(subject.to_owned(), id);
        Ok(())
    }

    fn register(&self, subject: &str, kind: SchemaType, text: &str) -> Result<i32> {
        self.add(&SchemaSpec {
            subject: subject.to_owned(),
            kind,
            text: text.to_owned(),
            id: None,
            references: Vec::new(),
        })
    }
}
