// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    renew_delegation_token_request::RenewDelegationTokenRequest [1..=2, flexible 2..]
    RenewDelegationTokenRequest {
        hmac: Bytes [0..]
        renew_period_ms: i64 [0..]
    }
}

message! {
    renew_delegation_token_response::RenewDelegationTokenResponse [1..=2, flexible 2..]
    RenewDelegationTokenResponse {
        error_code: ErrorCode [0..]
        expiry_timestamp_ms: i64 [0..]
        throttle_time_ms: i32 [0..]
    }
}
