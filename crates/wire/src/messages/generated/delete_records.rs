// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    delete_records_request::DeleteRecordsRequest [0..=2, flexible 2..]
    DeleteRecordsRequest {
        topics: Vec<DeleteRecordsTopic> [0..]
        timeout_ms: i32 [0..]
    }
    DeleteRecordsTopic {
        name: String [0..]
        partitions: Vec<DeleteRecordsPartition> [0..]
    }
    DeleteRecordsPartition {
        partition_index: i32 [0..]
        offset: i64 [0..]
    }
}

message! {
    delete_records_response::DeleteRecordsResponse [0..=2, flexible 2..]
    DeleteRecordsResponse {
        throttle_time_ms: i32 [0..]
        topics: Vec<DeleteRecordsTopicResult> [0..]
    }
    DeleteRecordsTopicResult {
        name: String [0..]
        partitions: Vec<DeleteRecordsPartitionResult> [0..]
    }
    DeleteRecordsPartitionResult {
        partition_index: i32 [0..]
        low_watermark: i64 [0..]
        error_code: ErrorCode [0..]
    }
}
