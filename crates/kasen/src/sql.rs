//! SQL functions of your own.

/// An argument or a result. `INT` and `BIGINT` are both `Integer`.
pub use kasen_sql::Value;
use kasen_sql::functions::{Addition, Pattern};

/// The types that such a function may take and return.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Type {
    Boolean,
    Int,
    Bigint,
    Double,
    String,
    Bytes,
}

/// A scalar function.
pub struct Function(pub(crate) Addition);

impl Function {
    /// `apply` must give the same result for the same arguments, and is not called if one is null. Where it fails,
    /// panics or returns another type, the result is null and the processing log says why.
    pub fn new(
        name: &str,
        summary: &'static str,
        parameters: &[Type],
        returns: Type,
        apply: fn(&[Value]) -> Result<Value, String>,
    ) -> Function {
        let (name, parameters) =
            (name.to_uppercase().leak(), parameters.iter().copied().map(pattern).collect());
        Function(Addition { name, about: summary, parameters, returns: pattern(returns), apply })
    }
}

fn pattern(of: Type) -> Pattern {
    match of {
        Type::Boolean => Pattern::Boolean,
        Type::Int => Pattern::Int,
        Type::Bigint => Pattern::Bigint,
        Type::Double => Pattern::Double,
        Type::String => Pattern::Text,
        Type::Bytes => Pattern::Bytes,
    }
}
