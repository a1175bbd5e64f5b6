//! The columns that an expression can name.

use itertools::Itertools;

use crate::error::suggestion;
use crate::expr::Expr;
use crate::syntax::ast::Name;
use crate::{Result, refuse};

pub const PSEUDO_COLUMNS: [&str; 3] = ["ROWTIME", "ROWPARTITION", "ROWOFFSET"];
pub const WINDOW_BOUNDS: [&str; 2] = ["WINDOWSTART", "WINDOWEND"];

pub fn is_reserved(name: &str) -> bool {
    PSEUDO_COLUMNS.contains(&name) || WINDOW_BOUNDS.contains(&name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Key,
    Window,
    Value,
    Pseudo,
}

#[derive(Clone, Debug)]
pub struct Visible {
    /// Its source's alias. The key that a join makes up has none.
    pub source: Option<String>,
    pub name: String,
    pub origin: Origin,
    pub expr: Expr,
}

#[derive(Clone, Debug, Default)]
pub struct Scope(pub Vec<Visible>);

impl Scope {
    pub fn check_source(&self, source: &Name) -> Result<()> {
        let mut aliases = self.0.iter().filter_map(|column| column.source.as_deref());
        if !aliases.clone().any(|alias| alias == source.text) {
            let hint = suggestion(&source.text, &mut aliases);
            refuse!(UnknownSource at source.at, "the query reads nothing by the name of {source}{hint}");
        }
        Ok(())
    }

    pub fn find(&self, source: Option<&Name>, name: &Name, clause: &str) -> Result<&Visible> {
        source.into_iter().try_for_each(|source| self.check_source(source))?;
        let within =
            self.0.iter().filter(|it| source.is_none_or(|source| it.source.as_ref() == Some(&source.text)));
        let found = Vec::from_iter(within.clone().filter(|it| it.name == name.text));
        match found[..] {
            [column] => Ok(column),
            [] if WINDOW_BOUNDS.contains(&&*name.text) => refuse!(
                UnknownColumn at name.at,
                "{clause} has no {name} here: only windowed sources have it, and the SELECT list of a \
                 windowed aggregate"
            ),
            [] => {
                let spelled = within.map(|it| quoted_if_needed(&it.name));
                refuse!(
                    UnknownColumn at name.at,
                    "{clause} names {name}, which is no column{}",
                    suggestion(&name.text, spelled)
                )
            }
            _ => {
                let mut choices =
                    found.iter().map(|it| format!("{}.{name}", it.source.as_deref().unwrap_or_default()));
                refuse!(
                    AmbiguousColumn at name.at,
                    "several sources have a column {name}; write {}",
                    choices.join(" or ")
                )
            }
        }
    }
}

fn quoted_if_needed(name: &str) -> String {
    if name.contains(char::is_lowercase) { format!("`{name}`") } else { name.to_owned() }
}
