//! The compatibility rules for arrays and objects.

use serde_json::Value as Json;

use super::compatibility::Evolution;
use super::shape::{ANY, ARRAY_BOUNDS, Array, NEVER, OBJECT_BOUNDS, Object, Property};
use crate::Policy;
use crate::comparison::Compare;

impl Evolution<'_> {
    pub fn arrays(&mut self, own: &Array, written: &Array) {
        self.bounds(&ARRAY_BOUNDS, &own.keywords, &written.keywords);
        let is_unique = |array: &Array| array.keywords.get("uniqueItems") == Some(&Json::Bool(true));
        if is_unique(own) && !is_unique(written) {
            self.object("UNIQUE_ITEMS_ADDED", "only the reader demands that the items differ");
        }
        match (own.contains, written.contains) {
            (Some(own), Some(written)) => self.at("contains", |this| this.shapes(own, written)),
            (Some(_), None) => self.object("CONTAINS_ADDED", "only the reader demands an item of some kind"),
            _ => {}
        }
        for index in 0..own.tuple.len().max(written.tuple.len()) {
            let item = |array: &Array| array.tuple.get(index).copied().unwrap_or(array.rest);
            self.at(&index.to_string(), |this| this.shapes(item(own), item(written)));
        }
        self.at("items", |this| this.shapes(own.rest, written.rest));
    }

    pub fn objects(&mut self, own: &Object, written: &Object) {
        self.bounds(&OBJECT_BOUNDS, &own.keywords, &written.keywords);
        for (name, property) in &own.properties {
            self.at(name, |this| this.property(name, property, written));
        }
        for (name, source) in
            written.properties.iter().filter(|(name, _)| !own.properties.contains_key(*name))
        {
            self.at(name, |this| this.removed_property(name, source, own));
        }
        match (own.additional, written.additional) {
            (Some(own), Some(written)) if self.reader.get(own).0 != NEVER => {
                self.at("additionalProperties", |this| this.shapes(own, written));
            }
            (Some(own), written) if self.policy == Policy::Strict && self.reader.get(own).0 != ANY => {
                let rule = if own == NEVER {
                    "ADDITIONAL_PROPERTIES_REMOVED"
                } else {
                    "ADDITIONAL_PROPERTIES_NARROWED"
                };
                if written.is_none_or(|written| self.writer.get(written).0 != NEVER) {
                    self.object(rule, "the writer admits further properties that the reader does not");
                }
            }
            _ => {}
        }
        for (pattern, shape) in &own.patterns {
            if let Some((_, source)) = written.patterns.iter().find(|(it, _)| it.as_str() == pattern.as_str())
            {
                self.at(pattern.as_str(), |this| this.shapes(*shape, *source));
            }
        }
        self.dependents(own, written);
    }

    fn property(&mut self, name: &str, property: &Property, written: &Object) {
        let source = written.properties.get(name);
        if property.is_required && !property.has_default && !source.is_some_and(|source| source.is_required) {
            self.object(
                "REQUIRED_ATTRIBUTE_ADDED",
                "the reader requires it without a default, and the writer does not",
            );
        }
        match source.map(|source| source.shape).or_else(|| written.cover(name)) {
            Some(source) => self.shapes(property.shape, source),
            None if self.policy == Policy::Lenient || !written.patterns.is_empty() => {}
            None if self.reader.get(property.shape).0 == ANY => {}
            None => self.object(
                "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL",
                "the writer admits any value under this name; set additionalProperties to false from the first \
                 version on, or the subject's compatibilityPolicy to LENIENT",
            ),
        }
    }

    fn removed_property(&mut self, name: &str, source: &Property, own: &Object) {
        let written = self.writer.get(source.shape).0;
        match own.cover(name) {
            Some(NEVER) if written != NEVER => {
                self.object("PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL", "the reader admits no such property");
            }
            Some(cover) => self.shapes(cover, source.shape),
            None if self.policy == Policy::Lenient || written == ANY => {}
            None => self.object(
                "PROPERTY_REMOVED_FROM_OPEN_CONTENT_MODEL",
                "the reader would admit any value under this name, so a later version could give it another type",
            ),
        }
    }

    fn dependents(&mut self, own: &Object, written: &Object) {
        for (name, needed) in &own.dependent_names {
            let assured = written.dependent_names.get(name);
            if !needed.iter().all(|other| assured.is_some_and(|assured| assured.contains(other))) {
                self.at(name, |this| {
                    this.object("DEPENDENCY_ARRAY_EXTENDED", "the reader requires more beside it")
                });
            }
        }
        for (name, shape) in &own.dependent_schemas {
            self.at(name, |this| match written.dependent_schemas.get(name) {
                Some(source) => this.shapes(*shape, *source),
                None => {
                    this.object("DEPENDENCY_SCHEMA_ADDED", "only the reader has a schema that depends on it")
                }
            });
        }
    }
}
