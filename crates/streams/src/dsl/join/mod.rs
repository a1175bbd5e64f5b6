//! Joins.

mod foreign;
mod global;
mod lookup;
mod streams;
mod tables;

pub use global::GlobalTable;
pub use streams::JoinWindow;

use super::Shared;

/// Joins what there is of two sides.
trait Joiner<L, R, J>: Fn(Option<L>, Option<R>) -> J + Shared {}

impl<L, R, J, F: Fn(Option<L>, Option<R>) -> J + Shared> Joiner<L, R, J> for F {}

/// Which sides have a result even without a match.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Inner,
    Left,
    Outer,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Inner => "join",
            Kind::Left => "left-join",
            Kind::Outer => "outer-join",
        }
    }

    fn keeps_left(self) -> bool {
        self != Kind::Inner
    }

    fn keeps_right(self) -> bool {
        self == Kind::Outer
    }

    fn has_result(self, has_left: bool, has_right: bool) -> bool {
        (has_left && (has_right || self.keeps_left())) || (has_right && self.keeps_right())
    }
}

const REQUIRED: &str = "the join's kind has been checked";

fn inner<L, R, J>(join: impl Fn(L, R) -> J + Shared) -> impl Joiner<L, R, J> {
    move |left: Option<L>, right: Option<R>| join(left.expect(REQUIRED), right.expect(REQUIRED))
}

fn left<L, R, J>(join: impl Fn(L, Option<R>) -> J + Shared) -> impl Joiner<L, R, J> {
    move |left: Option<L>, right| join(left.expect(REQUIRED), right)
}
