//! Rows on their way through a query, and how a source's begin.

use super::{Clock, Operator, Read, Step, Stored, Taken};
use crate::catalog::{KeyWindow, Role, Source, SourceKind, TimeColumn};
use crate::check::{Origin, PSEUDO_COLUMNS, Scope, Visible, WINDOW_BOUNDS};
use crate::expr::{Arithmetic, Expr, Op};
use crate::{Field, Type};

pub struct Relation {
    pub step: Step,
    pub scope: Scope,
    pub kind: SourceKind,
    /// Each of the key's columns, with all the expressions that are known to equal it.
    pub key: Vec<Vec<Expr>>,
    pub window: Option<KeyWindow>,
    /// Whether equal keys are sure to lie in one partition. With a schema's id in them, they may not.
    pub is_placed: bool,
}

/// The expressions for a key's columns, and then for its window's start and end.
pub fn key_exprs(columns: &[Type], window: Option<KeyWindow>) -> Vec<Expr> {
    let bounds = window.map_or(0, |window| if window.size().is_some() { 1 } else { 2 });
    let types = columns.iter().chain(std::iter::repeat_n(&Type::Bigint, bounds));
    let mut parts = Vec::from_iter(
        types.enumerate().map(|(index, of)| Expr::key_part(index, columns.len() + bounds, of)),
    );
    if let Some(size) = window.and_then(KeyWindow::size) {
        let operands = vec![parts[columns.len()].clone(), Expr::literal(size, Type::Bigint)];
        parts.push(Expr::new(Op::Arithmetic(Arithmetic::Add), operands, Type::Bigint));
    }
    parts
}

/// A whole key from its parts.
pub fn packed(mut parts: Vec<Expr>) -> Expr {
    match parts.len() {
        0 => Expr::leaf(Op::Null, Type::Null),
        1 => parts.remove(0),
        _ => Expr::new(Op::List, parts, Type::Struct(Vec::new())),
    }
}

impl Source {
    pub fn stored(&self) -> Stored {
        Stored { name: self.topic.clone(), key: self.key(), window: self.window, value: self.value() }
    }

    /// Its key columns and window bounds, by name.
    pub(super) fn key_columns(&self) -> Vec<(String, Origin, Expr)> {
        let (names, types): (Vec<_>, Vec<_>) =
            self.fields(&Role::Key).into_iter().map(|it| (it.name, it.of)).unzip();
        let names = names
            .into_iter()
            .map(|it| (it, Origin::Key))
            .chain(WINDOW_BOUNDS.map(|it| (it.into(), Origin::Window)));
        names.zip(key_exprs(&types, self.window)).map(|((name, origin), expr)| (name, origin, expr)).collect()
    }

    /// For a row whose value columns start at `first_value`.
    pub fn clock(&self, first_value: usize) -> Option<Clock> {
        let TimeColumn { name, pattern } = self.time.as_ref()?;
        let in_key = self.key_columns().into_iter().find(|(it, ..)| it == name).map(|(.., expr)| expr);
        let values = self.columns.iter().filter(|it| it.role != Role::Key).zip(first_value..);
        let in_value = || {
            { values }
                .find(|(it, _)| it.field.name == *name)
                .map(|(it, place)| Expr::column(place, &it.field.of))
        };
        Some(Clock { column: in_key.or_else(in_value)?, pattern: pattern.clone() })
    }
}

impl Relation {
    pub fn of(source: &Source, alias: &str) -> Relation {
        let (mut columns, mut scope) = (Vec::new(), Vec::new());
        let mut add = |name: &str, origin, of: &Type, taken| {
            let expr = Expr::column(columns.len(), of);
            scope.push(Visible { source: Some(alias.to_owned()), name: name.to_owned(), origin, expr });
            columns.push((name.to_owned(), taken));
        };
        let key_columns = source.key_columns();
        key_columns
            .iter()
            .for_each(|(name, origin, expr)| add(name, *origin, &expr.of, Taken::Key(expr.clone())));
        let mut values = 0..;
        for column in &source.columns {
            let taken = match &column.role {
                Role::Key => continue,
                Role::Value => Taken::Value(values.next().expect("it has no end")),
                Role::Headers => Taken::Headers,
                Role::Header(key) => Taken::Header(key.clone()),
            };
            add(&column.field.name, Origin::Value, &column.field.of, taken);
        }
        let pseudo =
            [(Type::Bigint, Taken::Time), (Type::Int, Taken::Partition), (Type::Bigint, Taken::Offset)];
        PSEUDO_COLUMNS
            .iter()
            .zip(pseudo)
            .for_each(|(name, (of, taken))| add(name, Origin::Pseudo, &of, taken));

        let time = source.clock(key_columns.len());
        let read =
            Read { source: source.name.clone(), kind: source.kind, topic: source.stored(), columns, time };
        Relation {
            step: Step { operator: Operator::Read(read.into()), inputs: Vec::new() },
            key: scope.iter().filter(|it| it.origin == Origin::Key).map(|it| vec![it.expr.clone()]).collect(),
            scope: Scope(scope),
            kind: source.kind,
            window: source.window,
            is_placed: source.key_encoding.format.schema_type().is_none(),
        }
    }

    pub fn then(self, operator: Operator) -> Relation {
        Relation { step: self.step.then(operator), ..self }
    }

    pub fn is_keyed_by(&self, parts: &[Expr]) -> bool {
        self.key.len() == parts.len()
            && self.key.iter().zip(parts).all(|(equals, part)| equals.contains(part))
    }

    /// With each key in one partition.
    pub fn placed(self) -> Relation {
        if self.is_placed {
            return self;
        }
        let key = Expr::leaf(Op::Key, Type::Null);
        Relation { is_placed: true, ..self.then(Operator::Rekey { of_null: key.clone(), key }) }
    }

    /// A table whose rows are in state.
    pub fn stored(self) -> Relation {
        if self.kind == SourceKind::Stream || self.step.steps().iter().any(|step| step.has_state()) {
            return self;
        }
        let is_filtered = self.step.steps().iter().any(|step| matches!(step.operator, Operator::Filter(_)));
        self.placed().then(Operator::Store { is_filtered })
    }

    /// The expression in terms of the record's key alone, if it needs no more.
    pub fn in_terms_of_key(&self, expr: &Expr) -> Option<Expr> {
        let types = Vec::from_iter(self.key.iter().map(|equals| equals[0].of.clone()));
        let bounds = self
            .scope
            .0
            .iter()
            .filter(|it| it.origin == Origin::Window)
            .take(2)
            .map(|it| vec![it.expr.clone()]);
        let known =
            Vec::from_iter(self.key.iter().cloned().chain(bounds).zip(key_exprs(&types, self.window)));
        let mut expr = expr.clone();
        expr.rewrite(&mut |it| {
            known.iter().find(|(equals, _)| equals.contains(it)).map(|(_, part)| part.clone())
        });
        expr.columns().is_empty().then_some(expr)
    }

    /// As messages show an expression.
    pub fn show(&self, expr: &Expr) -> String {
        let mut names = self.step.names();
        for Visible { source, name, expr, .. } in &self.scope.0 {
            if let (Op::Column(position), Some(source)) = (&expr.op, source) {
                names[*position] = format!("{source}.{name}");
            }
        }
        expr.shown(&names).to_string()
    }
}

impl Stored {
    pub fn columns(&self) -> impl Iterator<Item = &Field> {
        self.key.columns.iter().chain(&self.value.columns)
    }
}
