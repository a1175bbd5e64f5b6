//! `DROP`, `PAUSE`, `RESUME` and `TERMINATE`.

use std::sync::Arc;

use itertools::Itertools;

use super::{Context, Decision, Need};
use crate::catalog::{Entry, Query, SourceKind};
use crate::error::suggestion;
use crate::syntax::ast::{Control, Name};
use crate::{Result, refuse};

fn retirement(query: &Query) -> [Entry; 2] {
    [Entry::Query(query.id.clone(), None), Entry::Retired(query.application.clone(), Some(()))]
}

impl Query {
    pub fn uses(&self, source: &str) -> bool {
        self.target == source || self.plan.root.reads().iter().any(|read| read.source == source)
    }

    /// Those that it reads or writes.
    pub fn topics(&self) -> Vec<&str> {
        let read = self.plan.root.reads().into_iter().map(|it| &it.topic);
        read.chain(self.plan.sink.iter().map(|it| &it.topic)).map(|it| &*it.name).collect()
    }
}

impl Context<'_> {
    pub(super) fn drop_source(
        &self,
        kind: SourceKind,
        name: &Name,
        if_exists: bool,
        deletes_topic: bool,
    ) -> Result<Decision> {
        if if_exists && !self.catalog.sources.contains_key(&name.text) {
            return Ok(Decision::new(Vec::new(), format!("There is no {kind} {name}")));
        }
        let (source, own) = (self.source_of_kind(kind, name)?, self.catalog.defining_query(&name.text));
        self.cluster.require_control(&source.owner, &source.name)?;
        let others = self.catalog.queries.values().filter(|it| own.is_none_or(|own| own.id != it.id));
        let users = others
            .filter(|it| it.uses(&name.text) || (deletes_topic && it.topics().contains(&&*source.topic)))
            .map(|it| &it.id)
            .join(", ");
        if deletes_topic && source.is_read_only {
            refuse!(ReadOnly at name.at, "{name} is a SOURCE {kind}, whose topic is only read");
        } else if !users.is_empty() {
            refuse!(InUse at name.at, "queries use {name}; first terminate {users}");
        } else if deletes_topic {
            self.cluster.require(Need::Delete, &source.topic)?;
            // Whoever may read a topic may define a stream on it, which must not keep its owner from deleting it.
            let mut siblings =
                self.catalog.sources.values().filter(|it| it.owner.principal == source.owner.principal);
            if let Some(other) = siblings.find(|it| it.topic == source.topic && it.name != source.name) {
                refuse!(InUse at name.at, "the {} {} has the same topic; drop that first", other.kind, other.name);
            }
        }
        let entries =
            own.into_iter().flat_map(|own| retirement(own)).chain([Entry::Source(name.text.clone(), None)]);
        let decision = Decision::new(
            entries.collect(),
            format!("Source `{name}` (topic: {}) was dropped.", source.topic),
        );
        Ok(Decision { doomed_topic: deletes_topic.then(|| source.topic.clone()), ..decision })
    }

    pub(super) fn drop_type(&self, name: &Name, if_exists: bool) -> Result<Decision> {
        match self.catalog.types.get(&name.text) {
            Some(named) => self.cluster.require_control(&named.owner, &name.text)?,
            None if if_exists => return Ok(Decision::new(Vec::new(), format!("There is no type {name}"))),
            None => {
                refuse!(
                    UnknownType at name.at,
                    "there is no type {name}{}",
                    suggestion(&name.text, self.catalog.types.keys())
                )
            }
        }
        Ok(Decision::new(vec![Entry::Type(name.text.clone(), None)], format!("Type {name} dropped")))
    }

    pub(super) fn control(&self, action: Control, id: Option<&Name>) -> Result<Decision> {
        // A source table's query ends only with the table.
        let stays = |query: &Query| action == Control::Terminate && query.plan.sink.is_none();
        let queries = match id {
            Some(id) if stays(self.catalog.query(id)?) => {
                refuse!(ReadOnly at id.at, "{id} keeps the rows of a SOURCE table; drop that table")
            }
            Some(id) => vec![self.catalog.query(id)?],
            None => self.catalog.queries.values().filter(|query| !stays(query)).collect(),
        };
        let mut entries = Vec::new();
        for query in queries {
            self.cluster.require_control(&query.owner, &query.id)?;
            let is_paused = action == Control::Pause;
            match action {
                Control::Terminate => entries.extend(retirement(query)),
                _ => entries.push(Entry::Query(
                    query.id.clone(),
                    Some(Arc::new(Query { is_paused, ..(**query).clone() })),
                )),
            }
        }
        Ok(Decision::new(entries, ["Query paused.", "Query resumed.", "Query terminated."][action as usize]))
    }
}
