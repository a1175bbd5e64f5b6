// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    list_offsets_request::ListOffsetsRequest [1..=11, flexible 6..]
    ListOffsetsRequest {
        replica_id: i32 [0..]
        isolation_level: i8 [2..]
        topics: Vec<ListOffsetsTopic> [0..]
        timeout_ms: i32 [10..]
    }
    ListOffsetsTopic {
        name: String [0..]
        partitions: Vec<ListOffsetsPartition> [0..]
    }
    ListOffsetsPartition {
        partition_index: i32 [0..]
        current_leader_epoch: i32 [4.., default -1]
        timestamp: i64 [0..]
    }
}

message! {
    list_offsets_response::ListOffsetsResponse [1..=11, flexible 6..]
    ListOffsetsResponse {
        throttle_time_ms: i32 [2..]
        topics: Vec<ListOffsetsTopicResponse> [0..]
    }
    ListOffsetsTopicResponse {
        name: String [0..]
        partitions: Vec<ListOffsetsPartitionResponse> [0..]
    }
    ListOffsetsPartitionResponse {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
        timestamp: i64 [1.., default -1]
        offset: i64 [1.., default -1]
        leader_epoch: i32 [4.., default -1]
    }
}
