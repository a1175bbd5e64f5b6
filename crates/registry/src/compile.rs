//! Compiling a definition with all that it refers to.

use std::collections::BTreeMap;

use kasen_formats::{Dependency, Schema, SchemaType};

use crate::model::{Definition, Place, Version};
use crate::state::{State, digest};

/// Counting those that its references refer to.
const MAX_REFERENCES: usize = 1000;
const MAX_REFERENCE_DEPTH: usize = 64;

struct Gathering<'a> {
    state: &'a State,
    kind: SchemaType,
    by_name: BTreeMap<&'a str, Place>,
    dependencies: Vec<Dependency>,
}

impl State {
    pub fn compile(&self, definition: &Definition) -> Result<Schema, String> {
        let kind = definition.schema_type;
        let mut gathering =
            Gathering { state: self, kind, by_name: BTreeMap::new(), dependencies: Vec::new() };
        gathering.gather(definition, 0)?;
        Schema::parse(kind, &definition.schema, &gathering.dependencies).map_err(|error| error.to_string())
    }

    /// What tells whether two texts are the same schema. `None` if it does not compile.
    pub fn digest_of(&self, version: &Version, normalize: bool) -> Option<u64> {
        let digests = || {
            self.compile(&version.definition).ok().map(|it| [false, true].map(|form| digest(it.text(form))))
        };
        version.digests.get_or_init(digests).map(|both| both[usize::from(normalize)])
    }
}

impl<'a> Gathering<'a> {
    /// Where two versions go by one name, the first that is met counts.
    fn gather(&mut self, definition: &'a Definition, depth: usize) -> Result<(), String> {
        for reference in &definition.references {
            let place = reference.place();
            let is_repeat =
                self.kind == SchemaType::Avro && self.by_name.values().any(|known| *known == place);
            if is_repeat || self.by_name.contains_key(&*reference.name) {
                continue;
            } else if self.by_name.len() >= MAX_REFERENCES || depth >= MAX_REFERENCE_DEPTH {
                return Err(format!(
                    "it has more than {MAX_REFERENCES} references, or {MAX_REFERENCE_DEPTH} levels of them"
                ));
            }
            let target = self.state.version(&place).map(|version| &version.definition);
            let Some(target) = target.filter(|target| target.schema_type == self.kind) else {
                return Err(format!(
                    "subject '{}' has no {} schema as version {}",
                    place.0, self.kind, place.1
                ));
            };
            self.by_name.insert(&reference.name, place);
            self.gather(target, depth + 1)?;
            self.dependencies.push(Dependency { name: reference.name.clone(), text: target.schema.clone() });
        }
        Ok(())
    }
}
