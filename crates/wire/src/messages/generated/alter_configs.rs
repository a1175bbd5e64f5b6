// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    alter_configs_request::AlterConfigsRequest [0..=2, flexible 2..]
    AlterConfigsRequest {
        resources: Vec<AlterConfigsResource> [0..]
        validate_only: bool [0..]
    }
    AlterConfigsResource {
        resource_type: i8 [0..]
        resource_name: String [0..]
        configs: Vec<AlterableConfig> [0..]
    }
    AlterableConfig {
        name: String [0..]
        value: Option<String> [0.., null 0.., default Some(Default::default())]
    }
}

message! {
    alter_configs_response::AlterConfigsResponse [0..=2, flexible 2..]
    AlterConfigsResponse {
        throttle_time_ms: i32 [0..]
        responses: Vec<AlterConfigsResourceResponse> [0..]
    }
    AlterConfigsResourceResponse {
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        resource_type: i8 [0..]
        resource_name: String [0..]
    }
}
