//! What AlterClientQuotas and DescribeClientQuotas mean.

use std::collections::{BTreeMap, BTreeSet};

use kasen_wire::messages::describe_client_quotas_request::ComponentData;
use kasen_wire::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kasen_wire::messages::{DescribeClientQuotasRequest, alter_client_quotas_request};
use kasen_wire::{ApiError, ErrorCode};

use super::entity::{ADDRESS_STANDS_ALONE, CLIENT_ID, IP, USER, invalid, parse_address, unknown_type};
use super::{Change, Entity, Quotas};

/// Together they keep the quotas to a part of one metadata snapshot.
const MAX_ENTITIES: usize = 25_000;
const MAX_NAME_BYTES: usize = 512;

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

/// The names that a filter wants for one entity type.
enum Wanted {
    Any,
    /// `None` is the default entity.
    Only(Option<String>),
}

impl Quotas {
    /// The changes that one entry asks for, less those that would change nothing. All or none are valid.
    pub fn alter(&self, entry: &alter_client_quotas_request::EntryData) -> Result<Vec<Change>, ApiError> {
        let parts = entry.entity.iter().map(|part| (part.entity_type.as_str(), part.entity_name.as_deref()));
        let entity = Entity::parse(parts)?;
        let (mut seen, mut changes) = (BTreeSet::new(), Vec::new());
        for operation in &entry.ops {
            let name = &operation.key;
            if !seen.insert(name) {
                return Err(invalid(format!("The key {name:?} is given twice; give it once.")));
            }
            let (key, rate) = match (entity.keys().iter().find(|key| key.name() == name), operation.remove) {
                (Some(&key), true) => (key, None),
                (Some(&key), false) => (key, Some(key.rate(operation.value)?)),
                (None, true) => continue,
                (None, false) => {
                    let known: Vec<&str> = entity.keys().iter().map(|key| key.name()).collect();
                    let known = known.join(", ");
                    return Err(invalid(format!("{name:?} is not a quota of this entity; use {known}.")));
                }
            };
            if self.get(&entity, key) != rate {
                changes.push(Change { entity: entity.clone(), key, rate });
            }
        }
        if !changes.is_empty() && !self.0.contains_key(&entity) {
            self.check_room(&entity)?;
        }
        Ok(changes)
    }

    fn check_room(&self, new: &Entity) -> Result<(), ApiError> {
        let is_long = |name: &Option<String>| name.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES);
        if let Some((kind, _)) = new.parts().iter().find(|(_, name)| is_long(name)) {
            return Err(invalid(format!(
                "The {kind} is longer than {MAX_NAME_BYTES} bytes; use a shorter one."
            )));
        }
        if self.0.len() >= MAX_ENTITIES {
            let message =
                format!("{MAX_ENTITIES} entities have quotas already; replace some with a default.");
            return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
        }
        Ok(())
    }

    /// The entities that the filter matches, with their quotas.
    pub fn describe(&self, request: &DescribeClientQuotasRequest) -> Result<Vec<EntryData>, ApiError> {
        let filter = filter(&request.components)?;
        let entries = self.0.iter().filter_map(|(entity, rates)| {
            let parts = entity.parts();
            let fits = |(kind, name): &&(&str, Option<String>)| match filter.get(kind) {
                Some(Wanted::Any) => true,
                Some(Wanted::Only(wanted)) => wanted == name,
                None => false,
            };
            let fitting = parts.iter().filter(fits).count();
            if fitting < filter.len() || (request.strict && fitting < parts.len()) {
                return None;
            }
            let entity = parts
                .into_iter()
                .map(|(kind, entity_name)| EntityData { entity_type: kind.into(), entity_name });
            let values =
                rates.iter().map(|(key, rate)| ValueData { key: key.name().into(), value: rate.get() });
            Some(EntryData { entity: entity.collect(), values: values.collect() })
        });
        Ok(entries.collect())
    }
}

fn filter(components: &[ComponentData]) -> Result<BTreeMap<&str, Wanted>, ApiError> {
    let mut filter = BTreeMap::new();
    for ComponentData { entity_type: kind, match_type, r#match: name } in components {
        match kind.as_str() {
            USER | CLIENT_ID | IP => {}
            "" => return Err(invalid(unknown_type(kind))),
            _ => return Err(ApiError::new(ErrorCode::UNSUPPORTED_VERSION, unknown_type(kind))),
        }
        let wanted = match (*match_type, name) {
            (MATCH_EXACT, Some(name)) => Wanted::Only(Some(match parse_address(name) {
                Ok(address) if kind == IP => address.to_string(),
                _ => name.clone(),
            })),
            (MATCH_DEFAULT, None) => Wanted::Only(None),
            (MATCH_ANY, None) => Wanted::Any,
            _ => {
                return Err(invalid(format!(
                    "The filter on {kind} is not valid; use match type {MATCH_EXACT} with a name, or \
                     {MATCH_DEFAULT} (the default) or {MATCH_ANY} (any) without one."
                )));
            }
        };
        if filter.insert(kind.as_str(), wanted).is_some() {
            return Err(invalid(format!("The filter names the type {kind} twice; name it once.")));
        }
    }
    if filter.contains_key(IP) && filter.len() > 1 {
        return Err(invalid(ADDRESS_STANDS_ALONE));
    }
    Ok(filter)
}
