// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    alter_partition_reassignments_request::AlterPartitionReassignmentsRequest [0..=1, flexible 0..]
    AlterPartitionReassignmentsRequest {
        timeout_ms: i32 [0.., default 60000]
        allow_replication_factor_change: bool [1.., default true]
        topics: Vec<ReassignableTopic> [0..]
    }
    ReassignableTopic {
        name: String [0..]
        partitions: Vec<ReassignablePartition> [0..]
    }
    ReassignablePartition {
        partition_index: i32 [0..]
        replicas: Option<Vec<i32>> [0.., null 0..]
    }
}

message! {
    alter_partition_reassignments_response::AlterPartitionReassignmentsResponse [0..=1, flexible 0..]
    AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32 [0..]
        allow_replication_factor_change: bool [1.., default true]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        responses: Vec<ReassignableTopicResponse> [0..]
    }
    ReassignableTopicResponse {
        name: String [0..]
        partitions: Vec<ReassignablePartitionResponse> [0..]
    }
    ReassignablePartitionResponse {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
