// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    unregister_broker_request::UnregisterBrokerRequest [0..=0, flexible 0..]
    UnregisterBrokerRequest {
        broker_id: i32 [0..]
    }
}

message! {
    unregister_broker_response::UnregisterBrokerResponse [0..=0, flexible 0..]
    UnregisterBrokerResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
