// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    broker_registration_request::BrokerRegistrationRequest [0..=4, flexible 0..]
    BrokerRegistrationRequest {
        broker_id: i32 [0..]
        cluster_id: String [0..]
        incarnation_id: Uuid [0..]
        listeners: Vec<Listener> [0..]
        features: Vec<Feature> [0..]
        rack: Option<String> [0.., null 0.., default Some(Default::default())]
        is_migrating_zk_broker: bool [1..]
        log_dirs: Vec<Uuid> [2..]
        previous_broker_epoch: i64 [3.., default -1]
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
    broker_registration_response::BrokerRegistrationResponse [0..=4, flexible 0..]
    BrokerRegistrationResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        broker_epoch: i64 [0.., default -1]
    }
}
