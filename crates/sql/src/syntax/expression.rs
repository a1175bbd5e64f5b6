//! Expressions and types.

use super::ast::{Form, Name, Node, TypeName};
use super::cursor::{Parser, check_depth};
use super::lexer::Kind;
use crate::expr::{Arithmetic, Comparison};
use crate::{Digits, Position, Result, Type, limits, refuse};

const COMPARISONS: &[(&str, Comparison)] = &[
    ("=", Comparison::Equal),
    ("<>", Comparison::Unequal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
    ("IS DISTINCT FROM", Comparison::Distinct),
    ("IS NOT DISTINCT FROM", Comparison::Same),
];
const SUMS: &[(&str, Arithmetic)] = &[("+", Arithmetic::Add), ("-", Arithmetic::Subtract)];
const PRODUCTS: &[(&str, Arithmetic)] =
    &[("*", Arithmetic::Multiply), ("/", Arithmetic::Divide), ("%", Arithmetic::Remainder)];

fn node(form: Form, parts: Vec<Node>, at: Position) -> Result<Node> {
    let height = 1 + parts.iter().map(|part| part.height).max().unwrap_or(0);
    check_depth(height, at)?;
    Ok(Node { form, parts, at, height })
}

fn negated(is_negated: bool, inner: Node) -> Result<Node> {
    let at = inner.at;
    if is_negated { node(Form::Not, vec![inner], at) } else { Ok(inner) }
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Node> {
        self.nested(|parser| parser.chain("OR", Form::Or, |it| it.chain("AND", Form::And, Parser::negation)))
    }

    fn chain(&mut self, word: &'static str, form: Form, read: fn(&mut Self) -> Result<Node>) -> Result<Node> {
        let (at, mut parts) = (self.at(), vec![read(self)?]);
        while self.accept(word) {
            parts.push(read(self)?);
        }
        if parts.len() == 1 { Ok(parts.remove(0)) } else { node(form, parts, at) }
    }

    fn negation(&mut self) -> Result<Node> {
        if self.accept("NOT") { negated(true, self.nested(Parser::negation)?) } else { self.predicate() }
    }

    fn predicate(&mut self) -> Result<Node> {
        let (left, at) = (self.value()?, self.at());
        if let Some(comparison) = self.choice(COMPARISONS) {
            return node(Form::Compare(comparison), vec![left, self.value()?], at);
        } else if self.accept("IS") {
            let is_negated = self.accept("NOT");
            self.expect("NULL")?;
            return negated(is_negated, node(Form::IsNull, vec![left], at)?);
        }
        let (is_negated, mut parts) = (self.accept("NOT"), vec![left]);
        let form = if self.accept("BETWEEN") {
            parts.push(self.value()?);
            self.expect("AND")?;
            parts.push(self.value()?);
            Form::Between
        } else if self.accept("IN") {
            self.expect("(")?;
            parts.extend(self.list(Parser::expression)?);
            self.expect(")")?;
            Form::In
        } else if self.accept("LIKE") {
            parts.push(self.value()?);
            Form::Like { escape: self.accept("ESCAPE").then(|| self.character()).transpose()? }
        } else if is_negated {
            return Err(self.unexpected(""));
        } else {
            return Ok(parts.remove(0));
        };
        negated(is_negated, node(form, parts, at)?)
    }

    fn character(&mut self) -> Result<char> {
        let at = self.at();
        self.string()?.parse().or_else(|_| refuse!(Literal at at, "ESCAPE takes one character"))
    }

    /// An expression without comparisons or logic, unless those are in parentheses.
    pub fn value(&mut self) -> Result<Node> {
        let sum = |parser: &mut Self| parser.operators(SUMS, |it| it.operators(PRODUCTS, Parser::signed));
        let (at, mut parts) = (self.at(), vec![sum(self)?]);
        while self.accept("||") {
            parts.push(sum(self)?);
        }
        let concat = || Form::Call(Name { text: "CONCAT".into(), at });
        if parts.len() == 1 { Ok(parts.remove(0)) } else { node(concat(), parts, at) }
    }

    fn operators(
        &mut self,
        among: &[(&'static str, Arithmetic)],
        read: fn(&mut Self) -> Result<Node>,
    ) -> Result<Node> {
        let mut left = read(self)?;
        loop {
            let at = self.at();
            let Some(operator) = self.choice(among) else { return Ok(left) };
            left = node(Form::Arithmetic(operator), vec![left, read(self)?], at)?;
        }
    }

    fn signed(&mut self) -> Result<Node> {
        let at = self.at();
        if self.accept("+") {
            return self.nested(Parser::signed);
        } else if !self.accept("-") {
            return self.postfix();
        } else if *self.peek(0) != Kind::Number {
            return node(Form::Negate, vec![self.nested(Parser::signed)?], at);
        }
        // The lowest number of a type has no positive twin.
        let number = Form::Number(format!("-{}", self.source()));
        self.skip();
        node(number, Vec::new(), at)
    }

    fn postfix(&mut self) -> Result<Node> {
        let (at, mut base) = (self.at(), self.primary()?);
        loop {
            base = if self.accept("[") {
                let index = self.expression()?;
                self.expect("]")?;
                node(Form::Index, vec![base, index], at)?
            } else if !self.sees(1, "*") && self.accept("->") {
                node(Form::Field(self.name("a field's name")?), vec![base], at)?
            } else {
                return Ok(base);
            };
        }
    }

    fn primary(&mut self) -> Result<Node> {
        let at = self.at();
        let literal = match self.peek(0) {
            Kind::Number => Some(Form::Number(self.source().to_owned())),
            Kind::String(text) => Some(Form::String(text.clone())),
            Kind::Word(word) if word == "NULL" => Some(Form::Null),
            Kind::Word(word) if word == "TRUE" || word == "FALSE" => Some(Form::Boolean(word == "TRUE")),
            _ => None,
        };
        let (form, parts) = if let Some(literal) = literal {
            self.skip();
            (literal, Vec::new())
        } else if self.accept("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        } else if self.accept("CASE") {
            (Form::Case, self.case()?)
        } else if self.accept("CAST") {
            self.expect("(")?;
            let inner = self.expression()?;
            self.expect("AS")?;
            let to = self.type_name()?;
            self.expect(")")?;
            (Form::Cast(to.into()), vec![inner])
        } else if self.accept("ARRAY [") {
            (Form::Array, self.list_until("]", Parser::expression)?)
        } else if self.accept("MAP (") {
            let entries = self.list_until(")", |it| it.assignment(Parser::expression))?;
            (Form::Map, entries.into_iter().flat_map(|(key, value)| [key, value]).collect())
        } else if self.accept("STRUCT (") {
            let fields = self.list_until(")", |it| it.assignment(|it| it.name("a field's name")))?;
            let (names, parts) = fields.into_iter().unzip();
            (Form::Struct(names), parts)
        } else {
            let name = self.name("an expression")?;
            if self.accept("( * )") {
                (Form::Call(name), Vec::new())
            } else if self.sees(1, "DISTINCT") && self.accept("(") {
                refuse!(Syntax at self.at(), "a function takes no DISTINCT; use COUNT_DISTINCT or COLLECT_SET");
            } else if self.accept("(") {
                (Form::Call(name), self.list_until(")", Parser::argument)?)
            } else if self.accept(".") {
                (Form::Column { source: Some(name), name: self.name("a column's name")? }, Vec::new())
            } else {
                (Form::Column { source: None, name }, Vec::new())
            }
        };
        node(form, parts, at)
    }

    fn assignment<T>(&mut self, left: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Node)> {
        let left = left(self)?;
        self.expect(":=")?;
        Ok((left, self.expression()?))
    }

    fn case(&mut self) -> Result<Vec<Node>> {
        let subject = (!self.sees(0, "WHEN")).then(|| self.value()).transpose()?;
        // It is copied into each branch, so nesting would multiply it.
        if let Some(inner) =
            subject.as_ref().and_then(|it| it.find_map(&|it| matches!(it.form, Form::Case).then_some(it)))
        {
            refuse!(Limit at inner.at, "what a CASE compares cannot hold another; write CASE WHEN");
        }
        let mut parts = Vec::new();
        self.expect("WHEN")?;
        while parts.is_empty() || self.accept("WHEN") {
            let (at, condition) = (self.at(), self.expression()?);
            parts.push(match &subject {
                Some(subject) => {
                    node(Form::Compare(Comparison::Equal), vec![subject.clone(), condition], at)?
                }
                None => condition,
            });
            self.expect("THEN")?;
            parts.push(self.expression()?);
        }
        parts.push(if self.accept("ELSE") {
            self.expression()?
        } else {
            node(Form::Null, Vec::new(), self.at())?
        });
        self.expect("END").map(|()| parts)
    }

    fn argument(&mut self) -> Result<Node> {
        let at = self.at();
        let parameters = self.attempt(|parser| {
            let name = |it: &mut Self| it.name("a parameter");
            let names = if parser.accept("(") {
                parser.list_until(")", name)
            } else {
                name(parser).map(|it| vec![it])
            };
            names.ok().filter(|_| parser.accept("=>"))
        });
        match parameters {
            Some(names) => node(Form::Lambda(names), vec![self.expression()?], at),
            None => self.expression(),
        }
    }

    pub fn type_name(&mut self) -> Result<TypeName> {
        let mut of = self.nested(Parser::simple_type)?;
        // `INT ARRAY` is an old spelling.
        if !self.sees(1, "<") && self.accept("ARRAY") {
            of = TypeName::Array(of.into());
        }
        Ok(of)
    }

    fn simple_type(&mut self) -> Result<TypeName> {
        let of = if self.accept("ARRAY <") {
            TypeName::Array(self.type_name()?.into())
        } else if self.accept("MAP <") {
            let key = self.type_name()?;
            self.expect(",")?;
            TypeName::Map([key, self.type_name()?].into())
        } else if self.accept("STRUCT <>") {
            return Ok(TypeName::Struct(Vec::new()));
        } else if self.accept("STRUCT <") {
            let field = |it: &mut Self| Ok((it.name("a field's name")?, it.type_name()?));
            return self.list_until(">", field).map(TypeName::Struct);
        } else {
            return self.plain_type();
        };
        self.expect(">").map(|()| of)
    }

    fn plain_type(&mut self) -> Result<TypeName> {
        let name = self.name("a type")?;
        Ok(TypeName::Plain(match &*name.text {
            "BOOLEAN" => Type::Boolean,
            "INT" | "INTEGER" => Type::Int,
            "BIGINT" => Type::Bigint,
            "DOUBLE" => Type::Double,
            "STRING" | "VARCHAR" => {
                // As DESCRIBE once printed it.
                self.accept("( STRING )");
                Type::String
            }
            "BYTES" => Type::Bytes,
            "DATE" => Type::Date,
            "TIME" => Type::Time,
            "TIMESTAMP" => Type::Timestamp,
            "DECIMAL" => {
                self.expect("(")?;
                let precision = self.count()?;
                self.expect(",")?;
                let scale: u32 = self.count()?;
                self.expect(")")?;
                if !(scale.max(1)..=limits::DECIMAL_DIGITS).contains(&precision) {
                    let most = limits::DECIMAL_DIGITS;
                    refuse!(Type at name.at, "a decimal has 1 to {most} digits, and no more than that after the point");
                }
                Type::Decimal(Digits { precision, scale })
            }
            _ => return Ok(TypeName::Named(name)),
        }))
    }
}
