// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    alter_client_quotas_request::AlterClientQuotasRequest [0..=1, flexible 1..]
    AlterClientQuotasRequest {
        entries: Vec<EntryData> [0..]
        validate_only: bool [0..]
    }
    EntryData {
        entity: Vec<EntityData> [0..]
        ops: Vec<OpData> [0..]
    }
    EntityData {
        entity_type: String [0..]
        entity_name: Option<String> [0.., null 0.., default Some(Default::default())]
    }
    OpData {
        key: String [0..]
        value: f64 [0..]
        remove: bool [0..]
    }
}

message! {
    alter_client_quotas_response::AlterClientQuotasResponse [0..=1, flexible 1..]
    AlterClientQuotasResponse {
        throttle_time_ms: i32 [0..]
        entries: Vec<EntryData> [0..]
    }
    EntryData {
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        entity: Vec<EntityData> [0..]
    }
    EntityData {
        entity_type: String [0..]
        entity_name: Option<String> [0.., null 0.., default Some(Default::default())]
    }
}
