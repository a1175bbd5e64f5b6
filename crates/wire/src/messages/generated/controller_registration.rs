// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    controller_registration_request::ControllerRegistrationRequest [0..=0, flexible 0..]
    ControllerRegistrationRequest {
        controller_id: i32 [0..]
        incarnation_id: Uuid [0..]
        zk_migration_ready: bool [0..]
        listeners: Vec<Listener> [0..]
        features: Vec<Feature> [0..]
    }
    Listener {
        name: String [0..]
        host: String [0..]
        port: u16 [0..]
        security_protocol: i16 [0..]
    }
    Feature {
        name: String [0..]
        min_supported_version: i16 [0..]
        max_supported_version: i16 [0..]
    }
}

message! {
    controller_registration_response::ControllerRegistrationResponse [0..=0, flexible 0..]
    ControllerRegistrationResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
