// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    create_partitions_request::CreatePartitionsRequest [0..=3, flexible 2..]
    CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic> [0..]
        timeout_ms: i32 [0..]
        validate_only: bool [0..]
    }
    CreatePartitionsTopic {
        name: String [0..]
        count: i32 [0..]
        assignments: Option<Vec<CreatePartitionsAssignment>> [0.., null 0.., default Some(Default::default())]
    }
    CreatePartitionsAssignment {
        broker_ids: Vec<i32> [0..]
    }
}

message! {
    create_partitions_response::CreatePartitionsResponse [0..=3, flexible 2..]
    CreatePartitionsResponse {
        throttle_time_ms: i32 [0..]
        results: Vec<CreatePartitionsTopicResult> [0..]
    }
    CreatePartitionsTopicResult {
        name: String [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
