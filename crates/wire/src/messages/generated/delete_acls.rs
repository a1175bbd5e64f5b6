// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    delete_acls_request::DeleteAclsRequest [1..=3, flexible 2..]
    DeleteAclsRequest {
        filters: Vec<DeleteAclsFilter> [0..]
    }
    DeleteAclsFilter {
        resource_type_filter: i8 [0..]
        resource_name_filter: Option<String> [0.., null 0.., default Some(Default::default())]
        pattern_type_filter: i8 [1.., default 3]
        principal_filter: Option<String> [0.., null 0.., default Some(Default::default())]
        host_filter: Option<String> [0.., null 0.., default Some(Default::default())]
        operation: i8 [0..]
        permission_type: i8 [0..]
    }
}

message! {
    delete_acls_response::DeleteAclsResponse [1..=3, flexible 2..]
    DeleteAclsResponse {
        throttle_time_ms: i32 [0..]
        filter_results: Vec<DeleteAclsFilterResult> [0..]
    }
    DeleteAclsFilterResult {
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        matching_acls: Vec<DeleteAclsMatchingAcl> [0..]
    }
    DeleteAclsMatchingAcl {
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        resource_type: i8 [0..]
        resource_name: String [0..]
        pattern_type: i8 [1.., default 3]
        principal: String [0..]
        host: String [0..]
        operation: i8 [0..]
        permission_type: i8 [0..]
    }
}
