// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    unregister_controller_request::UnregisterControllerRequest [0..=0, flexible 0..]
    UnregisterControllerRequest {
        controller_id: i32 [0..]
    }
}

message! {
    unregister_controller_response::UnregisterControllerResponse [0..=0, flexible 0..]
    UnregisterControllerResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
