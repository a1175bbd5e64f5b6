//! Giving the text of a CSV or XML file the types that a schema asks for. Validation comes afterwards.

use std::collections::BTreeSet;

use super::shape::{ANY, Id, Shape, Shapes};
use crate::Value;

impl Shapes {
    /// The shapes that this one combines, at any depth.
    fn leaves(&self, ids: impl IntoIterator<Item = Id>) -> Vec<&Shape> {
        let (mut pending, mut seen, mut leaves) = (Vec::from_iter(ids), BTreeSet::new(), Vec::new());
        while let Some((id, shape)) = pending.pop().map(|id| self.get(id)) {
            match shape {
                _ if !seen.insert(id) => {}
                Shape::Combined(_, parts) => pending.extend(parts.iter().rev()),
                leaf => leaves.push(leaf),
            }
        }
        leaves
    }

    pub(super) fn field_names(&self) -> Vec<String> {
        let names = self.leaves([self.root]).into_iter().flat_map(|shape| match shape {
            Shape::Object(object) => Vec::from_iter(object.properties.keys().cloned()),
            _ => Vec::new(),
        });
        BTreeSet::from_iter(names).into_iter().collect()
    }

    pub(super) fn typed(&self, value: &Value) -> Value {
        self.type_as(&self.leaves([self.root]), value)
    }

    fn type_as(&self, shapes: &[&Shape], value: &Value) -> Value {
        let has_object = shapes.iter().any(|shape| matches!(shape, Shape::Object(_)));
        let array =
            shapes.iter().find_map(|shape| if let Shape::Array(it) = shape { Some(it) } else { None });
        match value {
            Value::Struct(members) | Value::Map(members) if has_object || array.is_none() => {
                let typed = members
                    .iter()
                    .filter_map(|(name, it)| Some((name.clone(), self.member(shapes, name, it)?)));
                Value::Struct(typed.collect())
            }
            Value::Text(_) if let Some(scalar) = scalar(shapes, value) => scalar,
            _ if let Some((array, items)) = array.zip(value.items().ok()) => {
                let shape = |index: usize| array.tuple.get(index).copied().unwrap_or(array.rest);
                let typed = items
                    .iter()
                    .enumerate()
                    .map(|(index, it)| self.type_as(&self.leaves([shape(index)]), it));
                Value::Array(typed.collect())
            }
            _ => value.clone(),
        }
    }

    /// `None` for an empty cell that can be neither null nor a string, which then counts as missing.
    fn member(&self, shapes: &[&Shape], name: &str, value: &Value) -> Option<Value> {
        let property = |shape: &&Shape| {
            let Shape::Object(object) = shape else { return None };
            Some(object.properties.get(name).map(|it| it.shape).or_else(|| object.cover(name)).unwrap_or(ANY))
        };
        let shapes = self.leaves(shapes.iter().filter_map(property));
        let is_free = shapes.iter().all(|shape| matches!(shape, Shape::Any));
        Some(self.type_as(&shapes, value)).filter(|typed| is_free || !typed.is_blank())
    }
}

fn scalar(shapes: &[&Shape], text: &Value) -> Option<Value> {
    let admits = |wanted: fn(&&Shape) -> bool| shapes.iter().any(wanted);
    if text.is_blank() && admits(|shape| matches!(shape, Shape::Null)) {
        return Some(Value::Null);
    }
    shapes.iter().find_map(|shape| match shape {
        Shape::Boolean => text.to_boolean().ok().map(Value::Boolean),
        Shape::Number { .. } => text.to_decimal().ok().map(Value::Decimal),
        Shape::String(_) => text.as_str().map(|text| Value::String(text.to_owned())),
        Shape::Enum(values) if values.iter().all(|it| it.is_number()) => {
            text.to_decimal().ok().map(Value::Decimal)
        }
        _ => None,
    })
}
