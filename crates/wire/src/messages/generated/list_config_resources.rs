// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    list_config_resources_request::ListConfigResourcesRequest [0..=1, flexible 0..]
    ListConfigResourcesRequest {
        resource_types: Vec<i8> [1..]
    }
}

message! {
    list_config_resources_response::ListConfigResourcesResponse [0..=1, flexible 0..]
    ListConfigResourcesResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        config_resources: Vec<ConfigResource> [0..]
    }
    ConfigResource {
        resource_name: String [0..]
        resource_type: i8 [1.., default 16]
    }
}
