//! The evaluator. An expression is compiled once, to closures, and what is constant in it is worked out then.

mod arithmetic;
mod cast;
mod like;
mod repeats;

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;

pub use cast::cast;
use kasen_streams::report;
use repeats::Repeats;
use smallvec::SmallVec;

use crate::error::{Flaw, Outcome, flaw};
use crate::expr::{Comparison, Expr, Op};
use crate::functions::{self, Body, Call};
use crate::{Reason, Result, Type, Value, limits};

/// What one call of a lambda counts for.
const LAMBDA_EFFORT: usize = 32;

pub type Code = Box<dyn Fn(&Frame<'_>) -> Outcome<Value> + Send + Sync>;
pub type Arguments = SmallVec<[Value; 4]>;

/// The record that expressions are evaluated on.
pub struct Frame<'a> {
    key: &'a Value,
    row: &'a [Value],
    parameters: &'a [Value],
    effort: &'a Cell<usize>,
    /// The results of the calls that occur more than once.
    remembered: &'a RefCell<SmallVec<[(usize, Value); 2]>>,
}

impl Frame<'_> {
    pub fn with<T>(key: &Value, row: &[Value], work: impl FnOnce(&Frame<'_>) -> T) -> T {
        work(&Frame { key, row, parameters: &[], effort: &Cell::new(0), remembered: &RefCell::default() })
    }

    /// What fails is null, and goes to the processing log.
    #[inline]
    pub fn or_null(&self, code: &Code) -> Value {
        code(self).unwrap_or_else(|flaw| {
            report::warn(flaw);
            Value::Null
        })
    }

    pub fn arguments(&self, codes: &[Code]) -> Arguments {
        let mut values = Arguments::new();
        codes.iter().for_each(|code| values.push(self.or_null(code)));
        values
    }

    /// What has been spent on the record.
    pub fn effort(&self) -> usize {
        self.effort.get()
    }

    fn spend(&self, effort: usize) -> Outcome<()> {
        self.effort.set(self.effort.get() + effort);
        if self.effort.get() > limits::EFFORT {
            flaw!("the expressions make or search more than {} MiB for one record", limits::EFFORT >> 20);
        }
        Ok(())
    }

    /// Only a lambda can go through the same value again and again.
    #[inline]
    fn search(&self, values: &[Value]) -> Outcome<()> {
        let length = |it: &Value| it.items().len() + it.entries().len() + it.bytes().len() / 8;
        self.spend(if self.parameters.is_empty() { 0 } else { values.iter().map(length).sum() })
    }

    #[inline]
    fn made(&self, value: Value) -> Outcome<Value> {
        if matches!(value, Value::String(_) | Value::Bytes(_) | Value::List(_) | Value::Map(_)) {
            self.spend(value.weight(limits::EFFORT.saturating_sub(self.effort.get())))?;
        }
        Ok(value)
    }
}

/// The value of an expression that reads no record.
pub fn constant(expr: &Expr) -> Result<Value> {
    let code = compile(expr)?;
    Frame::with(&Value::Null, &[], |frame| code(frame)).map_err(|flaw| Reason::Literal.because(flaw))
}

/// Within one frame, a call that they repeat is worked out once.
pub fn compile_all(exprs: &[Expr]) -> Result<Vec<Code>> {
    let repeats = Repeats::of(exprs);
    exprs.iter().map(|expr| Ok(fold(expr, &repeats)?.0)).collect()
}

pub fn compile(expr: &Expr) -> Result<Code> {
    Ok(compile_all(std::slice::from_ref(expr))?.remove(0))
}

fn code(code: impl Fn(&Frame<'_>) -> Outcome<Value> + Send + Sync + 'static) -> Code {
    Box::new(code)
}

/// With its value, if that is always the same.
fn fold(expr: &Expr, repeats: &Repeats<'_>) -> Result<(Code, Option<Value>)> {
    let (args, constants): (Vec<_>, Vec<_>) =
        expr.args.iter().map(|arg| fold(arg, repeats)).collect::<Result<_>>()?;
    let varies = matches!(expr.op, Op::Column(_) | Op::Key | Op::Parameter(_) | Op::Lambda)
        || functions::is_volatile(expr);
    let is_constant = !varies && constants.iter().all(Option::is_some);
    let built = build(expr, args, constants)?;
    // What is large is not kept, since a statement may have very many.
    let value = is_constant.then(|| Frame::with(&Value::Null, &[], |frame| built(frame)).ok()).flatten();
    let is_small = |value: &Value| matches!(expr.op, Op::Literal(_)) || value.weight(4096) <= 4096;
    Ok(match value.filter(is_small) {
        Some(value) => (
            code({
                let value = value.clone();
                move |_| Ok(value.clone())
            }),
            Some(value),
        ),
        None => (repeats.remembering(expr, built), None),
    })
}

fn fixed<const N: usize>(args: Vec<Code>) -> [Code; N] {
    args.try_into().unwrap_or_else(|_| unreachable!("the operator has that many operands"))
}

/// Of an operator that gives null for null.
fn unary(args: Vec<Code>, apply: impl Fn(Value) -> Outcome<Value> + Send + Sync + 'static) -> Code {
    let [operand] = fixed(args);
    code(move |frame| match operand(frame)? {
        Value::Null => Ok(Value::Null),
        value => apply(value),
    })
}

fn build(expr: &Expr, args: Vec<Code>, constants: Vec<Option<Value>>) -> Result<Code> {
    let of = expr.of.clone();
    Ok(match &expr.op {
        Op::Null => code(|_| Ok(Value::Null)),
        Op::Literal(text) => {
            let value =
                cast(text.as_str().into(), &Type::String, &of).map_err(|it| Reason::Literal.because(it))?;
            code(move |_| Ok(value.clone()))
        }
        // A row that was stored before its query gained a column is shorter.
        &Op::Column(position) => code(move |frame| Ok(frame.row.get(position).cloned().unwrap_or_default())),
        Op::Key => code(|frame| Ok(frame.key.clone())),
        &Op::Parameter(index) => code(move |frame| Ok(frame.parameters[index].clone())),
        &Op::Field(index) => unary(args, move |value| Ok(value.item(index).clone())),
        Op::Index => {
            let [base, index] = fixed(args);
            code(move |frame| {
                let base = base(frame)?;
                frame.spend(if frame.parameters.is_empty() { 0 } else { base.entries().len() })?;
                Ok(element(&base, &index(frame)?).cloned().unwrap_or_default())
            })
        }
        Op::Negate => unary(args, move |value| Ok(arithmetic::negate(value, &of))),
        Op::Not => unary(args, |value| Ok((!value.is_true()).into())),
        Op::And | Op::Or => logic(args, expr.op == Op::Or),
        Op::Arithmetic(operator) => arithmetic::compile(*operator, of, fixed(args)),
        &Op::Compare(operator)
            if let (&Op::Column(position), Some(right)) = (&expr.args[0].op, constants[1].clone()) =>
        {
            code(move |frame| {
                Ok(holds(operator, frame.row.get(position).unwrap_or(&Value::Null), &right).into())
            })
        }
        &Op::Compare(operator) => {
            let [left, right] = fixed(args);
            code(move |frame| Ok(holds(operator, &left(frame)?, &right(frame)?).into()))
        }
        Op::IsNull => {
            let [operand] = fixed(args);
            code(move |frame| Ok(operand(frame)?.is_null().into()))
        }
        Op::Between => {
            let [value, low, high] = fixed(args);
            code(move |frame| {
                let value = value(frame)?;
                let is_above = holds(Comparison::AtLeast, &value, &low(frame)?);
                Ok((is_above && holds(Comparison::AtMost, &value, &high(frame)?)).into())
            })
        }
        Op::In => membership(args, &constants),
        Op::Like(escape) => like::compile(*escape, fixed(args), constants[1].as_ref()),
        Op::Case => code(move |frame| {
            let (branches, otherwise) = args.as_chunks();
            for [condition, result] in branches {
                if condition(frame)?.is_true() {
                    return result(frame);
                }
            }
            otherwise[0](frame)
        }),
        Op::Cast => {
            let (from, [operand]) = (expr.args[0].of.clone(), fixed(args));
            code(move |frame| frame.made(cast(operand(frame)?, &from, &of)?))
        }
        Op::List => code(move |frame| frame.made(args.iter().map(|item| frame.or_null(item)).collect())),
        Op::Map => code(move |frame| {
            frame.made(Value::map(
                args.as_chunks().0.iter().map(|[key, it]| (frame.or_null(key), frame.or_null(it))),
            ))
        }),
        Op::Call(name) => call(name, expr, args, constants)?,
        Op::Lambda => fixed::<1>(args).into_iter().next().expect("it has a body"),
    })
}

/// An array's index counts from 1, or back from its end.
fn element<'a>(base: &'a Value, index: &Value) -> Option<&'a Value> {
    match (base, index) {
        (Value::Map(entries), _) => entries.iter().find(|(key, _)| key == index).map(|(_, value)| value),
        (Value::List(items), Value::Integer(place @ 1..)) => items.get(*place as usize - 1),
        (Value::List(items), Value::Integer(back)) => {
            items.get(items.len().checked_add_signed(*back as isize)?)
        }
        _ => None,
    }
}

/// It stops at the first operand that is `decisive`, or null.
fn logic(args: Vec<Code>, decisive: bool) -> Code {
    code(move |frame| {
        for operand in &args {
            match operand(frame)? {
                Value::Boolean(truth) if truth != decisive => {}
                value => return Ok(value),
            }
        }
        Ok((!decisive).into())
    })
}

/// With null on either side it is false, and not null.
#[inline]
fn holds(operator: Comparison, left: &Value, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::Integer(left), Value::Integer(right)) => Some(left.cmp(right)),
        (Value::Double(left), Value::Double(right)) => left.partial_cmp(right),
        (Value::Null, Value::Null) => return operator == Comparison::Same,
        (Value::Null, _) | (_, Value::Null) => return operator == Comparison::Distinct,
        _ => Some(left.cmp(right)),
    };
    match operator {
        Comparison::Equal | Comparison::Same => order == Some(Ordering::Equal),
        Comparison::Unequal | Comparison::Distinct => order != Some(Ordering::Equal),
        Comparison::Less => order.is_some_and(Ordering::is_lt),
        Comparison::AtMost => order.is_some_and(Ordering::is_le),
        Comparison::Greater => order.is_some_and(Ordering::is_gt),
        Comparison::AtLeast => order.is_some_and(Ordering::is_ge),
    }
}

fn membership(mut args: Vec<Code>, constants: &[Option<Value>]) -> Code {
    let wanted = args.remove(0);
    let sorted = Vec::from_iter(itertools::sorted(constants[1..].iter().flatten().cloned()));
    let varying =
        Vec::from_iter(args.into_iter().zip(&constants[1..]).filter(|it| it.1.is_none()).map(|it| it.0));
    code(move |frame| {
        let wanted = wanted(frame)?;
        let is_listed =
            || sorted.binary_search(&wanted).is_ok() || varying.iter().any(|it| frame.or_null(it) == wanted);
        Ok((!wanted.is_null() && is_listed()).into())
    })
}

fn call(name: &str, expr: &Expr, mut args: Vec<Code>, constants: Vec<Option<Value>>) -> Result<Code> {
    let signature = functions::signature_of(expr)?;
    let (name, takes_nulls) = (name.to_owned(), signature.takes_nulls);
    let named = move |flaw: Flaw| flaw.within(&name);
    let call = Call { expr, constants, merges: false };
    let apply = match &signature.body {
        Body::Scalar(prepare) => prepare(&call),
        Body::Metered(prepare) => {
            let apply = prepare(&call);
            return Ok(scalar(args, takes_nulls, move |values, frame| {
                apply(values, &|effort| frame.spend(effort)).map_err(&named)
            }));
        }
        &Body::Higher(apply) => {
            let lambdas = args.split_off(expr.args.iter().take_while(|arg| arg.op != Op::Lambda).count());
            return Ok(code(move |frame| {
                let mut parameters = frame.parameters.to_vec();
                let mut invoke = |lambda: usize, values: &[Value]| {
                    frame.spend(LAMBDA_EFFORT)?;
                    parameters.splice(frame.parameters.len().., values.iter().cloned());
                    lambdas[lambda](&Frame { parameters: &parameters, ..*frame })
                };
                frame.made(apply(&frame.arguments(&args), &mut invoke).map_err(&named)?)
            }));
        }
        Body::Aggregate(_) | Body::Table(_) => unreachable!("the planner takes those out"),
    };
    Ok(scalar(args, takes_nulls, move |values, _| apply(values).map_err(&named)))
}

fn scalar(
    args: Vec<Code>,
    takes_nulls: bool,
    apply: impl Fn(&[Value], &Frame<'_>) -> Outcome<Value> + Send + Sync + 'static,
) -> Code {
    code(move |frame| {
        let values = frame.arguments(&args);
        if !takes_nulls && values.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        frame.search(&values)?;
        frame.made(apply(&values, frame)?)
    })
}
