// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    read_share_group_state_summary_request::ReadShareGroupStateSummaryRequest [0..=1, flexible 0..]
    ReadShareGroupStateSummaryRequest {
        group_id: String [0..]
        topics: Vec<ReadStateSummaryData> [0..]
    }
    ReadStateSummaryData {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition: i32 [0..]
        leader_epoch: i32 [0..]
    }
}

message! {
    read_share_group_state_summary_response::ReadShareGroupStateSummaryResponse [0..=1, flexible 0..]
    ReadShareGroupStateSummaryResponse {
        results: Vec<ReadStateSummaryResult> [0..]
    }
    ReadStateSummaryResult {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionResult> [0..]
    }
    PartitionResult {
        partition: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        state_epoch: i32 [0..]
        leader_epoch: i32 [0..]
        start_offset: i64 [0..]
        delivery_complete_count: i32 [1.., default -1]
    }
}
