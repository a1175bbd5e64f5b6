//! A schema as a graph in which each node has one kind, and references are followed.
//!
//! It is what Confluent's compatibility rules speak of: a schema that mixes kinds is an `allOf` of them, a list of
//! types an `anyOf`, and one without a type has the kinds that its keywords belong to.

use std::collections::{BTreeMap, HashMap, HashSet};

use fancy_regex::Regex;
use referencing::{Draft, Registry, Resolver};
use serde_json::{Map, Value as Json};

use super::invalid;
use crate::Result;
use crate::error::fail;

/// Of the alternatives and parts that one value may be checked against, and of their nesting.
const MAX_EXPANSION: usize = 10_000;
const MAX_INDIRECTION: usize = 64;

pub type Id = usize;
pub type Keywords = Map<String, Json>;

pub const ANY: Id = 0;
pub const NEVER: Id = 1;

pub const ARRAY_BOUNDS: [&str; 4] = ["minItems", "maxItems", "minContains", "maxContains"];
pub const OBJECT_BOUNDS: [&str; 2] = ["minProperties", "maxProperties"];
pub const NUMBER_BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
pub const STRING_BOUNDS: [&str; 2] = ["minLength", "maxLength"];

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Criterion {
    All,
    Any,
    One,
}

pub enum Shape {
    Any,
    Never,
    Reference(Id),
    Null,
    Boolean,
    Number { is_integer: bool, keywords: Keywords },
    String(Keywords),
    Enum(Vec<Json>),
    Array(Array),
    Object(Box<Object>),
    Not(Id),
    Combined(Criterion, Vec<Id>),
    Conditional([Id; 3]),
}

pub struct Array {
    pub tuple: Vec<Id>,
    pub rest: Id,
    pub contains: Option<Id>,
    pub keywords: Keywords,
}

pub struct Object {
    pub properties: BTreeMap<String, Property>,
    pub patterns: Vec<(Regex, Id)>,
    /// `None` admits any.
    pub additional: Option<Id>,
    pub dependent_names: BTreeMap<String, Vec<Json>>,
    pub dependent_schemas: BTreeMap<String, Id>,
    pub keywords: Keywords,
}

pub struct Property {
    pub shape: Id,
    pub is_required: bool,
    pub has_default: bool,
}

impl Object {
    /// What a property that it does not name must fit.
    pub fn cover(&self, name: &str) -> Option<Id> {
        let matching = self.patterns.iter().find(|(pattern, _)| pattern.is_match(name).unwrap_or(false));
        matching.map(|(_, shape)| *shape).or(self.additional)
    }
}

pub struct Shapes {
    all: Vec<Shape>,
    pub root: Id,
}

impl Shapes {
    pub fn load(registry: &Registry<'_>, base: &str) -> Result<Shapes> {
        let mut loader =
            Loader { all: vec![Shape::Any, Shape::Never], targets: HashMap::new(), pending: Vec::new() };
        let root =
            loader.reference(&registry.resolver(referencing::uri::from_str(base).map_err(invalid)?), base)?;
        while let Some((id, schema, scope)) = loader.pending.pop() {
            loader.all[id] = Shape::Reference(loader.kinds(schema, &scope)?);
        }
        let shapes = Shapes { all: loader.all, root };
        let mut sizes = vec![None; shapes.all.len()];
        (0..shapes.all.len()).try_for_each(|id| shapes.expansion(id, 0, &mut sizes).map(drop))?;
        Ok(shapes)
    }

    /// Never a reference.
    pub fn get(&self, mut id: Id) -> (Id, &Shape) {
        while let Shape::Reference(target) = self.all[id] {
            id = target;
        }
        (id, &self.all[id])
    }

    /// How many shapes apply to one value in place of this one, and how deep they go. A loop would never end.
    fn expansion(
        &self,
        id: Id,
        depth: usize,
        known: &mut [Option<(usize, usize)>],
    ) -> Result<(usize, usize)> {
        let (mut size, mut height) = known[id].unwrap_or((1, 0));
        let parts: Vec<Id> = match &self.all[id] {
            _ if known[id].is_some() || depth > MAX_INDIRECTION => Vec::new(),
            Shape::Reference(only) | Shape::Not(only) => vec![*only],
            Shape::Combined(_, parts) => parts.clone(),
            Shape::Conditional(parts) => parts.to_vec(),
            Shape::Object(object) => object.dependent_schemas.values().copied().collect(),
            _ => Vec::new(),
        };
        for part in parts {
            let (more, below) = self.expansion(part, depth + 1, known)?;
            (size, height) = (size + more, height.max(below + 1));
        }
        if depth + height > MAX_INDIRECTION || size > MAX_EXPANSION {
            fail!(
                "its references and combinations form a loop, are more than {MAX_INDIRECTION} deep, or apply more \
                 than {MAX_EXPANSION} schemas to one value"
            );
        }
        Ok(*known[id].insert((size, height)))
    }
}

type Scope<'r> = (Resolver<'r>, Draft);

struct Loader<'r> {
    all: Vec<Shape>,
    /// By the address of the JSON that a reference leads to.
    targets: HashMap<*const Json, Id>,
    pending: Vec<(Id, &'r Json, Scope<'r>)>,
}

fn members<'r>(schema: &'r Json, key: &str) -> impl Iterator<Item = (&'r String, &'r Json)> + use<'r> {
    schema.get(key).and_then(Json::as_object).into_iter().flatten()
}

fn keywords(schema: &Json, keys: &[&[&str]]) -> Keywords {
    keys.concat().iter().filter_map(|key| Some(((*key).to_owned(), schema.get(key)?.clone()))).collect()
}

impl<'r> Loader<'r> {
    fn add(&mut self, shape: Shape) -> Id {
        self.all.push(shape);
        self.all.len() - 1
    }

    fn reference(&mut self, resolver: &Resolver<'r>, reference: &str) -> Result<Id> {
        let (target, resolver, draft) = resolver.lookup(reference).map_err(invalid)?.into_inner();
        let id = *self.targets.entry(target).or_insert(self.all.len());
        if id == self.all.len() {
            self.all.push(Shape::Any);
            self.pending.push((id, target, (resolver, draft)));
        }
        Ok(id)
    }

    fn nested(&mut self, schema: &'r Json, (resolver, draft): &Scope<'r>) -> Result<Id> {
        let resolver = resolver.in_subresource(draft.create_resource_ref(schema)).map_err(invalid)?;
        self.kinds(schema, &(resolver, *draft))
    }

    fn optional(&mut self, schema: Option<&'r Json>, scope: &Scope<'r>) -> Result<Option<Id>> {
        schema.map(|schema| self.nested(schema, scope)).transpose()
    }

    fn list(&mut self, schemas: &'r [Json], scope: &Scope<'r>) -> Result<Vec<Id>> {
        let mut distinct = HashSet::new();
        schemas
            .iter()
            .filter(|schema| distinct.insert(*schema))
            .map(|schema| self.nested(schema, scope))
            .collect()
    }

    fn kinds(&mut self, schema: &'r Json, scope: &Scope<'r>) -> Result<Id> {
        let mut parts = Vec::new();
        for key in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some(reference) = schema.get(key).and_then(Json::as_str) else { continue };
            parts.push(self.reference(&scope.0, reference)?);
            // Until then, a reference hid its siblings.
            if scope.1 < Draft::Draft201909 {
                return Ok(parts[0]);
            }
        }
        let constant = schema.get("const").map(|only| vec![only.clone()]);
        for values in schema.get("enum").and_then(Json::as_array).cloned().into_iter().chain(constant) {
            parts.push(self.add(Shape::Enum(values)));
        }
        for (key, criterion) in
            [("allOf", Criterion::All), ("anyOf", Criterion::Any), ("oneOf", Criterion::One)]
        {
            let Some(schemas) = schema.get(key).and_then(Json::as_array) else { continue };
            let shape = Shape::Combined(criterion, self.list(schemas, scope)?);
            parts.push(self.add(shape));
        }
        parts.extend(self.optional(schema.get("not"), scope)?.map(|negated| self.add(Shape::Not(negated))));
        if let Some(condition) = self.optional(schema.get("if"), scope)? {
            let (then, other) =
                (self.optional(schema.get("then"), scope)?, self.optional(schema.get("else"), scope)?);
            parts.push(self.add(Shape::Conditional([condition, then.unwrap_or(ANY), other.unwrap_or(ANY)])));
        }
        match schema.get("type") {
            // Each would load all that is nested again.
            Some(Json::Array(names)) if HashSet::<&Json>::from_iter(names).len() < names.len() => {
                fail!("a list of types names one twice")
            }
            Some(Json::Array(names)) => {
                let typed =
                    names.iter().map(|name| self.typed(name.as_str().unwrap_or_default(), schema, scope));
                let shape = Shape::Combined(Criterion::Any, typed.collect::<Result<_>>()?);
                parts.push(self.add(shape));
            }
            Some(name) => parts.push(self.typed(name.as_str().unwrap_or_default(), schema, scope)?),
            None => {
                for name in implied_types(schema, scope.1) {
                    parts.push(self.typed(name, schema, scope)?);
                }
            }
        }
        Ok(match parts[..] {
            _ if *schema == Json::Bool(false) => NEVER,
            [] => ANY,
            [only] => only,
            _ => self.add(Shape::Combined(Criterion::All, parts)),
        })
    }

    fn typed(&mut self, name: &str, schema: &'r Json, scope: &Scope<'r>) -> Result<Id> {
        let shape = match name {
            "null" => Shape::Null,
            "boolean" => Shape::Boolean,
            "string" => Shape::String(keywords(schema, &[&STRING_BOUNDS, &["pattern"]])),
            "integer" | "number" => Shape::Number {
                is_integer: name == "integer",
                keywords: keywords(schema, &[&NUMBER_BOUNDS, &["multipleOf"]]),
            },
            "array" => Shape::Array(self.array(schema, scope)?),
            "object" => Shape::Object(Box::new(self.object(schema, scope)?)),
            _ => fail!("{:?} is not one of JSON's types", crate::error::shortened(name)),
        };
        Ok(self.add(shape))
    }

    fn array(&mut self, schema: &'r Json, scope: &Scope<'r>) -> Result<Array> {
        let tuple = ["prefixItems", "items"].iter().find_map(|key| schema.get(key)?.as_array());
        let rest = ["items", "additionalItems", "unevaluatedItems"];
        let rest = rest.iter().find_map(|key| schema.get(key).filter(|it| !it.is_array()));
        Ok(Array {
            tuple: tuple.into_iter().flatten().map(|item| self.nested(item, scope)).collect::<Result<_>>()?,
            rest: self.optional(rest, scope)?.unwrap_or(ANY),
            contains: self.optional(schema.get("contains"), scope)?,
            keywords: keywords(schema, &[&ARRAY_BOUNDS, &["uniqueItems"]]),
        })
    }

    fn object(&mut self, schema: &'r Json, scope: &Scope<'r>) -> Result<Object> {
        let additional = schema.get("additionalProperties").or_else(|| schema.get("unevaluatedProperties"));
        let mut object = Object {
            properties: BTreeMap::new(),
            patterns: Vec::new(),
            additional: self.optional(additional.filter(|it| **it != Json::Bool(true)), scope)?,
            dependent_names: BTreeMap::new(),
            dependent_schemas: BTreeMap::new(),
            keywords: keywords(schema, &[&OBJECT_BOUNDS]),
        };
        for (name, property) in members(schema, "properties") {
            let (shape, has_default) = (self.nested(property, scope)?, property.get("default").is_some());
            object.properties.insert(name.clone(), Property { shape, is_required: false, has_default });
        }
        for name in
            schema.get("required").and_then(Json::as_array).into_iter().flatten().filter_map(Json::as_str)
        {
            object.properties.entry(name.to_owned()).and_modify(|property| property.is_required = true);
        }
        for (pattern, property) in members(schema, "patternProperties") {
            object.patterns.push((Regex::new(pattern).map_err(invalid)?, self.nested(property, scope)?));
        }
        let dependents =
            ["dependencies", "dependentRequired", "dependentSchemas"].map(|key| members(schema, key));
        for (name, dependent) in dependents.into_iter().flatten() {
            match dependent {
                Json::Array(names) => drop(object.dependent_names.insert(name.clone(), names.clone())),
                _ => drop(object.dependent_schemas.insert(name.clone(), self.nested(dependent, scope)?)),
            }
        }
        Ok(object)
    }
}

fn implied_types(schema: &Json, draft: Draft) -> impl Iterator<Item = &'static str> {
    const ARRAY: &[&str] =
        &["items", "prefixItems", "additionalItems", "unevaluatedItems", "uniqueItems", "contains"];
    const OBJECT: &[&str] = &[
        "properties",
        "required",
        "patternProperties",
        "additionalProperties",
        "unevaluatedProperties",
        "propertyNames",
        "dependencies",
        "dependentRequired",
        "dependentSchemas",
    ];
    let hints: [(&str, &[&str], &[&str]); 4] = [
        ("array", ARRAY, &ARRAY_BOUNDS),
        ("object", OBJECT, &OBJECT_BOUNDS),
        ("number", &["multipleOf"], &NUMBER_BOUNDS),
        ("string", &["pattern", "format"], &STRING_BOUNDS),
    ];
    let is_hint = move |key: &&str| match schema.get(key) {
        Some(Json::Object(members)) if *key == "properties" && draft >= Draft::Draft201909 => {
            !members.is_empty()
        }
        value => value.is_some(),
    };
    hints
        .into_iter()
        .filter(move |(_, own, bounds)| own.iter().chain(*bounds).any(is_hint))
        .map(|(name, ..)| name)
}
