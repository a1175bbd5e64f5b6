//! DescribeAcls (key 29), versions 1-3.
//!
//! Answers with the ACLs that are in effect on this node, grouped by pattern.

use std::collections::BTreeMap;

use kasen_acl::Filter;
use kasen_wire::access::Operation;
use kasen_wire::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kasen_wire::messages::{DescribeAclsRequest, DescribeAclsResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::code_and_message;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DescribeAcls, 1..=3);

pub async fn handle(caller: &Caller, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let outcome = describe(caller, &request);
    let (error_code, error_message) = code_and_message(&outcome);
    DescribeAclsResponse {
        error_code,
        error_message,
        resources: outcome.unwrap_or_default(),
        throttle_time_ms: 0,
    }
}

fn describe(caller: &Caller, request: &DescribeAclsRequest) -> Result<Vec<DescribeAclsResource>, ApiError> {
    caller.require_for_acls(Operation::Describe)?;
    let matches = caller.broker.view().image.acls().find([&Filter::try_from(request)?])?;
    let mut by_pattern = BTreeMap::<_, Vec<_>>::new();
    for acl in matches.iter().flatten() {
        by_pattern.entry((acl.kind, &acl.name, acl.pattern)).or_default().push(AclDescription {
            principal: acl.principal.clone(),
            host: acl.host.clone(),
            operation: acl.operation.code(),
            permission_type: acl.permission.code(),
        });
    }
    let resources = by_pattern.into_iter().map(|((kind, name, pattern), acls)| DescribeAclsResource {
        resource_type: kind.code(),
        resource_name: name.clone(),
        pattern_type: pattern.code(),
        acls,
    });
    Ok(resources.collect())
}
