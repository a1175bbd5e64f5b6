// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    create_topics_request::CreateTopicsRequest [2..=7, flexible 5..]
    CreateTopicsRequest {
        topics: Vec<CreatableTopic> [0..]
        timeout_ms: i32 [0.., default 60000]
        validate_only: bool [1..]
    }
    CreatableTopic {
        name: String [0..]
        num_partitions: i32 [0..]
        replication_factor: i16 [0..]
        assignments: Vec<CreatableReplicaAssignment> [0..]
        configs: Vec<CreatableTopicConfig> [0..]
    }
    CreatableReplicaAssignment {
        partition_index: i32 [0..]
        broker_ids: Vec<i32> [0..]
    }
    CreatableTopicConfig {
        name: String [0..]
        value: Option<String> [0.., null 0.., default Some(Default::default())]
    }
}

message! {
    create_topics_response::CreateTopicsResponse [2..=7, flexible 5..]
    CreateTopicsResponse {
        throttle_time_ms: i32 [2..]
        topics: Vec<CreatableTopicResult> [0..]
    }
    CreatableTopicResult {
        name: String [0..]
        topic_id: Uuid [7..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [1.., null 0..]
        num_partitions: i32 [5.., default -1]
        replication_factor: i16 [5.., default -1]
        configs: Option<Vec<CreatableTopicConfigs>> [5.., null 5.., default Some(Default::default())]
    } + tagged {
        0 => topic_config_error_code: ErrorCode [5..]
    }
    CreatableTopicConfigs {
        name: String [5..]
        value: Option<String> [5.., null 5.., default Some(Default::default())]
        read_only: bool [5..]
        config_source: i8 [5.., default -1]
        is_sensitive: bool [5..]
    }
}
