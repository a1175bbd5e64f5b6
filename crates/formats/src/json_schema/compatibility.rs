//! Whether a reader's schema admits all that a writer's does, by the rules of Confluent's registry.
//!
//! They go by the schemas' structure, and so refuse some changes that a proof would let through.

use std::mem::discriminant;

use bigdecimal::Zero;
use serde_json::Value as Json;

use super::Schema;
use super::shape::{Criterion, Id, Keywords, NUMBER_BOUNDS, STRING_BOUNDS, Shape, Shapes};
use crate::coerce::parse_decimal;
use crate::comparison::{Compare, Comparison};
use crate::error::shortened;
use crate::{BigDecimal, Policy};

pub(super) struct Evolution<'a> {
    pub reader: &'a Shapes,
    pub writer: &'a Shapes,
    pub policy: Policy,
    /// Within a `not`, the two have changed places.
    is_swapped: bool,
    comparison: Comparison,
}

impl Compare for Evolution<'_> {
    fn comparison(&mut self) -> &mut Comparison {
        &mut self.comparison
    }
}

pub fn compare(reader: &Schema, writer: &Schema, policy: Policy) -> Vec<String> {
    let (reader, writer) = (&reader.shapes, &writer.shapes);
    let mut evolution =
        Evolution { reader, writer, policy, is_swapped: false, comparison: Comparison::default() };
    evolution.shapes(reader.root, writer.root);
    evolution.comparison.finish()
}

fn describe(shape: &Shape) -> &'static str {
    match shape {
        Shape::Any | Shape::Reference(_) => "anything",
        Shape::Never => "nothing",
        Shape::Null => "null",
        Shape::Boolean => "a boolean",
        Shape::Number { is_integer: true, .. } => "an integer",
        Shape::Number { .. } => "a number",
        Shape::String(_) => "a string",
        Shape::Enum(_) => "one of a list of values",
        Shape::Array(_) => "an array",
        Shape::Object(_) => "an object",
        Shape::Not(_) => "a negation",
        Shape::Combined(..) => "a combination",
        Shape::Conditional(_) => "a condition",
    }
}

fn number(keywords: &Keywords, key: &str) -> Option<BigDecimal> {
    match keywords.get(key)? {
        // Draft 4 makes an exclusive bound a flag, and setting it narrows.
        Json::Bool(is_set) => is_set.then(|| 0.into()),
        value => parse_decimal(&value.to_string()),
    }
}

/// `maxLength` becomes `MAX_LENGTH`.
fn shouted(key: &str) -> String {
    key.chars()
        .flat_map(|it| it.is_ascii_uppercase().then_some('_').into_iter().chain([it.to_ascii_uppercase()]))
        .collect()
}

impl Evolution<'_> {
    pub fn shapes(&mut self, reader: Id, writer: Id) {
        let ((reader, own), (writer, written)) = (self.reader.get(reader), self.writer.get(writer));
        let pair = if self.is_swapped { (!reader, !writer) } else { (reader, writer) };
        self.once(pair, |this| {
            if !this.fits_by_a_part((reader, own), (writer, written)) {
                this.alike(own, written);
            }
        });
    }

    fn shapes_fit(&mut self, reader: Id, writer: Id) -> bool {
        self.fits(|this| this.shapes(reader, writer))
    }

    /// Where only one of the two is a combination.
    fn fits_by_a_part(&mut self, (reader, own): (Id, &Shape), (writer, written): (Id, &Shape)) -> bool {
        match (own, written) {
            (Shape::Any, _) | (_, Shape::Never) => true,
            (Shape::Combined(..), Shape::Combined(..)) => false,
            (Shape::Combined(criterion, parts), _) if parts.len() == 1 || *criterion != Criterion::All => {
                parts.iter().any(|part| self.shapes_fit(*part, writer))
            }
            (_, Shape::Combined(criterion, parts)) if parts.len() == 1 || *criterion == Criterion::All => {
                parts.iter().any(|part| self.shapes_fit(reader, *part))
            }
            _ => false,
        }
    }

    fn alike(&mut self, own: &Shape, written: &Shape) {
        match (own, written) {
            _ if discriminant(own) != discriminant(written) => {
                let (own, written) = (describe(own), describe(written));
                self.object("TYPE_CHANGED", format_args!("the reader takes {own}, and the writer {written}"));
            }
            (
                Shape::Number { is_integer, keywords: own },
                Shape::Number { is_integer: was_integer, keywords: written },
            ) => {
                if *is_integer && !was_integer {
                    self.object("TYPE_NARROWED", "the reader takes an integer, and the writer any number");
                }
                self.bounds(&NUMBER_BOUNDS, own, written);
                let is_multiple =
                    |of: &BigDecimal| number(written, "multipleOf").is_some_and(|it| (it % of).is_zero());
                if let Some(step) =
                    number(own, "multipleOf").filter(|step| !step.is_zero() && !is_multiple(step))
                {
                    self.object(
                        "MULTIPLE_OF_CHANGED",
                        format_args!("the reader takes only multiples of {step}"),
                    );
                }
            }
            (Shape::String(own), Shape::String(written)) => {
                self.bounds(&STRING_BOUNDS, own, written);
                if own.get("pattern").is_some_and(|pattern| Some(pattern) != written.get("pattern")) {
                    self.object("PATTERN_CHANGED", "the reader has a pattern that the writer has not");
                }
            }
            (Shape::Enum(own), Shape::Enum(written)) => {
                let own = std::collections::HashSet::<&Json>::from_iter(own);
                for value in written.iter().filter(|value| !own.contains(value)) {
                    self.object(
                        "ENUM_ARRAY_NARROWED",
                        format_args!("the reader lacks {}", shortened(&value.to_string())),
                    );
                }
            }
            (Shape::Array(own), Shape::Array(written)) => self.arrays(own, written),
            (Shape::Object(own), Shape::Object(written)) => self.objects(own, written),
            (Shape::Not(own), Shape::Not(written)) if !self.fits_swapped(*own, *written) => {
                self.object("NOT_TYPE_EXTENDED", "the reader rules out more than the writer");
            }
            (Shape::Conditional(own), Shape::Conditional(written)) => {
                if !(self.shapes_fit(own[0], written[0]) && self.fits_swapped(own[0], written[0])) {
                    self.object("CONDITION_CHANGED", "the two have different conditions");
                }
                self.at("then", |this| this.shapes(own[1], written[1]));
                self.at("else", |this| this.shapes(own[2], written[2]));
            }
            (Shape::Combined(criterion, own), Shape::Combined(was, written)) => {
                self.combinations((*criterion, own), (*was, written));
            }
            _ => {}
        }
    }

    /// Whether the writer's shape admits all that the reader's does.
    fn fits_swapped(&mut self, own: Id, written: Id) -> bool {
        let swap = |this: &mut Self| {
            (this.reader, this.writer, this.is_swapped) = (this.writer, this.reader, !this.is_swapped)
        };
        swap(self);
        let fits = self.shapes_fit(written, own);
        swap(self);
        fits
    }

    pub fn bounds(&mut self, keys: &[&str], own: &Keywords, written: &Keywords) {
        for key in keys {
            let Some(bound) = number(own, key) else { continue };
            let is_lower = key.to_ascii_lowercase().contains("min");
            let change = match number(written, key) {
                None => "ADDED",
                Some(was) if is_lower && bound > was => "INCREASED",
                Some(was) if !is_lower && bound < was => "DECREASED",
                Some(_) => continue,
            };
            self.object(
                &format!("{}_{change}", shouted(key)),
                format_args!("the reader's {key} is {}", own[*key]),
            );
        }
    }

    fn combinations(&mut self, (criterion, own): (Criterion, &[Id]), (was, written): (Criterion, &[Id])) {
        let is_wider = criterion == was
            || criterion == Criterion::Any
            || written.len() == 1 && (own.len() == 1 || criterion == Criterion::One)
            || own.len() == 1 && was == Criterion::All;
        if !is_wider {
            return self.object(
                "COMBINED_TYPE_CHANGED",
                format_args!("the reader has {criterion:?}Of, and the writer {was:?}Of"),
            );
        } else if own.len() > written.len() && criterion == Criterion::All {
            self.object("PRODUCT_TYPE_EXTENDED", "the reader demands more parts than the writer");
        } else if own.len() < written.len() && was != Criterion::All {
            self.object("SUM_TYPE_NARROWED", "the reader has fewer alternatives than the writer");
        }
        let mut readers_of =
            |source: &Id| Vec::from_iter((0..own.len()).filter(|it| self.shapes_fit(own[*it], *source)));
        let edges = Vec::from_iter(written.iter().map(&mut readers_of));
        let mut partners = vec![None; own.len()];
        let is_paired = |source: &usize| pair_up(*source, &edges, &mut partners, &mut vec![false; own.len()]);
        let (paired, single): (Vec<_>, Vec<_>) = (0..written.len()).partition(is_paired);
        if paired.len() < own.len().min(written.len()) {
            self.object(
                "COMBINED_TYPE_SUBSCHEMAS_CHANGED",
                "a part of the writer's has no counterpart in the reader's",
            );
            // If it is clear which two belong together, they tell which field within is at fault.
            if let ([source], true) = (&single[..], own.len() == written.len())
                && let Some(spare) = partners.iter().position(Option::is_none)
            {
                self.alike(self.reader.get(own[spare]).1, self.writer.get(written[*source]).1);
            }
        }
    }
}

/// Finds a writer's part a reader's part of its own, moving earlier ones aside where they have a choice.
fn pair_up(source: usize, edges: &[Vec<usize>], partners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
    let free = edges[source].iter().copied().find(|reader| partners[*reader].is_none());
    let found = free.or_else(|| {
        edges[source].iter().copied().find(|&reader| {
            !std::mem::replace(&mut tried[reader], true)
                && partners[reader].is_some_and(|other| pair_up(other, edges, partners, tried))
        })
    });
    found.map(|reader| partners[reader] = Some(source)).is_some()
}
