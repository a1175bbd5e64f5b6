//! Values that come from files or the environment, through Kafka's `config.providers`.

use std::collections::{BTreeMap, BTreeSet};

use kasen_properties::providers::{Files, LIST, resolve_references};

use crate::{Error, Result};

/// Takes out the providers' own keys, and returns those whose values were provided.
#[expect(clippy::disallowed_methods, reason = "settings are read before there is an Env")]
pub(super) fn resolve(properties: &mut BTreeMap<String, String>) -> Result<BTreeSet<String>> {
    let variables = std::env::vars_os();
    let variables =
        variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let files = Files { read: |path| std::fs::read(path), real_path: |path| std::fs::canonicalize(path) };
    let provided = resolve_references(properties, &Vec::from_iter(variables), files);
    properties.retain(|key, _| !key.starts_with(LIST));
    provided.map_err(|error| Error::Config(error.to_string()))
}
