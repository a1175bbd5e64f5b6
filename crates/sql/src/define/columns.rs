//! A source's columns, as they are declared or as its schemas have them.

use itertools::Itertools;

use super::Context;
use crate::catalog::{Column, Role, SourceKind};
use crate::check::is_reserved;
use crate::format::{Encoding, Format, Side, infer};
use crate::syntax::ast::ColumnDefinition;
use crate::{Field, Reason, Result, Type, limits, refuse};

impl Context<'_> {
    pub(super) fn declared(&self, kind: SourceKind, definitions: &[ColumnDefinition]) -> Result<Vec<Column>> {
        let mut columns = Vec::<Column>::new();
        let headers = Type::array(Type::Struct(vec![
            Field::new("KEY", Type::String),
            Field::new("VALUE", Type::Bytes),
        ]));
        for ColumnDefinition { name, of, role, is_primary } in definitions {
            let of = self.catalog.resolve(of)?;
            let is_header = |role: &Role| matches!(role, Role::Headers | Role::Header(_));
            let overlaps = |it: &Column| {
                is_header(&it.role)
                    && (it.role == *role || it.role == Role::Headers || *role == Role::Headers)
            };
            match (role, kind, is_primary) {
                _ if is_reserved(&name.text) => {
                    refuse!(ReservedName at name.at, "{name} is the name of a pseudo-column; choose another")
                }
                _ if columns.iter().any(|it| it.field.name == name.text) => {
                    refuse!(DuplicateColumn at name.at, "two columns are named {name}")
                }
                (Role::Key, SourceKind::Stream, true) => {
                    refuse!(Key at name.at, "a stream has a KEY, not a PRIMARY KEY")
                }
                (Role::Key, SourceKind::Table, false) => {
                    refuse!(Key at name.at, "a table has a PRIMARY KEY, not a KEY")
                }
                (Role::Headers, ..) if of != headers => {
                    refuse!(Header at name.at, "a HEADERS column is {headers}")
                }
                (Role::Header(_), ..) if of != Type::Bytes => {
                    refuse!(Header at name.at, "a HEADER column is BYTES")
                }
                _ if is_header(role) && columns.iter().any(overlaps) => {
                    refuse!(Header at name.at, "another column has this header already")
                }
                _ => columns.push(Column { field: Field::new(&name.text, of), role: role.clone() }),
            }
            check_count(&columns).map_err(|error| error.at(name.at))?;
        }
        Ok(columns)
    }

    /// Names are in upper case, unless the statement has named the schema by its id.
    pub(super) fn inferred(
        &self,
        topic: &str,
        side: Side,
        encoding: &Encoding,
        is_bare: bool,
    ) -> Result<Vec<Field>> {
        let (subject, format) = (side.subject(topic), encoding.format);
        let Some(id) =
            encoding.schema_id.map_or_else(|| self.registry.latest(&subject), |id| Ok(Some(id)))?
        else {
            refuse!(
                Registry,
                "the registry has no subject {subject} to take the {side}'s columns from; register its \
                 schema, or list them"
            );
        };
        let Some(schema) = self.registry.by_id(id)?.filter(|it| Some(it.kind()) == format.schema_type())
        else {
            refuse!(Registry, "the registry has no schema {id} for the format {format}");
        };
        let name = encoding.full_name.as_deref().filter(|_| format == Format::Protobuf);
        let outline = schema.outline(schema.message(name).map_err(|error| Reason::Registry.because(error))?);
        let of = infer::type_of(&outline, encoding.schema_id.is_some());
        let of = of.map_err(|why| {
            Reason::Registry.because(format_args!(
                "schema {id} has no type in SQL, so list the columns that you need: {why}"
            ))
        })?;
        of.check_size()?;
        let has_twins =
            |of: &Type| matches!(of, Type::Struct(fields) if !fields.iter().map(|it| &it.name).all_unique());
        match of {
            _ if of.find(&has_twins).is_some() => refuse!(
                DuplicateColumn,
                "schema {id} has fields that differ only in case; name it by its id, which keeps the case"
            ),
            _ if is_bare => Ok(vec![Field::new(if side == Side::Key { "ROWKEY" } else { "ROWVAL" }, of)]),
            Type::Struct(fields) => Ok(fields),
            other => refuse!(Registry, "schema {id} is {other} and no struct; add WRAP_SINGLE_VALUE = FALSE"),
        }
    }
}

fn check_count(columns: &[Column]) -> Result<()> {
    let is_due = columns.len().is_power_of_two();
    if columns.len() > limits::COLUMNS
        || (is_due && columns.iter().map(|it| it.field.of.size()).sum::<usize>() > 10 * limits::TYPE_PARTS)
    {
        refuse!(
            Limit,
            "a stream or table has at most {} columns, with {} fields in all",
            limits::COLUMNS,
            10 * limits::TYPE_PARTS
        );
    }
    Ok(())
}

/// Of those that a schema or an `ALTER` has had a part in.
pub fn check_names(columns: &[Column]) -> Result<()> {
    let mut names = columns.iter().map(|it| &it.field.name);
    if let Some(name) = names.clone().find(|name| is_reserved(name)) {
        refuse!(ReservedName, "{name} is the name of a pseudo-column; list the columns without it");
    } else if let Some(name) = names.by_ref().duplicates().next() {
        refuse!(DuplicateColumn, "two columns are named {name}");
    }
    check_count(columns)
}
