//! The types that a function takes, and finding the signature that fits a call.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::{Body, Function};
use crate::check::coerce::wider;
use crate::expr::{Expr, Op};
use crate::{Digits, Result, Type, Value, clock, refuse};

#[derive(Clone, Copy)]
pub enum Pattern {
    Boolean,
    Int,
    Bigint,
    Double,
    /// Of any digits.
    Decimal,
    Text,
    Bytes,
    Date,
    Time,
    Timestamp,
    Unit,
    Any,
    T,
    U,
    K,
    V,
    /// A number.
    N,
    /// What has an order.
    C,
    /// A string or bytes.
    S,
    Array(&'static Pattern),
    Map(&'static Pattern, &'static Pattern),
    Lambda(&'static [Pattern], &'static Pattern),
    /// It is a literal.
    Constant(&'static Pattern),
    /// Only among the last.
    Optional(&'static Pattern),
    /// Any number of them.
    Many(&'static Pattern),
    /// A result whose type follows from the arguments, with what the manual calls it.
    Derived(&'static str, fn(&[Expr]) -> Type),
}

pub struct Signature {
    pub parameters: Vec<Pattern>,
    pub returns: Pattern,
    pub body: Body,
    pub takes_nulls: bool,
    pub is_volatile: bool,
}

/// The types that a call gives the letters.
#[derive(Default)]
pub struct Bindings([Option<Type>; 7]);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    Widened,
}

impl Pattern {
    fn letter(&self) -> Option<usize> {
        use Pattern::*;
        Some(match self {
            T => 0,
            U => 1,
            K => 2,
            V => 3,
            N => 4,
            C => 5,
            S => 6,
            _ => return None,
        })
    }

    fn takes_as_time(&self, text: &str) -> bool {
        self.plain().is_some_and(|of| of.is_temporal() && clock::iso::parse(text, &of).is_ok())
    }

    /// Of a plain type.
    pub(super) fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (Pattern::Int, Value::Integer(integer)) => i32::try_from(*integer).is_ok(),
            (Pattern::Bigint, Value::Integer(_))
            | (Pattern::Boolean, Value::Boolean(_))
            | (Pattern::Double, Value::Double(_)) => true,
            (Pattern::Text, Value::String(_)) | (Pattern::Bytes, Value::Bytes(_)) => true,
            _ => value.is_null(),
        }
    }

    fn plain(&self) -> Option<Type> {
        Some(match self {
            Pattern::Boolean => Type::Boolean,
            Pattern::Int => Type::Int,
            Pattern::Bigint => Type::Bigint,
            Pattern::Double => Type::Double,
            Pattern::Text => Type::String,
            Pattern::Bytes => Type::Bytes,
            Pattern::Date => Type::Date,
            Pattern::Time => Type::Time,
            Pattern::Timestamp => Type::Timestamp,
            Pattern::Unit => Type::Unit,
            _ => return None,
        })
    }
}

fn widening(from: &Type, to: &Type) -> Option<Fit> {
    match from {
        _ if from == to || *from == Type::Null => Some(Fit::Exact),
        _ => (wider(from, to).as_ref() == Some(to)).then_some(Fit::Widened),
    }
}

impl Bindings {
    pub fn bind(&mut self, pattern: &Pattern, of: &Type) -> Option<Fit> {
        match (pattern, of) {
            (Pattern::Lambda(..), _) => None,
            (_, Type::Null) | (Pattern::Any, _) | (Pattern::Decimal, Type::Decimal(_)) => Some(Fit::Exact),
            (Pattern::Decimal, _) => of.digits().map(|_| Fit::Widened),
            (Pattern::Constant(inner), _) => self.bind(inner, of),
            (Pattern::Array(pattern), Type::Array(item)) => self.bind(pattern, item),
            (Pattern::Map(key_pattern, pattern), Type::Map(key, value)) => {
                Some(self.bind(key_pattern, key)?.max(self.bind(pattern, value)?))
            }
            (Pattern::N, _) if !of.is_number() => None,
            (Pattern::C, _) if of.is_nested() => None,
            (Pattern::S, _) if !matches!(of, Type::String | Type::Bytes) => None,
            _ if let Some(letter) = pattern.letter() => {
                widening(of, self.0[letter].get_or_insert_with(|| of.clone()))
            }
            _ => widening(of, &pattern.plain()?),
        }
    }

    /// The type that the pattern stands for, where `given` is what the call has there.
    pub fn fill(&self, pattern: &Pattern, given: &Type) -> Type {
        let part = |index: usize| given.parts().get(index).map_or(Type::Null, |it| (*it).clone());
        match pattern {
            Pattern::Constant(inner) => self.fill(inner, given),
            Pattern::Decimal => Type::Decimal(given.digits().unwrap_or(Digits::of_parts(1, 0))),
            Pattern::Array(item) => Type::array(self.fill(item, &part(0))),
            Pattern::Map(key, value) => Type::map(self.fill(key, &part(0)), self.fill(value, &part(1))),
            _ if let Some(Some(bound)) = pattern.letter().map(|letter| &self.0[letter]) => bound.clone(),
            Pattern::S => Type::String,
            Pattern::N => Type::Int,
            _ => pattern.plain().unwrap_or_else(|| given.clone()),
        }
    }
}

impl Signature {
    pub(super) fn new(parameters: &[Pattern], returns: Pattern, body: Body) -> Signature {
        Signature { parameters: parameters.to_vec(), returns, body, takes_nulls: false, is_volatile: false }
    }

    /// One for each of so many arguments.
    pub fn patterns(&self, count: usize) -> Option<Vec<&Pattern>> {
        let is_required = |it: &&Pattern| !matches!(it, Pattern::Optional(_) | Pattern::Many(_));
        let (mut spare, mut patterns) =
            (count.checked_sub(self.parameters.iter().filter(is_required).count())?, Vec::new());
        for parameter in &self.parameters {
            let (pattern, extra) = match parameter {
                Pattern::Optional(inner) => (*inner, Some(spare.min(1))),
                Pattern::Many(inner) => (*inner, Some(spare)),
                required => (required, None),
            };
            spare -= extra.unwrap_or(0);
            patterns.extend(std::iter::repeat_n(pattern, extra.unwrap_or(1)));
        }
        (spare == 0).then_some(patterns)
    }

    fn fit(&self, args: &[Expr]) -> Option<(Fit, Bindings)> {
        let (mut bindings, mut worst) = (Bindings::default(), Fit::Exact);
        for (pattern, arg) in self.patterns(args.len())?.into_iter().zip(args) {
            match (pattern, &arg.op) {
                (Pattern::Lambda(..), Op::Lambda) => {}
                (_, Op::Lambda) => return None,
                (_, Op::Literal(text)) if arg.of == Type::String && pattern.takes_as_time(text) => {
                    worst = Fit::Widened
                }
                _ => worst = worst.max(bindings.bind(pattern, &arg.of)?),
            }
        }
        Some((worst, bindings))
    }

    pub fn result(&self, bindings: &Bindings, args: &[Expr]) -> Type {
        match self.returns {
            Pattern::Derived(_, derive) => derive(args),
            pattern => bindings.fill(&pattern, &Type::Null),
        }
    }
}

impl Function {
    /// The first that fits exactly, or else the only one that fits at all.
    pub fn resolve(&self, args: &[Expr]) -> Result<(&Signature, Bindings)> {
        let fits =
            self.signatures.iter().filter_map(|it| it.fit(args).map(|(fit, bindings)| (fit, it, bindings)));
        let mut best = fits.min_set_by_key(|(fit, ..)| *fit);
        let is_guess = |fit| fit == Fit::Widened || args.iter().all(|arg| arg.of == Type::Null);
        let (name, given) = (self.name, || {
            args.iter()
                .map(|it| if it.op == Op::Lambda { "a lambda".into() } else { it.of.to_string() })
                .join(", ")
        });
        match best[..] {
            [] => {
                let mut forms =
                    self.signatures.iter().map(|it| format!("({})", it.parameters.iter().format(", ")));
                refuse!(Arguments, "{name} takes {}, not ({})", forms.join(" or "), given())
            }
            [(fit, ..), _, ..] if is_guess(fit) => {
                refuse!(
                    Arguments,
                    "{name}({}) could mean several things; cast the arguments to one type",
                    given()
                )
            }
            _ => {
                let (_, signature, bindings) = best.swap_remove(0);
                Ok((signature, bindings))
            }
        }
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pattern::Decimal => f.write_str("DECIMAL"),
            Pattern::Any => f.write_str("ANY"),
            Pattern::Array(item) => write!(f, "ARRAY<{item}>"),
            Pattern::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Pattern::Lambda(parameters, result) => {
                write!(f, "({}) => {result}", parameters.iter().format(", "))
            }
            Pattern::Constant(inner) => write!(f, "literal {inner}"),
            Pattern::Optional(inner) => write!(f, "[{inner}]"),
            Pattern::Many(inner) => write!(f, "{inner}..."),
            Pattern::Derived(name, _) => f.write_str(name),
            _ if let Some(letter) = self.letter() => f.write_str(&"TUKVNCS"[letter..=letter]),
            _ => self.plain().expect("no other is left").fmt(f),
        }
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}): {}", self.parameters.iter().format(", "), self.returns)
    }
}
