// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    sasl_handshake_request::SaslHandshakeRequest [0..=1]
    SaslHandshakeRequest {
        mechanism: String [0..]
    }
}

message! {
    sasl_handshake_response::SaslHandshakeResponse [0..=1]
    SaslHandshakeResponse {
        error_code: ErrorCode [0..]
        mechanisms: Vec<String> [0..]
    }
}
