// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    sasl_authenticate_request::SaslAuthenticateRequest [0..=2, flexible 2..]
    SaslAuthenticateRequest {
        auth_bytes: Bytes [0..]
    }
}

message! {
    sasl_authenticate_response::SaslAuthenticateResponse [0..=2, flexible 2..]
    SaslAuthenticateResponse {
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        auth_bytes: Bytes [0..]
        session_lifetime_ms: i64 [1..]
    }
}
