//! Expressions whose types are known, and whose columns are positions in a row. Plans are stored with these in them.

use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Type;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expr {
    pub op: Op,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Expr>,
    #[serde(rename = "type")]
    pub of: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Null,
    /// As a cast from STRING reads it.
    Literal(String),
    Column(usize),
    /// The record's whole key.
    Key,
    /// Of the lambdas around it, outermost first.
    Parameter(usize),
    Field(usize),
    Index,
    Negate,
    Not,
    And,
    Or,
    Arithmetic(Arithmetic),
    Compare(Comparison),
    IsNull,
    Between,
    In,
    Like(Option<char>),
    Case,
    Cast,
    /// An array or a struct, as its type says.
    List,
    Map,
    Call(String),
    Lambda,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    /// These two take null for a value.
    Distinct,
    Same,
}

impl Comparison {
    pub fn needs_order(self) -> bool {
        matches!(self, Comparison::Less | Comparison::AtMost | Comparison::Greater | Comparison::AtLeast)
    }
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, of: Type) -> Expr {
        Expr { op, args, of }
    }

    pub fn leaf(op: Op, of: Type) -> Expr {
        Expr::new(op, Vec::new(), of)
    }

    pub fn literal(text: impl ToString, of: Type) -> Expr {
        Expr::leaf(Op::Literal(text.to_string()), of)
    }

    pub fn column(position: usize, of: &Type) -> Expr {
        Expr::leaf(Op::Column(position), of.clone())
    }

    /// One of a key's `count` parts. A key of one part is that part, and a longer one is a list.
    pub fn key_part(index: usize, count: usize, of: &Type) -> Expr {
        match count {
            1 => Expr::leaf(Op::Key, of.clone()),
            _ => Expr::new(Op::Field(index), vec![Expr::leaf(Op::Key, Type::Null)], of.clone()),
        }
    }

    pub fn cast(self, to: &Type) -> Expr {
        match self.op {
            _ if self.of == *to => self,
            Op::Null => Expr::leaf(Op::Null, to.clone()),
            _ => Expr::new(Op::Cast, vec![self], to.clone()),
        }
    }

    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    /// How many nodes it has, with those of their types.
    pub fn size(&self) -> usize {
        self.of.size() + self.args.iter().map(Expr::size).sum::<usize>()
    }

    pub fn reads_record(&self) -> bool {
        self.any(&|it| matches!(it.op, Op::Column(_) | Op::Key))
    }

    pub fn columns(&self) -> Vec<usize> {
        match self.op {
            Op::Column(position) => vec![position],
            _ => self.args.iter().flat_map(Expr::columns).collect(),
        }
    }

    /// Replaces the outermost parts for which `replace` gives something.
    pub fn rewrite(&mut self, replace: &mut impl FnMut(&Expr) -> Option<Expr>) {
        match replace(self) {
            Some(other) => *self = other,
            None => self.args.iter_mut().for_each(|arg| arg.rewrite(replace)),
        }
    }

    pub fn move_columns(&mut self, to: impl Fn(usize) -> usize) {
        self.rewrite(&mut |it| {
            if let Op::Column(from) = it.op { Some(Expr::column(to(from), &it.of)) } else { None }
        });
    }

    /// The conditions that must all hold.
    pub fn conjuncts(self) -> Vec<Expr> {
        if self.op == Op::And {
            self.args.into_iter().flat_map(Expr::conjuncts).collect()
        } else {
            vec![self]
        }
    }

    /// As text, given the names of the row's columns.
    pub fn shown<'a>(&'a self, names: &'a [String]) -> impl Display {
        fmt::from_fn(move |f| self.show(names, f))
    }

    fn show(&self, names: &[String], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args = Vec::from_iter(self.args.iter().map(|arg| arg.shown(names).to_string()));
        let pairs = |between| args.chunks(2).map(|pair| pair.join(between)).join(", ");
        match (&self.op, self.args.first().map(|arg| &arg.of)) {
            (Op::Null, _) => f.write_str("NULL"),
            (Op::Literal(text), _) if self.of.is_number() || self.of == Type::Boolean => f.write_str(text),
            (Op::Literal(text), _) => write!(f, "'{}'", text.replace('\'', "''")),
            (Op::Column(position), _) => f.write_str(&names[*position]),
            (Op::Key, _) => f.write_str("KEY"),
            (Op::Parameter(index), _) => write!(f, "${}", index + 1),
            (Op::Field(index), Some(Type::Struct(fields))) => {
                write!(f, "{}->{}", args[0], fields[*index].name)
            }
            (Op::Field(index), _) => write!(f, "{}[{}]", args[0], index + 1),
            (Op::Index, _) => write!(f, "{}[{}]", args[0], args[1]),
            (Op::Negate, _) => write!(f, "-{}", args[0]),
            (Op::Not, _) => write!(f, "NOT {}", args[0]),
            (Op::And, _) => write!(f, "({})", args.join(" AND ")),
            (Op::Or, _) => write!(f, "({})", args.join(" OR ")),
            (Op::Arithmetic(operator), _) => write!(f, "({} {operator} {})", args[0], args[1]),
            (Op::Compare(operator), _) => write!(f, "({} {operator} {})", args[0], args[1]),
            (Op::IsNull, _) => write!(f, "({} IS NULL)", args[0]),
            (Op::Between, _) => write!(f, "({} BETWEEN {} AND {})", args[0], args[1], args[2]),
            (Op::In, _) => write!(f, "({} IN ({}))", args[0], args[1..].join(", ")),
            (Op::Like(_), _) => write!(f, "({} LIKE {})", args[0], args[1]),
            (Op::Case, _) => write!(f, "CASE({})", pairs(" THEN ")),
            (Op::Cast, _) => write!(f, "CAST({} AS {})", args[0], self.of),
            (Op::List, _) => write!(f, "{}[{}]", self.of.name(), args.join(", ")),
            (Op::Map, _) => write!(f, "MAP({})", pairs(" := ")),
            (Op::Call(name), _) => write!(f, "{name}({})", args.join(", ")),
            (Op::Lambda, _) => write!(f, "=> {}", args[0]),
        }
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["+", "-", "*", "/", "%"][*self as usize])
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"][*self as usize],
        )
    }
}
