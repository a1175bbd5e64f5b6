// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    describe_acls_request::DescribeAclsRequest [1..=3, flexible 2..]
    DescribeAclsRequest {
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
    describe_acls_response::DescribeAclsResponse [1..=3, flexible 2..]
    DescribeAclsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        resources: Vec<DescribeAclsResource> [0..]
    }
    DescribeAclsResource {
        resource_type: i8 [0..]
        resource_name: String [0..]
        pattern_type: i8 [1.., default 3]
        acls: Vec<AclDescription> [0..]
    }
    AclDescription {
        principal: String [0..]
        host: String [0..]
        operation: i8 [0..]
        permission_type: i8 [0..]
    }
}
