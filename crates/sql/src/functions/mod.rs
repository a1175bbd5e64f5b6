//! The library of functions. Each is declared once, with its signatures and the sentence that the manual shows.

mod aggregates;
mod bytes;
mod collecting;
mod collections;
mod json;
mod matcher;
mod numbers;
mod patterns;
mod signature;
mod statistics;
mod text;
mod time;
mod url;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{LazyLock, OnceLock};

pub use aggregates::Aggregate;
pub use matcher::{COMPILING_EFFORT, regex};
pub use signature::{Bindings, Pattern, Signature};

use crate::error::{Outcome, flaw};
use crate::expr::{Expr, Op};
use crate::{Reason, Result, Value, limits};

pub type Apply = Box<dyn Fn(&[Value]) -> Outcome<Value> + Send + Sync>;
/// Counts effort against the record, and fails once that has had too much.
pub type Spend<'a> = dyn Fn(usize) -> Outcome<()> + 'a;
pub type Metered = Box<dyn Fn(&[Value], &Spend<'_>) -> Outcome<Value> + Send + Sync>;
/// Calls a lambda, given its number among the function's lambdas.
pub type Invoke<'a> = dyn FnMut(usize, &[Value]) -> Outcome<Value> + 'a;
type Plain = fn(&[Value]) -> Outcome<Value>;

pub enum Body {
    Scalar(Box<dyn Fn(&Call<'_>) -> Apply + Send + Sync>),
    /// Its cost does not follow from the sizes of its arguments and its result.
    Metered(fn(&Call<'_>) -> Metered),
    Higher(fn(&[Value], &mut Invoke<'_>) -> Outcome<Value>),
    Aggregate(fn(&Call<'_>) -> Result<Box<dyn Aggregate>>),
    /// It gives a list, of which each item makes a row.
    Table(Plain),
}

/// What is known of a call before any record.
pub struct Call<'a> {
    pub expr: &'a Expr,
    /// For each argument that is always the same.
    pub constants: Vec<Option<Value>>,
    /// Whether an aggregate is of sessions, whose states are merged.
    pub merges: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Table,
}

pub struct Function {
    pub name: &'static str,
    pub about: &'static str,
    pub group: &'static str,
    pub signatures: Vec<Signature>,
}

/// What a module's functions are listed under, and they.
type Group = (&'static str, fn() -> Vec<Function>);

const GROUPS: [Group; 12] = [
    ("Numbers", numbers::all),
    ("Strings", text::all),
    ("Regular expressions", patterns::all),
    ("Bytes", bytes::all),
    ("JSON", json::all),
    ("Arrays, maps and nulls", collections::all),
    ("Dates and times", time::all),
    ("URLs", url::all),
    ("Aggregates", aggregates::all),
    ("Aggregates", collecting::all),
    ("Aggregates", statistics::all),
    ("Table functions", collections::table_functions),
];

static LIBRARY: LazyLock<BTreeMap<&str, Function>> = LazyLock::new(|| {
    let grouped = |(group, all): Group| all().into_iter().map(move |it| (it.name, Function { group, ..it }));
    GROUPS.into_iter().flat_map(grouped).collect()
});

static ADDED: OnceLock<BTreeMap<&str, Function>> = OnceLock::new();

/// A scalar function from outside Kasen.
pub struct Addition {
    /// In upper case.
    pub name: &'static str,
    pub about: &'static str,
    pub parameters: Vec<Pattern>,
    pub returns: Pattern,
    /// It is not called with nulls.
    pub apply: fn(&[Value]) -> std::result::Result<Value, String>,
}

/// It takes effect once in a process, and must come before any statement. The error is a name that is taken.
pub fn add(additions: Vec<Addition>) -> std::result::Result<(), &'static str> {
    let mut added = BTreeMap::new();
    for Addition { name, about, parameters, returns, apply } in additions {
        let checked = move |args: &[Value]| match std::panic::catch_unwind(std::panic::AssertUnwindSafe(
            || apply(args),
        )) {
            Ok(Ok(value)) if returns.admits(&value) => Ok(value),
            Ok(Ok(_)) => flaw!("it has returned another type than {returns}"),
            Ok(Err(cause)) => flaw!("{cause}"),
            Err(_) => flaw!("it has panicked"),
        };
        let made = function(name, about).prepared(&parameters, returns, move |_| Box::new(checked));
        if LIBRARY.contains_key(name) || added.insert(name, Function { group: "Added", ..made }).is_some() {
            return Err(name);
        }
    }
    ADDED.get_or_init(|| added);
    Ok(())
}

pub fn find(name: &str) -> Option<&'static Function> {
    LIBRARY.get(name).or_else(|| ADDED.get()?.get(name))
}

/// In the order of their names, and then those that were added.
pub fn all() -> impl Iterator<Item = &'static Function> {
    LIBRARY.values().chain(ADDED.get().into_iter().flat_map(BTreeMap::values))
}

pub fn kind_of(expr: &Expr) -> Option<Kind> {
    if let Op::Call(name) = &expr.op { find(name).map(Function::kind) } else { None }
}

/// For a call that has been checked, perhaps by an earlier version.
pub fn signature_of(call: &Expr) -> Result<&'static Signature> {
    let Op::Call(name) = &call.op else { unreachable!("it is a call") };
    let unknown =
        || Reason::UnknownFunction.because(format_args!("this node has no function {name}; upgrade it"));
    Ok(find(name).ok_or_else(unknown)?.resolve(&call.args)?.0)
}

/// Whether it is a call that may give another value each time.
pub fn is_volatile(expr: &Expr) -> bool {
    matches!(expr.op, Op::Call(_)) && signature_of(expr).is_ok_and(|signature| signature.is_volatile)
}

/// The manual's page of functions.
pub fn reference() -> String {
    let mut page = String::from(include_str!("reference.md"));
    for group in itertools::Itertools::dedup(GROUPS.iter().map(|(group, _)| group)) {
        write!(page, "\n## {group}\n\n| Function | Result |\n|---|---|\n").expect("it is a string");
        for function in all().filter(|function| function.group == *group) {
            let forms =
                Vec::from_iter(function.signatures.iter().map(|it| format!("`{}{it}`", function.name)));
            writeln!(page, "| {} | {} |", forms.join("<br>"), function.about).expect("it is a string");
        }
    }
    page
}

fn function(name: &'static str, about: &'static str) -> Function {
    Function { name, about, group: "", signatures: Vec::new() }
}

impl Function {
    pub fn kind(&self) -> Kind {
        match self.signatures[0].body {
            Body::Scalar(_) | Body::Metered(_) | Body::Higher(_) => Kind::Scalar,
            Body::Aggregate(_) => Kind::Aggregate,
            Body::Table(_) => Kind::Table,
        }
    }

    fn with(mut self, parameters: &[Pattern], returns: Pattern, body: Body) -> Function {
        self.signatures.push(Signature::new(parameters, returns, body));
        self
    }

    /// Any null argument makes the result null.
    fn plain(self, parameters: &[Pattern], returns: Pattern, apply: Plain) -> Function {
        self.prepared(parameters, returns, move |_| Box::new(apply))
    }

    fn prepared(
        self,
        parameters: &[Pattern],
        returns: Pattern,
        prepare: impl Fn(&Call<'_>) -> Apply + Send + Sync + 'static,
    ) -> Function {
        self.with(parameters, returns, Body::Scalar(Box::new(prepare)))
    }

    /// Every signature so far is called with nulls too.
    fn taking_nulls(mut self) -> Function {
        self.signatures.iter_mut().for_each(|signature| signature.takes_nulls = true);
        self
    }

    /// Of every signature so far.
    fn volatile(mut self) -> Function {
        self.signatures.iter_mut().for_each(|signature| signature.is_volatile = true);
        self
    }
}

/// What is made from a string argument, such as a pattern: once if it is constant, and otherwise for each record.
struct Derived<T> {
    index: usize,
    known: Option<Outcome<T>>,
    make: fn(&str) -> Outcome<T>,
}

impl<T: Clone> Derived<T> {
    fn new(call: &Call<'_>, index: usize, make: fn(&str) -> Outcome<T>) -> Derived<T> {
        Derived {
            index,
            known: call.constants.get(index).and_then(Option::as_ref).map(|it| make(it.text())),
            make,
        }
    }

    fn get(&self, args: &[Value]) -> Outcome<Cow<'_, T>> {
        match &self.known {
            Some(known) => known.as_ref().map(Cow::Borrowed).map_err(Clone::clone),
            None => (self.make)(args[self.index].text()).map(Cow::Owned),
        }
    }
}

/// Before a string or bytes of that size are made.
pub fn check_bytes(size: usize) -> Outcome<()> {
    if size > limits::VALUE_BYTES {
        flaw!("the result would have more than {} MiB", limits::VALUE_BYTES >> 20);
    }
    Ok(())
}

/// Collects no more than an array may hold.
fn array<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Outcome<Value> {
    let array = Value::from_iter(items.into_iter().take(limits::ELEMENTS + 1));
    if array.items().len() > limits::ELEMENTS {
        flaw!("the result would have more than {} elements", limits::ELEMENTS);
    }
    Ok(array)
}
