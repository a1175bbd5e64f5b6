// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    envelope_request::EnvelopeRequest [0..=0, flexible 0..]
    EnvelopeRequest {
        request_data: Bytes [0..]
        request_principal: Option<Bytes> [0.., null 0.., default Some(Default::default())]
        client_host_address: Bytes [0..]
    }
}

message! {
    envelope_response::EnvelopeResponse [0..=0, flexible 0..]
    EnvelopeResponse {
        response_data: Option<Bytes> [0.., null 0..]
        error_code: ErrorCode [0..]
    }
}
