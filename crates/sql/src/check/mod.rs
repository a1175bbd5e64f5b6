//! The type checker, which turns written expressions into typed ones.

mod call;
pub mod coerce;
mod operators;
mod scope;

use itertools::Itertools;
pub use scope::{Origin, PSEUDO_COLUMNS, Scope, Visible, WINDOW_BOUNDS, is_reserved};

use crate::catalog::Catalog;
use crate::error::suggestion;
use crate::expr::{Expr, Op};
use crate::syntax::ast::{Form, Name, Node};
use crate::{Field, Result, Type, refuse};

pub struct Checker<'a> {
    catalog: &'a Catalog,
    scope: &'a Scope,
    /// Where the expression stands, for messages.
    clause: &'static str,
    allows_aggregates: bool,
    allows_table_functions: bool,
    /// Of the lambdas around the node in hand.
    parameters: Vec<Field>,
}

impl<'a> Checker<'a> {
    pub fn new(catalog: &'a Catalog, scope: &'a Scope, clause: &'static str) -> Checker<'a> {
        let (allows_aggregates, allows_table_functions) =
            (matches!(clause, "SELECT" | "HAVING"), clause == "SELECT");
        Checker { catalog, scope, clause, allows_aggregates, allows_table_functions, parameters: Vec::new() }
    }

    pub fn check(&mut self, node: &Node) -> Result<Expr> {
        let checked = self.check_form(node).and_then(|expr| expr.of.check_size().map(|()| expr));
        checked.map_err(|error| error.at(node.at))
    }

    pub fn condition(&mut self, node: &Node) -> Result<Expr> {
        let condition = self.check(node)?;
        if !matches!(condition.of, Type::Boolean | Type::Null) {
            refuse!(Type at node.at, "a condition is a BOOLEAN, and this is {}", condition.of);
        }
        Ok(condition.cast(&Type::Boolean))
    }

    fn all(&mut self, nodes: &[Node]) -> Result<Vec<Expr>> {
        nodes.iter().map(|node| self.check(node)).collect()
    }

    fn check_form(&mut self, node: &Node) -> Result<Expr> {
        let parts = &node.parts[..];
        let test = |op, args| Expr::new(op, args, Type::Boolean);
        Ok(match &node.form {
            Form::Null => Expr::leaf(Op::Null, Type::Null),
            Form::Boolean(truth) => Expr::literal(truth, Type::Boolean),
            Form::Number(text) => coerce::number(text)?,
            Form::String(text) => Expr::literal(text, Type::String),
            Form::Column { source, name } => self.column(source.as_ref(), name)?,
            Form::Field(name) => field(self.check(&parts[0])?, name)?,
            Form::Index => operators::index(self.check(&parts[0])?, self.check(&parts[1])?)?,
            Form::Negate => match self.check(&parts[0])? {
                number if number.of.is_number() => Expr::new(Op::Negate, vec![number.clone()], number.of),
                other => refuse!(Type, "only a number can be negated, and this is {}", other.of),
            },
            Form::Not | Form::And | Form::Or => {
                let op = match node.form {
                    Form::Not => Op::Not,
                    Form::And => Op::And,
                    _ => Op::Or,
                };
                test(op, parts.iter().map(|part| self.condition(part)).collect::<Result<_>>()?)
            }
            Form::Arithmetic(operator) => {
                operators::arithmetic(*operator, self.check(&parts[0])?, self.check(&parts[1])?)?
            }
            Form::Compare(operator) => {
                test(Op::Compare(*operator), operators::comparable(*operator, self.compared(parts)?)?)
            }
            Form::Between => test(Op::Between, operators::ordered(self.compared(parts)?)?),
            Form::IsNull => test(Op::IsNull, self.all(parts)?),
            Form::In => test(Op::In, coerce::to_common_type(self.compared(parts)?, parts)?.0),
            Form::Like { escape } => match self.all(parts)? {
                args if args.iter().all(|arg| matches!(arg.of, Type::String | Type::Null)) => {
                    test(Op::Like(*escape), args)
                }
                args => refuse!(Type, "LIKE takes two strings, not {} and {}", args[0].of, args[1].of),
            },
            Form::Case => self.case(parts)?,
            Form::Cast(to) => coerce::explicit(self.check(&parts[0])?, &self.catalog.resolve(to)?)?,
            Form::Array => {
                let (items, item) = self.elements(parts.iter(), "an array's elements")?;
                Expr::new(Op::List, items, Type::array(item))
            }
            Form::Map => {
                let (keys, key) = self.elements(parts.iter().step_by(2), "a map's keys")?;
                let (values, value) = self.elements(parts.iter().skip(1).step_by(2), "a map's values")?;
                Expr::new(Op::Map, keys.into_iter().interleave(values).collect(), Type::map(key, value))
            }
            Form::Struct(names) => structure(names, self.all(parts)?)?,
            Form::Call(name) => self.call(name, parts)?,
            Form::Lambda(_) => refuse!(Arguments, "only FILTER, REDUCE and TRANSFORM take a lambda"),
        })
    }

    fn column(&self, source: Option<&Name>, name: &Name) -> Result<Expr> {
        match self.parameters.iter().rposition(|it| source.is_none() && it.name == name.text) {
            Some(index) => Ok(Expr::leaf(Op::Parameter(index), self.parameters[index].of.clone())),
            None => Ok(self.scope.find(source, name, self.clause)?.expr.clone()),
        }
    }

    /// Beside a record's time or a window's bound, a string is a timestamp.
    fn compared(&mut self, parts: &[Node]) -> Result<Vec<Expr>> {
        let is_time = |part: &Node| matches!(&part.form, Form::Column { name, .. } if name.text == "ROWTIME" || WINDOW_BOUNDS.contains(&&*name.text));
        let has_time = parts.iter().any(is_time);
        let mut check = |part: &Node| match &part.form {
            Form::String(text) if has_time => {
                coerce::timestamp_as_bigint(text).map_err(|error| error.at(part.at))
            }
            _ => self.check(part),
        };
        parts.iter().map(&mut check).collect()
    }

    fn elements<'n>(
        &mut self,
        nodes: impl Iterator<Item = &'n Node>,
        what: &str,
    ) -> Result<(Vec<Expr>, Type)> {
        let nodes = Vec::from_iter(nodes.cloned());
        let (items, of) = coerce::to_common_type(self.all(&nodes)?, &nodes)?;
        if of == Type::Null {
            refuse!(Type, "the type of {what} is unknown; give one that is not NULL, or cast a NULL");
        }
        Ok((items, of))
    }

    fn case(&mut self, parts: &[Node]) -> Result<Expr> {
        let is_result = |index: usize| index % 2 == 1 || index == parts.len() - 1;
        let (mut args, mut of) = (Vec::new(), Type::Null);
        for (index, part) in parts.iter().enumerate() {
            args.push(if is_result(index) { self.check(part)? } else { self.condition(part)? });
            if is_result(index) {
                let Some(wider) = coerce::wider(&of, &args[index].of) else {
                    refuse!(
                        Type at part.at,
                        "the results of a CASE are of one type, but this is {} after {of}",
                        args[index].of
                    );
                };
                of = wider;
            }
        }
        if of == Type::Null {
            refuse!(Type, "every result of this CASE is NULL; cast one, so that its type is known");
        }
        let args =
            args.into_iter().enumerate().map(|(index, it)| if is_result(index) { it.cast(&of) } else { it });
        Ok(Expr::new(Op::Case, args.collect(), of.clone()))
    }
}

fn field(base: Expr, name: &Name) -> Result<Expr> {
    let Type::Struct(fields) = &base.of else {
        refuse!(Type, "only a struct has fields, and this is {}", base.of)
    };
    let Some(index) = fields.iter().position(|field| field.name == name.text) else {
        let hint = suggestion(&name.text, fields.iter().map(|field| &field.name));
        refuse!(UnknownColumn at name.at, "the struct has no field {name}{hint}");
    };
    let of = fields[index].of.clone();
    Ok(Expr::new(Op::Field(index), vec![base], of))
}

fn structure(names: &[Name], values: Vec<Expr>) -> Result<Expr> {
    if let Some(name) = names.iter().duplicates_by(|name| &name.text).next() {
        refuse!(DuplicateColumn at name.at, "the struct has two fields named {name}");
    }
    let fields =
        names.iter().zip(&values).map(|(name, value)| Field::new(&name.text, value.of.clone())).collect();
    Ok(Expr::new(Op::List, values, Type::Struct(fields)))
}
