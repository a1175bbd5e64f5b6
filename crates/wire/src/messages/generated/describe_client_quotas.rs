// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    describe_client_quotas_request::DescribeClientQuotasRequest [0..=1, flexible 1..]
    DescribeClientQuotasRequest {
        components: Vec<ComponentData> [0..]
        strict: bool [0..]
    }
    ComponentData {
        entity_type: String [0..]
        match_type: i8 [0..]
        r#match: Option<String> [0.., null 0.., default Some(Default::default())]
    }
}

message! {
    describe_client_quotas_response::DescribeClientQuotasResponse [0..=1, flexible 1..]
    DescribeClientQuotasResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        entries: Option<Vec<EntryData>> [0.., null 0.., default Some(Default::default())]
    }
    EntryData {
        entity: Vec<EntityData> [0..]
        values: Vec<ValueData> [0..]
    }
    EntityData {
        entity_type: String [0..]
        entity_name: Option<String> [0.., null 0.., default Some(Default::default())]
    }
    ValueData {
        key: String [0..]
        value: f64 [0..]
    }
}
