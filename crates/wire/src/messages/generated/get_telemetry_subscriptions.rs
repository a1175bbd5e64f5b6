// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    get_telemetry_subscriptions_request::GetTelemetrySubscriptionsRequest [0..=0, flexible 0..]
    GetTelemetrySubscriptionsRequest {
        client_instance_id: Uuid [0..]
    }
}

message! {
    get_telemetry_subscriptions_response::GetTelemetrySubscriptionsResponse [0..=0, flexible 0..]
    GetTelemetrySubscriptionsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        client_instance_id: Uuid [0..]
        subscription_id: i32 [0..]
        accepted_compression_types: Vec<i8> [0..]
        push_interval_ms: i32 [0..]
        telemetry_max_bytes: i32 [0..]
        delta_temporality: bool [0..]
        requested_metrics: Vec<String> [0..]
    }
}
