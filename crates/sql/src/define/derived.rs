//! `CREATE ... AS SELECT` and `INSERT INTO ... SELECT`.

use std::sync::Arc;

use itertools::Itertools;

use super::options::{OF_TOPICS, Options};
use super::source::check_parts;
use super::{Context, Decision, Need};
use crate::catalog::{Column, Entry, Query, Role, Source, SourceKind};
use crate::check::coerce::wider;
use crate::expr::{Expr, Op};
use crate::format::{Encoding, Format, Side};
use crate::plan::{Operator, Plan, Purpose, Selection, Sink, Step};
use crate::syntax::ast::{self, Head, Name, Property};
use crate::{Field, Result, Type, decimal, refuse};

impl Context<'_> {
    pub(super) fn create_as(&self, head: &Head, query: &ast::Query) -> Result<Decision> {
        if let Some(decision) = self.check_name(head, false)? {
            return Ok(decision);
        }
        let (options, selection) =
            (Options::new(&head.properties, OF_TOPICS)?, self.select(query, Purpose::Persistent)?);
        let first = self.catalog.source(&query.from.name)?;
        let source =
            self.derive(head, &options, &selection, first).map_err(|error| error.at(head.name.at))?;
        let shape = self.check_topic(&source.topic, &options, Some(self.existing_topic(&first.topic)?))?;
        let old = self.catalog.defining_query(&source.name);
        if let Some(old) = old {
            check_takeover(&old.plan.root, &selection.root).map_err(|error| error.at(query.at))?;
        }

        let schemas = self.writing_schemas(&source, false)?;
        self.create_topic(&source, shape)?;
        let plan = Plan {
            root: selection.root,
            sink: Some(Sink { topic: source.stored(), schemas, time: source.clock(0) }),
        };
        let prefix = if source.kind == SourceKind::Stream { "CSAS" } else { "CTAS" };
        let mut new =
            self.new_query(|number| format!("{prefix}_{}_{number}", source.name), &source.name, true, plan)?;
        if let Some(Query { id, number, application, starts, is_paused, owner, .. }) =
            old.map(|old| (**old).clone())
        {
            new = Query { id, number, application, starts, is_paused, owner, ..new };
        }
        Ok(self.starting(new, vec![Entry::Source(source.name.clone(), Some(Arc::new(source)))]))
    }

    fn derive(
        &self,
        head: &Head,
        options: &Options<'_>,
        selection: &Selection,
        first: &Source,
    ) -> Result<Source> {
        if selection.kind != head.kind {
            refuse!(
                Mismatch,
                "this query makes a {}; write CREATE {}",
                selection.kind,
                selection.kind.to_string().to_uppercase()
            );
        }
        let none = Encoding::of(Format::None);
        let inherited_key = match (selection.key.is_empty(), first.key().columns.is_empty()) {
            (true, false) => Some(&none),
            (false, _) if first.key_encoding.format == Format::None => None,
            _ => Some(&first.key_encoding),
        };
        let mut key_encoding = options.encoding(Side::Key, head, inherited_key, self)?;
        let mut value_encoding = options.encoding(Side::Value, head, Some(&first.value_encoding), self)?;
        let columns = |fields: &[Field], role: Role| {
            Vec::from_iter(fields.iter().map(|it| Column { field: it.clone(), role: role.clone() }))
        };
        let columns = [columns(&selection.key, Role::Key), columns(&selection.values, Role::Value)].concat();
        options.wrap([&mut key_encoding, &mut value_encoding], &columns, self)?;
        let source = Source {
            name: head.name.text.clone(),
            kind: head.kind,
            topic: self.topic_name(head, options, self.settings.text("ksql.output.topic.name.prefix"))?,
            time: options.time(&columns)?,
            columns,
            key_encoding,
            value_encoding,
            window: selection.window,
            is_read_only: false,
            is_derived: true,
            statement: self.text.to_owned(),
            owner: self.owner_of(head),
        };
        check_parts(&source)?;
        self.check_schema_order(&source)?;
        self.check_successor(&source)?;
        self.check_sink(&source.topic, selection).map(|()| source)
    }

    /// A schema that is named by its id starts with the query's columns.
    fn check_schema_order(&self, source: &Source) -> Result<()> {
        for (side, part) in [(Side::Key, source.key()), (Side::Value, source.value())] {
            if part.encoding.schema_id.is_some() && !part.is_bare() {
                let fields = self.inferred(&source.topic, side, &part.encoding, false)?;
                let names = |fields: &[Field]| Vec::from_iter(fields.iter().map(|it| it.name.clone()));
                if !names(&fields).starts_with(&names(&part.columns)) {
                    refuse!(
                        Registry,
                        "the {side}'s columns must be the first of its schema, in order and in case: {}",
                        fields.iter().format(", ")
                    );
                }
            }
        }
        Ok(())
    }

    fn check_sink(&self, topic: &str, selection: &Selection) -> Result<()> {
        if selection.root.reads().iter().any(|read| read.topic.name == topic) {
            refuse!(Topic, "the query would read from the topic {topic} all that it writes there, for ever");
        } else if let Some(other) = self
            .catalog
            .sources
            .values()
            .find(|it| it.topic == topic && it.is_read_only && it.owner.principal == self.owner.principal)
        {
            refuse!(ReadOnly, "the topic {topic} is that of the SOURCE {} {}", other.kind, other.name);
        }
        self.cluster.require(Need::Write, topic)
    }

    pub(super) fn insert_into(
        &self,
        target: &Name,
        properties: &[Property],
        query: &ast::Query,
    ) -> Result<Decision> {
        let (options, sink) = (Options::new(properties, &["QUERY_ID"])?, self.catalog.source(target)?);
        let is_plain = |id: &str| {
            (1..=100).contains(&id.len()) && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        let is_generated = |id: &str| {
            ["CSAS_", "CTAS_", "CST_", "INSERTQUERY_", "TRANSIENT_"].iter().any(|it| id.starts_with(it))
        };
        let wanted = "up to 100 letters, digits and _, and starts unlike the ids that are generated";
        let id = options.read("QUERY_ID", wanted, |id| {
            Some(id.to_uppercase()).filter(|id| is_plain(id) && !is_generated(id))
        })?;
        if let Some(id) = id.as_ref().filter(|id| self.catalog.queries.contains_key(*id)) {
            refuse!(Exists at target.at, "there is a query {id} already");
        } else if sink.kind == SourceKind::Table {
            refuse!(
                Mismatch at target.at,
                "{name} is a table, and only a stream takes the rows of a query",
                name = target
            );
        } else if sink.is_read_only {
            refuse!(ReadOnly at target.at, "{target} is a SOURCE stream, which is only read");
        } else if sink.columns.iter().any(|it| !matches!(it.role, Role::Key | Role::Value)) {
            refuse!(Header at target.at, "{target} has columns from headers, which a query cannot write");
        }
        let selection = self.select(query, Purpose::Persistent)?;
        self.check_sink(&sink.topic, &selection).map_err(|error| error.at(target.at))?;
        self.existing_topic(&sink.topic)?;
        let root = fitted(selection, sink).map_err(|error| error.at(query.at))?;
        let sink = Sink { topic: sink.stored(), schemas: self.writing_schemas(sink, true)?, time: None };
        let id = |number| id.unwrap_or(format!("INSERTQUERY_{number}"));
        Ok(self
            .starting(self.new_query(id, &target.text, false, Plan { root, sink: Some(sink) })?, Vec::new()))
    }
}

/// Numbers are widened to those of the stream.
fn fitted(selection: Selection, sink: &Source) -> Result<Step> {
    let (key, values) = (sink.key().columns, sink.value().columns);
    let takes_literal = |position: usize, wanted: &Type| match (&selection.root.operator, wanted) {
        (Operator::Project(columns), Type::Decimal(digits))
            if let Op::Literal(text) = &columns[position].op =>
        {
            columns[position].of.is_number()
                && decimal::parse(text).and_then(|it| decimal::exact(it, *digits)).is_ok()
        }
        _ => false,
    };
    let fits = |(position, (given, wanted)): (usize, (&Field, &Field))| {
        let is_wider = wider(&given.of, &wanted.of).as_ref() == Some(&wanted.of);
        given.name == wanted.name && (is_wider || takes_literal(position, &wanted.of))
    };
    let has_window = selection.window.map(|it| it.size()) == sink.window.map(|it| it.size());
    if selection.kind != SourceKind::Stream || !has_window {
        refuse!(Mismatch, "the query must make a stream, with windows only if {} has the same", sink.name);
    } else if selection.key != key
        || selection.values.len() != values.len()
        || !selection.values.iter().zip(&values).enumerate().all(fits)
    {
        let given = selection
            .key
            .iter()
            .map(|it| format!("{it} KEY"))
            .chain(selection.values.iter().map(Field::to_string));
        refuse!(
            Mismatch,
            "the query gives ({}), and {} has ({})",
            given.format(", "),
            sink.name,
            sink.columns.iter().format(", ")
        );
    }
    let cast = |(position, (given, wanted)): (usize, (&Field, &Field))| {
        Expr::column(position, &given.of).cast(&wanted.of)
    };
    Ok(match selection.values == values {
        true => selection.root,
        false => Step {
            operator: Operator::Project(selection.values.iter().zip(&values).enumerate().map(cast).collect()),
            inputs: vec![selection.root],
        },
    })
}

fn check_takeover(old: &Step, new: &Step) -> Result<()> {
    let (was, is) = (old.foundation(), new.foundation());
    let differs =
        was.into_iter().zip_longest(is).find(|pair| pair.as_ref().both().is_none_or(|(was, is)| was != is));
    match differs.map(|pair| pair.or("nothing".to_owned(), "nothing".to_owned())) {
        Some((was, is)) => refuse!(
            Mismatch,
            "a query that replaces another keeps its sources and its state, but \"{was}\" would become \
             \"{is}\"; drop the old one first"
        ),
        None => Ok(()),
    }
}
