//! CreateAcls (key 30), versions 1-3.
//!
//! Each ACL gets its own result, and one that exists already is a success.

use kasen_acl::Acl;
use kasen_metadata::controller;
use kasen_wire::ApiKey;
use kasen_wire::access::Operation;
use kasen_wire::messages::create_acls_response::AclCreationResult;
use kasen_wire::messages::{CreateAclsRequest, CreateAclsResponse};

use crate::admin::{Terms, code_and_message};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::CreateAcls, 1..=3);

pub async fn handle(caller: &Caller, request: CreateAclsRequest) -> CreateAclsResponse {
    if let Err(error) = caller.require_for_acls(Operation::Alter) {
        return request.refuse(&error);
    }
    let outcomes = caller.broker.change_each(
        Terms::default(),
        &request.creations,
        |_| Ok(()),
        |image, asked| controller::create_acl(image, Acl::parse(asked)?),
    );
    let results = outcomes.await.into_iter().map(|outcome| {
        let (error_code, error_message) = code_and_message(&outcome);
        AclCreationResult { error_code, error_message }
    });
    CreateAclsResponse { results: results.collect(), throttle_time_ms: 0 }
}
