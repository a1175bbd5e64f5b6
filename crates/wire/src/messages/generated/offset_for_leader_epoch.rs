// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    offset_for_leader_epoch_request::OffsetForLeaderEpochRequest [2..=4, flexible 4..]
    OffsetForLeaderEpochRequest {
        replica_id: i32 [3.., default -2]
        topics: Vec<OffsetForLeaderTopic> [0..]
    }
    OffsetForLeaderTopic {
        topic: String [0..]
        partitions: Vec<OffsetForLeaderPartition> [0..]
    }
    OffsetForLeaderPartition {
        partition: i32 [0..]
        current_leader_epoch: i32 [2.., default -1]
        leader_epoch: i32 [0..]
    }
}

message! {
    offset_for_leader_epoch_response::OffsetForLeaderEpochResponse [2..=4, flexible 4..]
    OffsetForLeaderEpochResponse {
        throttle_time_ms: i32 [2..]
        topics: Vec<OffsetForLeaderTopicResult> [0..]
    }
    OffsetForLeaderTopicResult {
        topic: String [0..]
        partitions: Vec<EpochEndOffset> [0..]
    }
    EpochEndOffset {
        error_code: ErrorCode [0..]
        partition: i32 [0..]
        leader_epoch: i32 [1.., default -1]
        end_offset: i64 [0.., default -1]
    }
}
