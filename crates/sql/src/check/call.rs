//! Calls of functions: which signature is meant, and the types of lambdas.

use itertools::Itertools;

use super::Checker;
use crate::error::suggestion;
use crate::expr::{Expr, Op};
use crate::functions::{self, Bindings, Function, Kind, Pattern};
use crate::syntax::ast::{Form, Name, Node};
use crate::{Field, Result, Type, clock, refuse};

impl Checker<'_> {
    pub(super) fn call(&mut self, name: &Name, nodes: &[Node]) -> Result<Expr> {
        let Some(function) = functions::find(&name.text) else {
            let hint = suggestion(&name.text, functions::all().map(|function| function.name));
            refuse!(UnknownFunction, "there is no function {name}{hint}");
        };
        let outer = (self.allows_aggregates, self.allows_table_functions);
        match function.kind() {
            Kind::Aggregate if !outer.0 => {
                refuse!(
                    Grouping,
                    "the aggregate {name} cannot stand here; only SELECT and HAVING have them, and not nested"
                )
            }
            Kind::Table if !outer.1 => {
                refuse!(
                    Clause,
                    "the table function {name} cannot stand here; only SELECT has them, and not nested"
                )
            }
            Kind::Scalar => {}
            Kind::Aggregate | Kind::Table => {
                (self.allows_aggregates, self.allows_table_functions) = (false, false)
            }
        }
        let call = self.arguments(function, nodes);
        (self.allows_aggregates, self.allows_table_functions) = outer;
        call
    }

    fn arguments(&mut self, function: &Function, nodes: &[Node]) -> Result<Expr> {
        let mut args = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let takes_unit =
                function.signatures.iter().any(|it| matches!(it.parameters.get(index), Some(Pattern::Unit)));
            args.push(match &node.form {
                // Its type follows from the other arguments.
                Form::Lambda(_) => Expr::leaf(Op::Lambda, Type::Null),
                Form::Column { source: None, name }
                    if let Some(millis) = clock::unit(&name.text).filter(|_| takes_unit) =>
                {
                    Expr::literal(millis, Type::Unit)
                }
                _ => self.check(node)?,
            });
        }
        // Without arguments, or with a star, an aggregate is of the records' times.
        if function.kind() == Kind::Aggregate && function.resolve(&args).is_err() && args.is_empty() {
            args.extend(self.scope.0.iter().find(|it| it.name == "ROWTIME").map(|it| it.expr.clone()));
        }
        let (signature, mut bindings) = function.resolve(&args)?;
        let patterns = signature.patterns(args.len()).expect("it was resolved");
        for (((arg, pattern), node), number) in args.iter_mut().zip(patterns).zip(nodes).zip(1..) {
            match (pattern, &node.form) {
                (Pattern::Lambda(..), Form::Lambda(names)) => {
                    *arg = self.lambda(pattern, names, node, &mut bindings)?
                }
                (Pattern::Constant(_), _) if !matches!(arg.op, Op::Literal(_)) => {
                    refuse!(Arguments at node.at, "argument {number} of {} must be a literal", function.name)
                }
                _ => *arg = arg.clone().cast(&bindings.fill(pattern, &arg.of)),
            }
        }
        let of = signature.result(&bindings, &args);
        Ok(Expr::new(Op::Call(function.name.to_owned()), args, of))
    }

    fn lambda(
        &mut self,
        pattern: &Pattern,
        names: &[Name],
        node: &Node,
        bindings: &mut Bindings,
    ) -> Result<Expr> {
        let Pattern::Lambda(parameters, result) = pattern else { unreachable!("it is a lambda's") };
        if names.len() != parameters.len() || !names.iter().map(|name| &name.text).all_unique() {
            refuse!(Arguments at node.at, "this lambda takes {} parameters, each with its own name", parameters.len());
        }
        let (depth, outer) = (self.parameters.len(), (self.allows_aggregates, self.allows_table_functions));
        let typed = names
            .iter()
            .zip(*parameters)
            .map(|(name, it)| Field::new(&name.text, bindings.fill(it, &Type::Null)));
        self.parameters.extend(typed);
        (self.allows_aggregates, self.allows_table_functions) = (false, false);
        let body = self.check(&node.parts[0]);
        self.parameters.truncate(depth);
        (self.allows_aggregates, self.allows_table_functions) = outer;
        let body = body?;
        // What REDUCE adds up may have more digits than where it starts.
        let wanted = bindings.fill(result, &body.of);
        let are_decimals = matches!((&wanted, &body.of), (Type::Decimal(_), Type::Decimal(_)));
        if bindings.bind(result, &body.of).is_none() && !are_decimals {
            refuse!(Arguments at node.at, "this lambda must give {wanted}, not {}", body.of);
        }
        Ok(Expr::new(Op::Lambda, vec![body.cast(&wanted)], wanted))
    }
}
