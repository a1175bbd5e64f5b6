//! Calls that occur more than once among some expressions.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Code, code};
use crate::expr::{Expr, Op};
use crate::{Type, functions};

/// Each is compared with all the others, and each result with those that a frame has.
const MAX_CANDIDATES: usize = 64;

/// A frame may serve code that was compiled apart.
static NEXT_ID: AtomicUsize = AtomicUsize::new(0);

/// Each with the id under which a frame remembers its result.
pub struct Repeats<'a>(Vec<(&'a Expr, usize)>);

fn is_candidate(expr: &Expr) -> bool {
    let is_costly = matches!((&expr.op, &expr.of), (Op::Call(_), _) | (Op::Arithmetic(_), Type::Decimal(_)));
    is_costly && !expr.any(&|it| matches!(it.op, Op::Parameter(_)) || functions::is_volatile(it))
}

impl<'a> Repeats<'a> {
    pub fn of(exprs: &'a [Expr]) -> Repeats<'a> {
        let (mut unseen, mut seen, mut repeats) = (Vec::from_iter(exprs), Vec::new(), Vec::new());
        while let Some(expr) = unseen.pop().filter(|_| seen.len() < MAX_CANDIDATES) {
            if !seen.contains(&expr) {
                seen.extend(Some(expr).filter(|it| is_candidate(it)));
                unseen.extend(&expr.args);
            } else if repeats.iter().all(|(known, _)| *known != expr) {
                repeats.push((expr, NEXT_ID.fetch_add(1, Ordering::Relaxed)));
            }
        }
        Repeats(repeats)
    }

    pub fn remembering(&self, expr: &Expr, work: Code) -> Code {
        let Some(&(_, id)) = self.0.iter().find(|(known, _)| *known == expr) else { return work };
        code(move |frame| {
            if let Some((_, value)) = frame.remembered.borrow().iter().find(|(known, _)| *known == id) {
                return Ok(value.clone());
            }
            work(frame).inspect(|value| frame.remembered.borrow_mut().push((id, value.clone())))
        })
    }
}
