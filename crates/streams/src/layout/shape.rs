//! The form of a type's serialized values, as far as serde can tell it without any.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_reflection::{
    ContainerFormat, Format, FormatHolder, Named, Registry, Samples, Tracer, TracerConfig, VariantFormat,
};

const MAX_DEPTH: usize = 12;
/// Each pass finds one more variant of an enum.
const MAX_PASSES: usize = 512;

/// Rust's names of types are left out, since they are not stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// The type checks its values, takes any, or refers to itself here.
    Unknown,
    Plain(String),
    Optional(Box<Shape>),
    List(Box<Shape>),
    Map(Box<[Shape; 2]>),
    Tuple(Vec<Shape>),
    Struct(Vec<(String, Shape)>),
    Enum(Vec<(String, Shape)>),
}

impl Shape {
    pub fn of<T: DeserializeOwned>() -> Shape {
        let mut enums = BTreeSet::new();
        // An enum that lies within another is found only once all the outer one's variants have been visited.
        loop {
            let Some((format, registry)) = trace::<T>(&enums) else { return Shape::Unknown };
            let known = enums.len();
            enums.extend(
                registry
                    .iter()
                    .filter(|(_, it)| matches!(it, ContainerFormat::Enum(_)))
                    .map(|(name, _)| name.clone()),
            );
            if enums.len() == known {
                return Converter { registry: &registry, path: Vec::new() }.format(&format);
            }
        }
    }

    /// Whether a type of this shape reads all that one of shape `old` has written, with nothing lost unnoticed.
    pub fn reads(&self, old: &Shape) -> bool {
        use Shape::*;
        let find = |list: &[(String, Shape)], name: &str| {
            list.iter().find(|(it, _)| it == name).map(|(_, shape)| shape.clone())
        };
        match (self, old) {
            (Unknown, _) | (_, Unknown) => true,
            (Plain(new), Plain(old)) => new == old || widens(new, old),
            (Optional(new), Optional(old)) | (List(new), List(old)) => new.reads(old),
            (Optional(new), old) => new.reads(old),
            (Map(new), Map(old)) => new[0].reads(&old[0]) && new[1].reads(&old[1]),
            (Tuple(new), Tuple(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| new.reads(old))
            }
            (Struct(new), Struct(old)) => {
                // A field that is dropped stays in the entries, where a later namesake would find it.
                old.iter().all(|(name, _)| find(new, name).is_some())
                    && new.iter().all(|(name, new)| {
                        find(old, name).map_or(matches!(new, Optional(_)), |old| new.reads(&old))
                    })
            }
            (Enum(new), Enum(old)) => {
                old.iter().all(|(name, old)| find(new, name).is_some_and(|new| new.reads(old)))
            }
            _ => false,
        }
    }

    /// Whether keys of shape `old` have the same bytes in this one, and so are still found.
    pub fn finds(&self, old: &Shape) -> bool {
        use Shape::*;
        match (self, old) {
            (Struct(new), Struct(old)) => {
                new.len() == old.len()
                    && new.iter().zip(old).all(|(new, old)| new.0 == old.0 && new.1.finds(&old.1))
            }
            (Enum(new), Enum(old)) => {
                old.iter().all(|old| new.iter().any(|new| new.0 == old.0 && new.1.finds(&old.1)))
            }
            _ => self == old,
        }
    }
}

fn widens(new: &str, old: &str) -> bool {
    const RUNS: [&[&str]; 5] = [
        &["u8", "u16", "u32", "u64"],
        &["i8", "i16", "i32", "i64"],
        &["u8", "i16"],
        &["u16", "i32"],
        &["u32", "i64"],
    ];
    RUNS.iter().any(|run| run.iter().skip_while(|name| **name != old).any(|name| *name == new))
}

fn trace<T: DeserializeOwned>(enums: &BTreeSet<String>) -> Option<(Format, Registry)> {
    let (mut tracer, samples) = (Tracer::new(TracerConfig::default()), Samples::new());
    let (mut format, _) = tracer.trace_type_once::<T>(&samples).ok()?;
    for _ in 0..MAX_PASSES {
        if enums.iter().filter_map(|name| tracer.check_incomplete_enum(name)).count() == 0 {
            break;
        }
        tracer.trace_type_once::<T>(&samples).ok()?;
    }
    let mut registry = tracer.registry_unchecked();
    format.reduce();
    registry.values_mut().for_each(FormatHolder::reduce);
    Some((format, registry))
}

struct Converter<'a> {
    registry: &'a Registry,
    /// The named types that enclose the one in hand.
    path: Vec<&'a str>,
}

impl<'a> Converter<'a> {
    fn format(&mut self, format: &'a Format) -> Shape {
        match format {
            Format::Variable(_) => Shape::Unknown,
            Format::TypeName(name) if self.path.contains(&&**name) || self.path.len() >= MAX_DEPTH => {
                Shape::Unknown
            }
            Format::TypeName(name) => {
                self.path.push(name);
                let shape =
                    self.registry.get(name).map_or(Shape::Unknown, |container| self.container(container));
                self.path.pop();
                shape
            }
            Format::Option(inner) => Shape::Optional(self.format(inner).into()),
            Format::Seq(inner) => Shape::List(self.format(inner).into()),
            Format::Map { key, value } => Shape::Map([self.format(key), self.format(value)].into()),
            Format::Tuple(parts) => self.tuple(parts),
            Format::TupleArray { content, size } => Shape::Tuple(vec![self.format(content); *size]),
            plain => Shape::Plain(format!("{plain:?}").to_lowercase()),
        }
    }

    fn container(&mut self, container: &'a ContainerFormat) -> Shape {
        match container {
            ContainerFormat::UnitStruct => Shape::Tuple(Vec::new()),
            ContainerFormat::NewTypeStruct(inner) => self.format(inner),
            ContainerFormat::TupleStruct(parts) => self.tuple(parts),
            ContainerFormat::Struct(fields) => self.fields(fields),
            ContainerFormat::Enum(variants) => {
                let variants =
                    variants.values().map(|variant| (variant.name.clone(), self.variant(&variant.value)));
                Shape::Enum(variants.sorted_by(|a, b| a.0.cmp(&b.0)).collect())
            }
        }
    }

    fn variant(&mut self, variant: &'a VariantFormat) -> Shape {
        match variant {
            VariantFormat::Variable(_) => Shape::Unknown,
            VariantFormat::Unit => Shape::Plain("unit".into()),
            VariantFormat::NewType(inner) => self.format(inner),
            VariantFormat::Tuple(parts) => self.tuple(parts),
            VariantFormat::Struct(fields) => self.fields(fields),
        }
    }

    fn tuple(&mut self, parts: &'a [Format]) -> Shape {
        Shape::Tuple(parts.iter().map(|part| self.format(part)).collect())
    }

    fn fields(&mut self, fields: &'a [Named<Format>]) -> Shape {
        Shape::Struct(fields.iter().map(|field| (field.name.clone(), self.format(&field.value))).collect())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |parts: &[(String, Shape)], between| {
            parts.iter().map(|(name, shape)| format!("{name}: {shape}")).join(between)
        };
        match self {
            Shape::Unknown => f.write_str("_"),
            Shape::Plain(name) => f.write_str(name),
            Shape::Optional(inner) => write!(f, "Option<{inner}>"),
            Shape::List(inner) => write!(f, "[{inner}]"),
            Shape::Map(parts) => write!(f, "Map<{}, {}>", parts[0], parts[1]),
            Shape::Tuple(parts) => write!(f, "({})", parts.iter().join(", ")),
            Shape::Struct(fields) => write!(f, "{{{}}}", named(fields, ", ")),
            Shape::Enum(variants) => write!(f, "<{}>", named(variants, " | ")),
        }
    }
}
