//! `CREATE STREAM` and `CREATE TABLE` over a topic, and `ALTER`.

use std::sync::Arc;

use super::columns::check_names;
use super::options::{OF_TOPICS, OF_WINDOWS, Options};
use super::{Context, Decision, Need};
use crate::catalog::{Column, Entry, Owner, Role, Source, SourceKind};
use crate::format::{Format, Side, derive};
use crate::plan::Plan;
use crate::syntax::ast::{ColumnDefinition, Head, Name};
use crate::{Result, refuse};

impl Context<'_> {
    pub(super) fn create(
        &self,
        head: &Head,
        is_read_only: bool,
        definitions: &[ColumnDefinition],
    ) -> Result<Decision> {
        if let Some(decision) = self.check_name(head, is_read_only)? {
            return Ok(decision);
        }
        let options = Options::new(&head.properties, &[OF_TOPICS, OF_WINDOWS].concat())?;
        let source = Source { is_read_only, ..self.define(head, &options, definitions)? };
        let shape = self.check_topic(&source.topic, &options, None)?;
        self.check_successor(&source).map_err(|error| error.at(head.name.at))?;

        self.create_topic(&source, shape)?;
        // For those who will write to the topic.
        for (side, part) in [(Side::Key, source.key()), (Side::Value, source.value())] {
            let subject = side.subject(&source.topic);
            let may_write = !is_read_only && self.cluster.require(Need::Write, &source.topic).is_ok();
            let is_own = part.encoding.format.schema_type().is_some() && part.encoding.schema_id.is_none();
            if may_write && is_own && self.registry.latest(&subject)?.is_none() {
                let (kind, text) = derive::text(&part);
                self.registry.register(&subject, kind, &text)?;
            }
        }
        let entries = vec![Entry::Source(source.name.clone(), Some(Arc::new(source.clone())))];
        if is_read_only && source.kind == SourceKind::Table {
            let plan = Plan { root: source.materialized(), sink: None };
            let query =
                self.new_query(|number| format!("CST_{}_{number}", source.name), &source.name, true, plan)?;
            return Ok(self.starting(query, entries));
        }
        Ok(Decision::new(
            entries,
            if source.kind == SourceKind::Stream { "Stream created" } else { "Table created" },
        ))
    }

    /// Returns a decision if there is nothing to do.
    pub(super) fn check_name(&self, head: &Head, is_read_only: bool) -> Result<Option<Decision>> {
        let (Head { name, kind, .. }, old) = (head, self.catalog.sources.get(&head.name.text));
        match old {
            _ if head.or_replace && (is_read_only || old.is_some_and(|old| old.is_read_only)) => {
                refuse!(ReadOnly at name.at, "a SOURCE {kind} cannot replace another, or be replaced; drop it first")
            }
            Some(old) if head.if_not_exists => {
                Ok(Some(Decision::new(Vec::new(), format!("The {} {name} exists already", old.kind))))
            }
            Some(old) if !head.or_replace => {
                refuse!(
                    Exists at name.at,
                    "there is a {} {name} already; drop it, or write CREATE OR REPLACE",
                    old.kind
                )
            }
            Some(old) => self.cluster.require_control(&old.owner, &old.name).map(|()| None),
            None => Ok(None),
        }
    }

    fn define(&self, head: &Head, options: &Options<'_>, definitions: &[ColumnDefinition]) -> Result<Source> {
        let (mut columns, topic) =
            (self.declared(head.kind, definitions)?, self.topic_name(head, options, "")?);
        let (mut key_encoding, mut value_encoding) = (
            options.encoding(Side::Key, head, None, self)?,
            options.encoding(Side::Value, head, None, self)?,
        );
        let window = options.window()?;
        self.cluster.require(Need::Read, &topic)?;
        for (side, role, encoding) in
            [(Side::Key, Role::Key, &key_encoding), (Side::Value, Role::Value, &value_encoding)]
        {
            let is_declared = columns.iter().any(|it| it.role == role);
            if is_declared && encoding.schema_id.is_some() {
                refuse!(
                    Property at head.name.at,
                    "the {side}'s columns are listed, and named by a schema's id too; do one or the other"
                );
            } else if !is_declared && encoding.format.schema_type().is_some() {
                let is_bare = if side == Side::Key {
                    encoding.format != Format::Protobuf
                } else {
                    options.wrapping()? == Some(false)
                };
                let fields =
                    self.inferred(&topic, side, encoding, is_bare).map_err(|error| error.at(head.name.at))?;
                let place = if side == Side::Key { 0 } else { columns.len() };
                columns.splice(
                    place..place,
                    fields.into_iter().map(|field| Column { field, role: role.clone() }),
                );
            }
        }
        check_names(&columns)?;
        options.wrap([&mut key_encoding, &mut value_encoding], &columns, self)?;
        let source = Source {
            name: head.name.text.clone(),
            kind: head.kind,
            topic,
            time: options.time(&columns)?,
            columns,
            key_encoding,
            value_encoding,
            window,
            is_read_only: false,
            is_derived: false,
            statement: self.text.to_owned(),
            owner: self.owner_of(head),
        };
        check_parts(&source).map_err(|error| error.at(head.name.at)).map(|()| source)
    }

    /// What is replaced stays its creator's.
    pub(super) fn owner_of(&self, head: &Head) -> Owner {
        self.catalog.sources.get(&head.name.text).map_or(self.owner, |old| &old.owner).clone()
    }

    /// What replaces a definition may only add columns to the value.
    pub(super) fn check_successor(&self, new: &Source) -> Result<()> {
        let Some(old) = self.catalog.sources.get(&new.name) else { return Ok(()) };
        let values = |source: &Source| {
            Vec::from_iter(source.columns.iter().filter(|it| it.role != Role::Key).cloned())
        };
        // With another column, no record would fit both definitions.
        let is_rigid = old.value().is_bare() || old.value_encoding.format == Format::Delimited;
        let differences = [
            ("kind", old.kind != new.kind || old.is_derived != new.is_derived),
            ("topic", old.topic != new.topic),
            ("key", old.key() != new.key() || old.window != new.window),
            (
                "value's format, which in DELIMITED or unwrapped includes the number of columns",
                old.value_encoding != new.value_encoding || (is_rigid && old.value() != new.value()),
            ),
            ("TIMESTAMP", old.time != new.time),
            ("columns, but for new ones at the end", !values(new).starts_with(&values(old))),
        ];
        match differences.iter().find(|(_, differs)| *differs) {
            Some((what, _)) => {
                refuse!(Mismatch, "{} must keep its {what}; drop it first, or choose another name", old.name)
            }
            None => Ok(()),
        }
    }

    pub(super) fn alter(
        &self,
        kind: SourceKind,
        name: &Name,
        definitions: &[ColumnDefinition],
    ) -> Result<Decision> {
        let old = self.source_of_kind(kind, name)?;
        if old.is_read_only {
            refuse!(ReadOnly at name.at, "{name} is a SOURCE {kind}, which cannot be altered; drop it first");
        } else if old.is_derived {
            refuse!(Mismatch at name.at, "a query defines the columns of {name}; write CREATE OR REPLACE");
        }
        self.cluster.require_control(&old.owner, &old.name)?;
        let mut new = (**old).clone();
        new.columns.extend(self.declared(kind, definitions)?);
        let checked = check_names(&new.columns)
            .and_then(|()| self.check_successor(&new))
            .and_then(|()| check_parts(&new));
        checked.map_err(|error| error.at(name.at))?;
        Ok(Decision::new(
            vec![Entry::Source(new.name.clone(), Some(new.into()))],
            format!("The {kind} {name} is altered"),
        ))
    }

    pub(super) fn source_of_kind(&self, kind: SourceKind, name: &Name) -> Result<&Arc<Source>> {
        match self.catalog.source(name)? {
            source if source.kind == kind => Ok(source),
            source => refuse!(Mismatch at name.at, "{name} is a {}, not a {kind}", source.kind),
        }
    }
}

pub(super) fn check_parts(source: &Source) -> Result<()> {
    let (key, value) = (source.key(), source.value());
    if source.kind == SourceKind::Table && key.columns.is_empty() {
        refuse!(Key, "a table needs a PRIMARY KEY");
    } else if source.columns.is_empty() {
        refuse!(
            NoValueColumns,
            "the format {} has no schema to take the columns from; list them",
            value.encoding.format
        );
    }
    key.check(Side::Key)?;
    value.check(Side::Value)
}
