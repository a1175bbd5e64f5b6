//! `SELECT`.

use super::ast::{Emit, Item, Join, Name, Node, Query, Relation, Window, Within};
use super::cursor::Parser;
use crate::plan::{JoinKind, WindowShape};
use crate::{Result, limits, refuse};

const JOINS: &[(&str, JoinKind)] = &[
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
];

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        let at = self.at();
        self.expect("SELECT")?;
        let items = self.list(Parser::item)?;
        self.expect("FROM")?;
        let (from, mut joins) = (self.relation()?, Vec::new());
        while let Some(kind) = self.choice(JOINS) {
            if joins.len() == limits::JOINS {
                refuse!(Limit at self.at(), "a query has at most {} joins", limits::JOINS);
            }
            let (relation, within) = (self.relation()?, self.clause("WITHIN", Parser::within)?);
            self.expect("ON")?;
            joins.push(Join { kind, relation, within, on: self.expression()? });
        }
        let query = Query {
            at,
            items,
            from,
            joins,
            window: self.clause("WINDOW", Parser::window)?,
            filter: self.clause("WHERE", Parser::expression)?,
            group_by: self.clause("GROUP BY", Parser::keys)?.unwrap_or_default(),
            partition_by: self.clause("PARTITION BY", Parser::keys)?.unwrap_or_default(),
            having: self.clause("HAVING", Parser::expression)?,
            emit: self.clause("EMIT", |it| {
                it.choice(&[("CHANGES", Emit::Changes), ("FINAL", Emit::Final)])
                    .ok_or_else(|| it.unexpected(""))
            })?,
            limit: self.clause("LIMIT", |it| {
                let at = it.at();
                Ok((it.count()?, at))
            })?,
        };
        if self.sees(0, "ORDER") {
            refuse!(Syntax at self.at(), "there is no ORDER BY, since rows come as they are found; TOPK may serve");
        }
        Ok(query)
    }

    pub fn clause<T>(
        &mut self,
        phrase: &'static str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.accept(phrase).then(|| read(self)).transpose()
    }

    fn item(&mut self) -> Result<Item> {
        let at = self.at();
        if self.accept("*") {
            return Ok(Item::All(None, at));
        } else if self.sees(1, ".") && self.sees(2, "*") {
            let source = self.name("a stream or table")?;
            return self.expect(". *").map(|()| Item::All(Some(source), at));
        }
        let expression = self.expression()?;
        Ok(if self.accept("-> *") {
            Item::Fields(expression)
        } else {
            Item::Single(expression, self.alias()?)
        })
    }

    fn alias(&mut self) -> Result<Option<Name>> {
        let starts_clause = self.sees(1, "BY") || (self.sees(0, "EMIT") && self.sees_name(1));
        // A misspelt keyword is better reported as one than taken for a name.
        let is_bare = self.sees_name(0) && !starts_clause && !self.sees(1, "CHANGES");
        (self.accept("AS") || is_bare).then(|| self.name("a name")).transpose()
    }

    fn relation(&mut self) -> Result<Relation> {
        let name = self.name("a stream or table")?;
        Ok(Relation { alias: self.alias()?.unwrap_or_else(|| name.clone()), name })
    }

    /// With or without parentheses around them all.
    fn keys(&mut self) -> Result<Vec<Node>> {
        let enclosed = self.attempt(|it| {
            it.accept("(").then(|| it.list_until(")", Parser::value).ok())?.filter(|keys| keys.len() > 1)
        });
        enclosed.map_or_else(|| self.list(Parser::value), Ok)
    }

    fn within(&mut self) -> Result<Within> {
        let (is_pair, before) = (self.accept("("), self.duration()?);
        let mut after = before;
        if is_pair {
            self.expect(",")?;
            after = self.duration()?;
            self.expect(")")?;
        }
        Ok(Within { before, after, grace: self.clause("GRACE PERIOD", Parser::duration)? })
    }

    fn window(&mut self) -> Result<Window> {
        let at = self.at();
        // It may have a name, which nothing can refer to.
        if self.sees_name(0) && self.sees(2, "(") && self.sees_name(1) {
            self.skip();
        }
        let shape = if self.accept("SESSION") {
            self.expect("(")?;
            WindowShape::Session { gap: self.duration()? }
        } else if let Some(hops) = self.choice(&[("TUMBLING", false), ("HOPPING", true)]) {
            self.expect("( SIZE")?;
            let size = self.duration()?;
            match hops {
                true => self
                    .expect(", ADVANCE BY")
                    .and_then(|()| Ok(WindowShape::Hopping { size, advance: self.duration()? }))?,
                false => WindowShape::Tumbling { size },
            }
        } else {
            return Err(self.unexpected(""));
        };
        let mut window = Window { at, shape, retention: None, grace: None };
        while self.accept(",") {
            if window.retention.is_none() && self.accept("RETENTION") {
                window.retention = Some(self.duration()?);
            } else if window.grace.is_none() && self.accept("GRACE PERIOD") {
                window.grace = Some(self.duration()?);
            } else {
                return Err(self.unexpected("RETENTION or GRACE PERIOD, once each"));
            }
        }
        self.expect(")").map(|()| window)
    }
}
