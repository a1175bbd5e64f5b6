//! The statements that change the catalogue. Each is checked whole before it creates a topic or registers a schema.

mod columns;
mod derived;
mod insert;
mod options;
mod removal;
mod source;
mod topics;

use std::sync::Arc;

pub use insert::Insertion;
use kasen_wire::service_topics::QUERY_PREFIX;

use crate::catalog::{Catalog, Entry, NamedType, Owner, Query, SourceKind};
use crate::format::Registry;
use crate::plan::{self, Operator, Plan, Purpose, Selection};
use crate::settings::Settings;
use crate::syntax::ast::{self, Change, Name};
use crate::{Result, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Read,
    Write,
    Create,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub struct TopicShape {
    pub partitions: i32,
    /// `None` is the cluster's default.
    pub replicas: Option<i16>,
    pub retention_ms: Option<i64>,
}

/// The cluster, as the user who sent the statement may see and change it. Its calls may block.
pub trait Cluster {
    fn topic(&self, name: &str) -> Result<Option<TopicShape>>;

    fn create_topic(&self, name: &str, shape: TopicShape, cleanup_policy: &str) -> Result<()>;

    /// For each partition, the offset after its last committed record.
    fn ends(&self, topic: &str) -> Result<Vec<i64>>;

    fn require(&self, need: Need, topic: &str) -> Result<()>;

    /// For changing what is that owner's.
    fn require_control(&self, owner: &Owner, what: &str) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub cluster: &'a dyn Cluster,
    pub registry: &'a dyn Registry,
    pub settings: &'a Settings,
    pub owner: &'a Owner,
    /// Of the statement.
    pub text: &'a str,
}

#[derive(Clone, Default)]
pub struct Decision {
    pub entries: Vec<Entry>,
    pub message: String,
    /// The query that it starts.
    pub query_id: Option<String>,
    /// To be deleted with its subjects, once the entries are stored.
    pub doomed_topic: Option<String>,
}

impl Decision {
    fn new(entries: Vec<Entry>, message: impl Into<String>) -> Decision {
        Decision { entries, message: message.into(), ..Decision::default() }
    }
}

impl Context<'_> {
    pub fn decide(&self, change: &Change) -> Result<Decision> {
        match change {
            Change::Create { head, is_read_only, columns } => self.create(head, *is_read_only, columns),
            Change::CreateAs { head, query } => self.create_as(head, query),
            Change::InsertInto { target, properties, query } => self.insert_into(target, properties, query),
            Change::Alter { kind, name, columns } => self.alter(*kind, name, columns),
            Change::Drop { kind, name, if_exists, deletes_topic } => {
                self.drop_source(*kind, name, *if_exists, *deletes_topic)
            }
            Change::CreateType { name, if_not_exists, of } => self.create_type(name, *if_not_exists, of),
            Change::DropType { name, if_exists } => self.drop_type(name, *if_exists),
            Change::Control { action, id } => self.control(*action, id.as_ref()),
        }
    }

    /// Plans a query, and checks it against the cluster.
    pub fn select(&self, query: &ast::Query, purpose: Purpose) -> Result<Selection> {
        if let (Some((_, at)), Purpose::Persistent) = (query.limit, purpose) {
            refuse!(Clause at at, "a persistent query has no end, and so no LIMIT");
        }
        // Before any message can show a column.
        for relation in [&query.from].into_iter().chain(query.joins.iter().map(|join| &join.relation)) {
            self.cluster.require(Need::Read, &self.catalog.source(&relation.name)?.topic)?;
        }
        let selection = plan::select(self.catalog, self.settings, query, purpose)?;
        self.check_sources(&selection).map(|()| selection)
    }

    fn check_sources(&self, selection: &Selection) -> Result<()> {
        for read in selection.root.reads() {
            self.existing_topic(&read.topic.name)?;
        }
        for join in selection.root.steps() {
            if matches!(&join.operator, Operator::Join(_, method) if !matches!(method, plan::JoinMethod::Foreign(_)))
            {
                let [left, right] = [0, 1].map(|side| join.inputs[side].reads()[0]);
                let counts =
                    [self.existing_topic(&left.topic.name)?, self.existing_topic(&right.topic.name)?]
                        .map(|it| it.partitions);
                if counts[0] != counts[1] {
                    refuse!(
                        JoinSources,
                        "{} has {} partitions and {} has {}; copy one WITH (PARTITIONS = ...) so that they match",
                        left.source,
                        counts[0],
                        right.source,
                        counts[1]
                    );
                }
            }
        }
        Ok(())
    }

    /// `id` gets the query's number.
    fn new_query(
        &self,
        id: impl FnOnce(u64) -> String,
        target: &str,
        defines_target: bool,
        plan: Plan,
    ) -> Result<Query> {
        let number = self.catalog.query_count;
        // Fixed now, so that no record is missed that comes after the statement's answer.
        let skipped = plan
            .root
            .reads()
            .into_iter()
            .filter(|it| it.kind == SourceKind::Stream && self.settings.starts_at_end());
        let starts = skipped
            .map(|it| Ok((it.topic.name.clone(), self.cluster.ends(&it.topic.name)?)))
            .collect::<Result<_>>()?;
        Ok(Query {
            id: id(number),
            number,
            // A catalogue that is made anew counts from 0 again.
            application: format!("{QUERY_PREFIX}{number}-{:08x}", rand::random::<u32>()),
            statement: self.text.to_owned(),
            target: target.to_owned(),
            defines_target,
            plan,
            properties: self.settings.given().clone(),
            starts,
            is_paused: false,
            owner: self.owner.clone(),
        })
    }

    fn starting(&self, query: Query, mut entries: Vec<Entry>) -> Decision {
        let id = query.id.clone();
        entries.push(Entry::QueryCount(self.catalog.query_count.max(query.number + 1)));
        entries.push(Entry::Query(id.clone(), Some(Arc::new(query))));
        Decision {
            query_id: Some(id.clone()),
            ..Decision::new(entries, format!("Created query with ID {id}"))
        }
    }

    fn create_type(&self, name: &Name, if_not_exists: bool, of: &ast::TypeName) -> Result<Decision> {
        let of = self.catalog.resolve(of)?;
        if !matches!(
            crate::syntax::parse_columns(&format!("X `{}`", name.text.replace('`', "``")))?[0].of,
            ast::TypeName::Named(_)
        ) {
            refuse!(Exists at name.at, "{name} is one of SQL's own types");
        }
        match self.catalog.types.get(&name.text) {
            Some(_) if if_not_exists => Ok(Decision::new(Vec::new(), format!("Type {name} exists already"))),
            Some(_) => refuse!(Exists at name.at, "there is a type {name} already"),
            None => {
                let entry =
                    Entry::Type(name.text.clone(), Some(NamedType { of, owner: self.owner.clone() }.into()));
                Ok(Decision::new(vec![entry], format!("Type {name} created")))
            }
        }
    }
}
