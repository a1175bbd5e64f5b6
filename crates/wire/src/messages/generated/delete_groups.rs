// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    delete_groups_request::DeleteGroupsRequest [0..=3, flexible 2..]
    DeleteGroupsRequest {
        groups_names: Vec<String> [0..]
    }
}

message! {
    delete_groups_response::DeleteGroupsResponse [0..=3, flexible 2..]
    DeleteGroupsResponse {
        throttle_time_ms: i32 [0..]
        results: Vec<DeletableGroupResult> [0..]
    }
    DeletableGroupResult {
        group_id: String [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [3.., null 3..]
    }
}
