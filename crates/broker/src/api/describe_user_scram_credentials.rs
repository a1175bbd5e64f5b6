//! DescribeUserScramCredentials (key 50), version 0.
//!
//! Tells the mechanisms and iterations of the users named, or of all. Salts and keys are never sent.

use std::collections::BTreeSet;

use kasen_metadata::Users;
use kasen_wire::access::{Operation, ScramMechanism};
use kasen_wire::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kasen_wire::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode};

use crate::admin::{code_and_message, repeated};
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DescribeUserScramCredentials, 0..=0);

pub async fn handle(
    caller: &Caller,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let permit = caller.require_on_cluster(Operation::Describe).map_err(ApiError::from);
    let view = caller.broker.view();
    let users = view.image.users();
    let asked = || request.users.iter().flatten().map(|user| user.name.as_str());
    let (mut names, repeats) = (BTreeSet::from_iter(asked()), repeated(asked()));
    if names.is_empty() && permit.is_ok() {
        names.extend(ScramMechanism::ALL.iter().flat_map(|&it| users.with(it)).map(|(name, _)| name));
    }
    let results = names.into_iter().map(|name| {
        let outcome = permit.clone().and_then(|()| describe(users, name, repeats.contains(name)));
        let (error_code, error_message) = code_and_message(&outcome);
        let credential_infos = outcome.unwrap_or_default();
        DescribeUserScramCredentialsResult { user: name.into(), error_code, error_message, credential_infos }
    });
    let (error_code, error_message) = code_and_message(&permit);
    let results = results.collect();
    DescribeUserScramCredentialsResponse { error_code, error_message, results, throttle_time_ms: 0 }
}

fn describe(users: &Users, name: &str, is_repeated: bool) -> Result<Vec<CredentialInfo>, ApiError> {
    if is_repeated {
        return Err(ApiError::new(ErrorCode::DUPLICATE_RESOURCE, "The user is named twice; name it once."));
    }
    let infos = ScramMechanism::ALL.iter().filter_map(|&mechanism| {
        let iterations = users.credential(name, mechanism)?.iterations.cast_signed();
        Some(CredentialInfo { mechanism: mechanism.code(), iterations })
    });
    Some(Vec::from_iter(infos))
        .filter(|infos| !infos.is_empty())
        .ok_or_else(|| ApiError::new(ErrorCode::RESOURCE_NOT_FOUND, "No SCRAM user has this name."))
}
