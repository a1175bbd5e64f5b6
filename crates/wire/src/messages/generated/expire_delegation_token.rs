// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    expire_delegation_token_request::ExpireDelegationTokenRequest [1..=2, flexible 2..]
    ExpireDelegationTokenRequest {
        hmac: Bytes [0..]
        expiry_time_period_ms: i64 [0..]
    }
}

message! {
    expire_delegation_token_response::ExpireDelegationTokenResponse [1..=2, flexible 2..]
    ExpireDelegationTokenResponse {
        error_code: ErrorCode [0..]
        expiry_timestamp_ms: i64 [0..]
        throttle_time_ms: i32 [0..]
    }
}
