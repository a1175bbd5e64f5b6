// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    list_partition_reassignments_request::ListPartitionReassignmentsRequest [0..=0, flexible 0..]
    ListPartitionReassignmentsRequest {
        timeout_ms: i32 [0.., default 60000]
        topics: Option<Vec<ListPartitionReassignmentsTopics>> [0.., null 0..]
    }
    ListPartitionReassignmentsTopics {
        name: String [0..]
        partition_indexes: Vec<i32> [0..]
    }
}

message! {
    list_partition_reassignments_response::ListPartitionReassignmentsResponse [0..=0, flexible 0..]
    ListPartitionReassignmentsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        topics: Vec<OngoingTopicReassignment> [0..]
    }
    OngoingTopicReassignment {
        name: String [0..]
        partitions: Vec<OngoingPartitionReassignment> [0..]
    }
    OngoingPartitionReassignment {
        partition_index: i32 [0..]
        replicas: Vec<i32> [0..]
        adding_replicas: Vec<i32> [0..]
        removing_replicas: Vec<i32> [0..]
    }
}
