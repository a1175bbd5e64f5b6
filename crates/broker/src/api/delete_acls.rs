//! DeleteAcls (key 31), versions 1-3.
//!
//! Each filter gets the ACLs that it matched. All of them are deleted together, or none.

use kasen_acl::{Acl, Filter};
use kasen_metadata::{Image, controller};
use kasen_wire::access::Operation;
use kasen_wire::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kasen_wire::messages::{DeleteAclsRequest, DeleteAclsResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::{Terms, code_and_message};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::DeleteAcls, 1..=3);

pub async fn handle(caller: &Caller, request: DeleteAclsRequest) -> DeleteAclsResponse {
    delete(caller, &request).await.unwrap_or_else(|error| request.refuse(&error))
}

async fn delete(caller: &Caller, request: &DeleteAclsRequest) -> Result<DeleteAclsResponse, ApiError> {
    caller.require_for_acls(Operation::Alter)?;
    let filters: Vec<_> = request.filters.iter().map(Filter::try_from).collect();
    let decide = |image: &Image| controller::delete_acls(image, filters.iter().flatten());
    let mut matches = caller.broker.change(Terms::default(), decide).await?.into_iter();
    let results = filters.iter().map(|filter| {
        let (error_code, error_message) = code_and_message(filter);
        let matched = filter.as_ref().ok().and_then(|_| matches.next()).unwrap_or_default();
        let matching_acls = matched.iter().map(|acl| describe(acl)).collect();
        DeleteAclsFilterResult { error_code, error_message, matching_acls }
    });
    Ok(DeleteAclsResponse { filter_results: results.collect(), throttle_time_ms: 0 })
}

fn describe(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl {
        resource_type: acl.kind.code(),
        resource_name: acl.name.clone(),
        pattern_type: acl.pattern.code(),
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
        error_code: Default::default(),
        error_message: None,
    }
}
