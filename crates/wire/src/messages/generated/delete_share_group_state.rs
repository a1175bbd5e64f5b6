// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    delete_share_group_state_request::DeleteShareGroupStateRequest [0..=0, flexible 0..]
    DeleteShareGroupStateRequest {
        group_id: String [0..]
        topics: Vec<DeleteStateData> [0..]
    }
    DeleteStateData {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition: i32 [0..]
    }
}

message! {
    delete_share_group_state_response::DeleteShareGroupStateResponse [0..=0, flexible 0..]
    DeleteShareGroupStateResponse {
        results: Vec<DeleteStateResult> [0..]
    }
    DeleteStateResult {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionResult> [0..]
    }
    PartitionResult {
        partition: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
