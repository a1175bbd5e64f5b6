// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    initialize_share_group_state_request::InitializeShareGroupStateRequest [0..=0, flexible 0..]
    InitializeShareGroupStateRequest {
        group_id: String [0..]
        topics: Vec<InitializeStateData> [0..]
    }
    InitializeStateData {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition: i32 [0..]
        state_epoch: i32 [0..]
        start_offset: i64 [0..]
    }
}

message! {
    initialize_share_group_state_response::InitializeShareGroupStateResponse [0..=0, flexible 0..]
    InitializeShareGroupStateResponse {
        results: Vec<InitializeStateResult> [0..]
    }
    InitializeStateResult {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionResult> [0..]
    }
    PartitionResult {
        partition: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
