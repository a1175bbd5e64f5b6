// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    push_telemetry_request::PushTelemetryRequest [0..=0, flexible 0..]
    PushTelemetryRequest {
        client_instance_id: Uuid [0..]
        subscription_id: i32 [0..]
        terminating: bool [0..]
        compression_type: i8 [0..]
        metrics: Bytes [0..]
    }
}

message! {
    push_telemetry_response::PushTelemetryResponse [0..=0, flexible 0..]
    PushTelemetryResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
    }
}
