// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    elect_leaders_request::ElectLeadersRequest [0..=2, flexible 2..]
    ElectLeadersRequest {
        election_type: i8 [1..]
        topic_partitions: Option<Vec<TopicPartitions>> [0.., null 0.., default Some(Default::default())]
        timeout_ms: i32 [0.., default 60000]
    }
    TopicPartitions {
        topic: String [0..]
        partitions: Vec<i32> [0..]
    }
}

message! {
    elect_leaders_response::ElectLeadersResponse [0..=2, flexible 2..]
    ElectLeadersResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [1..]
        replica_election_results: Vec<ReplicaElectionResult> [0..]
    }
    ReplicaElectionResult {
        topic: String [0..]
        partition_result: Vec<PartitionResult> [0..]
    }
    PartitionResult {
        partition_id: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
