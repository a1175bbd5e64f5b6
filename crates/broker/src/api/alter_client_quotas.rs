//! AlterClientQuotas (key 49), versions 0-1.
//!
//! Each entity gets its own result, and has all of its changes made or none.

use kasen_metadata::controller;
use kasen_wire::access::Operation;
use kasen_wire::messages::alter_client_quotas_request::EntryData;
use kasen_wire::messages::alter_client_quotas_response::{self as response, EntityData};
use kasen_wire::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::{Terms, code_and_message, drop_repeats, named_twice};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::AlterClientQuotas, 0..=1);

pub async fn handle(caller: &Caller, mut request: AlterClientQuotasRequest) -> AlterClientQuotasResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::AlterConfigs) {
        return request.refuse(&denial.into());
    }
    let repeats = drop_repeats(&mut request.entries, identify);
    let outcomes = caller.broker.change_each(
        Terms { validate_only: request.validate_only, timeout_ms: 0 },
        &request.entries,
        |_| Ok(()),
        |image, entry| match repeats.contains(&identify(entry)) {
            true => Err(named_twice()),
            false => controller::alter_quotas(image, entry),
        },
    );
    let entries = outcomes.await.into_iter().zip(&request.entries).map(|(outcome, it)| result(it, &outcome));
    AlterClientQuotasResponse { entries: entries.collect(), throttle_time_ms: 0 }
}

/// Clients look results up by the entity as they wrote it, so two spellings of an address stay apart.
fn identify(entry: &EntryData) -> Vec<(String, Option<String>)> {
    let parts = entry.entity.iter().map(|part| (part.entity_type.clone(), part.entity_name.clone()));
    let mut parts: Vec<_> = parts.collect();
    parts.sort();
    parts
}

pub fn result(entry: &EntryData, outcome: &Result<(), ApiError>) -> response::EntryData {
    let (error_code, error_message) = code_and_message(outcome);
    let parts = identify(entry).into_iter();
    let entity = parts.map(|(entity_type, entity_name)| EntityData { entity_type, entity_name });
    response::EntryData { error_code, error_message, entity: entity.collect() }
}
