// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    alter_replica_log_dirs_request::AlterReplicaLogDirsRequest [1..=2, flexible 2..]
    AlterReplicaLogDirsRequest {
        dirs: Vec<AlterReplicaLogDir> [0..]
    }
    AlterReplicaLogDir {
        path: String [0..]
        topics: Vec<AlterReplicaLogDirTopic> [0..]
    }
    AlterReplicaLogDirTopic {
        name: String [0..]
        partitions: Vec<i32> [0..]
    }
}

message! {
    alter_replica_log_dirs_response::AlterReplicaLogDirsResponse [1..=2, flexible 2..]
    AlterReplicaLogDirsResponse {
        throttle_time_ms: i32 [0..]
        results: Vec<AlterReplicaLogDirTopicResult> [0..]
    }
    AlterReplicaLogDirTopicResult {
        topic_name: String [0..]
        partitions: Vec<AlterReplicaLogDirPartitionResult> [0..]
    }
    AlterReplicaLogDirPartitionResult {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
    }
}
