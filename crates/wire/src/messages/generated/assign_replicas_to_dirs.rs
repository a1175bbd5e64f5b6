// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    assign_replicas_to_dirs_request::AssignReplicasToDirsRequest [0..=0, flexible 0..]
    AssignReplicasToDirsRequest {
        broker_id: i32 [0..]
        broker_epoch: i64 [0.., default -1]
        directories: Vec<DirectoryData> [0..]
    }
    DirectoryData {
        id: Uuid [0..]
        topics: Vec<TopicData> [0..]
    }
    TopicData {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
    }
}

message! {
    assign_replicas_to_dirs_response::AssignReplicasToDirsResponse [0..=0, flexible 0..]
    AssignReplicasToDirsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        directories: Vec<DirectoryData> [0..]
    }
    DirectoryData {
        id: Uuid [0..]
        topics: Vec<TopicData> [0..]
    }
    TopicData {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
    }
}
