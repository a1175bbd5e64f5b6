// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    heartbeat_request::HeartbeatRequest [0..=4, flexible 4..]
    HeartbeatRequest {
        group_id: String [0..]
        generation_id: i32 [0..]
        member_id: String [0..]
        group_instance_id: Option<String> [3.., null 3..]
    }
}

message! {
    heartbeat_response::HeartbeatResponse [0..=4, flexible 4..]
    HeartbeatResponse {
        throttle_time_ms: i32 [1..]
        error_code: ErrorCode [0..]
    }
}
