// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    broker_heartbeat_request::BrokerHeartbeatRequest [0..=2, flexible 0..]
    BrokerHeartbeatRequest {
        broker_id: i32 [0..]
        broker_epoch: i64 [0.., default -1]
        current_metadata_offset: i64 [0..]
        want_fence: bool [0..]
        want_shut_down: bool [0..]
    } + tagged {
        0 => offline_log_dirs: Vec<Uuid> [1..]
        1 => cordoned_log_dirs: Option<Vec<Uuid>> [2.., null 2..]
    }
}

message! {
    broker_heartbeat_response::BrokerHeartbeatResponse [0..=2, flexible 0..]
    BrokerHeartbeatResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        is_caught_up: bool [0..]
        is_fenced: bool [0.., default true]
        should_shut_down: bool [0..]
    }
}
