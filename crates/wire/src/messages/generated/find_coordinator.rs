// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    find_coordinator_request::FindCoordinatorRequest [0..=6, flexible 3..]
    FindCoordinatorRequest {
        key: String [0..=3]
        key_type: i8 [1..]
        coordinator_keys: Vec<String> [4..]
    }
}

message! {
    find_coordinator_response::FindCoordinatorResponse [0..=6, flexible 3..]
    FindCoordinatorResponse {
        throttle_time_ms: i32 [1..]
        error_code: ErrorCode [0..=3]
        error_message: Option<String> [1..=3, null 1..=3]
        node_id: i32 [0..=3]
        host: String [0..=3]
        port: i32 [0..=3]
        coordinators: Vec<Coordinator> [4..]
    }
    Coordinator {
        key: String [4..]
        node_id: i32 [4..]
        host: String [4..]
        port: i32 [4..]
        error_code: ErrorCode [4..]
        error_message: Option<String> [4.., null 4..]
    }
}
